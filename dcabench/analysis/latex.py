"""Write a table as LaTeX floats that fit a two-column A4 article.

A narrow table takes one column and a wider one both. Text wraps, and a table that is still too
wide or too long goes on in further floats. Widths are in em.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest

from dcabench.analysis.latex_text import MINUS, TIE, breakable, escape, settable, width, wrap
from dcabench.analysis.tables import Block, Table, assemble

# 3.03 and 6.3 inches at \footnotesize in an 11-point article, whose em is 9.25 points.
_COLUMN, _PAGE = 23.5, 49.0
_GAP = 0.8  # between columns
_PROSE = 11.0  # the least that stays readable for wrapped sentences
_WORD = 9.0  # a longer word may be broken
_LINES = 54  # of a float, with its caption and notes
_CAPTION = 1.3  # how much larger its letters are
_NOTES_FOLLOW = "Its notes and warnings follow the last part of this table."


@dataclass(frozen=True, slots=True)
class _Column:
    head: str
    cells: list[str]
    numeric: bool
    room: float = 0.0

    @property
    def least(self) -> float:
        """Its width with the text wrapped as far as stays readable."""
        words = (word for text in (self.head, *self.cells) for word in text.split(" "))
        longest = min(max(map(width, words)), _WORD * (2 if self.numeric else 1))
        prose = not self.numeric and self._body > 2 * _PROSE
        # A heading of many short words should not become a tower.
        return max(longest, _PROSE * prose, min(width(self.head) / 3, _PROSE), 1.5)

    @property
    def full(self) -> float:
        """Its width with only the heading wrapped."""
        return max(self.least, self._body)

    @property
    def natural(self) -> float:
        return max(self.full, width(self.head))

    @property
    def _body(self) -> float:
        return max(map(width, self.cells), default=0)

    @property
    def wraps(self) -> bool:
        return self._body > self.room


def as_latex(table: Table) -> str:
    return assemble(latex_blocks(table))


def latex_blocks(table: Table) -> list[Block]:
    table = table.with_daggers()
    title, notes = settable(table.title), [*map(settable, table.notes)]
    numeric = [kind == "number" for kind in table.kinds] or [False] * len(table.columns)
    columns = [
        _Column(settable(head), [_cell(row[i].text, numeric[i]) for row in table.rows], numeric[i])
        for i, head in enumerate(table.columns)
    ]
    page = _COLUMN if _span([column.full for column in columns]) <= _COLUMN else _PAGE
    spare = _LINES - 2 * len(wrap(title, page / _CAPTION))
    later = []
    if sum(len(wrap(note, page)) for note in notes) > _LINES / 3:
        later, notes = list(_pages(notes, page, max(spare, 8))), [_NOTES_FOLLOW]
    spare -= sum(len(wrap(note, page)) for note in notes)

    float_name = "table" if page == _COLUMN else "table*"
    caption = breakable(title, page / _CAPTION / 2)

    def opening(caption: str) -> str:
        return _lines(
            rf"\begin{{{float_name}}}[tp]",
            rf"\centering\setlength{{\emergencystretch}}{{{page}em}}",
            caption,
            rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2}em}}",
        )

    def closing(texts: Sequence[str]) -> str:
        small_print = [rf"{breakable(text, page)}\par" for text in texts]
        ragged = [r"\par\smallskip\raggedright"] * bool(texts)
        return _lines(*ragged, *small_print, rf"\end{{{float_name}}}")

    again = opening(rf"\addtocounter{{table}}{{-1}}\caption[]{{{caption} (continued)}}")
    blocks = [Block(_lines(r"% Needs \usepackage{booktabs}."))]
    for index, group in enumerate(_groups(columns) if columns else []):
        top, rows, room = _tabular(_share(group, page), spare)
        head = again if index else opening(rf"\caption{{{caption}}}")
        # Under each part, so that none is shown without its warnings.
        foot = _lines(r"\bottomrule", r"\end{tabular}") + closing(notes)
        blocks.append(Block(head + top, rows, foot, room, again + top))
    return [*blocks, *(Block(again + closing(texts)) for texts in later)]


def _lines(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)


def _pages(notes: Sequence[str], page: float, most: int) -> Iterator[list[str]]:
    """Notes that need floats of their own: the paragraphs of each, `most` lines in all."""
    lines = [(index, line) for index, note in enumerate(notes) for line in wrap(note, page)]
    for start in range(0, len(lines), most):
        paragraphs = groupby(lines[start : start + most], key=lambda pair: pair[0])
        yield ["".join(line for _, line in own).strip() for _, own in paragraphs]


def _cell(text: str, numeric: bool) -> str:
    """A number may part from its interval, but the interval stays whole."""
    text = settable(text)
    if not numeric:
        return text
    text = re.sub(r"(?<![\w.])-(?=\d)", MINUS, text)
    return re.sub(r"\(\S+ to \S+\)|± ", lambda found: found[0].replace(" ", TIE), text)


def _span(widths: Sequence[float]) -> float:
    return sum(widths) + _GAP * (len(widths) - 1)


def _groups(table: list[_Column]) -> list[list[_Column]]:
    """Columns that fit the page together. Each group repeats those that tell the rows apart."""

    def fits(columns: Sequence[_Column], room: float = _PAGE) -> bool:
        return _span([column.least for column in columns]) <= room

    if fits(table):
        return [table]
    count = len(table[0].cells)
    for end in range(1, len(table)):
        keys, rest = table[:end], table[end:]
        if not fits(keys, _PAGE / 2):
            keys, rest = [_Column("Row", [str(n + 1) for n in range(count)], True)], table
            break
        if len(set(zip(*(column.cells for column in keys), strict=True))) == count:
            break
    groups = [list(keys)]
    for column in rest:
        if not fits([*groups[-1], column]):
            groups.append(list(keys))
        groups[-1].append(column)
    return groups


def _share(columns: Sequence[_Column], page: float) -> list[_Column]:
    """Spare room first unwraps the short columns, then eases the prose, then unwraps headings."""
    rooms = [column.least for column in columns]
    prose = [i for i, column in enumerate(columns) if column.full > 2 * _PROSE]
    short = [i for i in range(len(columns)) if i not in prose]

    def widen(wanted: dict[int, float]) -> None:
        for index in sorted(wanted, key=lambda index: wanted[index] - rooms[index]):
            if 0 < wanted[index] - rooms[index] <= page - _span(rooms):
                rooms[index] = wanted[index]

    widen({index: columns[index].full for index in short})
    prose.sort(key=lambda index: columns[index].full)
    for place, index in enumerate(prose):
        weights = [math.sqrt(columns[other].full) for other in prose[place:]]
        extra = max(page - _span(rooms), 0) * weights[0] / sum(weights)
        rooms[index] = min(rooms[index] + extra, columns[index].full)
    widen({i: column.natural for i, column in enumerate(columns) if rooms[i] >= column.full})
    return [replace(column, room=room) for column, room in zip(columns, rooms, strict=True)]


def _tabular(
    columns: Sequence[_Column], spare: int
) -> tuple[str, list[list[tuple[int, str]]], int]:
    """The source of a tabular's top, that of its rows, and the lines of `spare` left for those."""
    wraps = [column.wraps for column in columns]
    forms = (
        f"p{{{column.room:.2f}em}}" if wrapped else "lr"[column.numeric]
        for column, wrapped in zip(columns, wraps, strict=True)
    )
    # \raggedright redefines \\.
    end = r" \tabularnewline" if any(wraps) else r" \\"
    heads = " & ".join(map(_heading, columns, wraps)) + end
    top = [rf"\begin{{tabular}}{{@{{}}{''.join(forms)}@{{}}}}", r"\toprule", heads, r"\midrule"]
    spare = max(spare - max((len(wrap(c.head, c.room)) for c in columns), default=0), 8)

    def source(texts: Sequence[str]) -> str:
        cells = (
            _ragged(column, text) if wrapped and text else escape(text)
            for column, wrapped, text in zip(columns, wraps, texts, strict=True)
        )
        return _lines(" & ".join(cells) + end)

    rows = [
        [(height, source(piece)) for height, piece in _pieces(columns, texts, spare)]
        for texts in zip(*(column.cells for column in columns), strict=True)
    ]
    return _lines(*top), rows, spare


def _pieces(
    columns: Sequence[_Column], texts: Sequence[str], most: int
) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield a row with its height in lines. One higher than `most` becomes several."""
    cells = [wrap(text, column.room) for text, column in zip(texts, columns, strict=True)]
    lines = list(zip_longest(*cells, fillvalue=""))
    for start in range(0, len(lines), most):
        part = lines[start : start + most]
        yield len(part), ["".join(cell).strip() for cell in zip(*part, strict=True)]


def _heading(column: _Column, wrapped: bool) -> str:
    if width(column.head) <= column.room:
        return _ragged(column, column.head) if wrapped and column.numeric else escape(column.head)
    return rf"\parbox[b]{{{column.room:.2f}em}}{{{_ragged(column, column.head)}\strut}}"


def _ragged(column: _Column, text: str) -> str:
    return rf"\ragged{'left' if column.numeric else 'right'} {breakable(text, column.room)}"
