"""The closing table's speed-ups, in words."""

from collections.abc import Sequence
from dataclasses import replace

from dcabench.analysis.findings.crossovers import speed_up
from dcabench.analysis.findings.first_method import first_records, first_series
from dcabench.analysis.formatting import (
    one_line,
    rounded,
)
from dcabench.analysis.setups import Setup
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Point, Record, Run

Cells = dict[Point, dict[str, str]]  # each row's, by column


def ratio_columns(run: Run, setups: Sequence[Setup]) -> tuple[Cells, list[str]]:
    """Make the speed-up columns, against the reference and the first method, and their notes."""
    first = first_series(run)
    own, same, best, backends = {}, {}, {}, set()
    for setup in setups:
        ranked = {record.point: record for record in setup.ranked}
        for record in setup.records:
            point, rivals = record.point, first_records(setup, first, record)
            own[point] = _in_words(record, ranked.get(replace(point, backend=REFERENCE)))
            alike = (rival for rival in rivals if rival.point.backend == point.backend)
            same[point] = _in_words(record, next(alike, None))
            other = rivals and all(rival is not record for rival in rivals)
            best[point] = _in_words(record, rivals[0]) if other else ""
            backends |= {rivals[0].point.backend} if best[point] else set()

    vs_first = f"vs {first.model}" if len(first.model) <= 11 else "vs first"
    fastest = one_line(f"{first.model} {min(backends)}") if len(backends) == 1 else ""
    vs_fastest = f"vs {fastest}" if 0 < len(fastest) <= 12 else "vs fastest"
    columns, meanings = {f"vs {REFERENCE}": own}, []
    # Where one of the two columns would only repeat the other, it goes.
    if any(same.values()) and (same == best or any(same[p] not in ("", best[p]) for p in same)):
        columns[vs_first] = same
        meanings.append(f"{vs_first}: against {first.model} on the same backend and device.")
    if any(best.values()) and best != same:
        columns[vs_fastest] = best
        meanings.append(f"{vs_fastest}: against {first.model} on its fastest backend.")

    said = " ".join(cell for column in columns.values() for cell in column.values())
    notes = []
    if "x" in said:
        notes.append('Ratios describe the row: "2.00x faster" means that it takes half the time.')
    notes += meanings
    if "tie" in said:
        notes.append("tie: the ratio's 95% interval includes 1; in brackets, the row's speed-up.")
    if "?" in said:
        notes.append("?: one process gives no interval, so the difference may be noise.")
    return {p: {name: column[p] for name, column in columns.items()} for p in own}, notes


def _in_words(record: Record, rival: Record | None) -> str:
    if rival is None or rival is record or record.unranked:
        return ""
    if (gain := speed_up(record, rival)) is None:
        return ""
    words = (
        f"{rounded(gain.value)}x faster"
        if gain.value >= 1
        else f"{rounded(1 / gain.value)}x slower"
    )
    if gain.low is None or gain.high is None:
        return f"{words}?"
    return f"tie ({rounded(gain.value)}x)" if gain.low <= 1 <= gain.high else words
