"""Real sweeps whose workers are alive together."""

import itertools
import socket
import sys
from collections import Counter
from dataclasses import replace

import pytest

from dcabench import UsageError, run_sweep
from dcabench.core.statistics import seconds_per_doc
from dcabench.meters import timing
from dcabench.runner import memory_queue
from dcabench.runner.failures import Failure
from dcabench.runner.measurement import Measurement
from dcabench.runner.memory_queue import MemoryQueue

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's")
ARRAYS, TEXT = "demanding_linkers:Arrays", "demanding_linkers:Text"
SMALL = {"methods": TEXT, "documents": 1, "processes": 1, "quick": True, "device": "cpu"}


@pytest.fixture
def swept(tmp_path, monkeypatch, undrawn):
    """Gives the records, and each call's process and document."""
    monkeypatch.setenv("MADE_UP_LOG", str(log := tmp_path / "log"))

    def sweep(**arguments):
        log.write_text("")
        records = run_sweep(out=tmp_path / "run", progress=False, **SMALL | arguments).records
        assert {(one.status, one.detail) for one in records} == {("ok", "")}
        return records, [tuple(line.split()) for line in log.read_text().splitlines()]

    return sweep


@pytest.mark.parametrize(("method", "documents"), [(ARRAYS, 1), (TEXT, 1), (TEXT, 3)])
@pytest.mark.slow
def test_a_slow_call_is_made_three_times_at_most(swept, monkeypatch, method, documents):
    monkeypatch.setattr(timing, "QUICK", replace(timing.QUICK, slow_call_s=0.1, long_pass_s=0.1))
    (record,), calls = swept(
        methods=method, candidates=3, documents=documents, settings={"seconds": 0.1}
    )
    assert max(Counter(document for _, document in calls).values()) == 3
    assert len(calls) <= 2 * documents + 2
    assert seconds_per_doc(record).value >= 0.1
    assert record.memory.host_peak_bytes > 7 * 2**20
    assert len(record.memory.trace) > 2
    assert record.stage_shares["waiting"] > 0.3
    assert 0 < record.accuracy <= 1


@pytest.mark.slow
def test_workers_take_turns_and_a_kill_loses_no_stored_set(swept, monkeypatch):
    add, stored = Measurement.add, []

    def interrupt(self, **fields):
        if len(fields.get("timings", ())) == 2:
            raise KeyboardInterrupt
        add(self, **fields)
        stored.extend(fields.get("timings", ()))

    with monkeypatch.context() as patch:
        patch.setattr(Measurement, "add", interrupt)
        with pytest.raises(KeyboardInterrupt):
            swept(candidates="2,3", processes=2)
    (one, other), calls = swept(candidates="2,3", processes=2)
    turns = [process for process, _ in itertools.groupby(process for process, _ in calls)]
    assert len(set(turns)) < len(turns)
    assert [one.timings[0], other.timings[0]] == stored
    sets = [timing.set_id for timing in one.timings]
    assert sets == [timing.set_id for timing in other.timings]
    assert len(set(sets)) == 2
    assert one.memory is not None


@pytest.mark.parametrize("needs", ["port", "lock"])
@pytest.mark.slow
def test_a_method_that_cannot_be_alive_twice_is_timed_alone(swept, monkeypatch, needs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("MADE_UP_PORT", str(free.getsockname()[1]))
    records, _ = swept(candidates="2,3", settings={"needs": needs})
    assert [len(record.timings) for record in records] == [1, 1]


@pytest.mark.parametrize(("limits", "at_once"), [({}, 2), ({"timeout": 100}, 1)])
@pytest.mark.slow
def test_methods_share_the_cores_for_memory_passes_unless_limited(
    swept, monkeypatch, limits, at_once
):
    start, together = MemoryQueue._start, []

    def noting(self, one):
        start(self, one)
        together.append([other.point.method for other in self._running])

    monkeypatch.setattr(MemoryQueue, "_start", noting)
    monkeypatch.setattr(memory_queue, "_processors", lambda: 4)
    monkeypatch.setattr(memory_queue, "_short_of_memory", lambda: False)
    records, _ = swept(methods=[ARRAYS, TEXT], candidates="2,3", **limits)
    assert max(map(len, together)) == at_once
    assert all(len(set(methods)) == len(methods) for methods in together)
    assert [round(one.memory.host_peak_bytes / 2**23) for one in records] == [1] * 4


@pytest.mark.slow
def test_a_check_that_fails_beside_other_workers_is_made_again_alone(swept, monkeypatch):
    run, refused = MemoryQueue.run, []

    def crowded(self, points, before):
        def check(one):
            if self._running:
                refused.append(one)
                return Failure("error", "no room")
            return before(one)

        return run(self, points, check)

    monkeypatch.setattr(MemoryQueue, "run", crowded)
    monkeypatch.setattr(memory_queue, "_processors", lambda: 4)
    monkeypatch.setattr(memory_queue, "_short_of_memory", lambda: False)
    records, _ = swept(methods=[ARRAYS, TEXT], candidates=2)
    assert refused
    assert [one.memory is not None for one in records] == [True, True]


@pytest.mark.slow
def test_a_margin_adds_sets_until_it_is_reached(swept):
    records, _ = swept(candidates=2, settings={"seconds": [0.02, 0.03]}, margin="100%")
    assert len(records[0].timings) == len(records[1].timings) >= 8


@pytest.mark.slow
def test_a_short_max_time_leaves_two_sets(swept):
    (record,), _ = swept(candidates=2, settings={"seconds": 0.1}, processes=9, max_time="1s")
    assert len(record.timings) == 2


def test_windows_is_pointed_to_wsl(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(UsageError, match="WSL"):
            run_sweep()
