"""Draw every figure that stored runs and studies allow, and say why the others are missing."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dcabench.analysis.figures.catalogue import Entry, missing, run_figures, study_figures
from dcabench.analysis.figures.pictures import Picture, settings
from dcabench.analysis.setups import find_setups
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.studies import Study

__all__ = ["Drawn", "Picture", "draw_figures", "render"]

_NOTES = "not_measured.txt"


@dataclass(frozen=True, slots=True)
class Drawn:
    files: list[Path]  # the figures, each as PNG, PDF and CSV
    notes: list[str]  # what is missing from them, and why
    pictures: list[Picture]  # so that a report need not draw them again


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
    with settings():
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
    with settings():
        return [Picture(e.name, e.title, e.figure) for e in entries if e.figure]


def _save(entry: Entry, folder: Path, drawn: Drawn) -> None:
    paths = [folder / f"{entry.name}.{suffix}" for suffix in ("png", "pdf", "csv")]
    if entry.figure is None:
        for path in paths:
            path.unlink(missing_ok=True)
        return
    picture = Picture(entry.name, entry.title, entry.figure)
    for path, content in zip(paths, (picture.png, picture.pdf, picture.csv), strict=True):
        write_atomically(path, content)
    drawn.files.extend(paths)
    drawn.pictures.append(picture)
