"""What a sweep counts and sends, as a mock service sees it."""

import json
import os
import threading
from collections import Counter
from dataclasses import replace

import pytest

from dcabench import UsageError, count, run_sweep
from dcabench.core.counters import MOST_COUNTERS, CountLog
from dcabench.core.errors import WrongAnswerError
from dcabench.measure.options import SweepOptions
from dcabench.measure.timing.sampler import Sampler
from dcabench.measure.timing.schedule import QUICK
from dcabench.meters.timing import Stopwatch


def test_only_the_timed_calls_count():
    made = []

    def call():
        made.append(len(made) ** 2)
        count("tokens", made[-1])

    count("tokens", 10**9)  # as in `setup`
    sampler = Sampler([call] * 3, Stopwatch(lambda: None), replace(QUICK, long_pass_s=10**6))
    sampler.first_call(0)
    sampler.first_pass(0, None, brief=False)
    sampler.settle()
    sampler.turn()
    sampler.turn()
    passes = [sum(made[number] for number in numbers) for numbers in sampler.timed_passes()]
    assert sum(passes) < sum(made)
    counts = sampler.samples(0, less_delays=False).timing.counts
    assert counts == {"tokens": pytest.approx(sum(passes) / len(passes))}


def test_a_methods_threads_count_too():
    log = CountLog()
    threads = [threading.Thread(target=count, args=[" api  calls"]) for _ in range(8)]
    with log.recording(0):
        for act in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                act(thread)
    assert log.sums([0]) == {"api calls": 8}


@pytest.mark.parametrize(
    ("name", "amount"),
    [("", 1), ("a\x1b", 1), ("a" * 61, 1), (3, 1), ("a", -1), ("a", "1"), ("a", float("nan"))],
)
def test_a_bad_count_is_refused(name, amount):
    with pytest.raises(WrongAnswerError, match="bad count"):
        count(name, amount)


def test_names_are_limited():
    with pytest.raises(WrongAnswerError, match="too many"), CountLog().recording(0):
        list(map(count, map(str, range(MOST_COUNTERS + 1))))


@pytest.mark.parametrize("repeats", [{"processes": 2}, {"margin": 2}, {"max_time": 9}])
def test_once_refuses_what_would_repeat(repeats):
    with pytest.raises(UsageError, match="--once"):
        SweepOptions(once=True, **repeats)


@pytest.mark.slow
def test_once_sends_each_document_once_in_all(server, tmp_path):
    sent, billed = Counter(), []

    def act(handler):
        document = json.loads(handler.body)
        sent[document["id"]] += 1
        billed.append(len(document["text"]))
        entities = [one["candidates"][0]["id"] for one in document["mentions"]]
        handler.reply(json.dumps({"entities": entities, "counts": {"tokens": billed[-1]}}).encode())

    server.act = act
    # With a process to meter, which would get a pass for its memory.
    run = {"url": server.url, "pid": os.getpid()}
    options = {"methods": "http", "settings": run, "documents": 6, "device": "cpu", "once": True}
    for price in (1e-6, 2e-6):  # the second only prices the first's records
        (row,) = run_sweep(**options, price={"tokens": price}, out=tmp_path).to_dict("records")
        assert list(sent.values()) == [1] * 6
        assert len(server.seen) == 6 + 1  # and the empty one at start-up
        assert row["tokens_per_doc"] == pytest.approx(sum(billed) / 6)
        assert row["cost_per_million_docs"] == pytest.approx(1e6 * price * sum(billed) / 6)
    assert 0 < row["accuracy"] < 1
    assert row["seconds_per_doc"] > 0
    assert "linker=" in row["stage_shares"]
    assert (tmp_path / "figures/accuracy_vs_cost.png").exists()
    assert "--once forbids" in (tmp_path / "figures/not_measured.txt").read_text()
