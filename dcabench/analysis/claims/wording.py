"""The names and numbers in a verdict's sentences."""

from collections.abc import Iterable

from dcabench.analysis.formatting import one_line, with_interval
from dcabench.core.declarations import Claims
from dcabench.core.statistics import Estimate


def title(paper: Claims, name: str) -> str:
    """A method as the paper writes it. A way of training it follows in capitals."""
    if name in paper.learners and name not in paper.titles and name.startswith(paper.subject):
        return one_line(paper.title(paper.subject) + name.removeprefix(paper.subject).upper())
    return one_line(paper.title(name))


def owned(name: str, noun: str, first: bool) -> str:
    """As in "A's time". Later ones in a list leave the noun out where they can."""
    if " " in name:
        return f"the {noun} of {name}"
    return f"{name}'s {noun}" if first else f"{name}'s"


def factor(estimate: Estimate, *, explain: bool = False) -> str:
    """To one decimal, or two where one would hide the interval. `explain` names the interval."""
    if estimate.low == estimate.high:
        return f"{estimate.value:.{1 if estimate.value >= 1.5 else 2}f}"
    narrow = (estimate.high or 0) - (estimate.low or 0) < 0.1
    text = with_interval(estimate, 2 if narrow or estimate.value < 1.5 else 1)
    return text.replace("(", "(95% interval ") if explain else text


def sentence(clauses: Iterable[str]) -> str:
    """Join the clauses that are not empty. It adds no capital, which would change a name."""
    return "; ".join(filter(None, clauses)) + "."


def sentences(*texts: str) -> str:
    return " ".join(filter(None, texts))
