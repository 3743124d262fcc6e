"""Turns, ratios and the stopping rule, on simulated machines."""

import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.analysis.findings.growth import fit_growth
from dcabench.core.errors import UsageError
from dcabench.core.records import Call, Record, Timing
from dcabench.core.statistics import estimate, paired_values, process_values, ratio, time_ratio
from dcabench.meters.timing import NORMAL
from dcabench.runner import margin
from dcabench.runner.room import Needs, fit
from dcabench.runner.sizes import parse_duration, parse_margin
from dcabench.runner.turns import Entrant, order_turns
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


@given(st.lists(st.tuples(st.integers(1, 3), st.floats(1e-6, 4), st.integers(1, 30)), max_size=9))
def test_every_point_makes_whole_passes_in_order(points):
    entrants = [Entrant(size, NORMAL.budget_s, pass_s, calls) for size, pass_s, calls in points]
    turns = order_turns(entrants, NORMAL, random.Random(0))
    for at, entrant in enumerate(entrants):
        own = [turn for turn in turns if turn.entrant == at]
        parts = own[0].parts
        assert parts <= entrant.calls
        assert [turn.part for turn in own] == list(range(parts)) * (len(own) // parts)


def test_rivals_run_back_to_back_in_either_order_and_a_slow_one_costs_them_nothing():
    entrants = [Entrant(size, 0.4, pass_s, 1) for size in (5, 35) for pass_s in (0.008, 0.012)]
    turns = order_turns([*entrants, Entrant(5, 0.4, 2, 1)], NORMAL, random.Random(0))
    order = [turn.entrant for turn in turns if turn.entrant < 4]
    assert Counter(turn.entrant for turn in turns) == {0: 25, 1: 25, 2: 25, 3: 25, 4: 1}
    assert set(zip(order[::2], order[1::2], strict=True)) == {(0, 1), (1, 0), (2, 3), (3, 2)}


def simulated(rng, passes, luck):
    """Four sets on a machine whose speed wanders, with some luck for each process."""
    entrants = [Entrant(size, NORMAL.budget_s, pass_s, 1) for size, pass_s in passes]
    samples, speed = [[[] for _ in range(4)] for _ in passes], 0.0
    for number in range(4):
        lucks = [rng.gauss(0, luck) for _ in passes]
        for at, _, _ in order_turns(entrants, NORMAL, rng):
            speed = 0.99 * speed + rng.gauss(0, 0.03)
            noise = speed + lucks[at] + rng.gauss(0, 0.03)
            samples[at][number].append(passes[at][1] * math.exp(noise))
    return [record(sets) for sets in samples]


@pytest.mark.parametrize("luck", [0, 0.03])
def test_paired_intervals_hold_the_true_ratio_and_are_narrower(luck):
    rng = random.Random(0)
    sweeps = [simulated(rng, [(5, 0.03), (5, 0.02)], luck) for _ in range(400)]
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


def test_a_round_in_which_the_speed_changed_does_not_move_a_ratio():
    speeds = [1, 1.1, 1.5, 1.6, 1.2]
    below = record([speeds, speeds])
    above = record([[2, 2.2, 3, 3.2, 3.2], [2, 2.2, 2, 3.2, 2.4]])
    found = time_ratio(above, below)
    assert (found.low, found.high) == pytest.approx((2, 2))
    assert time_ratio(below, above).value == pytest.approx(0.5)


def test_only_shared_sets_are_paired():
    short, long = record([1, 2, 4]), record([2, 4, 8, 100])
    assert paired_values([short, long]) == [pytest.approx([1, 2, 4]), pytest.approx([2, 4, 8])]
    assert time_ratio(long, short).high == pytest.approx(2)
    later = record([2, 4, 8], "b")
    assert time_ratio(later, short) == ratio(process_values(later), process_values(short))
    assert time_ratio(replace(long, status="oom"), short) is None


@pytest.mark.parametrize("spread", [0.015, 0.03, 0.05])
def test_stopping_at_a_margin_keeps_the_coverage(spread):
    rng, held = random.Random(0), []
    for _ in range(400):
        values = []
        while margin.doubt(values) > 2:
            values.append(rng.lognormvariate(0, spread))
        found = estimate(values)
        assert found.high / found.value <= 1.02
        held.append(found.low <= 1 <= found.high)
    assert np.mean(held) >= 0.92


def test_time_goes_to_the_wide_ratios_while_it_lasts():
    steady, shaky = [1, 1.001] * 4, [1, 1.3] * 4
    records = [
        record(sets, method=method, candidates=size)
        for size, rival in ((5, steady), (35, shaky))
        for method, sets in (("dca", [1] * 8), ("deep-ed", rival))
    ]
    seconds, wide = {one.point: 1 for one in records}, {one.point for one in records[2:]}
    assert margin.next_set(records, 2, seconds, 60) == wide
    assert margin.next_set(records, None, seconds, 60) == wide
    assert margin.next_set(records, 2, seconds, 1.5) == set()
    assert margin.next_set(records, 50, seconds, 60) == set()
    assert margin.reached(records, 2).startswith("Margin of 2% missed by 1: ")
    assert "2 ratios reach ±12.4% at most" in margin.reached(records, 50)


def test_which_workers_fit_together():
    small, large = (Needs(held_bytes=size * GIB, peak_bytes=2 * size * GIB) for size in (1, 3))
    assert fit([small] * 3, [small], 8 * GIB)
    assert not fit([small] * 4, [small], 8 * GIB)
    assert not fit([small], [large], 8 * GIB)
    assert not fit([Needs(seconds=31)], [small], 8 * GIB)
    card = Needs(gpu_bytes=3 * GIB, gpu_free_bytes=5 * GIB)
    assert fit([card], [card], GIB)
    assert not fit([card], [card.grown()], GIB)
    assert not fit([card, card], [Needs()], GIB)


def test_margins_and_durations():
    assert [parse_margin(given) for given in ("2%", " 2 %", "±2%", 2)] == [2] * 4
    assert [parse_duration(given, "") for given in ("5min", "5 MIN", "300s", 300)] == [300] * 4
    for parse in (parse_margin, lambda given: parse_duration(given, "--max-time")):
        for bad in ("", "0", 0.02, "nan", "-5", "5ms"):
            with pytest.raises(UsageError, match="valid"):
                parse(bad)
