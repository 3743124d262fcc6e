"""A sweep's options, checked and normalised."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from dcabench.core.errors import UsageError, unknown
from dcabench.runner.sizes import MOST_POINTS

MOST_CANDIDATES, MOST_MENTIONS, MOST_DOCUMENTS = 10_000, 100_000, 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    task: str
    methods: list[str]
    backends: list[str] | None  # None: all that each method has for the device
    candidates: list[int]
    mentions: list[int] | None
    documents: int | None
    batch_size: int
    workload: str
    split: str
    settings: Mapping[str, object]  # as given: only a method can say what they mean
    checkpoints: list[Path]
    phase: str
    input: str | None  # None: ids, unless a series reads only text
    device: str
    threads: int
    processes: int
    seed: int
    quick: bool
    timeout: float | None
    memory_limit: int | None  # bytes
    executor: str
    margin: float | None = None  # percent
    max_time: float | None = None  # seconds

    def __post_init__(self) -> None:
        check_range("--documents", self.documents, 1, MOST_DOCUMENTS)
        check_range("--batch-size", self.batch_size, 1, MOST_DOCUMENTS)
        check_range("--threads", self.threads, 1, 1024)
        check_range("--processes", self.processes, 1, 1000)
        check_range("--seed", self.seed, 0, 2**32 - 1)
        check_range("--timeout", self.timeout, 0.001, 10**7)
        check_device(self.device)
        if self.phase not in ("infer", "train"):
            raise unknown("phase", self.phase, ["infer", "train"])
        kinds = ["ids"] if self.phase == "train" else ["ids", "text"]
        if self.input not in (None, *kinds):
            raise unknown(f"input for --phase {self.phase}", str(self.input), kinds)
        if self.executor not in ("local", "slurm"):
            raise unknown("executor", self.executor, ["local", "slurm"])
        check_points(len(self.methods) * self.sizes)

    @property
    def sizes(self) -> int:
        return len(self.candidates) * len(self.mentions or [None])

    def command(self, settings: Mapping[str, str]) -> str:
        """The command that repeats this sweep, without paths. `settings` must have none."""
        flags = {
            "task": self.task,
            "methods": self.methods,
            "backends": self.backends,
            "candidates": self.candidates,
            "mentions": self.mentions,
            "documents": self.documents,
            "batch-size": self.batch_size,
            "workload": public_workload(self.workload),
            "split": self.split,
            "phase": None if self.phase == "infer" else self.phase,
            "input": self.input,
            "device": self.device,
            "threads": self.threads,
            "processes": self.processes,
            "seed": self.seed,
            "timeout": self.timeout,
            "memory-limit": self.memory_limit,
            "margin": self.margin and f"{self.margin:g}%",
            "max-time": self.max_time and f"{self.max_time:g}s",
        }
        words = ["python", "-m", "dcabench.sweep"]
        for flag, value in flags.items():
            if value is not None:
                text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
                words += [f"--{flag}", text]
        for key, values in settings.items():
            words += ["--set", f"{key}={values}"]
        for checkpoint in self.checkpoints:
            words += ["--checkpoint", f"PATH/{checkpoint.name}"]
        return shlex.join(words + ["--quick"] * self.quick)


def public_workload(workload: str) -> str:
    """A `--workload` value for a stored command, with PATH in place of the user's path."""
    kind, _, path = workload.partition(":")
    on_disk = path and kind.strip().lower() != "synthetic"  # which takes parameters instead
    return f"{kind}:PATH" if on_disk else workload.rstrip(":")


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    kind = Integral if isinstance(low, int) else Real
    if value is not None and not (isinstance(value, kind) and low <= float(value) <= high):
        raise UsageError(f"bad {flag} {value!r}; valid: {low:,} to {high:,}")


def check_points(count: int) -> None:
    if count > MOST_POINTS:
        raise UsageError(f"the sweep has too many points; valid: up to {MOST_POINTS:,}")


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise unknown("device", device, ["auto", "cpu", "cuda", "cuda:N"])


def parse_list(given: object, what: str) -> list[str]:
    """Parse "a, b", a single value or several values into distinct lower-case words."""
    return list(dict.fromkeys(word.lower() for word in _words(given, what)))


def parse_methods(given: object) -> list[str]:
    """Like `parse_list`, but `module:Class` keeps its case."""
    words = _words(given, "--methods")
    return list(dict.fromkeys(word if ":" in word else word.lower() for word in words))


def _words(given: object, what: str) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    text = ",".join(map(str, given)) if several else str(given)  # type: ignore[call-overload]
    words = text.replace(",", " ").split()
    if not words:
        raise UsageError(f"{what} is empty; valid: one value, or several with commas between them")
    return words
