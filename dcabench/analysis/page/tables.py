"""A table of the report, and its Markdown and LaTeX forms."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dcabench.analysis.formatting import one_line, rounded, with_interval
from dcabench.analysis.latex import latex_table
from dcabench.core.records import Run
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

_LONG = 32  # letters; a column with a longer text wraps
_LABELS = ("Method", "System", "Basis")
# Exported tables keep the headings that programs may read. The page has plainer ones.
_HEADINGS = {"Setup": "Run", "Source": "Run", "Along": "Varied", "At": "Held at", "Of": "Cost"}


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    order: float | None = None  # a number sorts by this, and is saved as this
    low: float | None = None
    high: float | None = None
    source: Run | Study | None = None  # where its row was measured
    doubt: str = ""  # the warnings of its row's measurements
    detail: str = ""  # tells its row from others where a narrow screen shows no other label


Row = Mapping[str, Cell | str]


def number(value: Estimate | float | None, decimals: int | None = None) -> Cell:
    """What was not measured stays empty."""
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
    sources: list[Run | Study]

    @classmethod
    def of(cls, name: str, title: str, rows: Iterable[Row], notes: Sequence[str] = ()) -> "Table":
        """Columns that hold nothing are left out."""
        cells = [
            {k: v if isinstance(v, Cell) else Cell(one_line(v)) for k, v in row.items()}
            for row in rows
        ]
        filled = {column for row in cells for column, cell in row.items() if cell.text}
        columns = [c for c in dict.fromkeys(c for row in cells for c in row) if c in filled]
        body = [[row.get(column, Cell()) for column in columns] for row in cells]
        sources = {id(c.source): c.source for row in cells for c in row.values() if c.source}
        headings, lines = [*map(one_line, columns)], [*map(one_line, notes)]
        return cls(name, one_line(title), headings, body, lines, [*sources.values()])

    @property
    def shown(self) -> list[tuple[int, str]]:
        """Each column's index and heading on the page, where the one that names the row leads."""
        label = next((self.columns.index(c) for c in _LABELS if c in self.columns), 0)
        order = sorted(range(len(self.columns)), key=lambda index: index != label)
        return [(i, _HEADINGS.get(self.columns[i], self.columns[i])) for i in order]

    @property
    def kinds(self) -> list[str]:
        """For each column: "number", "long" or "short"."""
        return [
            "number"
            if any(cell.order is not None for cell in cells)
            else ("long" if any(len(cell.text) > _LONG for cell in cells) else "short")
            for cells in zip(*self.rows, strict=True)
        ]

    def markdown(self) -> str:
        def line(texts: Iterable[str]) -> str:
            return f"| {' | '.join(map(_markdown, texts))} |"

        rule = "".join("---:|" if kind == "number" else "---|" for kind in self.kinds)
        body = [line(cell.text for cell in row) for row in self.rows]
        table = "\n".join([line(self.columns), f"|{rule}", *body])
        return (
            "\n\n".join([f"**{_markdown(self.title)}**", table, *map(_markdown, self.notes)]) + "\n"
        )

    def latex(self) -> str:
        rows = [[cell.text for cell in row] for row in self.rows]
        return latex_table(self.title, self.columns, rows, self.kinds, self.notes)

    def exports(self) -> dict[str, str]:
        """The content of each file, by name."""
        return {f"{self.name}.md": self.markdown(), f"{self.name}.tex": self.latex()}


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)
