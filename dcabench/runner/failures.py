"""Why a worker gave no answer, in words that are safe to publish."""

import re
import signal
import traceback
from dataclasses import dataclass

from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.core.records import Status
from dcabench.core.settings import publishable
from dcabench.runner.sizes import bytes_in_words

# Only a GPU allocation through its allocator gets torch's OutOfMemoryError.
_OUT_OF_MEMORY = re.compile(
    r"OutOfMemory|DefaultCPUAllocator|CUDA.*out of memory|_STATUS_ALLOC_FAILED|std::bad_alloc"
)


@dataclass(frozen=True, slots=True)
class Failure:
    status: Status
    detail: str
    traceback: str = ""
    refusal: str = ""  # the message, if it was a UsageError


def raised(error: BaseException) -> Failure:
    if isinstance(error, WrongAnswerError):
        return Failure("error", publishable(f"wrong answer: {error}"))
    detail = publishable(f"{type(error).__name__}: {error}".splitlines()[0])
    out_of_memory = isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(detail)
    return Failure(
        "oom" if out_of_memory else "error",
        detail,
        publishable("".join(traceback.format_exception(error))),
        str(error) if isinstance(error, UsageError) else "",
    )


def died(exit_code: int, last_words: str, memory_ran_out: bool) -> Failure:
    """Describe a worker's death from its exit code. `last_words` is faulthandler's output."""
    if exit_code >= 0:
        return Failure("error", f"the worker exited with code {exit_code}")
    if -exit_code == signal.SIGKILL and memory_ran_out:
        return Failure("oom", "the system ran out of memory and killed the worker (SIGKILL)")
    name = {one.value: one.name for one in signal.Signals}.get(-exit_code, "unnamed")
    detail = f"the worker died of signal {-exit_code} ({name}): {signal.strsignal(-exit_code)}"
    return Failure("error", detail, publishable(last_words))


def too_slow(seconds: float) -> Failure:
    return Failure("timeout", f"a worker ran past --timeout {seconds:g} s")


def too_large(limit_bytes: int) -> Failure:
    return Failure("oom", f"a worker passed the memory limit of {bytes_in_words(limit_bytes)}")
