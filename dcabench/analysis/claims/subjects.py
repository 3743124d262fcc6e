"""Evidence from the series of the methods that a claim about efficiency concerns."""

from collections.abc import Callable, Iterator, Sequence

from dcabench.analysis.claims.verdicts import COUNTS, Evidence, Finding
from dcabench.analysis.findings.crossovers import pairings
from dcabench.analysis.formatting import SeriesKey, one_line
from dcabench.analysis.setups import Setup

# The series concerned, with the method in question last, and what was seen.
Seen = tuple[Sequence[SeriesKey], Finding]


def against(
    setup: Setup,
    subject: str,
    rivals: Sequence[str],
    look: Callable[[SeriesKey, SeriesKey], Finding | None],
) -> list[Seen]:
    """What `look` finds for the subject and each of these rivals, backend by backend."""
    return [
        ((ours, theirs), found)
        for ours, theirs in pairings(setup)
        if ours.method == subject and theirs.method in rivals and (found := look(ours, theirs))
    ]


def evidence(
    setup: Setup, methods: Sequence[str], seen: Sequence[Seen], *, counted: bool = False
) -> Iterator[Evidence]:
    """A claim about several methods is not settled by one of them, so absences are evidence too.

    Operation counts (`counted`) are the same on every backend, and are given once.
    """
    groups: dict[str, dict[tuple[str, ...], Seen]] = {}
    for series, finding in seen:
        group = groups.setdefault("" if counted else series[0].backend, {})
        group.setdefault(tuple(one.model for one in series), (series, finding))
    for backend, group in groups.items():
        basis = COUNTS if counted else one_line(f"{backend} on {setup.point.device}")
        covered = set()
        for series, (outcome, text) in group.values():
            default = not any(map(setup.changes, series))
            covered |= {series[-1].method} if default else set()
            prefix = f"{series[0].model}. " if len(series) > 1 and series[0].variant else ""
            doubts = "" if counted else _doubts(setup, series)
            yield Evidence(setup.label, basis, outcome, prefix + text + doubts, backend, default)
        for method in methods:
            if covered and method not in covered:
                text = f"Nothing usable for {method}."
                yield Evidence(setup.label, basis, "inconclusive", text, backend)


def _doubts(setup: Setup, series: Sequence[SeriesKey]) -> str:
    records = [record for one in series for record in setup.of(one)]
    warned = sum(bool(record.warnings) for record in records)
    return f" Points with warnings: {warned} of {len(records)}." if warned else ""
