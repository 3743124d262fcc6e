"""The claims that a method is faster than its baselines, at inference and in training."""

from collections.abc import Iterator
from functools import partial

from dcabench.analysis.claims.experiments import BY_COUNTS, Design, decide
from dcabench.analysis.claims.sweeps import Sweep
from dcabench.analysis.claims.verdicts import (
    Claim,
    Evidence,
    Facts,
    Finding,
    Outcome,
    Verdict,
    above,
    all_of,
    factor,
    sentence,
)
from dcabench.analysis.comparison import compare, speed_up
from dcabench.analysis.comparison import outcome as outcome_of
from dcabench.analysis.formatting import listed
from dcabench.analysis.metrics import OPERATIONS, TIME
from dcabench.analysis.names import title
from dcabench.core.declarations import Claims
from dcabench.core.statistics import Estimate

_MUCH_FASTER = 2


def inference_verdict(paper: Claims, facts: Facts) -> Verdict:
    name, design = title(paper, paper.subject), _design(paper, training=False)
    claim = Claim(
        key="C5",
        statement=f"{name} is much faster than both baselines.",
        rule=(
            f"Supported if, at the largest size, {name} is over {_MUCH_FASTER} times as fast as "
            "each baseline, by the whole interval. Not supported if an interval lies below "
            f"{_MUCH_FASTER}, or if only {name} failed there."
        ),
        needs=f"a run of {listed(design.methods)}",
        experiment=design.words,
    )
    return decide(claim, design, paper, facts, partial(_look, _MUCH_FASTER), _figure, _counts)


def training_verdict(paper: Claims, facts: Facts) -> Verdict:
    name, design = title(paper, paper.subject), _design(paper, training=True)
    claim = Claim(
        key="T1",
        statement=f"{name} is cheaper to train than the baselines.",
        rule=(
            f"Supported if, at the largest size, {name}'s update is faster than each baseline's, "
            "by the whole interval. Not supported if it is slower than one. How many updates a "
            "method needs is not judged."
        ),
        needs=f"a run of {listed(design.methods)} with --phase train",
        experiment=design.words,
    )
    return decide(claim, design, paper, facts, partial(_look, 1), _figure)


def _design(paper: Claims, *, training: bool) -> Design:
    return Design(
        methods=(paper.subject, *paper.baselines),
        real=not training,
        training=training,
        any_axis=True,
        usable=lambda sweep: any(map(sweep.against, paper.baselines)),
    )


def _figure(sweep: Sweep) -> str | None:
    return f"time_vs_{sweep.axis}" if sweep.setup.sweeps(sweep.axis) else None


def _look(least: float, sweep: Sweep) -> Finding:
    outcomes: list[Outcome] = []
    gains: dict[int, list[str]] = {}  # in words, by the size at which they were measured
    remarks = []
    for rival in sweep.paper.baselines:
        pairs, name = sweep.against(rival), sweep.name(rival)
        ratios = {sweep.size(a): gain for a, b in pairs if (gain := speed_up(a, b))}
        outcome: Outcome = "inconclusive"
        if ratios:
            outcome, largest = above(ratios[max(ratios)], least), max(ratios)
            words = f"{factor(ratios[largest], explain=not gains)} times as fast as {name}"
            gains.setdefault(largest, []).append(words)
        else:
            remarks.append(f"there is no ratio to {name}")
        known = [pair for pair in pairs if compare(*pair, TIME)]
        if failed := [record for pair in known[-1:] for record in pair if record.status != "ok"]:
            remarks.append(sweep.failure(failed[0]))
            if failed[0].point.method != rival:
                outcome = "not supported"
            elif outcome == "not supported":
                outcome = "inconclusive"  # the ratio at the larger size is unknown
        outcomes.append(outcome)
    ours = sweep.name(sweep.paper.subject) + "'s update" * sweep.setup.training
    held = f" and {sweep.holding}" * (sweep.held is not None)
    measured = [
        f"at {sweep.amount(size)}{sweep.cap(size)}{held}, {ours} is {listed(words)}"
        for size, words in gains.items()
    ]
    text = sentence([*measured, *_losses(sweep), *remarks])
    return Finding(all_of(outcomes), text[0].upper() + text[1:])


def _losses(sweep: Sweep) -> Iterator[str]:
    """Every size at which a baseline is clearly the faster."""
    losses: dict[str, list[str]] = {}
    for rival in sweep.paper.baselines:
        timed = [(a, b) for a, b in sweep.against(rival) if a.status == b.status == "ok"]
        sizes = [sweep.size(mine) for mine, _ in timed]
        lost = [sweep.size(a) for a, b in timed if outcome_of(a, b, TIME) == "worse"]
        if len(sizes) > 1 and lost:
            where = listed(map(str, lost))
            if len(lost) > 2 and lost == sizes[: len(lost)]:
                where = "every size" if lost == sizes else f"{lost[-1]} or fewer"
            losses.setdefault(where, []).append(sweep.name(rival))
    if losses:
        clauses = (f"than {listed(names)} at {where}" for where, names in losses.items())
        yield f"it is slower {', and '.join(clauses)}"


def _counts(sweep: Sweep | None) -> Iterator[Evidence]:
    if sweep is None:
        return
    ratios = {}
    for rival in sweep.paper.baselines:
        for mine, other in sweep.against(rival):
            if sweep.size(mine) != max(sweep.sizes):
                continue
            if (ours := OPERATIONS.value(mine)) and (theirs := OPERATIONS.value(other)):
                ratios[sweep.name(rival)] = Estimate(*[theirs / ours] * 3)
    if len(ratios) == len(sweep.paper.baselines):
        outcome = all_of(above(ratio, _MUCH_FASTER) for ratio in ratios.values())
        needs = listed(f"{name} needs {factor(ratio)} times" for name, ratio in ratios.items())
        size, ours_name = sweep.amount(max(sweep.sizes)), sweep.name(sweep.paper.subject)
        text = f"At {size}, {needs} the operations of {ours_name}."
        yield Evidence(sweep.setup.label, "operation counts", outcome, text, unlike=BY_COUNTS)
