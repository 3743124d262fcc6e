from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.analysis.findings.crossovers import crossovers, pairings, winner
from dcabench.analysis.findings.frontier import advise, frontier
from dcabench.analysis.findings.scaling import scalings
from dcabench.analysis.metrics import PEAK, TIME, TIME_WITHOUT_FEATURES
from dcabench.analysis.setups import find_setups
from dcabench.core.records import Call
from made_up_runs import MIB, make_lawful, make_point, make_record, make_run, make_sweep

PAIR = {"methods": ("dca", "deep-ed"), "backends": ["tuned"]}


def only_setup(run):
    (setup,) = find_setups([run])
    return setup


def crossover(run, metric=TIME):
    (found,) = (c for c in crossovers(only_setup(run)) if c.metric is metric)
    return found


@pytest.mark.parametrize(
    ("rival", "start", "summary"),
    [
        (lambda e: e / 17, 20, "faster from 20; Deep-ED is faster at 5, 10, 15"),
        (lambda e: e, 5, "faster at every size"),
        (lambda e: 0.5, None, "never: Deep-ED is faster at every size"),
        (lambda e: 12 / e, None, "faster only at 5, 10; Deep-ED is faster from 15"),
        (lambda e: 0.5 if e == 10 else 2, 15, "faster at 5 and from 15; Deep-ED is faster at 10"),
        (lambda e: e / 10, 15, "faster from 15; Deep-ED is faster at 5; a tie at 10"),
    ],
)
def test_crossovers_in_time(rival, start, summary):
    found = crossover(
        make_lawful(lambda p: 1 if p.method == "dca" else rival(p.candidates), **PAIR)
    )
    assert (found.start, found.summary) == (start, summary)


def test_one_process_and_unresolved_memory_decide_nothing():
    run = make_lawful(memory=lambda p: 0 if p.method == "dca" else 2**17, processes=1, **PAIR)
    assert {crossover(run, m).summary for m in (TIME, PEAK)} == {
        "a tie at every size",
        "untested: needs 2 or more processes",
    }


@pytest.mark.parametrize(
    ("status", "starts"), [("oom", [35, 35]), ("timeout", [35, None]), ("error", [None, None])]
)
def test_which_failures_lose(status, starts):
    run = make_lawful(
        lambda p: 2 if p.method == "dca" else 1,
        lambda p: MIB * (9 if p.method == "dca" else 3),
        fails=lambda p: status if (p.method, p.candidates) == ("deep-ed", 35) else None,
        **PAIR,
    )
    assert [crossover(run, metric).start for metric in (TIME, PEAK)] == starts


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        (("prior", "deep-ed", "mine", "dca"), [("dca", "deep-ed"), ("dca", "mine")]),
        (("pairwise", "decentralized", "centralized"), [("centralized", "decentralized")]),
        (("mine", "yours"), [("mine", "yours")]),
        (("dca", "local"), []),
    ],
)
def test_who_meets_whom(methods, expected):
    setup = only_setup(make_lawful(methods=methods, backends=["tuned"], variants=["", "x=1"]))
    pairs = list(pairings(setup))
    assert [(a.method, b.method) for a, b in pairs if not a.variant] == expected
    assert all(a.variant == b.variant for a, b in pairs)


@pytest.mark.parametrize("change", [{"threads": 2}, {"batch_size": 4}, {"phase": "train"}])
def test_unlike_points_never_meet(change):
    ours, theirs = make_lawful(methods=["dca"]), make_lawful(methods=["deep-ed"], **change)
    setups = find_setups([make_run(ours.records + theirs.records)])
    assert [list(crossovers(setup)) for setup in setups] == [[], []]


def test_a_winner_must_beat_everyone():
    fast, close, slow = (make_record(seconds=[t, t * 1.02]) for t in (1, 1.01, 5))
    assert winner([slow, fast], TIME) == (fast, True)
    assert winner([slow, close, fast], TIME) == (fast, False)


def test_growth_uses_real_sizes_and_takes_the_feature_stage_out():
    def capped(point):
        calls = [Call(documents=1, mentions=20, candidates=round(20 * point.candidates**0.5))]
        return {"calls": calls, "stage_shares": {"features": 100 / (100 + point.candidates)}}

    run = make_lawful(
        lambda p: 100 + p.candidates,
        lambda p: 0,
        methods=["decentralized"],
        backends=["tuned"],
        candidates=(4, 16, 36, 64, 100, 144),
        extra=capped,
    )
    whole, rest = scalings(only_setup(run))
    assert (rest.metric, rest.span) == (TIME_WITHOUT_FEATURES, "2 to 12")
    assert rest.growth.exponent.value == pytest.approx(2, abs=0.05)
    assert rest.growth.overhead < 0.01 < 0.3 < whole.growth.overhead


def test_documents_of_their_own_lengths_give_growth_in_mentions():
    setup = only_setup(make_sweep(["dca"], ["tuned"], documents=60))
    (found,) = (scaling for scaling in scalings(setup) if scaling.curve.axis == "mentions")
    assert found.curve.held == "35 candidates"
    assert found.growth.exponent.low < 1.4 < found.growth.exponent.high < 1.6


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 5)), max_size=8))
def test_the_frontier_is_what_nothing_dominates(points):
    records = [replace(make_record(), flops_per_doc=c, accuracy=a / 5) for c, a in points]
    found = frontier(records, lambda record: record.flops_per_doc)
    best = {
        (c, a / 5)
        for c, a in points
        if not any(d <= c and b >= a and (d, b) != (c, a) for d, b in points)
    }
    assert [(record.flops_per_doc, record.accuracy) for record in found] == sorted(best)


def test_an_oracle_is_never_recommended():
    run = make_lawful(
        extra=lambda p: {"accuracy": p.candidates / 50, "diagnostic": p.candidates > 9}
    )
    (advice,) = advise(only_setup(run), {})
    assert advice.best.point.candidates == 5


def test_series_meet_those_with_the_same_shared_settings():
    def named(record):
        oracle = record.point.variant == "x=1"
        name = record.point.method + "-oracle" * oracle
        return replace(record, point=replace(record.point, variant=name))

    run = make_lawful(**PAIR, variants=["", "x=1"])
    pairs = pairings(only_setup(replace(run, records=list(map(named, run.records)))))
    expected = [("dca", "deep-ed"), ("dca-oracle", "deep-ed-oracle")]
    assert [(a.variant, b.variant) for a, b in pairs] == expected


def test_the_budget_changes_the_choice():
    def option(method, candidates, seconds, mebibytes, accuracy):
        record = make_record(make_point(method=method, candidates=candidates), [seconds])
        memory = replace(record.memory, host_peak_bytes=mebibytes * MIB)
        interval = accuracy - 0.01, accuracy + 0.01
        return replace(record, memory=memory, accuracy=accuracy, accuracy_interval=interval)

    local, dca = option("local", 5, 0.001, 1, 0.88), option("dca", 35, 0.03, 2, 0.91)
    few, many = option("deep-ed", 5, 0.01, 20, 0.92), option("deep-ed", 35, 0.05, 99, 0.925)
    setup = only_setup(make_run([local, dca, few, many]))
    local, dca, few, many = setup.records

    def chosen(*limits):
        (advice,) = advise(setup, dict(zip((TIME, PEAK), limits, strict=False)))
        return advice.best, advice.thrifty

    assert chosen() == (many, few)
    assert chosen(0.04) == (few, None)
    assert chosen(0.04, 10 * MIB) == (dca, None)
    assert chosen(0.02, 10 * MIB) == (local, None)
    assert chosen(0.0001) == (None, None)


def test_without_accuracy_each_method_gets_its_most_candidates_that_fit():
    run = make_lawful(lambda p: p.candidates * (1 if p.method == "dca" else 2), **PAIR)
    (advice,) = advise(only_setup(run), {TIME: 33})
    assert advice.best is None
    assert [(r.point.method, r.point.candidates) for r in advice.options] == [
        ("dca", 30),
        ("deep-ed", 15),
    ]


def test_growth_allows_for_the_speed_of_the_machine():
    def exponent(extra):
        run = make_lawful(lambda p: p.candidates**1.5, **PAIR, extra=extra)
        return next(s.growth.exponent for s in scalings(only_setup(run)) if s.metric is TIME)

    assert exponent(lambda p: {}).low > 1.3
    slowing = exponent(lambda p: {"matrix_flops_per_s": 1e11 / p.candidates**0.5})
    assert slowing.low <= 1 < 1.5 <= slowing.high
