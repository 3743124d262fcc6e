from dataclasses import replace

import pytest
from gating.suite import Result
from gating.verdicts import RETRIES, judge

BASE = Result(yardstick="vector", time_ratio=2.0, peak_bytes=1_000_000, operations=1e9)


def timed(factor):
    return {"a": replace(BASE, time_ratio=2.0 * factor, peak_bytes=None)}


def verdict(changes, *, again=(), rerun=None, alike=True):
    """`again` holds what each further timing finds: the recorded code's results, and today's."""
    waiting = list(again)
    today = {"a": replace(BASE, **changes)}
    (one,) = judge({"a": BASE}, today, rerun or {}, lambda names: waiting.pop(0), alike=alike)
    assert not waiting
    return one


@pytest.mark.parametrize(
    ("changes", "faults"),
    [
        ({"time_ratio": 2.3, "peak_bytes": 1_040_000, "operations": 1.01e9}, []),
        ({"time_ratio": 0.5, "peak_bytes": 10, "operations": 10}, []),
        ({"peak_bytes": 1_060_000}, ["memory"]),
        ({"operations": 1.03e9}, ["operations"]),
        ({"operations": None}, ["operations"]),
        ({"time_ratio": 3, "peak_bytes": 2_000_000}, ["time", "memory"]),
    ],
)
def test_bounds(changes, faults):
    assert verdict(changes).faults == faults


def test_a_slowdown_must_show_in_every_attempt():
    slow = ({}, timed(1.5))
    assert verdict({"time_ratio": 3}, again=[slow] * RETRIES).faults == ["time"]
    cleared = verdict({"time_ratio": 3}, again=[slow, ({}, timed(1))])
    assert (cleared.faults, cleared.attempts, cleared.memory) == ([], 3, 1)


def test_an_attempt_that_fails_clears_nobody():
    assert verdict({"time_ratio": 3}, again=[({}, {})] * RETRIES).faults == ["time"]


def test_a_suspect_is_cleared_if_the_recorded_code_is_as_slow_now():
    assert verdict({"time_ratio": 3}, again=[(timed(1.5), timed(1.5))]).faults == []


def test_another_platform_is_judged_tightly_by_the_recorded_code():
    # This machine's ratios are half the recorded ones, which would hide the slowdown.
    again = [(timed(0.5), timed(0.75))] * RETRIES
    found = verdict({"time_ratio": 1.5}, rerun=timed(0.5), again=again, alike=False)
    assert (found.faults, found.time, found.wide) == (["time"], 1.5, False)


def test_another_platform_without_history_gets_wide_bounds():
    assert verdict({"time_ratio": 4, "peak_bytes": 1_100_000}, alike=False).faults == []
    assert verdict({"peak_bytes": 1_250_000}, alike=False).faults == ["memory"]
    found = verdict({"time_ratio": 6}, again=[({}, timed(3))] * RETRIES, alike=False)
    assert (found.faults, found.wide) == (["time"], True)


def test_a_renamed_benchmark_is_both_missing_and_new():
    verdicts = judge({"a": BASE}, {"b": BASE}, {}, None, alike=True)
    assert {one.name: one.faults for one in verdicts} == {"a": ["missing"], "b": ["new"]}
