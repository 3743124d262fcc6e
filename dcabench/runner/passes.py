"""What workers do besides timing and measuring memory: checks, counts and scores."""

from collections.abc import Sequence
from typing import Any

from dcabench.core.interfaces import REFERENCE, Tally
from dcabench.core.records import Point
from dcabench.core.scoring import bootstrap
from dcabench.registry import is_bundled
from dcabench.runner.subject import Job, Subject

# The passes import these when they run, which keeps them out of the parent process.
METER_MODULES = ("dcabench.meters.energy", "threadpoolctl")


def admit(job: Job) -> None:
    """Raise UsageError if the weights or the settings do not suit the data."""
    subject = Subject(job)
    _ = subject.batches, subject.model
    if job.checkpoint is not None:
        job.checkpoint.model(subject.method, subject.data, job.settings)


def count_flops(job: Job) -> float | None:
    """Count a method's operations per document, which are the same for every backend."""
    subject = Subject(job)
    flops = subject.method.flops(subject.model, subject.data)
    return None if flops is None else flops / len(subject.data.documents)


def rate_pass(point: Point) -> float:
    from dcabench.meters.device import matrix_rate

    return matrix_rate(point.device, point.threads)


def needs_judging(job: Job) -> bool:
    return job.point.phase == "infer" and (job.scored or not _is_trusted(job.point))


def judge_pass(job: Job) -> dict[str, Any]:
    """Check the answers, score them if the weights mean anything, and return Record fields."""
    subject = Subject(job)
    answers = subject.method.answer_all(subject.model, subject.data, subject.runtime)
    return judge_answers(subject, answers)


def judge_answers(subject: Subject, answers: Sequence[Any]) -> dict[str, Any]:
    """Like `judge_pass`, for answers already given."""
    given = subject.model, subject.data, subject.runtime
    tally = subject.method.review(*given, answers)
    subject.method.check_backend(*given)
    return _accuracy(subject.job, tally) if subject.job.scored else {}


def _accuracy(job: Job, tally: Tally | None) -> dict[str, Any]:
    if scores := bootstrap(tally):
        value, low, high = next(iter(scores.values()))
        return {
            "accuracy": value,
            "accuracy_interval": None if low is None else (low, high),
            "audit": job.workload.audit(job.selection),
        }
    return {}


def _is_trusted(point: Point) -> bool:
    """Whether a point runs a bundled reference on the CPU, which `verify` already checks."""
    return is_bundled(point.method) and (point.backend, point.device) == (REFERENCE, "cpu")
