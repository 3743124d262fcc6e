"""The claims about accuracy and the ablations, each decided on one study's first learner."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from dcabench.analysis.claims.verdicts import (
    Claim,
    Evidence,
    Facts,
    Verdict,
    above,
    all_of,
    basis,
    dissent,
    sentence,
    sentences,
    unmeasured,
)
from dcabench.analysis.findings.trials import Arm, Lead, arms, history_limits, lead, pairing
from dcabench.analysis.formatting import counted, listed, one_line, study_label, with_interval
from dcabench.analysis.names import title
from dcabench.core.declarations import AccuracyClaim, Claims
from dcabench.core.statistics import Estimate
from dcabench.core.studies import Study

_SEEDS = 5  # the fewest of the stated experiment

Pair = tuple[Arm, Arm]  # the first should lead


@dataclass(frozen=True, eq=False)
class _Comparison:
    """A claim's contrasts in one study, for one learner at one candidate count."""

    paper: Claims
    claim: AccuracyClaim
    study: Study
    learner: str
    candidates: int
    gaps: dict[Pair, Lead | None]  # None where the study lacks an arm

    @property
    def means(self) -> dict[Pair, Estimate]:
        return {pair: gap.points for pair, gap in self.gaps.items() if gap}

    @property
    def seeds(self) -> int:
        return min(gap.seeds for gap in self.gaps.values() if gap)

    @property
    def missing(self) -> list[str]:
        pairs = (pair for pair, gap in self.gaps.items() if not gap)
        return [" against ".join(self._names(pair)) for pair in pairs]

    @property
    def text(self) -> str:
        means, remark = self.means, ""
        if self.claim.shortest_history and len(means) > 2:
            if ahead := [self._limit(pair[1]) for pair, gap in means.items() if gap.value < 0]:
                limits = "limits" if len(ahead) > 1 else "a limit"
                remark = f"on average it is behind {limits} of {listed(ahead)}"
            # The shortest limit, and the one that speaks most against the claim.
            worst = min(means, key=lambda pair: means[pair].high or means[pair].value)
            weakest = min(means, key=lambda pair: means[pair].low or means[pair].value)
            if above(means[worst], 0) != "not supported":
                worst = weakest
            means = {pair: means[pair] for pair in (next(iter(means)), worst)}
        clauses: dict[str, list[str]] = {}
        for pair, gap in means.items():
            ours, theirs = self._names(pair)
            points = _lead(gap, explain=not clauses)
            clauses.setdefault(ours, []).append(f"{points} {theirs}")
        measured = ", and ".join(f"{ours} is {listed(words)}" for ours, words in clauses.items())
        own = all(ours.system == theirs.system for ours, theirs in means)
        at = counted(self.candidates, "candidate")
        opening = f"For {title(self.paper, self.learner)}, " if own else f"At {at}, "
        lacks = f"the study lacks {listed(self.missing)}" * bool(self.missing)
        return sentence([opening + measured, remark, lacks])

    @property
    def excluded(self) -> str:
        """The effects that lie outside every undecided interval. Empty if there is none."""
        ends = [
            (gap.low, gap.high)
            for gap in self.means.values()
            if gap.low is not None and gap.high is not None and above(gap, 0) == "inconclusive"
        ]
        if not ends:
            return ""
        loss, gain = (
            math.ceil(100 * end) / 100  # outwards, so that no more is claimed than was shown
            for end in (-min(low for low, _ in ends), max(high for _, high in ends))
        )
        where = "In each undecided comparison, the" if len(self.gaps) > 1 else "The"
        return f"{where} data excludes a gain above {gain:.2f} points and a loss above {loss:.2f}."

    def evidence(self, facts: Facts, chosen: "_Comparison | None") -> Evidence:
        outcomes = [above(gap.points, 0) if gap else "inconclusive" for gap in self.gaps.values()]
        source, name = study_label(self.study, facts.studies), title(self.paper, self.learner)
        candidates = counted(self.candidates, "candidate")
        differences = chosen and {
            f"for {name}": self.learner != chosen.learner,
            f"at {candidates}": self.candidates != chosen.candidates,
            f"in {source}": self.study is not chosen.study,
        }
        unlike = " ".join(words for words, differs in (differences or {}).items() if differs)
        what = f"{name} at {candidates}, {counted(self.seeds, 'seed')}"
        return Evidence(source, what, all_of(outcomes), self.text, self is chosen, unlike)

    def _limit(self, arm: Arm) -> str:
        return arm.variant.removeprefix(f"{self.paper.history_setting}=")

    def _names(self, pair: Pair) -> list[str]:
        if pair[0].system != pair[1].system:
            return [self._system(arm) for arm in pair]
        if self.claim.shortest_history and not pair[0].variant:
            return ["the whole history", f"a limit of {self._limit(pair[1])}"]
        for words in (self.paper.orders, *self.paper.ablations.values()):
            if all(arm.variant in words for arm in pair):
                return [one_line(f"“{words[arm.variant]}”") for arm in pair]
        return [one_line(arm.variant) or "the default" for arm in pair]

    def _system(self, arm: Arm) -> str:
        named = arm.system in self.paper.titles or arm.system in self.paper.learners
        name = title(self.paper, arm.system) if named else f"the {arm.system} model"
        return one_line(f"{name} with {arm.variant}" if arm.variant else name)


def _lead(gap: Estimate, *, explain: bool) -> str:
    behind = gap.value < 0
    if behind:
        gap = Estimate(-gap.value, *(-end for end in (gap.high, gap.low) if end is not None))
    value, _, ends = with_interval(gap, 2).partition(" (")
    interval = f" ({'95% interval ' * explain}{ends}" if ends else ""
    return f"{value} points{interval} {'behind' if behind else 'ahead of'}"


def _pairs(claim: AccuracyClaim, study: Study, learner: str) -> Iterator[Pair]:
    for contrast in claim.contrasts:
        pair = Arm(learner, contrast.ours), Arm(contrast.rival or learner, contrast.theirs)
        if not contrast.optional or set(pair) <= set(arms(study)):
            yield pair
    if claim.shortest_history:
        # A limit of 0 is no history at all, which says nothing of its length.
        limits = history_limits(study, learner)
        yield from ((Arm(learner), arm) for limit, arm in limits.items() if limit)


def _comparisons(paper: Claims, claim: AccuracyClaim, facts: Facts) -> Iterator[_Comparison]:
    for study in facts.studies:
        counts = dict.fromkeys([study.trained_candidates, *(t.candidates for t in study.trials)])
        for learner in paper.learners:
            pairs = list(_pairs(claim, study, learner))
            for count in counts:
                gaps = {pair: lead(study, *pair, count) for pair in pairs}
                if any(gaps.values()):
                    yield _Comparison(paper, claim, study, learner, count, gaps)


def _figure(paper: Claims, claim: AccuracyClaim) -> str | None:
    if claim.shortest_history:
        return "accuracy_vs_history"
    variants = {variant for c in claim.contrasts for variant in (c.ours, c.theirs)} - {""}
    return "accuracy_by_order" if variants and variants <= set(paper.orders) else None


def _verdict(paper: Claims, declared: AccuracyClaim, facts: Facts) -> Verdict:
    first = next(iter(paper.learners), paper.subject)
    # Older files describe only the shortest limit.
    limits = "the whole history with each limit above 0"
    claim = Claim(
        key=declared.key,
        statement=declared.statement,
        rule=(
            f"Compares {limits if declared.shortest_history else declared.compared}, "
            f"{pairing(facts.studies)}. Supported if the interval of every mean difference lies "
            "above 0, not supported if one lies below."
        ),
        needs="a study, from dcabench ablate, that covers it",
        experiment=(
            f"A study of {title(paper, first)} over {_SEEDS} seeds or more, scored at the "
            "candidate count of training."
        ),
    )
    found = list(_comparisons(paper, declared, facts))
    chosen = min(
        (c for c in found if (c.learner, c.candidates) == (first, c.study.trained_candidates)),
        key=lambda c: (len(c.missing), -c.seeds, c.study.workload_hash, c.study.command),
        default=None,
    )
    checks = {one: one.evidence(facts, chosen) for one in found if one is not chosen}
    if chosen is None:
        return unmeasured(claim, checks.values())
    decider, study = chosen.evidence(facts, chosen), chosen.study
    note = dissent(decider.outcome, checks.values())
    if decider.outcome == "supported" and not note:
        # The tables show means, so one that points the other way must not pass in silence.
        against = (e for c, e in checks.items() if any(m.value < 0 for m in c.means.values()))
        note = next((f"A check {e.unlike} leans the other way. {e.text}" for e in against), "")
    what = one_line(
        f"{title(paper, first)} on the {study.workload} workload ({study.split}), over "
        f"{counted(chosen.seeds, 'seed')}, at {counted(chosen.candidates, 'candidate')}"
    )
    departures = (
        "it lacks a comparison" * bool(chosen.missing),
        f"it has fewer than {_SEEDS} seeds" * (chosen.seeds < _SEEDS),
    )
    return Verdict(
        claim,
        decider.outcome,
        decider.text,
        [decider, *checks.values()],
        basis(what, departures),
        sentences(
            "An interval needs 2 or more seeds." * (chosen.seeds < 2),
            chosen.excluded * (decider.outcome == "inconclusive"),
            note,
        ),
        study,
        _figure(paper, declared),
    )


def verdicts(paper: Claims, facts: Facts) -> Iterator[Verdict]:
    return (_verdict(paper, claim, facts) for claim in paper.accuracy)
