import pytest

import dcabench


@pytest.mark.benchmark(max_time=0.01, min_rounds=2)
def test_the_fixture_times_passes_over_the_documents(benchmark):
    answers = dcabench.benchmark_method(
        benchmark, "dca", backend="reference", mentions=3, documents=2, settings="hops=1"
    )
    assert [len(answer.choices) for answer in answers] == [3, 3]
    assert benchmark.extra_info == {"backend": "reference", "documents": 2}
    assert benchmark.disabled or benchmark.stats.stats.rounds >= 2


def test_an_unknown_backend_is_refused():
    with pytest.raises(dcabench.UsageError, match="reference"):
        dcabench.benchmark_method(None, "prior", backend="fastest")
