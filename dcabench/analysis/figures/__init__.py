"""Draw every figure that stored runs and studies allow, and say why the others are missing."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dcabench.analysis.figures.catalogue import Entry, all_figures, missing, with_records
from dcabench.analysis.figures.pictures import Picture, settings
from dcabench.analysis.figures.sheet import PAGE
from dcabench.analysis.figures.studies import study_tables
from dcabench.analysis.figures.styles import DEFAULT, Look
from dcabench.analysis.figures.unindexed import Unindexed
from dcabench.analysis.latex import as_latex
from dcabench.analysis.output import OutputFolder
from dcabench.analysis.tables import as_csv
from dcabench.core.errors import UsageError, unknown
from dcabench.core.records import Run
from dcabench.core.studies import Study

__all__ = ["Drawn", "Look", "Picture", "draw_figures", "render"]

_NOTES = "not_measured"
_SUFFIXES = ("png", "pdf", "csv", "caption.txt")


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
    methods: Collection[str] = (),
) -> Drawn:
    """Write the figures and the notes into `out`, and remove these runs' outdated ones.

    Tasks never share a figure: if there are several, each gets a folder. `only` names the figures
    and tables to write, and all other files then stay as they are. `methods` limits the series.
    """
    chosen = _with_methods(runs, methods) if methods else runs
    entries = all_figures(chosen, studies, look)
    tables = list(study_tables(studies)) if look.paper or only else []
    names = [entry.name for entry in entries.values()] + [table.name for table, _ in tables]
    for name in only:
        if name not in names:
            raise unknown("figure", name, dict.fromkeys(names))

    folder, earlier = OutputFolder(out, [*runs, *studies]), Unindexed(runs, studies)
    drawn = Drawn([], [] if only else missing(chosen), [])
    written = set()
    with settings(paper=look.paper):
        for stem, entry in entries.items():
            if only and entry.name not in only:
                continue
            contents = {}
            if figure := entry.draw():
                picture = Picture(entry.name, entry.title, figure)
                drawn.pictures.append(picture)
                contents = {"png": picture.png, "pdf": picture.pdf, "csv": picture.csv}
                if figure.paper:
                    contents["caption.txt"] = picture.caption
                drawn.files.extend(folder.write(stem, contents, partial(earlier.is_figure, stem)))
                written.add(entry.name)
            folder.remove(stem, [suffix for suffix in _SUFFIXES if suffix not in contents])
    for table, numbers in tables:
        if not only or table.name in only:
            contents = {"tex": as_latex(table).encode(), "csv": as_csv(numbers).encode()}
            recognise = partial(earlier.is_table, contents["csv"])
            drawn.files.extend(folder.write(table.name, contents, recognise))
            written.add(table.name)

    if lacking := [name for name in only if name not in written]:
        raise UsageError(
            f"these folders hold nothing to draw as {', '.join(lacking)}; "
            "run without --only to see what they allow, and why"
        )
    if drawn.notes:
        text = "".join(f"{note}\n" for note in drawn.notes)
        folder.write(_NOTES, {"txt": text.encode()}, lambda path: earlier.found_any)
    elif not only:
        folder.remove(_NOTES, ["txt"])
    drawn.notes.extend(folder.notes)
    drawn.notes.extend(
        f"{picture.name} is taller than a page; draw fewer runs or sizes at a time."
        for picture in drawn.pictures
        if look.paper and picture.figure.get_figheight() > PAGE
    )
    return drawn


def render(entries: Iterable[Entry], look: Look = DEFAULT) -> list[Picture]:
    """Draw entries, which are of this look, without writing files."""
    with settings(paper=look.paper):
        return [Picture(e.name, e.title, figure) for e in entries if (figure := e.draw())]


def _with_methods(runs: Sequence[Run], methods: Collection[str]) -> list[Run]:
    """The runs that measured any of these methods, without their other points."""
    valid = dict.fromkeys(record.point.method.lower() for run in runs for record in run.records)
    for name in methods:
        if name not in valid:
            raise unknown("method", name, valid or ["none, as these folders hold no measurements"])
    return with_records(runs, lambda record: record.point.method.lower() in methods)
