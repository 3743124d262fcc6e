import pytest

from dcabench.analysis.claims import gather, judge_claims
from made_up_runs import (
    MIB,
    PAPERS_ACCURACY,
    make_energy,
    make_lawful,
    make_study,
    papers_memory,
    papers_time,
)

YES, NO, OPEN, UNMEASURED = "supported", "not supported", "inconclusive", "not measured"
BY_MENTIONS = {"candidates": [8], "mentions": (10, 20, 40, 80, 160, 320)}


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
        make_lawful(extra=metered(papers_time)),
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
        ("C1", OPEN, papers_time, {"candidates": (5, 20, 35)}),
        ("C2", NO, law(dca=lambda p: 500 + p.mentions**2), BY_MENTIONS),
        ("C3a", OPEN, law(baselines=lambda p: p.candidates), {}),
        ("C3a", NO, law(baselines=lambda p: 1.2**p.candidates), {}),
        ("C3b", NO, law(baselines=lambda p: p.mentions**3), BY_MENTIONS),
        ("C3c", YES, law(baselines=lambda p: 1.2**p.candidates), {}),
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
    assert outcome("C4", make_lawful(memory=law(dca, baselines, papers_memory))) == expected


def test_failures_are_evidence():
    def failing(*methods):
        return lambda p: "oom" if p.method in methods and p.candidates == 35 else None

    ours = verdicts(make_lawful(fails=failing("dca")))
    assert (ours["C4"].outcome, ours["C5"].outcome) == (NO, NO)
    level = make_lawful(lambda p: 1, lambda p: 9 * MIB, fails=failing("deep-ed", "ment-norm"))
    theirs = verdicts(level)
    assert (theirs["C4"].outcome, theirs["C5"].outcome) == (YES, OPEN)
    assert "35 candidates, 20 mentions (out of memory)" in theirs["C5"].evidence[0].text


@pytest.mark.parametrize(("joules", "expected"), [(20, YES), (30, OPEN), (50, NO), (150, NO)])
def test_energy(joules, expected):
    run = make_lawful(extra=metered(law(lambda p: joules, lambda p: 100)))
    assert outcome("C6", run) == expected


def test_energy_from_unlike_sensors_is_not_compared():
    extra = metered(papers_time, law(lambda p: "rapl", lambda p: "nvml-power"))
    assert outcome("C6", make_lawful(extra=extra)) == UNMEASURED


def test_algorithm_is_told_from_implementation():
    def reason(*arguments, **options):
        return verdicts(make_lawful(*arguments, **options))["C5"].reason

    assert reason(extra=counted(papers_time)).startswith("Due to the algorithm")
    assert reason(extra=counted(lambda p: 1)).startswith("Due to the implementation")
    assert reason().startswith("Likely due to the algorithm")
    assert "cannot be told apart" in reason(backends=["tuned"])

    split = verdicts(make_lawful(lambda p: papers_time(p) if p.backend == "reference" else 1))["C5"]
    assert split.outcome == OPEN
    assert split.by_basis == {"reference on cpu": YES, "tuned on cpu": NO}
    assert "depends on the implementation" in split.reason


def test_runs_that_disagree_are_not_pooled():
    found = verdicts(make_lawful(name="a"), make_lawful(lambda p: 1, name="b"))["C5"]
    assert found.outcome == OPEN
    assert "depends on the case" in found.reason
    assert found.split["tuned on cpu"] == "1 for, 1 against"
    assert {(e.source, e.outcome) for e in found.evidence} == {("(1) a", YES), ("(2) b", NO)}


def test_evidence_says_when_its_points_are_doubtful():
    run = make_lawful(extra=lambda p: {"warnings": ["busy machine"] * (p.candidates == 5)})
    assert verdicts(run)["C1"].evidence[0].text.endswith("Points with warnings: 1 of 7.")


def test_changed_settings_are_shown_and_do_not_count():
    run = make_lawful(lambda p: 1 if p.variant else papers_time(p), variants=("", "x=1"))
    found = verdicts(run)["C5"]
    assert found.outcome == YES
    assert {(e.counts, e.outcome) for e in found.evidence} == {(True, YES), (False, NO)}
    assert outcome("C5", make_lawful(variants=["x=1"])) == UNMEASURED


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


def test_learners_are_judged_apart_and_one_seed_decides_nothing():
    study = make_study(PAPERS_ACCURACY | {("dca-rl", "order=size"): 90})
    found = verdicts(studies=[study])["A5"]
    assert (found.outcome, found.by_basis) == (OPEN, {"dca-rl": NO, "dca-sl": YES})
    assert outcome("A1", studies=[make_study(seeds=1)]) == OPEN
