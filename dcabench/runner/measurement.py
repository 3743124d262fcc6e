"""One point's record as it fills. It is stored after every step, so a kill loses only that step."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from dcabench import store
from dcabench.core.declarations import Traits
from dcabench.core.files import write_atomically
from dcabench.core.records import Point, Record
from dcabench.core.settings import changed_names, publishable, stored_settings
from dcabench.meters.tree import Load
from dcabench.runner.failures import Failure
from dcabench.runner.room import Needs
from dcabench.runner.series import Series
from dcabench.runner.subject import Job


def blank_record(series: Series, point: Point, failure: Failure | None = None) -> Record:
    checkpoint = series.checkpoint.digest if series.checkpoint else None
    parts = [one for one in (series.settings, series.training) if one is not None]
    record = Record(
        point=point,
        status="ok",
        settings={key: value for part in parts for key, value in stored_settings(part).items()},
        changed_settings=[name for part in parts for name in changed_names(part)],
        diagnostic=series.diagnostic,
        checkpoint=checkpoint,
    )
    return _failed(record, failure) if failure else record


def _failed(record: Record, failure: Failure) -> Record:
    return replace(
        record, status=failure.status, detail=failure.detail, traceback=failure.traceback
    )


def _publishable(record: Record, series: Series) -> Record:
    """Remove paths and credentials from a record's messages, in which a method may repeat them."""

    def safe(text: str) -> str:
        return publishable(text, series.settings, series.training)

    return replace(
        record,
        detail=safe(record.detail),
        traceback=safe(record.traceback),
        implementation=safe(record.implementation),
        unmetered=safe(record.unmetered),
        notices=[replace(notice, text=safe(notice.text)) for notice in record.notices],
    )


def size_in_words(point: Point) -> str:
    mentions = "" if point.mentions is None else f"{point.mentions} mentions × "
    return f"{mentions}{point.candidates} candidates"


@dataclass(slots=True)
class Progress:
    record: Record
    loads: list[Load] = field(default_factory=list)
    calls_s: list[float] = field(default_factory=list)  # every timed call
    costs_s: list[float] | None = None  # of each call of a pass
    needs: Needs | None = None
    may_remember: bool = False
    extra_threads: str | None = None
    slow: bool = False
    judged: bool = False
    completed: bool = False  # only further timings may be missing


class Measurement:
    def __init__(self, series: Series, job: Job, folder: Path, traits: Traits) -> None:
        self.series, self.job, self.point, self._folder = series, job, job.point, folder
        name = hashlib.sha256(msgspec.json.encode(job.point)).hexdigest()[:16]
        self._path = folder / "points" / f".{name}.partial"
        self.progress = Progress(replace(blank_record(series, job.point), traits=traits))
        with suppress(FileNotFoundError, msgspec.DecodeError):  # it then starts again
            self.progress = msgspec.json.decode(self._path.read_bytes(), type=Progress)
        self.finished = False

    @property
    def record(self) -> Record:
        return self.progress.record

    @property
    def label(self) -> str:
        point = self.point
        words = [point.method, point.variant, point.backend, size_in_words(point)]
        return " ".join(filter(None, words))

    def add(self, **fields: Any) -> None:
        """Store these fields of the record, and the rest of `progress`."""
        self.progress.record = replace(self.record, **fields)
        safe = replace(self.progress, record=_publishable(self.record, self.series))
        write_atomically(self._path, msgspec.json.encode(safe))

    def finish(self, failure: Failure | None = None) -> Record:
        record = _publishable(
            _failed(self.record, failure) if failure else self.record, self.series
        )
        store.save_record(self._folder, record)
        self._path.unlink(missing_ok=True)
        self.finished = True
        return record
