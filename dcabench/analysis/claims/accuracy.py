"""The claims about accuracy and the ablations, judged from studies."""

from collections.abc import Callable, Iterator
from functools import partial

from dcabench.analysis.claims.subjects import BASELINES
from dcabench.analysis.claims.verdicts import Claim, Evidence, Facts, above
from dcabench.analysis.findings.trials import LEARNERS, Arm, arms, history_limits, leads
from dcabench.analysis.formatting import counted, study_label, with_interval
from dcabench.core.statistics import mean
from dcabench.core.studies import Study

_Pairs = Callable[[Study, str], list[tuple[Arm, Arm]]]  # for a learner; the first should lead
_CNN = "local_model=cnn"


def _variants(*pairs: tuple[str, str]) -> _Pairs:
    return lambda study, learner: [(Arm(learner, a), Arm(learner, b)) for a, b in pairs]


def _over_baselines(study: Study, learner: str) -> list[tuple[Arm, Arm]]:
    return [(Arm(learner), Arm(baseline)) for baseline in BASELINES]


def _over_local(study: Study, learner: str) -> list[tuple[Arm, Arm]]:
    with_cnn = Arm(learner, _CNN), Arm("local", _CNN)
    return [(Arm(learner), Arm("local")), *[with_cnn] * (set(with_cnn) <= set(arms(study)))]


def _over_short_history(study: Study, learner: str) -> list[tuple[Arm, Arm]]:
    # A limit of 0 is no history at all, which says nothing of its length.
    limited = [arm for limit, arm in history_limits(study, learner).items() if limit]
    return [(Arm(learner), arm) for arm in limited[:1]]


def _examine(pairs: _Pairs, facts: Facts) -> Iterator[Evidence]:
    for study in facts.studies:
        source = study_label(study, facts.studies)
        for learner in LEARNERS:
            found = {pair: leads(study, *pair) for pair in pairs(study, learner)}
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


def _claim(key: str, statement: str, compared: str, pairs: _Pairs) -> Claim:
    rule = (
        f"Compares {compared}, seed by seed, at the candidate count of training. Supported if the "
        "interval of every mean difference lies above 0, not supported if one lies below."
    )
    needs = "a study, from dcabench ablate, that covers it"
    examine = partial(_examine, pairs)
    return Claim(key=key, statement=statement, rule=rule, needs=needs, examine=examine)


CLAIMS = (
    _claim(
        "A1",
        "DCA is more accurate than both baselines.",
        "DCA with Deep-ED and with Ment-Norm",
        _over_baselines,
    ),
    _claim(
        "A2",
        "DCA improves on its local model.",
        "DCA with the local model alone, and with the CNN as well where both were trained",
        _over_local,
    ),
    _claim(
        "A3",
        "Two hops beat one, and one beats none.",
        "2 hops with 1, and 1 with 0",
        _variants(("", "hops=1"), ("hops=1", "hops=0")),
    ),
    _claim(
        "A4",
        "Top-k attention beats soft attention, and both beat an average.",
        "top-k with soft, and each with the average",
        _variants(
            ("", "attention=soft"),
            ("", "attention=average"),
            ("attention=soft", "attention=average"),
        ),
    ),
    _claim(
        "A5",
        "Linking the mentions with the fewest candidates first beats other orders.",
        "that order with the text's and with a random one",
        _variants(("order=size", ""), ("order=size", "order=random")),
    ),
    _claim(
        "A6",
        "A longer history helps.",
        "the whole history with the shortest limit above 0",
        _over_short_history,
    ),
)
