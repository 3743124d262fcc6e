"""Why a worker gave no answer, in words that are safe to publish."""

import re
import signal
import traceback
from dataclasses import dataclass
from typing import TypeVar

from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.core.records import Status
from dcabench.core.settings import publishable

Result = TypeVar("Result")

# Only a GPU allocation through its allocator gets torch's OutOfMemoryError.
_OUT_OF_MEMORY = re.compile(
    r"OutOfMemory|DefaultCPUAllocator|CUDA.*out of memory|_STATUS_ALLOC_FAILED|std::bad_alloc"
)
_settings: list[object] = []  # those given to the method in this process


@dataclass(frozen=True, slots=True)
class Failure:
    status: Status
    detail: str
    traceback: str = ""
    refusal: str = ""  # the message, if it was a UsageError
    own_fault: bool = False  # no other worker can have caused it, so it gets no second try


class WorkerFailedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def expect(result: Result | Failure) -> Result:
    if isinstance(result, Failure):
        raise WorkerFailedError(result)
    return result


def withhold(*settings: object) -> None:
    """Keep the private parts of these settings out of this process's messages."""
    _settings.extend(settings)


def safe(text: str, *, quotes_ids: bool = False) -> str:
    """Remove paths and credentials from a message, in which a method may repeat them."""
    return publishable(text, *_settings, quotes_ids=quotes_ids)


def raised(error: BaseException) -> Failure:
    if isinstance(error, WrongAnswerError):
        return Failure("error", f"wrong answer: {safe(str(error))}", own_fault=True)
    message = f"{type(error).__name__}: {error}"
    out_of_memory = isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(message.splitlines()[0])
    return Failure(
        "oom" if out_of_memory else "error",
        safe(message).splitlines()[0],
        safe("".join(traceback.format_exception(error))),
        str(error) if isinstance(error, UsageError) else "",
    )


def died(exit_code: int, crash_log: str, memory_ran_out: bool) -> Failure:
    """Describe a worker's death from its exit code. `crash_log` is faulthandler's output."""
    if exit_code >= 0:
        return Failure("error", f"the worker exited with code {exit_code}", own_fault=True)
    if -exit_code == signal.SIGKILL and memory_ran_out:
        return Failure("oom", "the system ran out of memory and killed the worker (SIGKILL)")
    name = {one.value: one.name for one in signal.Signals}.get(-exit_code, "unnamed")
    detail = f"the worker died of signal {-exit_code} ({name}): {signal.strsignal(-exit_code)}"
    return Failure("error", detail, safe(crash_log), own_fault=True)


def too_slow(seconds: float) -> Failure:
    return Failure("timeout", f"a worker ran past --timeout {seconds:g} s", own_fault=True)


def too_large(limit_bytes: int) -> Failure:
    size = limit_bytes / 2**20
    limit = f"{size / 1024:.4g} GiB" if size >= 1024 else f"{size:.4g} MiB"
    return Failure("oom", f"a worker passed the memory limit of {limit}", own_fault=True)
