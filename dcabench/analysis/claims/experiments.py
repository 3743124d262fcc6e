"""Which sweep decides a claim about cost. The choice reads designs, and never a measured cost."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dcabench.analysis.claims.sweeps import Sweep, sweeps
from dcabench.analysis.claims.verdicts import (
    Claim,
    Evidence,
    Facts,
    Finding,
    Verdict,
    basis,
    dissent,
    sentences,
    unmeasured,
)
from dcabench.analysis.energy import on_gpu
from dcabench.analysis.findings.crossovers import has_intervals
from dcabench.analysis.formatting import counted, distinct, listed, one_line
from dcabench.analysis.setups import OTHER_AXIS
from dcabench.core.declarations import Claims
from dcabench.core.interfaces import IDS, TUNED
from dcabench.core.records import Record

BY_COUNTS = "by operation counts, which do not depend on the implementation"


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """An experiment that is stated in advance."""

    methods: tuple[str, ...]
    axis: str = "candidates"
    sizes: tuple[int, int] = (5, 35)
    held: int | None = None  # the other axis; None leaves the documents their own lengths
    real: bool = False  # real text and trained weights, or else full candidate lists
    training: bool = False
    gpu: str = ""  # what the paper measured on a GPU, if it did
    any_axis: bool = False  # a sweep over the other axis, or a single size, can stand in
    usable: Callable[[Sweep], bool] = lambda sweep: len(sweep.sizes) > 1
    too_small: Callable[[Sweep], str] = lambda sweep: ""  # why its design cannot decide

    @property
    def words(self) -> str:
        data = "real text with trained weights" if self.real else "generated documents"
        held = f", at {self.held} {OTHER_AXIS[self.axis]}" if self.held else ""
        work = "Training updates" if self.training else f"The {TUNED} backend"
        return f"{work} on {data}, from {self.sizes[0]} to {self.sizes[1]} {self.axis}{held}."


def decide(
    claim: Claim,
    design: Design,
    paper: Claims,
    facts: Facts,
    look: Callable[[Sweep], Finding],
    figure: Callable[[Sweep], str | None],
    more: Callable[[Sweep | None], Iterable[Evidence]] = lambda sweep: (),
) -> Verdict:
    """`look` applies the rule to a sweep, and `more` gives further checks on the chosen one."""
    found = nearest_first(design, paper, facts)
    chosen = next((s for s in found if s.can_decide), None)

    def evidence(sweep: Sweep) -> Evidence:
        outcome, text = look(sweep)
        if reason := design.too_small(sweep):
            outcome, text = "inconclusive", f"{text} {reason}"
        decides = sweep is chosen
        unlike = "" if decides or chosen is None else _unlike(sweep, chosen)
        return Evidence(sweep.setup.label, _summary(sweep), outcome, text, decides, unlike)

    checks = [evidence(sweep) for sweep in found if sweep is not chosen]
    checks += more(chosen)
    gpus = f"The paper's claim concerns {design.gpu} on GPUs" if design.gpu else ""
    if chosen is None:
        barred = "Changed settings, and times that start from text, only serve as checks."
        return unmeasured(claim, checks, sentences(gpus and f"{gpus}.", barred * bool(found)))
    decider = evidence(chosen)
    timed = not design.gpu  # warnings and intervals concern times
    untested = timed and decider.outcome == "inconclusive" and not has_intervals(chosen.setup)
    note = sentences(
        f"{gpus}, and this ran on a CPU." if gpus and not on_gpu(chosen.records[0]) else "",
        "An interval needs 2 or more processes." * untested,
        "" if untested or design.too_small(chosen) else dissent(decider.outcome, checks),
        _warnings(chosen) if timed else "",
    )
    words = basis(description(chosen), _departures(design, chosen))
    return Verdict(
        claim,
        decider.outcome,
        decider.text,
        [decider, *checks],
        words,
        note,
        chosen.setup,
        figure(chosen),
    )


def nearest_first(design: Design, paper: Claims, facts: Facts) -> list[Sweep]:
    """The sweeps that fit a design: one for each run, backend and change of settings."""
    nearest: dict[object, Sweep] = {}
    for sweep in sorted(_sweeps(design, paper, facts), key=lambda s: _distance(design, s)):
        altered = tuple(sweep.series[method] for method in sweep.altered)
        nearest.setdefault((sweep.setup, sweep.backend, altered), sweep)
    return list(nearest.values())


def _sweeps(design: Design, paper: Claims, facts: Facts) -> Iterator[Sweep]:
    for setup in facts.setups:
        axis, other = design.axis, OTHER_AXIS[design.axis]
        if design.any_axis and not setup.sweeps(axis) and setup.sweeps(other):
            axis = other
        if setup.training == design.training:
            for sweep in sweeps(paper, setup, design.methods, axis):
                if design.usable(sweep) and any(r.status == "ok" for r in sweep.records):
                    yield sweep


def _distance(design: Design, sweep: Sweep) -> tuple[object, ...]:
    """A sort key. Its last two parts make the order in which runs are given irrelevant."""
    held = sweep.held or 1
    return (
        [bool(departure) for departure in _departures(design, sweep)],
        bool(design.gpu) and not on_gpu(sweep.records[0]),
        sweep.backend != TUNED,
        abs(math.log(held / design.held)) if design.held else -held,
        abs(math.log(max(*sweep.sizes, 1) / design.sizes[1])),
        -len(sweep.sizes),
        sweep.setup.run.manifest.started,
        sweep.setup.run.name,
    )


def _departures(design: Design, sweep: Sweep) -> list[str]:
    """How it differs from the stated experiment, the gravest first. Empty where it does not."""
    point = sweep.setup.point
    missing = [sweep.name(method) for method in design.methods if not sweep.of(method)]
    sizes = sweep.axis, min(sweep.sizes), max(sweep.sizes)
    lists = "full, as in generated documents" if design.real else "of uneven length"
    conditions = {
        "its times start from text": point.input != IDS,
        f"it lacks the {TUNED} backend": sweep.backend != TUNED and not design.training,
        f"it lacks {listed(missing)}": missing,
        "it is too small to decide": design.too_small(sweep),
        f"its candidate lists are {lists}": sweep.capped != design.real,
        "its weights are untrained": design.real and not _trained(sweep.records),
        f"it has {sweep.holding}": sweep.axis != design.axis or sweep.held != design.held,
        f"it covers {sweep.span}": sizes != (design.axis, *design.sizes),
        "it varies both sizes": sweep.setup.sweeps(OTHER_AXIS[sweep.axis]),
        f"its batch size is {point.batch_size}": point.batch_size != 1,
        f"it uses {point.threads} threads": point.threads != 1,
    }
    return [one_line(words) if differs else "" for words, differs in conditions.items()]


def _trained(records: Sequence[Record]) -> bool:
    return any(one.checkpoint for one in records) and not any(one.untrained for one in records)


def _summary(sweep: Sweep) -> str:
    point = sweep.setup.point
    parts = [
        *map(sweep.name, sweep.altered),
        f"{sweep.backend} backend on {point.device}",
        f"{sweep.span} at {sweep.holding}",
        f"timed from {point.input}" * (point.input != IDS),
    ]
    return one_line(", ".join(filter(None, parts)))


def description(sweep: Sweep) -> str:
    setup = sweep.setup
    cap = sweep.cap(max(sweep.sizes))
    return one_line(
        f"the run {setup.run.name}, on the {setup.data} workload, with {sweep.span}{cap} "
        f"at {sweep.holding}, by the {sweep.backend} backend on {setup.hardware}, "
        f"{counted(setup.point.threads, 'thread')}"
    )


def _unlike(check: Sweep, chosen: Sweep) -> str:
    whom = f"for {listed(map(check.name, check.altered))} " if check.altered else ""
    if check.setup is chosen.setup:
        backend = f"on the {check.backend} backend, so it depends on the implementation"
        return one_line(whom.rstrip() or backend)
    backend = f" on the {check.backend} backend" * (check.backend != chosen.backend)
    held = f" at {check.holding}" * (check.held is not None)
    where = check.setup.label if check.setup.run is chosen.setup.run else check.setup.run.name
    return one_line(f"{whom}with {check.span}{held}{backend} (the run {where})")


def _warnings(sweep: Sweep) -> str:
    kinds = distinct(notice.kind for r in sweep.records for notice in r.warnings)
    return f"Some of these measurements carry a warning: {kinds}." * bool(kinds)
