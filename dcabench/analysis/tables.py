"""One `Table`, and its forms for a terminal, Markdown and CSV.

Its LaTeX form is in `latex.py`, and its HTML form is the macro `folded` in `page/assets`.
"""

import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

from dcabench.analysis.formatting import one_line, rounded, warning_kinds, with_interval
from dcabench.core.records import Notice, Run
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

WIDTH = 99  # of a terminal
_LONG = 32  # letters; a column with a longer text wraps
_NAME_ROOM = 20  # what a terminal keeps for the rows' names, however many columns there are
_GAP, _REMARK_INDENT = "  ", " " * 6


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    order: float | None = None  # a number sorts by this, and is saved as this
    low: float | None = None
    high: float | None = None
    strong: bool = False
    source: Run | Study | None = None  # where its row was measured
    warnings: Sequence[Notice] = ()  # of the measurements that it, or its row, rests on
    detail: str = ""  # tells its row from others where a narrow screen shows no other label


Row = Mapping[str, Cell | str]


def number(value: Estimate | float | None, decimals: int | None = None) -> Cell:
    """A number's cell. What was not measured stays empty."""
    if value is None:
        return Cell()
    if isinstance(value, Estimate):
        return Cell(with_interval(value, decimals), value.value, value.low, value.high)
    return Cell(rounded(value) if decimals is None else f"{value:.{decimals}f}", value)


@dataclass(frozen=True, slots=True)
class Table:
    name: str  # of its files
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    sources: Sequence[Run | Study] = ()  # where its rows were measured

    @classmethod
    def of(
        cls,
        name: str,
        title: str,
        rows: Iterable[Row],
        notes: Sequence[str] = (),
        columns: Iterable[str] | None = None,
    ) -> "Table":
        """Make a table from rows of cells by heading. By default, empty columns are left out."""
        cells = [
            {k: v if isinstance(v, Cell) else Cell(one_line(v)) for k, v in row.items()}
            for row in rows
        ]
        if columns is None:
            filled = {column for row in cells for column, cell in row.items() if cell.text}
            columns = (c for c in dict.fromkeys(c for row in cells for c in row) if c in filled)
        chosen = list(columns)
        body = [[row.get(column, Cell()) for column in chosen] for row in cells]
        sources = {id(c.source): c.source for row in cells for c in row.values() if c.source}
        headings, lines = [*map(one_line, chosen)], [*map(one_line, notes)]
        return cls(name, one_line(title), headings, body, lines, [*sources.values()])

    @classmethod
    def of_values(
        cls, rows: Sequence[Mapping[str, object]], columns: Iterable[str] | None = None
    ) -> "Table":
        """Make a table for programs: plain values at full precision, and every column."""
        if columns is None:
            columns = dict.fromkeys(column for row in rows for column in row)
        cells = ({column: _exact(value) for column, value in row.items()} for row in rows)
        return cls.of("", "", cells, columns=columns)

    @property
    def kinds(self) -> list[str]:
        """For each column: "number", "long" or "short"."""
        return [
            "number"
            if any(cell.order is not None for cell in cells)
            else ("long" if any(len(cell.text) > _LONG for cell in cells) else "short")
            for cells in zip(*self.rows, strict=True)
        ]

    @property
    def warnings(self) -> list[Notice]:
        return [warning for row in self.rows for cell in row for warning in cell.warnings]

    def with_daggers(self) -> "Table":
        """With a dagger after each doubtful cell, and a note on them."""
        if not self.warnings:
            return self
        rows = [
            [replace(c, text=c.text + "†" * bool(c.warnings)) for c in row] for row in self.rows
        ]
        note = f"† Doubtful: {warning_kinds(self.warnings)}."
        return replace(self, rows=rows, notes=[note, *self.notes])


class Block(NamedTuple):
    """A table's text with the rows kept apart, so that the page can save them as they are shown."""

    head: str
    rows: Sequence[Sequence[tuple[int, str]]] = ()  # each row's pieces, with their heights in lines
    foot: str = ""
    room: int = 0  # after this many lines, if any, come `foot` and `continued`
    continued: str = ""


def assemble(blocks: Iterable[Block]) -> str:
    """Join blocks with all their rows. `tables.js` does the same with those in view."""
    parts = []
    for block in blocks:
        parts.append(block.head)
        used = 0
        for height, text in (piece for row in block.rows for piece in row):
            if block.room and used + height > block.room:
                parts += [block.foot, block.continued]
                used = 0
            parts.append(text)
            used += height
        parts.append(block.foot)
    return "".join(parts)


def _exact(value: object) -> Cell:
    if isinstance(value, Real):
        return Cell() if math.isnan(value) else Cell(str(value), value)  # type: ignore[arg-type]
    return Cell("" if value is None else one_line(str(value)))


def as_csv(table: Table) -> str:
    """Numbers are written at full precision, and text so that no spreadsheet runs it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, table.columns))
    for row in table.rows:
        writer.writerow(_inert(cell.text) if cell.order is None else cell.order for cell in row)
    return text.getvalue()


def _inert(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def as_markdown(table: Table) -> str:
    return assemble(markdown_blocks(table))


def markdown_blocks(table: Table) -> list[Block]:
    def line(cells: Iterable[Cell]) -> str:
        texts = (f"**{_escape(c.text)}**" if c.strong else _escape(c.text) for c in cells)
        return f"| {' | '.join(texts)} |\n"

    table = table.with_daggers()
    rule = "".join("---:|" if kind == "number" else "---|" for kind in table.kinds)
    head = f"**{_escape(table.title)}**\n\n{line(map(Cell, table.columns))}|{rule}\n"
    # A paragraph's first letters could make it a heading or a list.
    notes = (re.sub(r"^(\d*)([-+#.)])", r"\1\\\2", _escape(note)) for note in table.notes)
    rows = [[(1, line(row))] for row in table.rows]
    return [Block(head, rows, "".join(f"\n{note}\n" for note in notes))]


def _escape(text: str) -> str:
    """Escape text for Markdown, so that it makes no markup, cell, formula, link or mention."""
    plain = re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)
    # GitHub makes links of these even when they are escaped, unless something splits them.
    return re.sub(
        r"(?<!\w)@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)", "\\g<0>\u2060", plain, flags=re.IGNORECASE
    )


def as_text(table: Table, *, group: str | None = None, remark: str | None = None) -> str:
    """Lay a table out for a terminal. Columns that do not fit continue in a further block.

    The column `group` becomes headings between the rows, and `remark` a line under each. Of the
    others, the first names the row.
    """
    rows = [dict(zip(table.columns, (c.text for c in row), strict=True)) for row in table.rows]
    name, *others = (column for column in table.columns if column not in (group, remark))
    kinds = dict(zip(table.columns, table.kinds, strict=True))
    widths = {c: max(len(c), *(len(row[c]) for row in rows)) for c in (name, *others)}
    lines = wrapped(table.title)
    for index, block in enumerate(_blocks(others, widths, min(widths[name], _NAME_ROOM))):
        room = min(widths[name], WIDTH - len(_GAP) - sum(widths[c] + len(_GAP) for c in block))
        forms = {c: f"{'>' if kinds[c] == 'number' else '<'}{widths[c]}" for c in block}
        lines += [""] * bool(index) + _text_row(name, room, {c: c for c in block}, forms)
        heading = None
        for row in rows:
            said = row.get(remark, "") if remark and not index else ""
            if index and not any(row[column] for column in block):
                continue
            if group and row[group] != heading:
                lines += wrapped(heading := row[group])
            lines += _text_row(row[name], room, row, forms)
            lines += wrapped(said, _REMARK_INDENT, _REMARK_INDENT, max_lines=4)
    notes = [line for note in table.notes for line in wrapped(note)]
    return "\n".join([*lines, *[""] * bool(notes), *notes])


def text_width(table: Table) -> int:
    """The columns of a terminal that a table needs to stay in one block, with a line a row."""
    columns = zip(map(Cell, table.columns), *table.rows, strict=True)
    return sum(len(_GAP) + max(len(cell.text) for cell in cells) for cells in columns)


def wrapped(text: str, first: str = "", later: str = "", max_lines: int | None = None) -> list[str]:
    """Break text into a terminal's lines, with these indents."""
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        max_lines=max_lines,
    )


def _blocks(columns: Sequence[str], widths: Mapping[str, int], room: int) -> Iterator[list[str]]:
    block: list[str] = []
    for column in columns:
        if block and sum(widths[c] + len(_GAP) for c in (*block, column)) > WIDTH - room - 2:
            yield block
            block = []
        block.append(column)
    yield block


def _text_row(name: str, room: int, row: Mapping[str, str], forms: Mapping[str, str]) -> list[str]:
    """A name that is too long for its room goes above the row."""
    above = wrapped(name, _GAP, _GAP) if len(name) > room else []
    cells = (format(row[column], form) for column, form in forms.items())
    line = _GAP.join(["", ("" if above else name).ljust(room), *cells]).rstrip()
    return [*above, line] if line else above
