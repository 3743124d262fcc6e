"""Points under load, against queueing theory and against MLPerf's LoadGen."""

import queue
import re
import statistics
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from checking.sweeps import measure, pick

from calibration.known_loads import SLOW_S
from dcabench.core.errors import UsageError
from dcabench.core.records import Record, Serving

COST_S, RATE = SLOW_S, 50
# Pollaczek and Khinchine's mean for Poisson arrivals at one server of a fixed cost.
MEAN_LATENCY_S = COST_S + RATE * COST_S**2 / (2 * (1 - RATE * COST_S))
DCA, LEAST_GAIN = "tuned DCA", 1.7
_SECONDS = 20  # the mean then scatters by about 2% from one of our schedules to another
_FLOOD = 20_000  # documents a second, far past every ceiling here


def measure_fixed_cost() -> tuple[float, float]:
    """The mean latency at `RATE`, and the ceiling."""
    steady, flooded = measure(
        methods="calibration.known_loads:Fixed", rate=[RATE, 4 * RATE], max_time=2 * _SECONDS
    )
    mean_s = _serving(steady, "ok").mean_latency_s
    assert mean_s is not None
    return mean_s, _serving(flooded, "overloaded").docs_per_s


def gains_of_a_second_worker() -> dict[str, float]:
    """The ceiling of two workers over that of one. A bare loop shows what the processors allow."""

    def gain(method: str, candidates: list[int], **flags: Any) -> float:
        records = measure(
            methods=method, candidates=candidates, rate=_FLOOD, workers=[1, 2], **flags
        )
        ratios = []
        for size in candidates:
            one, two = (pick(records, candidates=size, workers=count) for count in (1, 2))
            ratios.append(
                _serving(two, "overloaded").docs_per_s / _serving(one, "overloaded").docs_per_s
            )
        return statistics.geometric_mean(ratios)

    return {
        DCA: gain("dca", [8, 20, 35], backends="tuned"),
        "a bare loop": gain("calibration.known_loads:Loop", [8]),
    }


def loadgen_mean_latency_s() -> float:
    """The same fixed cost behind a queue of its own, in LoadGen's Server scenario."""
    import mlperf_loadgen as loadgen

    waiting: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()

    def answer() -> None:
        while samples := waiting.get():
            for sample in samples:
                end = time.perf_counter() + COST_S
                while time.perf_counter() < end:
                    time.sleep(0)  # LoadGen's thread needs the interpreter's lock
                loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(sample.id, 0, 0)])

    settings, logs = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario, settings.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
    settings.server_target_qps, settings.min_duration_ms = RATE, 1000 * _SECONDS
    server = threading.Thread(target=answer, daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as folder:
        logs.log_output.outdir, logs.enable_trace = folder, False
        system = loadgen.ConstructSUT(waiting.put, lambda: None)
        library = loadgen.ConstructQSL(1, 1, lambda _: None, lambda _: None)
        loadgen.StartTestWithLogSettings(system, library, settings, logs)
        loadgen.DestroyQSL(library)
        loadgen.DestroySUT(system)
        summary = Path(folder, "mlperf_log_summary.txt").read_text()
    waiting.put(None)
    server.join()
    (nanoseconds,) = re.findall(r"Mean latency \(ns\)\s*: (\d+)", summary)
    return int(nanoseconds) / 1e9


def _serving(record: Record, status: str) -> Serving:
    if record.status != status or record.serving is None:
        where = f"{record.point.method} at {record.point.rate} a second"
        raise UsageError(f"{where} ended in {record.status}, not {status}: {record.detail}")
    return record.serving
