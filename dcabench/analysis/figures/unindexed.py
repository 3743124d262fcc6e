"""Recognise a run's figures in a folder that has no index, by the numbers in their CSV files."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dcabench.analysis.figures.catalogue import all_figures, with_records
from dcabench.analysis.figures.pictures import Picture
from dcabench.analysis.figures.styles import DEFAULT
from dcabench.core.records import Run
from dcabench.core.studies import Study


@dataclass
class Unindexed:
    runs: Sequence[Run]
    studies: Sequence[Study]
    found_any: bool = False  # whether a figure has been recognised

    def is_figure(self, stem: str, path: Path) -> bool:
        if path.suffix in (".png", ".pdf") and b"dcabench" not in path.read_bytes():
            return False
        rows = _rows_beside(path)
        # The run may have grown since, so draw it as it was.
        sizes = {row.get("candidates") for row in rows}
        lengths = {row.get("mentions") for row in rows} - {None, ""}
        runs = with_records(
            self.runs,
            lambda record: (
                str(record.point.candidates) in sizes
                and (not lengths or str(record.point.mentions) in lengths)
            ),
        )
        for then in (runs, self.runs):
            entry = all_figures(then, self.studies, DEFAULT).get(stem)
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
