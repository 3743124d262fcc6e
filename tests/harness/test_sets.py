"""Real sweeps whose workers are alive together."""

import itertools
import socket
import sys
from collections import Counter
from dataclasses import replace

import pytest
from tqdm import tqdm

from dcabench import UsageError, run_sweep
from dcabench.core.statistics import seconds_per_doc
from dcabench.measure import memory
from dcabench.measure.measurement import Measurement
from dcabench.measure.memory import MemoryQueue
from dcabench.measure.timing import schedule, sets

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's")
ARRAYS, TEXT = "demanding_linkers:Arrays", "demanding_linkers:Text"
OTHER = "demanding_linkers:OtherText"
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
    monkeypatch.setattr(
        schedule, "QUICK", replace(schedule.QUICK, slow_call_s=0.1, long_pass_s=0.1)
    )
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
    save, stored = Measurement.save, {}

    def interrupt(self):
        if len(self.record.timings) == 2:
            raise KeyboardInterrupt
        save(self)
        stored[self.point] = self.record.timings[0]

    with monkeypatch.context() as patch:
        patch.setattr(Measurement, "save", interrupt)
        with pytest.raises(KeyboardInterrupt):
            swept(candidates="2,3", processes=2)
    (one, other), calls = swept(candidates="2,3", processes=2)
    turns = [process for process, _ in itertools.groupby(process for process, _ in calls)]
    assert len(set(turns)) < len(turns)
    assert [one.timings[0], other.timings[0]] == [*stored.values()]
    names = [timing.set_id for timing in one.timings]
    assert names == [timing.set_id for timing in other.timings]
    assert len(set(names)) == 2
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
    finished, together = MemoryQueue._finished, []

    def noting(self):
        together.append([other.point.method for other in self._running])
        return finished(self)

    monkeypatch.setattr(MemoryQueue, "_finished", noting)
    monkeypatch.setattr(memory, "processors", lambda: 4)
    monkeypatch.setattr(memory, "short_of_memory", lambda: False)
    records, _ = swept(methods=[ARRAYS, TEXT], candidates="2,3", **limits)
    assert max(map(len, together)) == at_once
    assert all(len(set(methods)) == len(methods) for methods in together)
    assert [round(one.memory.host_peak_bytes / 2**23) for one in records] == [1] * 4


@pytest.mark.slow
def test_a_worker_that_a_crowded_card_refuses_is_timed_alone(swept, monkeypatch):
    """Two methods take one lock, as two workers would want a card in exclusive mode."""
    monkeypatch.setattr(sets, "_has_twin", lambda worker: False)
    monkeypatch.setattr(sets, "_shared_its_card", lambda worker: bool(worker.neighbours))
    records, _ = swept(methods=[TEXT, OTHER], candidates=2, processes=2, settings="needs=lock")
    assert [len(record.timings) for record in records] == [2, 2]


@pytest.mark.parametrize("settings", [{"needs": "refreshing"}, {"seconds": 0.1}])
@pytest.mark.slow
def test_a_method_that_pauses_or_waits_is_timed_in_one_stretch(swept, monkeypatch, settings):
    report, reported = sets.SetTimer._report, []

    def noting(self, worker, **how):
        reported.append(str(worker.process.pid))
        return report(self, worker, **how)

    monkeypatch.setattr(sets.SetTimer, "_report", noting)
    _, calls = swept(candidates="2,3", settings=settings)
    stretches = [process for process, _ in itertools.groupby(process for process, _ in calls)]
    assert list(map(stretches.count, reported)) == [1, 1]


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


@pytest.mark.slow
def test_the_progress_bar_counts_points_that_took_turns_together(swept, monkeypatch):
    steps = []
    monkeypatch.setattr(tqdm, "update", lambda bar, count=1: steps.append(count))
    swept(candidates=[2, 3, 4])
    assert steps == [3, 1, 1, 1]  # the set, and then each point's memory
