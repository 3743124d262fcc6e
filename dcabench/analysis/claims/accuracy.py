"""The claims about accuracy and the ablations, judged from studies."""

from collections.abc import Iterable, Iterator
from functools import partial

from dcabench.analysis.claims.verdicts import Claim, Evidence, Facts, above
from dcabench.analysis.findings.trials import Arm, arms, history_limits, leads
from dcabench.analysis.formatting import counted, study_label, with_interval
from dcabench.core.declarations import AccuracyClaim, Claims
from dcabench.core.statistics import mean
from dcabench.core.studies import Study


def _pairs(claim: AccuracyClaim, study: Study, learner: str) -> Iterator[tuple[Arm, Arm]]:
    """In each, the first should lead."""
    for contrast in claim.contrasts:
        pair = Arm(learner, contrast.ours), Arm(contrast.rival or learner, contrast.theirs)
        if not contrast.optional or set(pair) <= set(arms(study)):
            yield pair
    if claim.shortest_history:
        # A limit of 0 is no history at all, which says nothing of its length.
        limited = [arm for limit, arm in history_limits(study, learner).items() if limit]
        yield from ((Arm(learner), arm) for arm in limited[:1])


def _examine(claim: AccuracyClaim, learners: Iterable[str], facts: Facts) -> Iterator[Evidence]:
    for study in facts.studies:
        source = study_label(study, facts.studies)
        for learner in learners:
            found = {pair: leads(study, *pair) for pair in _pairs(claim, study, learner)}
            for (ours, theirs), gaps in found.items() if any(found.values()) else ():
                names = f"{ours.label} minus {theirs.label}"
                if not gaps:
                    yield Evidence(source, learner, "inconclusive", f"{names}: no seed has both.")
                    continue
                gap = mean(gaps)
                text = (
                    f"{names}: {with_interval(gap, 2)} points over {counted(len(gaps), 'seed')}, "
                    f"at {counted(study.trained_candidates, 'candidate')}."
                )
                yield Evidence(source, learner, above(gap, 0), text)


def claims(paper: Claims) -> Iterator[Claim]:
    for claim in paper.accuracy:
        yield Claim(
            key=claim.key,
            statement=claim.statement,
            rule=(
                f"Compares {claim.compared}, seed by seed, at the candidate count of training. "
                "Supported if the interval of every mean difference lies above 0, not supported "
                "if one lies below."
            ),
            needs="a study, from dcabench ablate, that covers it",
            examine=partial(_examine, claim, paper.learners),
        )
