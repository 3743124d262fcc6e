"""A table of the report, and its Markdown and LaTeX forms."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dcabench.analysis.formatting import one_line, rounded, with_interval
from dcabench.core.statistics import Estimate

_LONG = 32  # letters; a column with a longer text wraps
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*`"}  # special after \\, or part of a ligature
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True, slots=True)
class Cell:
    text: str = ""
    order: float | None = None  # a number sorts by this


Row = Mapping[str, Cell | str]


def number(value: Estimate | float | None, decimals: int | None = None) -> Cell:
    """What was not measured stays empty."""
    if value is None:
        return Cell()
    if isinstance(value, Estimate):
        return Cell(with_interval(value, decimals), value.value)
    return Cell(rounded(value) if decimals is None else f"{value:.{decimals}f}", value)


@dataclass(frozen=True, slots=True)
class Table:
    name: str  # of its files
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str]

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
        return cls(name, one_line(title), [*map(one_line, columns)], body, [*map(one_line, notes)])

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
        def line(texts: Iterable[str]) -> str:
            return " & ".join(map(_latex, texts)) + r" \\"

        kinds = self.kinds
        width = 0.6 / max(kinds.count("long"), 2)
        forms = {"number": "r", "short": "l", "long": rf"p{{{width:.2f}\linewidth}}"}
        lines = [
            r"% Needs \usepackage{booktabs,longtable}.",
            rf"\begin{{longtable}}{{{''.join(forms[kind] for kind in kinds)}}}",
            rf"\caption{{{_latex(self.title)}}} \\",
            *(r"\toprule", line(self.columns), r"\midrule", r"\endhead"),
            *(line(cell.text for cell in row) for row in self.rows),
            *(r"\bottomrule", r"\end{longtable}"),
            *(rf"{{\footnotesize {_latex(note)}\par}}" for note in self.notes),
        ]
        return "\n".join(lines) + "\n"

    def exports(self) -> dict[str, str]:
        """The content of each file, by name."""
        return {f"{self.name}.md": self.markdown(), f"{self.name}.tex": self.latex()}


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def _latex(text: str) -> str:
    # The second step keeps two hyphens from becoming a dash, and braces what booktabs would read.
    escaped = re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))
    return f"{{}}{escaped}" if escaped.startswith("(") else escaped
