"""The claim that a method uses less energy than a baseline."""

from dcabench.analysis.claims.experiments import Design, decide
from dcabench.analysis.claims.sweeps import Sweep
from dcabench.analysis.claims.verdicts import Claim, Facts, Finding, Outcome, Verdict
from dcabench.analysis.energy import total_joules
from dcabench.analysis.names import title
from dcabench.core.declarations import Claims

_SAVES, _FALLS_SHORT = 75, 65  # percent. One window has no interval, so between them is doubt


def verdict(paper: Claims, facts: Facts) -> Verdict:
    name, rival = title(paper, paper.subject), title(paper, paper.energy_baseline)
    design = Design(
        methods=(paper.subject, paper.energy_baseline),
        real=True,
        gpu="energy",
        any_axis=True,
        usable=lambda sweep: bool(_savings(sweep)),
    )
    claim = Claim(
        key="C6",
        statement=f"{name} uses up to 80% less energy than {rival}.",
        rule=(
            f"At the size where {name} saves most, by the same sensors. Supported if it saves "
            f"{_SAVES}% or more, not supported if under {_FALLS_SHORT}%. A shared GPU is "
            "inconclusive. Energy is never estimated from time."
        ),
        needs=f"a run of {' and '.join(design.methods)} on a machine with an energy sensor",
        experiment=design.words,
    )
    return decide(claim, design, paper, facts, _look, _figure)


def _figure(sweep: Sweep) -> str | None:
    return f"energy_vs_{sweep.axis}" if sweep.setup.sweeps(sweep.axis) else None


def _savings(sweep: Sweep) -> dict[int, float]:
    """In percent, by size."""
    found = {}
    for pair in sweep.against(sweep.paper.energy_baseline):
        mine, other = map(total_joules, pair)
        if mine.gross_per_doc and other.gross_per_doc and mine.source == other.source:
            found[sweep.size(pair[0])] = 100 * (1 - mine.gross_per_doc / other.gross_per_doc)
    return found


def _look(sweep: Sweep) -> Finding:
    savings, paper = _savings(sweep), sweep.paper
    best, worst = (pick(savings, key=savings.__getitem__) for pick in (max, min))
    words = {n: f"{abs(s):.0f}% {'less' if s >= 0 else 'more'}" for n, s in savings.items()}
    text = (
        f"{sweep.name(paper.subject)} uses {words[best]} energy than "
        f"{sweep.name(paper.energy_baseline)} at {sweep.amount(best)}"
    )
    if best != worst:
        text += f", its best, and {words[worst]} at {worst}, its worst"
    measured = (record.energy for record in sweep.records if sweep.size(record) == best)
    if any(energy and energy.gpu_sharing == "shared" for energy in measured):
        return Finding("inconclusive", f"{text}; other processes were on the card.")
    short: Outcome = "not supported" if savings[best] < _FALLS_SHORT else "inconclusive"
    return Finding("supported" if savings[best] >= _SAVES else short, f"{text}.")
