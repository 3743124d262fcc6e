import re
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.summary import summary
from dcabench.core.records import Call, Timing
from made_up_runs import (
    BUSY,
    MIB,
    PAPERS_ACCURACY,
    make_energy,
    make_lawful,
    make_run,
    make_study,
    papers_memory,
    papers_time,
)

YES, NO, OPEN, UNMEASURED = "supported", "not supported", "inconclusive", "not measured"
BY_MENTIONS = {"candidates": [8], "mentions": (10, 20, 40, 80, 160, 320)}
WIDE = {"candidates": (5, 10, 20, 40, 80, 160), "mentions": [100]}


def verdicts(*runs, studies=()):
    return {verdict.claim.key: verdict for verdict in judge_claims(gather(runs, studies))}


def outcome(key, *runs, studies=()):
    return verdicts(*runs, studies=studies)[key].outcome


def law(dca=None, baselines=None, otherwise=papers_time):
    return lambda p: ((dca if p.method == "dca" else baselines) or otherwise)(p)


def counted(operations):
    return lambda point: {"flops_per_doc": 1e9 * operations(point)}


def metered(joules, source=lambda point: "rapl"):
    return lambda p: {"energy": make_energy(cpu=(source(p), joules(p), None))}


def test_a_world_where_the_paper_is_right():
    runs = (
        make_lawful(extra=metered(papers_time), **WIDE),
        make_lawful(**BY_MENTIONS),
        make_lawful(phase="train"),
    )
    found = {key: v.outcome for key, v in verdicts(*runs, studies=[make_study()]).items()}
    assert found.pop("C3c") == NO  # it cannot be quadratic and exponential
    assert set(found.values()) == {YES}
    assert len(found) == 14


def test_nothing_is_judged_without_data():
    found = verdicts(make_lawful(methods=("centralized", "decentralized")))
    assert {(v.outcome, len(v.evidence)) for v in found.values()} == {(UNMEASURED, 0)}
    found = verdicts(make_lawful())
    assert {found[key].outcome for key in ("C2", "C3b", "C6", "T1", "A1")} == {UNMEASURED}


@pytest.mark.parametrize(
    ("key", "expected", "seconds", "options"),
    [
        ("C1", NO, law(dca=lambda p: 50 + p.candidates**2), {}),
        ("C1", NO, law(dca=lambda p: 1.2**p.candidates), {}),
        ("C1", YES, law(dca=lambda p: 1), {}),
        ("C1", OPEN, papers_time, {"candidates": (30, 35)}),
        ("C2", NO, law(dca=lambda p: 500 + p.mentions**2), BY_MENTIONS),
        ("C2", OPEN, papers_time, {"candidates": [8], "mentions": (10, 20, 40)}),
        ("C3a", OPEN, papers_time, {}),
        ("C3a", NO, law(baselines=lambda p: p.candidates), WIDE),
        ("C3a", NO, law(baselines=lambda p: 1.02**p.candidates), WIDE),
        ("C3b", NO, law(baselines=lambda p: p.mentions**3), BY_MENTIONS),
        ("C3c", YES, law(baselines=lambda p: 1.05**p.candidates), WIDE),
        ("C3c", OPEN, papers_time, {}),
        ("C5", NO, law(lambda p: 1, lambda p: 1.5), {}),
        ("C5", NO, law(lambda p: 1, lambda p: 9 if p.method == "deep-ed" else 0.5), {}),
        ("C5", OPEN, papers_time, {"processes": 1}),
        ("C5", OPEN, papers_time, {"methods": ("dca", "deep-ed")}),
        ("C5", UNMEASURED, papers_time, {"phase": "train"}),
        ("T1", YES, law(lambda p: 1, lambda p: 1.5), {"phase": "train"}),
        ("T1", NO, law(lambda p: 1.5, lambda p: 1), {"phase": "train"}),
    ],
)
def test_other_times_give_other_verdicts(key, expected, seconds, options):
    assert outcome(key, make_lawful(seconds, backends=["tuned"], **options)) == expected


@pytest.mark.parametrize(
    ("expected", "dca", "baselines"),
    [
        (YES, lambda p: 2**17 * (p.candidates // 10), None),  # from 0, in the meter's steps
        (NO, lambda p: MIB * p.candidates, None),
        (NO, None, lambda p: 40 * MIB),
        (OPEN, lambda p: 0, lambda p: 2**14 * p.candidates),
    ],
)
def test_memory(expected, dca, baselines):
    found = verdicts(make_lawful(memory=law(dca, baselines, papers_memory), mentions=[40]))["C4"]
    assert found.outcome == expected
    assert "concerns memory on GPUs, and this ran on a CPU" in found.note


def test_failures_are_evidence():
    def failing(*methods):
        return lambda p: "oom" if p.method in methods and p.candidates == 35 else None

    ours = verdicts(make_lawful(fails=failing("dca"), mentions=[40]))
    assert (ours["C4"].outcome, ours["C5"].outcome) == (NO, NO)
    fails = failing("deep-ed", "ment-norm")
    theirs = verdicts(make_lawful(lambda p: 1, lambda p: 9 * MIB, fails=fails, mentions=[40]))
    assert (theirs["C4"].outcome, theirs["C5"].outcome) == (YES, OPEN)
    assert "Deep-ED failed at 35 candidates (out of memory)" in theirs["C5"].finding


@pytest.mark.parametrize(("joules", "expected"), [(20, YES), (30, OPEN), (50, NO), (150, NO)])
def test_energy(joules, expected):
    run = make_lawful(extra=metered(law(lambda p: joules, lambda p: 100)))
    assert outcome("C6", run) == expected


def test_energy_from_unlike_sensors_is_not_compared():
    extra = metered(papers_time, law(lambda p: "rapl", lambda p: "nvml-power"))
    assert outcome("C6", make_lawful(extra=extra)) == UNMEASURED


def test_the_energy_claim_names_gpus_even_when_it_is_not_measured():
    found = verdicts(make_lawful())["C6"]
    assert "energy sensor" in found.finding
    assert found.note == "The paper's claim concerns energy on GPUs."


def test_the_stated_experiment_decides_however_many_runs_disagree():
    steep = law(dca=lambda p: p.candidates**2)
    runs = [make_lawful(steep, name=name, backends=["tuned"]) for name in "ab"]
    runs.append(make_lawful(name="stated", backends=["tuned"], **WIDE))
    for order in permutations(runs):
        found = verdicts(*order)["C1"]
        assert (found.outcome, found.source.run.name) == (YES, "stated")
    assert found.basis.startswith("The stated experiment: the run stated")
    assert found.figure == "time_vs_candidates"
    assert [e.decides for e in found.evidence] == [True] + [False] * (len(found.evidence) - 1)
    assert "the claim fails with 5 to 35 candidates at 20 mentions (the run a)" in found.note


def test_the_nearest_run_decides_and_says_how_it_differs():
    far = make_lawful(name="far", backends=["reference"], **WIDE)
    found = verdicts(far, make_lawful(name="near"))["C1"]
    assert found.source.run.name == "near"
    assert found.basis.endswith("it has 20 mentions; it covers 5 to 35 candidates.")


def test_a_run_that_measured_nothing_does_not_displace_one_that_did():
    failed = make_lawful(name="failed", fails=lambda point: "timeout", **WIDE)
    assert outcome("C1", failed) == UNMEASURED
    assert outcome("C1", failed, make_lawful()) == YES


def test_times_from_text_only_check():
    found = verdicts(make_lawful(input="text"))["C5"]
    assert (found.outcome, {e.outcome for e in found.evidence}) == (UNMEASURED, {YES})


def test_a_speed_up_is_stated_with_its_size_and_every_loss():
    cost = {"dca": lambda e: 1, "deep-ed": lambda e: e / 17.5, "ment-norm": lambda e: e / 7}
    run = make_lawful(lambda p: cost[p.method](p.candidates), backends=["tuned"], processes=40)
    form = (
        r"At 35 candidates and 20 mentions, DCA is (\S+) \(95% interval \S+ to \S+\) times as fast "
        r"as Deep-ED and (\S+) \(\S+ to \S+\) times as fast as Ment-Norm; it is slower than "
        r"Deep-ED at 15 or fewer, and than Ment-Norm at 5\."
    )
    gains = re.fullmatch(form, verdicts(run)["C5"].finding).groups()
    assert list(map(float, gains)) == pytest.approx([2, 5], rel=0.02)


def test_other_backends_and_operation_counts_check_and_do_not_vote():
    agreed = verdicts(make_lawful(extra=counted(papers_time)))["C5"]
    assert (agreed.outcome, agreed.note) == (YES, "")
    level = verdicts(make_lawful(extra=counted(lambda p: 1)))["C5"]
    assert level.outcome == YES
    assert "fails by operation counts" in level.note
    split = verdicts(make_lawful(lambda p: papers_time(p) if p.backend == "reference" else 1))["C5"]
    assert split.outcome == NO
    assert "holds on the reference backend" in split.note


def test_doubtful_points_and_missing_intervals_are_mentioned():
    run = make_lawful(extra=lambda p: {"notices": [BUSY] * (p.candidates == 5)})
    assert verdicts(run)["C1"].note.endswith("carry a warning: busy machine.")
    alone = make_lawful(processes=1, extra=counted(papers_time))
    assert verdicts(alone)["C5"].note == "An interval needs 2 or more processes."


def test_changed_settings_only_check():
    run = make_lawful(lambda p: 1 if p.variant else papers_time(p), variants=("", "x=1"))
    found = verdicts(run)["C5"]
    assert found.outcome == YES
    assert "fails for DCA with x=1" in found.note
    assert outcome("C5", make_lawful(variants=["x=1"])) == UNMEASURED
    elsewhere = verdicts(make_lawful(name="a"), run)["C5"]
    assert "with x=1 with 5 to 35 candidates at 20 mentions (the run lawful)" in elsewhere.note


def default_sweep(exponent, seed=0):
    """Documents of their own lengths. Time grows with this power of the mentions."""
    lengths = [3, 4, 6, 9, 12, 16, 20, 26, 36, 59]
    random = np.random.default_rng(seed)

    def own_lengths(record):
        point = replace(record.point, mentions=None)
        work = (point.candidates / 35) ** (1 if point.method == "dca" else 1.6)
        costs = 4e-4 + 3e-5 * np.power(lengths, exponent) * work
        samples = costs * random.lognormal(0, 0.04, (5, 1, 1)) * random.lognormal(0, 0.08, 10)
        return replace(
            record,
            point=point,
            calls=[Call(documents=1, mentions=n, candidates=n * point.candidates) for n in lengths],
            timings=[Timing(load_s=1, warmup_s=1, loops=1, samples_s=s) for s in samples.tolist()],
        )

    run = make_lawful(backends=["tuned"])
    return make_run([own_lengths(record) for record in run.records])


@pytest.mark.parametrize(("exponent", "expected"), [(2, [NO, YES]), (1, [OPEN, OPEN])])
def test_short_documents_can_show_only_steep_growth(exponent, expected):
    found = verdicts(default_sweep(exponent))
    assert [found[key].outcome for key in ("C2", "C3b")] == expected
    assert found["C2"].finding.startswith("Over documents of 3 to 59 mentions")
    assert found["C2"].figure == "time_per_document"


def test_single_documents_only_check_a_sweep_over_mentions():
    found = verdicts(default_sweep(2), make_lawful(**BY_MENTIONS))["C2"]
    assert found.outcome == YES
    assert "fails over single documents" in found.note


def test_the_default_sweeps_verdicts_repeat():
    repeats = (verdicts(default_sweep(1.4, seed)) for seed in range(10))
    outcomes = {tuple(found[key].outcome for key in list(found)[:7]) for found in repeats}
    assert outcomes == {(YES, OPEN, OPEN, OPEN, OPEN, YES, NO)}


def test_a_sweep_closes_with_the_claims_that_it_decides():
    lines = summary(make_lawful(**WIDE), long=True).split("\n\n")[-1].splitlines()
    assert lines[0] == "This run decides 5 of the paper's 15 claims"
    assert lines[1] == "  C1   Supported: DCA's time is linear in the number of candidates."
    assert max(map(len, lines)) < 100
    assert "".join(lines).isascii()
    assert "claims" not in summary(make_lawful(methods=["mine"]), long=True)


def test_settings_decide_what_counts_and_not_a_checkpoints_name():
    assert outcome("C5", make_lawful(variants=["dca-sl", "dca-rl"])) == YES
    assert outcome("C5", make_lawful(extra=lambda _: {"changed_settings": ["x"]})) == UNMEASURED


@pytest.mark.parametrize(
    ("key", "arm", "percent"),
    [
        ("A1", ("ment-norm", ""), 94),
        ("A2", ("local", ""), 94),
        ("A3", ("dca-sl", "hops=1"), 93.5),
        ("A4", ("dca-sl", "attention=average"), 92.8),
        ("A6", ("dca-sl", "history_limit=2"), 94),
    ],
)
def test_other_accuracies_give_other_verdicts(key, arm, percent):
    assert outcome(key, studies=[make_study(PAPERS_ACCURACY | {arm: percent})]) == NO


def test_an_ablation_names_its_variants_as_its_table_does():
    found = verdicts(studies=[make_study()])
    assert re.search("“2-hop” is .* ahead of “1-hop”, and “1-hop” is", found["A3"].finding)
    assert re.search("“Top-k” is .* ahead of “Soft” and .* “Average”", found["A4"].finding)


def test_a_longer_history_must_beat_every_limit_above_zero():
    limits = {("dca-sl", "history_limit=0"): 99, ("dca-sl", "history_limit=4"): 92}
    assert outcome("A6", studies=[make_study(PAPERS_ACCURACY | limits)]) == YES
    study = make_study(PAPERS_ACCURACY | limits | {("dca-sl", "history_limit=10"): 93.5})
    found = verdicts(studies=[study])["A6"]
    assert found.outcome == NO
    assert "behind a limit of 10" in found.finding


def test_the_first_learner_decides_and_one_seed_decides_nothing():
    study = make_study(PAPERS_ACCURACY | {("dca-rl", "order=size"): 90})
    found = verdicts(studies=[study])["A5"]
    assert (found.outcome, found.source) == (YES, study)
    assert "fails for DCA-RL" in found.note
    assert outcome("A1", studies=[make_study(seeds=1)]) == OPEN


def test_an_inconclusive_verdict_says_what_it_excludes_and_five_seeds_are_stated():
    study = make_study({("dca-sl", ""): 90, ("local", ""): 90})
    gaps = dict(enumerate([-0.4, -0.1, 0.2, 0.5, 0.8]))  # 0.2 ± 2.776 × 0.474 / √5
    trials = [
        replace(t, accuracy=0.9 + gaps[t.seed] / 100 * (t.system == "dca-sl")) for t in study.trials
    ]
    found = verdicts(studies=[replace(study, trials=trials)])["A2"]
    assert found.outcome == OPEN
    assert found.note == "The data excludes a gain above 0.79 points and a loss above 0.39."
    assert found.basis.startswith("The stated experiment")
    found = verdicts(studies=[make_study(seeds=4)])["A2"]
    assert "excludes" not in found.note
    assert "fewer than 5 seeds" in found.basis
