"""Times a method with pytest-benchmark's `benchmark` fixture."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import Selection
from dcabench.core.settings import parse_assignments
from dcabench.loading import choose_method
from dcabench.meters.device import synchronizer
from dcabench.runner.options import MOST_CANDIDATES, MOST_DOCUMENTS, MOST_MENTIONS, check_range


def benchmark_method(
    benchmark: Any,
    method: str | None = None,
    *,
    backend: str | None = None,
    candidates: int | None = None,
    mentions: int | None = None,
    documents: int | None = None,
    workload: str = "synthetic",
    split: str = "test",
    settings: Mapping[str, object] | str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    device: str = "cpu",
    threads: int = 1,
) -> list[Any]:
    """Time a method with pytest-benchmark's fixture, and return its answer to each document.

    Each round is one pass over the documents, with one call for each.

    Loading and a first pass are not timed. The keywords are those of `run_sweep`, for one point.
    """
    check_range("candidates", candidates, 1, MOST_CANDIDATES)
    check_range("mentions", mentions, 1, MOST_MENTIONS)
    check_range("documents", documents, 1, MOST_DOCUMENTS)
    check_range("threads", threads, 1, 1024)
    changes = parse_assignments(settings) if isinstance(settings, str) else settings
    chosen = choose_method(checkpoint, method, changes, untrained=True)
    selection = Selection(
        candidates=candidates or chosen.usual_candidates,
        mentions=mentions,
        documents=documents,
        split=split.strip().lower(),
    )
    source = chosen.task.open(workload)
    source.validate(selection)
    data, linker = source.load(selection), chosen.method
    runtime = chosen.runtime(backend, device, threads)
    runtime = replace(runtime, input=linker.input_kinds(chosen.settings)[0])
    model, synchronize = chosen.model(data), synchronizer(runtime.device)
    answer, inputs = linker.load(model, data, runtime), linker.inputs(model, data, runtime)

    def one_pass() -> list[Any]:
        batches: list[Any] = [linker.realise(answer([one])) for one in inputs]
        synchronize()
        return [batch[0] for batch in batches]

    benchmark.extra_info |= {"backend": runtime.backend, "documents": len(inputs)}
    with threadpool_limits(threads):
        one_pass()
        answers: list[Any] = benchmark(one_pass)
    return answers
