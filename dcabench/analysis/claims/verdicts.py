"""From pieces of evidence to one verdict, and to whether the algorithm or the code explains it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from dcabench.analysis.findings.scaling import Scaling
from dcabench.analysis.setups import Setup
from dcabench.core.declarations import Claims
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

Outcome = Literal["supported", "not supported", "inconclusive", "not measured"]
Finding = tuple[Outcome, str]  # and what was seen
COUNTS = "operation counts"

POLICY = (
    "On one backend of one setup, a claim is supported if all of its parts are, and not supported "
    "if any part is not. Over backends and setups, the verdict is the one on which all that reach "
    "a decision agree; if they disagree, or none decides, it is inconclusive. Operation counts "
    "never decide a verdict, but tell the algorithm from its implementation. Series with changed "
    "settings are listed and do not count. A verdict covers only the sizes in its evidence, and "
    "its 95% intervals are not corrected for the number of comparisons."
)


@dataclass(frozen=True, slots=True)
class Facts:
    setups: Sequence[Setup]
    scalings: Sequence[Scaling]
    studies: Sequence[Study]
    paper: Claims | None


@dataclass(frozen=True, slots=True)
class Evidence:
    source: str  # a setup or a study
    basis: str  # COUNTS, a backend on a device, or a study's system
    outcome: Outcome
    text: str
    backend: str = ""
    counts: bool = True  # false where the user changed a setting
    decides: bool = False  # the rest are checks, which are shown and never vote


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    key: str
    statement: str
    rule: str
    needs: str  # what would measure it
    examine: Callable[[Facts], Iterable[Evidence]]
    experiment: str = ""  # the one that is to decide it, stated in advance


@dataclass(frozen=True, slots=True)
class Verdict:
    claim: Claim
    outcome: Outcome
    reason: str
    by_basis: dict[str, Outcome]
    evidence: list[Evidence]
    split: dict[str, str]  # for a basis whose cases disagree, how many fall on each side
    # `reason`, `by_basis`, `split` and `Evidence.counts` are about to go. Use these:
    basis: str = ""  # what decided it, and whether that is the stated experiment
    note: str = ""  # a caveat that must be shown with it
    source: Setup | Study | None = None  # what decided it
    figure: str | None = None  # the stem of the figure that shows it

    @property
    def finding(self) -> str:
        """One measured sentence, or what is needed."""
        return self.reason


def above(estimate: Estimate, threshold: float) -> Outcome:
    """Whether the whole interval lies above the threshold, or below it."""
    if estimate.low is None or estimate.high is None:
        return "inconclusive"
    if estimate.low > threshold:
        return "supported"
    return "not supported" if estimate.high < threshold else "inconclusive"


def judge(claim: Claim, facts: Facts) -> Verdict:
    evidence = list(claim.examine(facts))
    parts: dict[tuple[str, str, str], list[Outcome]] = defaultdict(list)
    for piece in evidence:
        if piece.counts:
            parts[piece.source, piece.basis, piece.backend].append(piece.outcome)
    trials = [_Trial(*key, _all_of(outcomes)) for key, outcomes in parts.items()]
    bases = sorted({trial.basis for trial in trials}, key=lambda basis: (basis != COUNTS, basis))
    by_basis = {b: _agreed(t for t in trials if t.basis == b) for b in bases}
    votes = {b: Counter(t.outcome for t in trials if t.basis == b) for b in bases}
    split = {
        basis: f"{count['supported']} for, {count['not supported']} against"
        for basis, count in votes.items()
        if count["supported"] and count["not supported"]
    }
    measured = [trial for trial in trials if trial.basis != COUNTS]
    if not measured:
        changed = "Only series with changed settings were run. " if evidence else ""
        return Verdict(
            claim, "not measured", f"{changed}Needs {claim.needs}.", by_basis, evidence, split
        )
    return Verdict(claim, _agreed(measured), _reason(measured, by_basis), by_basis, evidence, split)


@dataclass(frozen=True, slots=True)
class _Trial:
    source: str
    basis: str
    backend: str
    outcome: Outcome


def _all_of(outcomes: Sequence[Outcome]) -> Outcome:
    if "not supported" in outcomes:
        return "not supported"
    return "supported" if set(outcomes) == {"supported"} else "inconclusive"


def _agreed(trials: Iterable[_Trial]) -> Outcome:
    decided = {trial.outcome for trial in trials} - {"inconclusive"}
    return decided.pop() if len(decided) == 1 else "inconclusive"


def _reason(measured: Sequence[_Trial], by_basis: dict[str, Outcome]) -> str:
    decided = [trial for trial in measured if trial.outcome != "inconclusive"]
    counts = by_basis.get(COUNTS, "inconclusive")
    if not decided:
        return "No measurement decides it." + (
            "" if counts == "inconclusive" else f" By operation counts alone it is {counts}."
        )
    tally = ", ".join(
        f"{outcome} in {count}"
        for outcome in ("supported", "not supported", "inconclusive")
        if (count := sum(trial.outcome == outcome for trial in measured))
    )
    tally = f"Of {len(measured)} cases: {tally}." if len(measured) > 1 else ""
    return f"{_cause(decided, counts)} {tally}".strip()


def _cause(decided: Sequence[_Trial], counts: Outcome) -> str:
    # Only within a setup is the backend the sole difference.
    rivals = [
        (a, b)
        for a in decided
        for b in decided
        if a.source == b.source and a.backend and a.backend < b.backend
    ]
    if any(a.outcome != b.outcome for a, b in rivals):
        return "It depends on the implementation: backends disagree on the same documents."
    if len({trial.outcome for trial in decided}) > 1:
        return "It depends on the case: see the evidence."
    if not any(trial.backend for trial in decided):
        return ""
    if counts == decided[0].outcome:
        who = "the backends" if rivals else "the measurements"
        return f"Due to the algorithm: {who} and the operation counts agree."
    if counts != "inconclusive":
        return f"Due to the implementation: by operation counts it is {counts}."
    if rivals:
        return "Likely due to the algorithm: the backends agree."
    return "No setup decides it on two backends: algorithm and code cannot be told apart."
