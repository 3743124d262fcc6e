"""Turns the flags that `sweep` and `duel` share into checked options."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from dcabench.checkpoints import load_checkpoint
from dcabench.core.settings import parse_assignments
from dcabench.registry import load_task
from dcabench.runner.options import (
    MOST_CANDIDATES,
    MOST_MENTIONS,
    Options,
    parse_list,
    parse_methods,
)
from dcabench.runner.sizes import Spec, parse_bytes, parse_duration, parse_margin, parse_sizes

_Folder = str | PathLike[str]


def make_options(
    *,
    swept: bool,
    processes: int,
    task: str | None = None,
    methods: str | Iterable[str] | None = None,
    backends: str | Iterable[str] | None = None,
    candidates: Spec | None = None,
    mentions: Spec | None = None,
    documents: int | None = None,
    batch_size: int = 1,
    workload: str = "synthetic",
    split: str = "test",
    settings: Mapping[str, object] | str | None = None,
    checkpoint: _Folder | Iterable[_Folder] = (),
    phase: str = "infer",
    input: str | None = None,
    device: str = "auto",
    threads: int = 1,
    seed: int = 0,
    quick: bool = False,
    timeout: float | None = None,
    memory_limit: int | str | None = None,
    margin: float | str | None = None,
    max_time: float | str | None = None,
    executor: str = "local",
) -> Options:
    """Parse and check the flags, and fill in the task's defaults.

    If no size is given, `swept` chooses the task's range of candidate counts, not its usual count.
    """
    if isinstance(settings, str):
        settings = parse_assignments(settings)
    given = [checkpoint] if isinstance(checkpoint, str | PathLike) else checkpoint
    paths = list(dict.fromkeys(Path(path).expanduser().absolute() for path in given))
    trained = [load_checkpoint(path) for path in paths]
    if task is None:
        task = trained[0].origin.task if trained else "linking"
    task = task.strip().lower()
    usual = load_task(task)
    if methods is None:
        methods = [one.method_name() for one in trained] or usual.default_methods
    if candidates is None:
        candidates = (
            usual.swept_candidates if swept and mentions is None else usual.usual_candidates
        )
    return Options(
        task=task,
        methods=parse_methods(methods),
        backends=None if backends is None else parse_list(backends, "--backends"),
        candidates=parse_sizes(candidates, "--candidates", MOST_CANDIDATES),
        mentions=None if mentions is None else parse_sizes(mentions, "--mentions", MOST_MENTIONS),
        documents=documents,
        batch_size=batch_size,
        workload=str(workload),
        split=split.strip().lower(),
        settings=settings or {},
        checkpoints=paths,
        phase=phase.strip().lower(),
        input=input and input.strip().lower(),
        device=device.strip().lower(),
        threads=threads,
        processes=processes,
        seed=seed,
        quick=quick,
        timeout=timeout,
        memory_limit=None if memory_limit is None else parse_bytes(memory_limit, "--memory-limit"),
        executor=executor.strip().lower(),
        margin=None if margin is None else parse_margin(margin),
        max_time=None if max_time is None else parse_duration(max_time, "--max-time"),
    )
