"""What runs in the worker processes of a duel's side. The parent imports neither version."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcabench.core import settings
from dcabench.core.errors import UsageError
from dcabench.core.records import Call, Memory, Record
from dcabench.duels.origins import Origin, check_origin
from dcabench.runner.devices import find_device
from dcabench.runner.footprint import Imports
from dcabench.runner.measurement import blank_record
from dcabench.runner.memory_pass import memory_pass
from dcabench.runner.options import Options
from dcabench.runner.plan import make_plan
from dcabench.runner.pool import Pool, import_method
from dcabench.runner.subject import Job, Subject


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """One point, as one side of a duel planned it."""

    record: Record  # still blank
    job: bytes  # pickled, as its classes are the side's own
    imports: Imports
    modules: list[str]  # all else that its workers import
    counts_flops: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Programme:
    entries: list[Entry]
    device: str
    workload_hash: str


class _Here(Pool):
    """A pool that imports methods in this process, which is already isolated."""

    def try_import(self, method: str) -> None:
        if failure := import_method(method):
            raise UsageError(f"{method} does not load: {failure.detail}")


def plan(request: tuple[Options, Origin, str | None]) -> Programme:
    """Plan a side's points. The request ends with the other side's device, if it has chosen."""
    options, origin, device = request
    planned = make_plan(options, _Here(options.threads, options.timeout))
    for method in options.methods:
        check_origin(origin, method)
    if device is None:
        asked = options.device.replace("auto", "cuda")
        wanted = any(one.device(asked) != "cpu" for one in planned.series)
        device = find_device(options.device)[0] if wanted else "cpu"
    entries = [
        Entry(
            record=blank_record(series, job.point),
            job=pickle.dumps(job),
            imports=series.imports(job.point.device),
            modules=[type(job.workload).__module__, *series.helpers],
            counts_flops=series.counts_flops,
        )
        for series, job in planned.all_jobs(device)
    ]
    return Programme(entries=entries, device=device, workload_hash=planned.workload.content_hash)


def on_job(request: tuple[Callable[..., Any], bytes, tuple[Any, ...]]) -> Any:
    function, job, rest = request
    return function(pickle.loads(job), *rest)


def memory(job: Job, imports: Imports) -> Memory:
    return memory_pass((job, imports))


def publishable(job: Job, text: str) -> str:
    """Remove private settings from `text`, in which a method may repeat a credential."""
    return settings.publishable(text, job.settings, job.training)


@dataclass(frozen=True, slots=True, kw_only=True)
class Answers:
    sizes: list[Call]
    choices: list[object]  # for each mention; empty in the train phase
    unmetered: str


def answer(job: Job, origin: Origin) -> Answers:
    subject = Subject(job)
    if job.checkpoint is not None:  # refuses weights that do not suit the data
        job.checkpoint.model(subject.method, subject.data, job.settings)
    results: list[Any] = [call() for call in subject.load()]
    check_origin(origin, job.point.method)  # again, for the imports inside functions
    batches = results if job.point.phase == "infer" else []
    choices = [choice for batch in batches for one in batch for choice in _choices(one)]
    return Answers(sizes=subject.sizes, choices=choices, unmetered=subject.unmetered)


def _choices(answer: object) -> list[object]:
    """One document's choices, from a Prediction, from Links, or from an array of antecedents."""
    chosen = getattr(answer, "choices", getattr(answer, "entities", answer))
    return list(np.asarray(chosen, object).ravel())
