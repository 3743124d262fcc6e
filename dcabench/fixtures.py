"""Times a method with pytest-benchmark's `benchmark` fixture."""

from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import Selection
from dcabench.core.options import MOST_DOCUMENTS, MOST_MENTIONS, option, text, whole, word
from dcabench.loading import ModelOptions, choose_method
from dcabench.meters.device import synchronizer


@dataclass(frozen=True, kw_only=True)
class _FixtureOptions(ModelOptions):
    mentions: int | None = option(None, parse=whole(1, MOST_MENTIONS))
    documents: int | None = option(None, parse=whole(1, MOST_DOCUMENTS))
    workload: str = option("synthetic", parse=text)
    split: str = option("test", parse=word)


def benchmark_method(benchmark: Any, method: str | None = None, **keywords: Any) -> list[Any]:
    """Time a method with pytest-benchmark's fixture, and return its answer to each document.

    Each round is one pass over the documents, with one call for each. Loading and a first pass are
    not timed. The keywords take one value each: `backend`, `candidates`, `mentions`, `documents`,
    `workload`, `split`, `settings`, `checkpoint`, `device` and `threads`.
    """
    options = _FixtureOptions(method=method, **keywords)
    chosen = choose_method(options.checkpoint, options.method, options.settings, untrained=True)
    selection = Selection(
        candidates=options.candidates or chosen.usual_candidates,
        mentions=options.mentions,
        documents=options.documents,
        split=options.split,
    )
    source = chosen.task.open(options.workload)
    source.validate(selection)
    data, linker = source.load(selection), chosen.method
    runtime = chosen.runtime(
        options.backend, options.device, options.threads, detector=options.detector
    )
    model, synchronize = chosen.model(data), synchronizer(runtime.device)
    answer, inputs = linker.load(model, data, runtime), linker.inputs(model, data, runtime)

    def one_pass() -> list[Any]:
        batches: list[Any] = [linker.realise(answer([one])) for one in inputs]
        synchronize()
        return [batch[0] for batch in batches]

    benchmark.extra_info |= {"backend": runtime.backend, "documents": len(inputs)}
    with threadpool_limits(options.threads):
        one_pass()
        answers: list[Any] = benchmark(one_pass)
    return answers
