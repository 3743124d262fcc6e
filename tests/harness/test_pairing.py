"""Turns, ratios and the stopping rules, on simulated machines."""

import math
import random
import time
from collections import Counter
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.analysis.findings.growth import fit_growth
from dcabench.core.records import Call, Record, Timing
from dcabench.core.statistics import (
    paired_values,
    paired_verdict,
    process_values,
    ratio,
    seconds_per_doc,
    time_ratio,
)
from dcabench.measure.measurement import Measurement
from dcabench.measure.timing import stopping
from dcabench.measure.timing.schedule import (
    NORMAL,
    Effort,
    call_by_call,
    form_blocks,
    spread_rounds,
)
from dcabench.measure.workers.limits import Needs, fit
from made_up_runs import make_point

GIB = 2**30


def record(sets, name="a", **point):
    """From each set's samples."""
    timings = [
        Timing(
            load_s=0,
            warmup_s=0,
            loops=1,
            samples_s=[[float(one)] for one in np.atleast_1d(samples)],
            set_id=f"{name}-{number}",
        )
        for number, samples in enumerate(sets)
    ]
    calls = [Call(documents=1, mentions=1, candidates=1)]
    return Record(point=make_point(**point), status="ok", calls=calls, timings=timings)


def measurement(found):
    job = SimpleNamespace(point=found.point, selection=found.point.candidates)
    return Measurement(job=job, record=found, needs=Needs(seconds=1))


@dataclass(eq=False)
class Member:
    size: int
    costs_s: list[float]
    effort: Effort = NORMAL
    least_rounds: int = 0


def turns(members, rng):
    rounds = spread_rounds(list(form_blocks(members, rng)), rng)
    return [turn for block in rounds for turn in block.next_round()]


@given(st.lists(st.tuples(st.integers(1, 3), st.floats(1e-6, 1), st.integers(1, 30)), max_size=9))
def test_every_point_makes_whole_passes_in_order(points):
    members = [Member(size, [cost] * calls) for size, cost, calls in points]
    order = turns(members, random.Random(0))
    for member in members:
        own = [(part, parts) for one, part, parts in order if one is member]
        parts = own[0][1]
        assert parts <= len(member.costs_s)
        assert [part for part, _ in own] == list(range(parts)) * (len(own) // parts)


def test_rivals_run_back_to_back_in_either_order_and_a_slow_one_costs_them_nothing():
    effort = replace(NORMAL, budget_s=0.4)
    members = [Member(size, [pass_s], effort) for size in (5, 35) for pass_s in (0.008, 0.012)]
    members.append(Member(5, [2], effort))
    order = [members.index(turn[0]) for turn in turns(members, random.Random(0))]
    assert Counter(order) == {0: 17, 1: 17, 2: 17, 3: 17, 4: 1}
    order.remove(4)
    assert set(zip(order[::2], order[1::2], strict=True)) == {(0, 1), (1, 0), (2, 3), (3, 2)}


def test_two_versions_alternate_on_each_call_and_go_first_equally_often():
    old, new = (Member(8, [0.001] * 5, call_by_call(64 * 0.02)) for _ in range(2))
    order = turns([old, new], random.Random(0))
    assert [part for _, part, _ in order] == [part for part in range(5) for _ in range(2)] * 4
    assert set(Counter(order[::2]).values()) == {2}


def simulated(rng, passes, luck):
    """Four sets on a machine whose speed wanders, with some luck for each process."""
    members = [Member(5, [pass_s], replace(NORMAL, budget_s=0.5)) for pass_s in passes]
    samples, speed = {member: [[] for _ in range(4)] for member in members}, 0.0
    for number in range(4):
        lucks = {member: rng.gauss(0, luck) for member in members}
        for member, _, _ in turns(members, rng):
            speed = 0.99 * speed + rng.gauss(0, 0.03)
            noise = speed + lucks[member] + rng.gauss(0, 0.03)
            samples[member][number].append(member.costs_s[0] * math.exp(noise))
    return [record(sets) for sets in samples.values()]


@pytest.mark.parametrize("luck", [0, 0.03])
def test_paired_intervals_hold_the_true_ratio_and_are_narrower(luck):
    rng = random.Random(0)
    sweeps = [simulated(rng, [0.03, 0.02], luck) for _ in range(400)]
    paired = [time_ratio(*pair) for pair in sweeps]
    apart = [ratio(*map(process_values, pair)) for pair in sweeps]
    assert 0.92 < np.mean([one.low <= 1.5 <= one.high for one in paired]) < 0.98
    widths = [np.median([math.log(one.high / one.low) for one in way]) for way in (paired, apart)]
    assert widths[0] < 0.5 * widths[1]


def test_paired_exponents_ignore_what_moves_a_whole_set():
    rng, sizes, held = np.random.default_rng(0), np.arange(5, 36, 5), []
    for _ in range(40):
        noise = rng.lognormal(0, 0.3, 4) * rng.lognormal(0, 0.02, (7, 4))
        costs = dict(zip(sizes, (100 + sizes[:, None] ** 2) * noise, strict=True))
        found = fit_growth(costs, paired=True).exponent
        assert found.high - found.low < 0.3
        held.append(found.low <= 2 <= found.high)
    assert np.mean(held) >= 0.9


SETS = st.lists(st.lists(st.floats(1e-4, 10), min_size=1, max_size=6), min_size=1, max_size=5)


@given(SETS, SETS)
def test_a_time_is_the_mean_of_all_samples_and_a_ratio_their_quotient(above, below):
    top, bottom = (seconds_per_doc(record(sets)).value for sets in (above, below))
    assert top == pytest.approx(np.concatenate(above).mean())
    assert time_ratio(record(above), record(below)).value == pytest.approx(top / bottom)


def test_records_of_format_1_keep_their_median_of_the_rounds():
    speeds = [1, 1.1, 1.5, 1.6, 1.2]
    sets = [[2, 2.2, 3, 3.2, 3.2], [2, 2.2, 2, 3.2, 2.4]], [speeds, speeds]
    above, below = (replace(record(one), time_definition="trimmed mean") for one in sets)
    found = time_ratio(above, below)
    assert (found.low, found.high) == pytest.approx((2, 2))


def test_only_shared_sets_are_paired():
    short, long = record([1, 2, 4]), record([2, 4, 8, 100])
    assert paired_values([short, long]) == [pytest.approx([1, 2, 4]), pytest.approx([2, 4, 8])]
    assert time_ratio(record([2, 4, 8]), short).high == pytest.approx(2)
    assert time_ratio(record([2, 4, 8], "b"), short).high > 4
    assert time_ratio(long, short).low < 2  # a set that only one had is doubt, not evidence
    assert time_ratio(replace(long, status="oom"), short) is None


@pytest.mark.parametrize("spread", [0.015, 0.04])
def test_stopping_at_a_margin_keeps_the_coverage(spread):
    rng, held = random.Random(0), []
    for _ in range(200):
        values = []
        while stopping.cautious_margin([record(values)]) > 2:
            values.append(rng.gauss(1, spread))
        found = seconds_per_doc(record(values))
        assert found.margin <= 2
        held.append(found.low <= 1 <= found.high)
    assert np.mean(held) >= 0.92


def test_time_goes_to_the_sizes_with_a_wide_ratio_while_it_lasts():
    steady, shaky = [1, 1.001] * 4, [1, 1.3] * 4
    # At 35 the wide ratio is between two rivals of the first method, which the page prints too.
    field = {5: ([1] * 8, steady, steady), 35: ([2] * 8, steady, shaky)}
    records = [
        record(sets, method=method, candidates=size)
        for size, times in field.items()
        for method, sets in zip(("dca", "deep-ed", "ment-norm"), times, strict=True)
    ]
    points = list(map(measurement, records))

    def chosen(margin, seconds):
        return stopping.at_margin(4, margin, seconds, time.monotonic())(points)

    assert chosen(2, 600) == chosen(None, 600) == points[3:]
    assert chosen(2, 2.5) == chosen(50, 600) == chosen(None, None) == []
    assert stopping.at_margin(9, None, None, 0)(points) == points
    assert stopping.margin_reached(records, 2).startswith("Margin of 2% missed by 2: ")
    assert stopping.margin_reached(records, 50).startswith("Margin of 50% reached: ")


def duel(new_times, max_time_s=1000):
    rule, new = stopping.at_verdict(3, max_time_s, None), [next(new_times)]
    while rule(pair := [measurement(record(times)) for times in ([1] * len(new), new)]):
        new.append(next(new_times))
    change = time_ratio(pair[1].record, pair[0].record, stopping.LOOK_CONFIDENCE)
    return paired_verdict(change, 3), len(new), change


def duels(factor, spread, shared=0.25):
    """Heavy-tailed noise for each pair of processes, and some luck that a whole duel shares."""
    rng = np.random.default_rng(0)
    for _ in range(200):
        truth = factor * np.exp(rng.normal(0, min(shared * spread, 0.005)))
        verdict, pairs, change = duel(iter(truth * (1 + spread * rng.standard_t(5, 27))))
        yield verdict, pairs, change.low <= truth <= change.high


@pytest.mark.parametrize("spread", [0.005, 0.015, 0.05])
def test_unchanged_code_raises_no_alarm_and_stopping_early_keeps_the_coverage(spread):
    verdicts, _, covered = zip(*duels(1, spread), strict=True)
    assert verdicts.count("regression") <= (0 if spread < 0.02 else 2)
    assert np.mean(covered) >= 0.95


@pytest.mark.parametrize(("factor", "expected"), [(1.05, "regression"), (1 / 1.05, "improvement")])
def test_five_percent_is_found_soon(factor, expected):
    verdicts, pairs, _ = zip(*duels(factor, 0.015), strict=True)
    assert verdicts.count(expected) >= 19 / 20 * len(verdicts)
    assert np.median(pairs) <= stopping.LOOKS[1]


def test_the_error_rates_hold_at_the_edges_where_pairs_are_independent():
    assert sum(found == "same" for found, _, _ in duels(1.03, 0.01, shared=0)) <= 5
    assert sum(found == "regression" for found, _, _ in duels(1.015, 0.01, shared=0)) <= 5


def test_running_out_of_time_ends_a_duel_without_a_guess():
    assert duel(iter([0.8, 1.1, 1.5, 1]), max_time_s=1)[:2] == ("unclear", stopping.FEWEST_PAIRS)


def test_which_workers_fit_together():
    small, large = (Needs(held_bytes=size * GIB, peak_bytes=2 * size * GIB) for size in (1, 3))
    assert fit([small] * 3, [small], 8 * GIB)
    assert not fit([small] * 4, [small], 8 * GIB)
    assert not fit([small], [large], 8 * GIB)
    assert not fit([Needs(seconds=61)], [small], 8 * GIB)
    card = Needs(gpu_bytes=3 * GIB, gpu_free_bytes=5 * GIB)
    assert fit([card], [card], GIB)
    assert not fit([card], [card.grown()], GIB)
    assert not fit([card, card], [Needs()], GIB)
