from dataclasses import replace
from pathlib import Path

import pytest

from dcabench.analysis.findings.trials import total_train_seconds
from dcabench.core.studies import load_study

RELEASED = Path(__file__).parents[1] / "fixtures" / "study-format-1"


def first(study, system, variant=""):
    return next(t for t in study.trials if (t.system, t.variant) == (system, variant))


def test_a_released_study_counts_the_training_that_a_model_starts_from():
    study = load_study(RELEASED)
    supervised, reinforced = first(study, "dca-sl"), first(study, "dca-rl")
    assert (supervised.starts_from, reinforced.starts_from) == ("", "dca-sl")
    assert total_train_seconds(study, supervised) == 0.2
    assert total_train_seconds(study, reinforced) == pytest.approx(0.2 + 0.6)
    assert total_train_seconds(study, first(study, "dca-rl", "history_limit=0")) == 0


def test_a_total_is_unknown_if_an_earlier_training_is():
    study = load_study(RELEASED)
    others = [trial for trial in study.trials if trial.system != "dca-sl"]
    resumed = replace(first(study, "dca-sl"), train_seconds=None)
    for trials in (others, [*others, resumed]):
        assert total_train_seconds(replace(study, trials=trials), first(study, "dca-rl")) is None
