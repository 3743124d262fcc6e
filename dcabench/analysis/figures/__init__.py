"""Draw every figure that stored runs and studies allow, and say why the others are missing."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dcabench.analysis.figures.catalogue import Entry, missing, run_figures, study_figures
from dcabench.analysis.figures.look import DEFAULT, Look
from dcabench.analysis.figures.paper_sheet import PAGE
from dcabench.analysis.figures.pictures import Picture, settings
from dcabench.analysis.figures.study_tables import study_tables
from dcabench.analysis.setups import find_setups
from dcabench.core.errors import UsageError, unknown
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.studies import Study

__all__ = ["Drawn", "Look", "Picture", "draw_figures", "render"]

_NOTES = "not_measured.txt"


@dataclass(frozen=True, slots=True)
class Drawn:
    files: list[Path]  # the figures, each as PNG, PDF and CSV; for a paper, captions and tables too
    notes: list[str]  # what is missing from them, and why
    pictures: list[Picture]  # so that a report need not draw them again


def draw_figures(
    runs: Sequence[Run],
    out: Path,
    studies: Sequence[Study] = (),
    look: Look = DEFAULT,
    only: Collection[str] = (),
) -> Drawn:
    """Write the figures and the notes into `out`, and remove those that no longer apply.

    Tasks never share a figure: if there are several, each gets a folder. `only` names the figures
    and tables to write, and all other files then stay as they are.
    """
    entries = _entries(runs, out, studies, look)
    tables = list(study_tables(studies)) if look.paper or only else []
    valid = dict.fromkeys([*(entry.name for _, entry in entries), *(t.name for t in tables)])
    for name in only:
        if name not in valid:
            raise unknown("figure", name, valid)

    drawn = Drawn([], [] if only else missing(runs), [])
    with settings(paper=look.paper):
        for folder, entry in entries:
            if not only or entry.name in only:
                _save(entry, folder, drawn)
    for table in tables:
        if not only or table.name in only:
            for suffix, text in (("tex", table.latex), ("csv", table.csv)):
                drawn.files.append(out / f"{table.name}.{suffix}")
                write_atomically(drawn.files[-1], text.encode())

    if lacking := [name for name in only if all(file.stem != name for file in drawn.files)]:
        raise UsageError(
            f"these folders hold nothing to draw as {', '.join(lacking)}; "
            "run without --only to see what they allow, and why"
        )
    if drawn.notes:
        write_atomically(out / _NOTES, "".join(f"{note}\n" for note in drawn.notes).encode())
    elif not only:
        (out / _NOTES).unlink(missing_ok=True)
    drawn.notes.extend(
        f"{picture.name} is taller than a page; draw fewer runs or sizes at a time."
        for picture in drawn.pictures
        if look.paper and picture.figure.get_figheight() > PAGE
    )
    return drawn


def render(entries: Iterable[Entry]) -> list[Picture]:
    """Draw entries of the default style without writing files."""
    with settings():
        return [Picture(e.name, e.title, figure) for e in entries if (figure := e.draw())]


def _entries(
    runs: Sequence[Run], out: Path, studies: Sequence[Study], look: Look
) -> list[tuple[Path, Entry]]:
    """Each with its folder."""
    setups = find_setups(runs)
    tasks = list(dict.fromkeys(setup.point.task for setup in setups))
    parts = [
        (out, run_figures(setups if len(tasks) == 1 else [], look)),
        (out, study_figures(studies, look)),
    ]
    for task in tasks if len(tasks) > 1 else []:
        own = [setup for setup in setups if setup.point.task == task]
        parts.append((out / re.sub(r"[^\w-]", "-", task), run_figures(own, look)))
    return [(folder, entry) for folder, entries in parts for entry in entries]


def _save(entry: Entry, folder: Path, drawn: Drawn) -> None:
    contents: dict[str, bytes] = {}
    if figure := entry.draw():
        picture = Picture(entry.name, entry.title, figure)
        drawn.pictures.append(picture)
        contents = {"png": picture.png, "pdf": picture.pdf, "csv": picture.csv}
        if figure.paper:
            contents["caption.txt"] = f"{entry.title}.\n{figure.caption}\n".encode()
    for suffix in ("png", "pdf", "csv", "caption.txt"):
        path = folder / f"{entry.name}.{suffix}"
        if suffix in contents:
            write_atomically(path, contents[suffix])
            drawn.files.append(path)
        else:
            path.unlink(missing_ok=True)
