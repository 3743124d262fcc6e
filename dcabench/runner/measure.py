"""Measures the points of one size, side by side."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Never, TypeVar

from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Record
from dcabench.meters.energy import probe_energy
from dcabench.runner import passes
from dcabench.runner.passes import Job, Survey
from dcabench.runner.server import Failure
from dcabench.runner.workers import Workers

if TYPE_CHECKING:
    from tqdm import tqdm

Result = TypeVar("Result")


def steps_per_point(processes: int) -> int:
    return processes + 2  # the check and the memory pass; energy goes with the latter


class _Measurement:
    """One point's record as it fills. After a failure, its remaining passes are skipped."""

    def __init__(self, job: Job, workers: Workers, progress: "tqdm[Never]") -> None:
        self._job, self._workers, self._progress = job, workers, progress
        self.record = Record(point=job.point, status="ok", settings=asdict(job.settings))

    def check(self, surveys: dict[tuple[str, str], Survey | None]) -> None:
        """`surveys` lets a method's backends share one."""
        point = self._job.point
        if (point.backend, point.device) != (REFERENCE, "cpu"):  # that one is the judge
            self._run(passes.check)
        key = (point.method, point.variant)
        found = surveys[key] = surveys.get(key) or self._run(passes.survey)
        if found:
            self.record = replace(self.record, calls=found.calls, flops_per_doc=found.flops_per_doc)
        self._progress.update()

    def time(self) -> None:
        if timing := self._run(passes.time_pass):
            self.record = replace(self.record, timings=[*self.record.timings, timing])
        self._progress.update()

    def memory_and_energy(self) -> None:
        memory = self._run(passes.memory_pass)
        # Probing a GPU would start CUDA here, so its worker does that.
        absent = probe_energy("cpu") if self._job.point.device == "cpu" else None
        energy = absent or self._run(passes.energy_pass)
        self.record = replace(self.record, memory=memory, energy=energy)
        self._progress.update()

    def _run(self, function: Callable[[Job], Result]) -> Result | None:
        if self.record.status != "ok":
            return None
        point = self._job.point
        size = f"{point.mentions} × " * (point.mentions is not None) + f"{point.candidates}"
        label = f"{point.method} {point.backend} {size} candidates"
        self._progress.set_postfix_str(label, refresh=False)
        result = self._workers.run(
            function, self._job, cuda=point.device != "cpu", timeout=self._job.timeout
        )
        if not isinstance(result, Failure):
            return result
        self.record = replace(self.record, status=result.status, detail=result.detail)
        message = f"{label}: {result.status}: {result.detail}\n{result.traceback}"
        self._progress.write(message.rstrip(), file=sys.stderr)
        return None


def measure_size(
    jobs: Sequence[Job], processes: int, workers: Workers, progress: "tqdm[Never]"
) -> Iterator[Record]:
    points = [_Measurement(job, workers, progress) for job in jobs]
    surveys: dict[tuple[str, str], Survey | None] = {}
    for point in points:
        point.check(surveys)
    # One process for each point in turn, from a moving start, so that drift hits all alike.
    for repeat in range(processes):
        start = repeat * len(points) // processes
        for point in points[start:] + points[:start]:
            point.time()
    for point in points:
        point.memory_and_energy()
        yield point.record
