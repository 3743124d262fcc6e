"""Draw every figure that stored runs and studies allow, and say why the others are missing."""

import io
import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dcabench.analysis.figures.catalogue import Entry, missing, run_figures, study_figures
from dcabench.analysis.setups import find_setups
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.studies import Study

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
class Picture:
    title: str
    png: bytes


@dataclass(frozen=True, slots=True)
class Drawn:
    files: list[Path]  # the figures, each as PNG and as PDF
    notes: list[str]  # what is missing from them, and why
    pictures: list[Picture]  # the PNGs, so that a report need not draw them again


def draw_figures(runs: Sequence[Run], out: Path, studies: Sequence[Study] = ()) -> Drawn:
    """Write the figures and the notes into `out`, and remove those that no longer apply.

    Tasks never share a figure: if there are several, each gets a folder.
    """
    setups = find_setups(runs)
    tasks = list(dict.fromkeys(setup.point.task for setup in setups))
    parts = [(out, run_figures(setups if len(tasks) == 1 else [])), (out, study_figures(studies))]
    for task in tasks if len(tasks) > 1 else []:
        own = [setup for setup in setups if setup.point.task == task]
        parts.append((out / re.sub(r"[^\w-]", "-", task), run_figures(own)))

    drawn = Drawn([], missing(runs), [])
    with _settings():
        for folder, entries in parts:
            for entry in entries:
                _save(entry, folder, drawn)
    if drawn.notes:
        write_atomically(out / _NOTES, "".join(f"{note}\n" for note in drawn.notes).encode())
    else:
        (out / _NOTES).unlink(missing_ok=True)
    return drawn


def render(entries: Iterable[Entry]) -> list[Picture]:
    """Draw without writing files."""
    with _settings():
        return [Picture(e.title, _encode(e.figure, "png")) for e in entries if e.figure]


def _settings() -> AbstractContextManager[None]:
    # From the defaults, so that a user's matplotlibrc cannot upset the layout.
    defaults = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"}
    return matplotlib.rc_context(defaults | _SETTINGS)


def _save(entry: Entry, folder: Path, drawn: Drawn) -> None:
    for suffix in _METADATA:
        path = folder / f"{entry.name}.{suffix}"
        if entry.figure is None:
            path.unlink(missing_ok=True)
            continue
        content = _encode(entry.figure, suffix)
        write_atomically(path, content)
        drawn.files.append(path)
        if suffix == "png":
            drawn.pictures.append(Picture(entry.title, content))


def _encode(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, metadata=_METADATA[suffix])
    return content.getvalue()
