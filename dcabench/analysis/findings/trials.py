"""A study's accuracies, averaged over seeds and compared on the same seeds and documents."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from dcabench.analysis.formatting import one_line
from dcabench.core.scoring import paired_difference
from dcabench.core.statistics import Estimate, mean
from dcabench.core.studies import Study, Trial


class Arm(NamedTuple):
    """What a study repeats over seeds."""

    system: str
    variant: str = ""

    @property
    def label(self) -> str:
        return one_line(f"{self.system} [{self.variant}]" if self.variant else self.system)


def arms(study: Study) -> list[Arm]:
    return list(dict.fromkeys(Arm(trial.system, trial.variant) for trial in study.trials))


def by_seed(
    study: Study,
    arm: Arm,
    candidates: int | None = None,
    read: Callable[[Trial], float] = lambda trial: 100 * trial.accuracy,
) -> dict[int, float]:
    """Accuracy in percent, at the candidate count of training unless another is given."""
    return {seed: read(trial) for seed, trial in _trials(study, arm, candidates).items()}


def _trials(study: Study, arm: Arm, candidates: int | None) -> dict[int, Trial]:
    wanted = (*arm, candidates or study.trained_candidates)
    return {t.seed: t for t in study.trials if (t.system, t.variant, t.candidates) == wanted}


def accuracy(study: Study, arm: Arm, candidates: int | None = None) -> Estimate | None:
    values = list(by_seed(study, arm, candidates).values())
    return mean(values) if values else None


class Lead(NamedTuple):
    points: Estimate
    seeds: int


def lead(study: Study, ours: Arm, theirs: Arm, candidates: int | None = None) -> Lead | None:
    """How far ours is ahead, over the seeds that both have. One seed gives no interval."""
    mine, other = _trials(study, ours, candidates), _trials(study, theirs, candidates)
    pairs = [(mine[seed], other[seed]) for seed in mine if seed in other]
    if not pairs:
        return None
    scores = [(a.by_document, b.by_document) for a, b in pairs if a.by_document and b.by_document]
    if len(scores) == len(pairs) > 1:
        return Lead(paired_difference(*scores).scaled(100), len(pairs))
    return Lead(mean([100 * a.accuracy - 100 * b.accuracy for a, b in pairs]), len(pairs))


def pairing(studies: Iterable[Study]) -> str:
    """Says what the leads of these studies are paired by."""
    scored = {trial.by_document is not None for study in studies for trial in study.trials}
    if True not in scored:
        return "seed by seed"
    return "seed by seed and document by document" + " (where those are stored)" * (False in scored)


def history_limits(study: Study, system: str) -> dict[int, Arm]:
    """The system's arms that remember a limited number of decisions, by rising limit."""
    prefix = f"{study.claims.history_setting}=" if study.claims else ""
    found = {
        int(limit): arm
        for arm in arms(study)
        if arm.system == system and arm.variant.startswith(prefix) and by_seed(study, arm)
        if (limit := arm.variant.removeprefix(prefix)).isdecimal()
    }
    return dict(sorted(found.items()))


def total_train_seconds(study: Study, trial: Trial) -> float | None:
    """With the training of all that it starts from. None if any part is unknown."""
    before = {
        t.system: t for t in study.trials if (t.seed, t.variant) == (trial.seed, trial.variant)
    }
    total = 0.0
    while trial.train_seconds is not None:
        total += trial.train_seconds
        if not trial.starts_from:
            return total
        if trial.starts_from not in before:
            break
        trial = before.pop(trial.starts_from)
    return None
