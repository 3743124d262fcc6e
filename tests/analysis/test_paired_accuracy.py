"""Paired differences in accuracy: the interval, and what sweeps and studies say with it."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.analysis.comparison import accuracy_gap, outcome
from dcabench.analysis.figures import draw_figures
from dcabench.analysis.findings.frontier import advise
from dcabench.analysis.findings.slices import slice_gaps
from dcabench.analysis.findings.trials import Arm, lead
from dcabench.analysis.metrics import ACCURACY
from dcabench.analysis.page.contents import compose
from dcabench.analysis.setups import find_setups
from dcabench.analysis.summary import summary
from dcabench.core.interfaces import Tally
from dcabench.core.records import ALL
from dcabench.core.scoring import (
    accuracy_of,
    bootstrap,
    document_scores,
    gap_outcome,
    mean_scores,
    metrics,
    paired_difference,
    slice_scores,
)
from dcabench.core.statistics import Estimate
from dcabench.coref import scoring as coref
from made_up_runs import (
    NER,
    exported,
    make_pipelines,
    make_point,
    make_record,
    make_run,
    make_study,
)

GAIN = 0.02


def scores(correct, mentions):
    return document_scores(
        int(np.sum(mentions)), np.array(correct, float), np.array(mentions, float)
    )


def two_linkers(rng, documents, gain=GAIN):
    """Documents differ much in length and difficulty, and the gain differs between them too."""
    mentions = np.ceil(rng.lognormal(2.6, 0.8, documents)).astype(int)
    shared = rng.uniform(0.35, 0.85, documents)
    ours, theirs = 0.02 + gain * rng.uniform(0, 2, documents), np.full(documents, 0.02)
    chances = np.transpose([shared, ours, theirs, 1 - shared - ours - theirs])
    both, only_ours, only_theirs, _ = rng.multinomial(mentions, chances).T
    return scores(both + only_ours, mentions), scores(both + only_theirs, mentions)


def own_interval(one):
    counts = np.transpose([one.earned, one.possible])
    return bootstrap(Tally(counts, lambda sums: {"share": sums[..., 0] / sums[..., 1]}))["share"]


@pytest.mark.slow
@pytest.mark.parametrize("documents", [20, 100])
def test_the_interval_covers_a_known_difference(documents):
    rng = np.random.default_rng(0)
    gaps = [paired_difference(two_linkers(rng, documents)) for _ in range(1000)]
    covered = np.mean([gap.low <= GAIN <= gap.high for gap in gaps])
    print(f"{documents} documents: {covered:.1%} covered")
    assert 0.93 <= covered <= 0.97


def test_pairing_finds_a_gain_that_unpaired_intervals_hide():
    rng = np.random.default_rng(0)
    for _ in range(10):
        ours, theirs = two_linkers(rng, 231)
        assert own_interval(ours).low < own_interval(theirs).high
        assert paired_difference((ours, theirs)).low > 0


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=2, max_size=8))
def test_a_difference_is_antisymmetric_and_none_from_itself(correct):
    ours, theirs = (scores(side, [5] * len(correct)) for side in zip(*correct, strict=True))
    gap, back = paired_difference((ours, theirs)), paired_difference((theirs, ours))
    assert -1 <= gap.low <= gap.value <= gap.high <= 1
    assert (gap.value, gap.low, gap.high) == pytest.approx((-back.value, -back.high, -back.low))
    assert paired_difference((ours, ours)) == Estimate(0, 0, 0)


@pytest.mark.parametrize(("wins", "said"), [(2, "unclear"), (5, "unclear"), (6, "better")])
def test_a_few_wins_and_no_loss_are_judged_as_by_the_sign_test(wins, said):
    each = [1] * wins
    assert gap_outcome(paired_difference((scores(each, each), scores([0] * wins, each)))) == said


def test_the_interval_covers_a_known_difference_on_a_slice_of_eight_mentions():
    rng, each = np.random.default_rng(0), [1] * 8
    trials = (rng.multinomial(each, [0.2, 0.1, 0.7]).T for _ in range(300))
    gaps = [paired_difference((scores(a, each), scores(b, each))) for a, b, _ in trials]
    assert np.mean([gap.low <= 0.1 <= gap.high for gap in gaps]) >= 0.93


def test_a_slice_within_one_document_has_no_interval():
    assert paired_difference((scores([2, 0], [2, 0]), scores([1, 0], [2, 0]))) == Estimate(0.5)


def test_a_metric_that_is_no_ratio_is_paired_as_its_own_bootstrap_would():
    rng, rows = np.random.default_rng(0), []
    for size in rng.integers(20, 60, 60):
        key = rng.integers(8, size=size)
        noisy = (
            np.where(rng.random(size) < p, rng.integers(8, size=size), key) for p in (0.2, 0.3)
        )
        rows.append([coref.count(dict(enumerate(key)), dict(enumerate(one))) for one in noisy])
    ours, theirs = (Tally(np.array(rows)[:, side], coref.metrics) for side in (0, 1))

    def difference(sums):
        first, second = (coref.metrics(half)["conll_f1"] for half in np.split(sums, 2, axis=-1))
        return {"gap": first - second}

    exact = bootstrap(Tally(np.hstack([ours.counts, theirs.counts]), difference))["gap"]
    pair = slice_scores(ours, 2400)[ALL], slice_scores(theirs, 2400)[ALL]
    gap = paired_difference(pair)
    assert accuracy_of(pair[0]) == pytest.approx(metrics(ours)["conll_f1"])
    assert gap.value == pytest.approx(exact.value)
    assert (gap.low, gap.high) == pytest.approx((exact.low, exact.high), abs=0.002)


def test_passes_that_differ_are_averaged():
    passes = [{ALL: scores([4, 0], [4, 2])}, {ALL: scores([0, 2], [4, 2])}]
    assert mean_scores(passes, [3, 1]) == {ALL: scores([3, 0.5], [4, 2])}


def scored(method, seconds, whole, hard):
    interval = own_interval(whole)
    return make_record(
        make_point(method=method),
        [seconds] * 2,
        accuracy=interval.value,
        accuracy_interval=(interval.low, interval.high),
        slices={ALL: whole, "rare entity": hard},
    )


@pytest.fixture(scope="module")
def run():
    rng = np.random.default_rng(1)
    (better, worse), (hard_better, hard_worse) = two_linkers(rng, 231), two_linkers(rng, 231, 0.04)
    return make_run(
        [
            scored("dca", 0.003, better, hard_better),
            scored("deep-ed", 0.004, better, hard_worse),
            scored("local", 0.002, worse, hard_worse),
        ]
    )


def test_a_sweep_tests_who_is_more_accurate(run):
    dca, deep_ed, local = run.records
    assert local.accuracy > dca.accuracy_interval[0]
    pairs = (dca, local), (local, dca), (dca, deep_ed)
    assert [outcome(a, b, ACCURACY) for a, b in pairs] == ["better", "worse", "tie"]
    (advice,) = advise(find_setups([run])[0], {})
    assert (advice.best, advice.thrifty) == (dca, None)
    for text in summary(run), compose([run], [], {}).headlines[0].text:
        assert (
            "dca is tied with deep-ed, 0.00 (0.00 to 0.00); more accurate than local"
            in " ".join(text.lower().split())
        )


def test_other_documents_are_not_paired(run):
    dca, _, local = run.records
    assert accuracy_gap(dca, replace(local, point=replace(local.point, mentions=9))) is None
    assert outcome(dca, replace(local, slices={}), ACCURACY) == "unclear"


def test_slices_show_the_gain_over_the_local_model(run, tmp_path):
    draw_figures([run], tmp_path, only=["accuracy_by_slice"])
    with (tmp_path / "accuracy_by_slice.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["method"], row["slice"]): row for row in csv.DictReader(file)}
    assert {row["against"] for row in rows.values()} == {"local"}
    assert float(rows["dca", "rare entity"]["95% low"]) > 2
    assert float(rows["deep-ed", "rare entity"]["Gain (points)"]) == 0
    table = exported(compose([run], [], {}))["slices.md"]
    assert "not corrected for their number" in table
    assert str(run.records[0].slices["rare entity"].mentions) in table


def test_a_detector_is_in_a_linkers_name_and_is_no_gain_of_its_own():
    (both,), (alone,) = find_setups([make_pipelines()]), find_setups([make_pipelines([NER])])
    assert {"DCA (bert-base-NER)", "spaCy"} < set(alone.names.values()) < set(both.names.values())
    found = slice_gaps(both)
    names = [found.name(record) for record in (found.baseline, *(r for r, _ in found.gaps))]
    assert names == ["Local", "DCA", "Deep-ED", "Ment-Norm"]


def test_a_study_pairs_over_documents_as_well_as_seeds():
    """Every seed gains on the same one document, which is no evidence about other documents."""
    study = make_study({("dca-sl", ""): 90, ("local", ""): 90}, seeds=3)
    trials = []
    for trial in study.trials:
        gained = (trial.system == "dca-sl") * (8 + trial.seed / 10)
        own = scores([1 + gained, *[9] * 19], [10] * 20)
        trials.append(replace(trial, accuracy=accuracy_of(own), by_document=own))
    by_seed = [replace(trial, by_document=None) for trial in trials]
    both, seeds = (
        lead(replace(study, trials=own), Arm("dca-sl"), Arm("local")).points
        for own in (trials, by_seed)
    )
    assert both.value == pytest.approx(seeds.value)
    assert both.low < 0 < seeds.low
