"""A claim, the experiment that decides it, the checks on it, and the words of its verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from dcabench.analysis.findings.scaling import Scaling
from dcabench.analysis.formatting import with_interval
from dcabench.analysis.setups import Setup
from dcabench.core.declarations import Claims
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

Outcome = Literal["supported", "not supported", "inconclusive", "not measured"]

POLICY = (
    "Each claim is decided on one experiment, stated in advance, or else on the nearest that these "
    "runs offer, chosen by its design and never by its results. Everything else is a check, which "
    "is shown and cannot change the verdict. Ranges in brackets are 95% intervals, not corrected "
    "for the number of comparisons. A verdict covers only the sizes measured."
)


@dataclass(frozen=True, slots=True)
class Facts:
    setups: Sequence[Setup]
    scalings: Sequence[Scaling]
    studies: Sequence[Study]
    paper: Claims | None


class Finding(NamedTuple):
    outcome: Outcome
    text: str  # one measured sentence


@dataclass(frozen=True, slots=True)
class Evidence:
    source: str  # the label of a run or a study
    basis: str  # what was measured there, in a few words
    outcome: Outcome
    text: str
    decides: bool = False  # the rest are checks
    unlike: str = ""  # how a check differs from the experiment: "on the reference backend"


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    key: str
    statement: str
    rule: str
    needs: str  # what would measure it
    experiment: str  # the one that is to decide it


@dataclass(frozen=True, slots=True)
class Verdict:
    claim: Claim
    outcome: Outcome
    finding: str  # one measured sentence, or what is needed
    evidence: list[Evidence]  # what decides comes first
    basis: str = ""  # what decided it, and whether that is the stated experiment
    note: str = ""  # a caveat that must be shown with it
    source: Setup | Study | None = None
    figure: str | None = None  # the stem of the figure that shows it


def unmeasured(claim: Claim, checks: Iterable[Evidence], note: str = "") -> Verdict:
    return Verdict(claim, "not measured", f"Needs {claim.needs}.", list(checks), note=note)


def above(estimate: Estimate, threshold: float) -> Outcome:
    """Whether the whole interval lies above the threshold, or below it."""
    if estimate.low is None or estimate.high is None:
        return "inconclusive"
    if estimate.low > threshold:
        return "supported"
    return "not supported" if estimate.high < threshold else "inconclusive"


def below(estimate: Estimate, threshold: float) -> Outcome:
    if estimate.low is None or estimate.high is None:
        return "inconclusive"
    return above(Estimate(-estimate.value, -estimate.high, -estimate.low), -threshold)


def all_of(outcomes: Iterable[Outcome]) -> Outcome:
    """A claim with several parts, such as two baselines, fails with any of them."""
    found = set(outcomes)
    if "not supported" in found:
        return "not supported"
    return "supported" if found == {"supported"} else "inconclusive"


def dissent(outcome: Outcome, checks: Iterable[Evidence]) -> str:
    """The checks that reach another decision: the first with its numbers, and two more by name."""
    others = [check for check in checks if check.outcome not in (outcome, "inconclusive")]
    if not others:
        return ""
    first = others[0]
    verb = "holds" if first.outcome == "supported" else "fails"
    alike = dict.fromkeys(check.unlike for check in others if check.outcome == first.outcome)
    more = list(alike)[1:3]
    also = f" It also {verb} {', and '.join(more)}." if more else ""
    return f"In a check, the claim {verb} {first.unlike}. {first.text}{also}"


def basis(what: str, departures: Iterable[str]) -> str:
    """Whether `what` is the stated experiment, and if not, how it differs."""
    if found := "; ".join(filter(None, departures)):
        return f"The nearest that these runs offer: {what}. Unlike the stated experiment, {found}."
    return f"The stated experiment: {what}."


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
