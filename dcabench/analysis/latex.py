"""Write a table as LaTeX."""

import re
from collections.abc import Iterable, Sequence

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


def latex_table(
    title: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[str]],
    kinds: Sequence[str],
    notes: Sequence[str] = (),
) -> str:
    """`kinds` has "number" for each column that is aligned right."""

    def line(texts: Iterable[str]) -> str:
        return " & ".join(map(_latex, texts)) + r" \\"

    width = 0.6 / max(kinds.count("long"), 2)
    forms = {"number": "r", "short": "l", "long": rf"p{{{width:.2f}\linewidth}}"}
    lines = [
        r"% Needs \usepackage{booktabs,longtable}.",
        rf"\begin{{longtable}}{{{''.join(forms[kind] for kind in kinds)}}}",
        rf"\caption{{{_latex(title)}}} \\",
        *(r"\toprule", line(columns), r"\midrule", r"\endhead"),
        *map(line, rows),
        *(r"\bottomrule", r"\end{longtable}"),
        *(rf"{{\footnotesize {_latex(note)}\par}}" for note in notes),
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    # The second step keeps two hyphens from becoming a dash, and braces what booktabs would read.
    escaped = re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))
    return f"{{}}{escaped}" if escaped.startswith("(") else escaped
