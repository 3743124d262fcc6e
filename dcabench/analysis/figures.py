"""Draw every figure that stored runs allow, and say why the others are missing."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dcabench.analysis.close_ups import (
    document_dots,
    draw_memory_over_time,
    draw_time_per_document,
    memory_trace,
)
from dcabench.analysis.curves import AXES, draw_curves, sweeps
from dcabench.analysis.quantities import QUANTITIES
from dcabench.analysis.setups import Setup, find_setups
from dcabench.analysis.styles import Styles
from dcabench.analysis.wording import FAILURES, counted, distinct, one_line
from dcabench.core.files import write_atomically
from dcabench.core.records import Run

_NOTES = "not_measured.txt"
_METADATA = {"png": {"Software": "dcabench"}, "pdf": {"Creator": "dcabench", "CreationDate": None}}
# In force only while drawing. The PDF font type can be set in no other way.
_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 9,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}


@dataclass(frozen=True, slots=True)
class Drawn:
    files: list[Path]  # the figures, each as PNG and as PDF
    notes: list[str]  # what is missing from them, and why


def draw_figures(runs: Sequence[Run], out: Path) -> Drawn:
    """Write the figures and the notes into `out`, and remove those that no longer apply."""
    setups = find_setups(runs)
    files = []
    # From the defaults, so that a user's matplotlibrc cannot upset the layout.
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    with matplotlib.rc_context(defaults | _SETTINGS):
        for name, figure in _figures(setups):
            for suffix, metadata in _METADATA.items():
                path = out / f"{name}.{suffix}"
                if figure is None:
                    path.unlink(missing_ok=True)
                    continue
                content = io.BytesIO()
                figure.savefig(content, format=suffix, metadata=metadata)
                write_atomically(path, content.getvalue())
                files.append(path)

    notes = [one_line(f"{run.name}: no point has finished.") for run in runs if not run.records]
    any_curve = any(sweeps(setup, axis) for setup in setups for axis in AXES)
    notes += [setup.about(note) for setup in setups for note in _notes(setup, any_curve)]
    if notes:
        write_atomically(out / _NOTES, "".join(f"{note}\n" for note in notes).encode())
    else:
        (out / _NOTES).unlink(missing_ok=True)
    return Drawn(files, notes)


def _figures(setups: Sequence[Setup]) -> Iterator[tuple[str, Figure | None]]:
    """Every name that is ours, with None where there is nothing to draw."""
    styles = Styles(record.point for setup in setups for record in setup.records)
    for quantity in QUANTITIES:
        for axis in AXES:
            yield f"{quantity.stem}_vs_{axis}", draw_curves(setups, quantity, axis, styles)
    yield "time_per_document", draw_time_per_document(setups, styles)
    yield "memory_over_time", draw_memory_over_time(setups, styles)


def _notes(setup: Setup, any_curve: bool) -> Iterator[str]:
    done = [record for record in setup.records if record.status == "ok"]
    if not done:
        causes = distinct(FAILURES[record.status] for record in setup.records)
        yield f"Nothing was measured: every point failed ({causes})."
        return
    for quantity in QUANTITIES:
        if lacking := [r for r in done if quantity.applies(r) and quantity.read(r) is None]:
            some = len(lacking) < len(done)
            where = f" at {len(lacking)} of {counted(len(done), 'point')}" if some else ""
            reasons = distinct(map(quantity.reason, lacking))
            yield f"{quantity.name} was not measured{where}: {reasons}"
    if not any_curve:
        yield "No curves: they need more than one value of candidates or of mentions."
    if (batch_size := done[0].point.batch_size) != 1:
        yield f"No time_per_document: it needs batch size 1, not {batch_size}."
    elif not any(map(document_dots, done)):
        yield "No time_per_document: no document with mentions was timed."
    if not any(map(memory_trace, done)):
        yield "No memory_over_time: no memory trace was recorded."
