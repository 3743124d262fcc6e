import pytest

import dcabench


class Benchmark:
    """Stands in for pytest-benchmark's fixture, which times nothing among parallel tests.

    The suite in bench/suite uses the real one.
    """

    def __init__(self, log):
        self.extra_info, self._log = {}, log

    def __call__(self, function):
        self.untimed = self._documents()
        answers = function()
        self.timed = self._documents()[len(self.untimed) :]
        return answers

    def _documents(self):
        return [line.split(maxsplit=1)[1] for line in self._log.read_text().splitlines()]


def test_a_round_is_one_pass_after_an_untimed_one(tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_UP_LOG", str(log := tmp_path / "log"))
    benchmark = Benchmark(log)
    answers = dcabench.benchmark_method(
        benchmark, "demanding_linkers:Arrays", mentions=3, documents=2, settings="seconds=0"
    )
    assert [len(answer.choices) for answer in answers] == [3, 3]
    assert benchmark.extra_info == {"backend": "reference", "documents": 2}
    assert benchmark.timed == benchmark.untimed
    assert len(set(benchmark.timed)) == len(benchmark.timed) == 2


def test_an_unknown_backend_is_refused():
    with pytest.raises(dcabench.UsageError, match="reference"):
        dcabench.benchmark_method(None, "prior", backend="fastest")
