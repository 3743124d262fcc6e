"""Draw every figure that stored runs and studies allow, and say why the others are missing."""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dcabench.analysis.figures.catalogue import Entry, missing, run_figures, study_figures
from dcabench.analysis.figures.look import DEFAULT, Look
from dcabench.analysis.figures.paper_sheet import PAGE
from dcabench.analysis.figures.pictures import Picture, settings
from dcabench.analysis.figures.study_tables import study_tables
from dcabench.analysis.output import OutputFolder
from dcabench.analysis.setups import find_setups
from dcabench.core.errors import UsageError, unknown
from dcabench.core.records import Record, Run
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
    entries = _entries(chosen, studies, look)
    tables = list(study_tables(studies)) if look.paper or only else []
    valid = dict.fromkeys([*(entry.name for entry in entries.values()), *(t.name for t in tables)])
    for name in only:
        if name not in valid:
            raise unknown("figure", name, valid)

    folder, earlier = OutputFolder(out, [*runs, *studies]), _Unindexed(runs, studies)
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
                    contents["caption.txt"] = f"{entry.title}.\n{figure.caption}\n".encode()
                drawn.files.extend(folder.write(stem, contents, partial(earlier.is_figure, stem)))
                written.add(entry.name)
            folder.remove(stem, [suffix for suffix in _SUFFIXES if suffix not in contents])
    for table in tables:
        if not only or table.name in only:
            contents = {"tex": table.latex.encode(), "csv": table.csv.encode()}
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


def render(entries: Iterable[Entry]) -> list[Picture]:
    """Draw entries of the default style without writing files."""
    with settings():
        return [Picture(e.name, e.title, figure) for e in entries if (figure := e.draw())]


def _with_methods(runs: Sequence[Run], methods: Collection[str]) -> list[Run]:
    """The runs that measured any of these methods, without their other points."""
    valid = dict.fromkeys(record.point.method.lower() for run in runs for record in run.records)
    for name in methods:
        if name not in valid:
            raise unknown("method", name, valid or ["none, as these folders hold no measurements"])
    return _with_records(runs, lambda record: record.point.method.lower() in methods)


def _with_records(runs: Sequence[Run], wanted: Callable[[Record], bool]) -> list[Run]:
    kept = (replace(run, records=list(filter(wanted, run.records))) for run in runs)
    return [run for run in kept if run.records]


def _entries(runs: Sequence[Run], studies: Sequence[Study], look: Look) -> dict[str, Entry]:
    """Every possible figure, by the path of its files within the folder, without a suffix."""
    setups = find_setups(runs)
    tasks = list(dict.fromkeys(setup.point.task for setup in setups))
    common = [*run_figures(setups if len(tasks) == 1 else [], look), *study_figures(studies, look)]
    entries = {entry.name: entry for entry in common}
    for task in tasks if len(tasks) > 1 else []:
        own = [setup for setup in setups if setup.point.task == task]
        subfolder = re.sub(r"[^\w-]", "-", task)
        entries |= {f"{subfolder}/{entry.name}": entry for entry in run_figures(own, look)}
    return entries


@dataclass
class _Unindexed:
    """Recognises these sources' files in a folder without an index, by the numbers in their CSV."""

    runs: Sequence[Run]
    studies: Sequence[Study]
    found_any: bool = False

    def is_figure(self, stem: str, path: Path) -> bool:
        if path.suffix in (".png", ".pdf") and b"dcabench" not in path.read_bytes():
            return False
        rows = _rows_beside(path)
        # The run may have grown since, so draw it as it was.
        sizes = {row.get("candidates") for row in rows}
        lengths = {row.get("mentions") for row in rows} - {None, ""}
        runs = _with_records(
            self.runs,
            lambda record: (
                str(record.point.candidates) in sizes
                and (not lengths or str(record.point.mentions) in lengths)
            ),
        )
        for then in (runs, self.runs):
            entry = _entries(then, self.studies, DEFAULT).get(stem)
            figure = entry.draw() if entry and rows else None
            if figure and _is_part(rows, Picture(stem, "", figure).csv):
                self.found_any = True
                return True
        return False

    def is_table(self, numbers: bytes, path: Path) -> bool:
        if path.suffix == ".tex" and not path.read_bytes().startswith(rb"% Needs \usepackage"):
            return False
        return _is_part(_rows_beside(path), numbers)


def _rows_beside(path: Path) -> list[dict[str, str]]:
    """The rows of the CSV file that goes with a figure or table, if there is one."""
    try:
        return _rows(path.with_name(f"{path.name.partition('.')[0]}.csv").read_bytes())
    except (OSError, UnicodeDecodeError, csv.Error):
        return []


def _rows(content: bytes) -> list[dict[str, str]]:
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines(), restval="", restkey=""))


def _is_part(rows: Sequence[dict[str, str]], whole: bytes) -> bool:
    """Whether the CSV file `whole` holds each of the rows."""
    if not rows:
        return False
    # Intervals, and a study's means, are no readings: they move when seeds are added.
    seeded = any(column.startswith("seed ") for column in rows[0])
    columns = [c for c in rows[0] if not (c.startswith("95% ") or (seeded and "%" in c))]
    old, new = (
        {tuple(_rounded(row.get(column)) for column in columns) for row in found}
        for found in (rows, _rows(whole))
    )
    return old <= new


def _rounded(cell: str | None) -> str:
    try:
        return f"{float(str(cell)):.6g}"
    except ValueError:
        return str(cell)
