"""One point's record as it fills. It is stored after every step, so a kill loses only that step."""

import hashlib
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import msgspec

from dcabench import store
from dcabench.core.files import write_atomically
from dcabench.core.records import Energy, Notice, NoticeKind, Point, Record
from dcabench.core.statistics import percentiles, seconds_per_call, seconds_per_doc
from dcabench.measure.answers import Judgement, with_answers
from dcabench.measure.plan.job import Job
from dcabench.measure.timing.sampler import PAUSE_SHARE
from dcabench.measure.timing.timed_point import Findings
from dcabench.measure.workers.failures import Failure
from dcabench.measure.workers.limits import Needs
from dcabench.meters.tree import Load

_BUSY_SHARE = 0.25
_LEAST_BUSY_S = 0.05  # the kernel counts in hundredths of a second
_WIDEST = 25  # percent, from a time to either end of its interval
_LEAST_GPU_WINDOW_S = 4.0
_GPU_TICK_S = 0.1
_NOT_STORED = ("job", "folder", "failure", "finished")


@dataclass(eq=False, kw_only=True)
class Measurement:
    job: Job
    folder: Path | None = None  # the run's, if it is stored
    failure: Failure | None = None
    finished: bool = False

    record: Record
    judgements: list[Judgement] = field(default_factory=list)  # one for each worker
    loads: list[Load] = field(default_factory=list)
    calls_s: list[float] = field(default_factory=list)  # single timed calls
    longest_pause_s: float = 0
    timed_s: float = 0  # among which the pauses came
    least_rounds: int = 0  # that a worker needs to meet its pauses
    needs: Needs | None = None
    may_remember: bool = False
    slow: bool = False  # its largest call takes too long to repeat
    must_be_alone: bool = False  # it failed beside other workers, or it pauses
    ran_with_same_method: bool = False  # and did not fail

    @classmethod
    def resume(cls, job: Job, folder: Path | None = None) -> "Measurement":
        """Start measuring a job, from where an earlier sweep into `folder` stopped."""
        new = cls(job=job, folder=folder, record=job.blank)
        if folder is not None:
            with suppress(FileNotFoundError, msgspec.DecodeError):  # it then starts again
                stored = msgspec.json.decode(new._file(folder).read_bytes(), type=dict)
                return msgspec.convert(stored | {"job": job, "folder": folder}, cls)
        return new

    @property
    def point(self) -> Point:
        return self.job.point

    @property
    def series(self) -> Hashable:
        """What it shares with the other sizes and rates of its curve."""
        return self.job.source, series_of(self.point)

    @property
    def label(self) -> str:
        point = self.point
        words = [point.method, point.variant, point.backend, size_in_words(point)]
        return " ".join(filter(None, words))

    @property
    def costs_s(self) -> list[float] | None:
        """The usual seconds of each call of a pass, once a worker has been timed."""
        return seconds_per_call(self.record) or None

    @property
    def warms_up_quickly(self) -> bool:
        """Whether its first worker's first pass, which later ones may cut short, was ordinary."""
        if not (self.record.timings and (costs_s := self.costs_s)):
            return False
        return (self.record.timings[0].first_pass_s or 0) < 2 * sum(costs_s)

    def add_timing(
        self, found: Findings, set_id: str, judgement: Judgement | None, *, first_pass: bool
    ) -> None:
        """Add a worker's findings. Its `first_pass` counts only if nothing ran beside it."""
        samples, earlier = found.samples, self.record
        timing = replace(samples.timing, set_id=set_id)
        timings = [*earlier.timings, timing if first_pass else replace(timing, first_pass_s=None)]
        known = earlier if earlier.timings else found.record
        self.record = replace(known, timings=timings, notices=earlier.notices)
        self.add_notices(*found.record.notices)
        self.judgements += [judgement] if judgement else []
        self.calls_s += samples.calls_s
        self.longest_pause_s = max([self.longest_pause_s, *samples.pauses.seconds])
        self.timed_s += samples.pauses.total_s
        if samples.pauses.recurring or samples.pauses.heavy:
            self.least_rounds = len(samples.timing.samples_s)
        self.may_remember |= found.may_remember
        self.slow |= found.slow

    def add_notices(self, *notices: Notice) -> None:
        """Add those whose kind is new."""
        by_kind = {notice.kind: notice for notice in (*notices, *self.record.notices)}
        self.record = replace(self.record, notices=list(by_kind.values()))

    def save(self) -> None:
        if self.folder is not None:
            names = [one.name for one in fields(self) if one.name not in _NOT_STORED]
            state = msgspec.json.encode({name: getattr(self, name) for name in names})
            write_atomically(self._file(self.folder), state)

    def finish(self, failure: Failure | None = None) -> None:
        """Complete the record, and store it."""
        self.failure, self.finished = failure, True
        self.record = failed(self.record, failure) if failure else self.complete_record()
        if self.folder is not None:
            store.save_record(self.folder, self.record)
            self._file(self.folder).unlink(missing_ok=True)

    def complete_record(self) -> Record:
        """The record with what needs all its workers: accuracy, percentiles and notices."""
        record = with_answers(self.record, self.judgements)
        notices = [*self._doubts(), *record.notices]
        if record.memory and any(one.kind is NoticeKind.MOSTLY_WAITS for one in notices):
            record = replace(record, memory=replace(record.memory, total_bytes=None))
        return replace(record, latency_s=percentiles(self.calls_s), notices=notices)

    def _doubts(self) -> Iterator[Notice]:
        record = self.record
        others = sum(load.others_s for load in self.loads)
        capacity = sum(load.capacity_s for load in self.loads)
        if others > max(_LEAST_BUSY_S, _BUSY_SHARE * capacity):
            text = f"other programs took {others / capacity:.0%} of the processors"
            yield Notice(NoticeKind.BUSY_MACHINE, text)
        if (time := seconds_per_doc(record)) and time.high and time.margin > _WIDEST:
            text = f"the time is known only to a factor of {time.high / time.value:.3g}"
            yield Notice(NoticeKind.WIDE_INTERVAL, text)
        if self.longest_pause_s > PAUSE_SHARE * self.timed_s:
            share = self.longest_pause_s / self.timed_s
            text = f"one of {self.longest_pause_s:.2g} s is {share:.0%} of the time measured"
            yield Notice(NoticeKind.LONG_PAUSES, text)
        if (most := max(call.documents for call in record.calls)) < record.point.batch_size:
            text = f"no call had over {most} of {record.point.batch_size} documents"
            yield Notice(NoticeKind.SMALL_BATCH, text)
        if record.energy is not None:
            yield from _energy_doubts(record.energy)

    def _file(self, folder: Path) -> Path:
        name = hashlib.sha256(msgspec.json.encode(self.point)).hexdigest()[:16]
        return folder / "points" / f".{name}.partial"


def failed(record: Record, failure: Failure) -> Record:
    return replace(
        record, status=failure.status, detail=failure.detail, traceback=failure.traceback
    )


def series_of(point: Point) -> Point:
    return replace(point, candidates=0, mentions=None, rate=None)


def size_in_words(point: Point) -> str:
    mentions = "" if point.mentions is None else f"{point.mentions} mentions × "
    load = f", {point.rate:g} a second for --workers {point.workers}" if point.rate else ""
    return f"{mentions}{point.candidates} candidates{load}"


def _energy_doubts(energy: Energy) -> Iterator[Notice]:
    if energy.gpu_sharing == "shared":
        yield Notice(NoticeKind.SHARED_GPU, "another process was on the card")
    if not (window := energy.window_s):
        return
    if window < 1 and not energy.readings:
        yield Notice(NoticeKind.SHORT_ENERGY_WINDOW, f"{window:.2g} s gave no reading")
    elif "gpu" in energy.readings and window < _LEAST_GPU_WINDOW_S:
        text = f"one tick of the GPU's sensor is {_GPU_TICK_S / window:.0%} of it"
        yield Notice(NoticeKind.SHORT_ENERGY_WINDOW, text)
