"""Linkers that would fool a careless harness get their right results from a real sweep."""

import os
import socketserver
import sys
import threading

import pytest

from dcabench import run_sweep
from dcabench.analysis.summary import summary
from dcabench.core.statistics import time_ratio
from dcabench.store import load_run
from misjudged_linkers import write_ten

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's"),
]
NAMES = ["Steady", "Stall", "Quota", "Unstable", "Sampling", "Leak", "Titles", "Client"]
NAMES += ["MalformedOnce", "RareStall", "SlowQuota", "Memo"]


def sweep(folder, names, module="clocked_linkers", **flags):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MADE_UP_CLOCK", str(os.getpid()))
        patch.setenv("MADE_UP_LOG", str(folder / "log"))
        return run_sweep(
            methods=[f"{module}:{name}" for name in names],
            workload=write_ten(folder / "ten"),
            out=folder / "run",
            **{"candidates": 2, "quick": True, "device": "cpu", "progress": False} | flags,
        )


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("misjudged"), ("127.0.0.1", 0)
    with (
        socketserver.TCPServer(address, socketserver.BaseRequestHandler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("MADE_UP_PORT", str(server.server_address[1]))
        rows = sweep(folder, NAMES, price_per_hour=3600)
        server.shutdown()
    return rows.set_axis(NAMES), load_run(folder / "run")


def test_each_gets_its_right_result(swept):
    """One test, so that parallel test workers do not each make the sweep."""
    rows, run = swept
    records = dict(zip(NAMES, run.records, strict=True))
    kinds = {name: {notice.kind for notice in one.notices} for name, one in records.items()}

    assert rows.seconds_per_doc["Steady"] == pytest.approx(0.003, rel=0.05)
    assert rows.seconds_per_doc["Stall"] == pytest.approx(0.006, rel=0.15)
    assert rows.cost_per_million_docs["Stall"] == pytest.approx(6000, rel=0.15)
    assert rows.seconds_per_doc["RareStall"] == pytest.approx(0.03, rel=0.15)
    printed = rows.seconds_per_doc["Stall"] / rows.seconds_per_doc["Steady"]
    assert time_ratio(records["Stall"], records["Steady"]).value == pytest.approx(printed)

    unranked = {name for name, record in records.items() if record.unranked}
    assert unranked == {"Quota", "SlowQuota", "Unstable"}
    assert rows.accuracy["Quota"] < 0.1
    assert "where that pass scored 100.0%" in rows.unranked["Quota"]
    assert "workers disagree, and score from 0.0% to 100.0%" in rows.unranked["Unstable"]
    assert "answers vary" in kinds["Sampling"] - kinds["Steady"]
    assert 0.25 < rows.accuracy["Sampling"] < 0.75
    assert 0.25 < records["Sampling"].changed_answers < 0.75

    growth = rows.memory_growth_bytes_per_doc
    assert (growth["Leak"], growth["Steady"]) == (pytest.approx(50_000, rel=0.1), 0)

    assert growth["Memo"] == pytest.approx(50_000, rel=0.15)

    assert rows.unknown_answers[["Titles", "Steady"]].tolist() == [1, 0]
    said = " ".join(summary(run).split())
    assert all(words in said for words in ("10 of 10 answers", "Lake Orm", "Lake_Orm"))

    assert "mostly waits" in kinds["Client"]
    assert records["Client"].memory.total_bytes is None

    errors = rows.detail[rows.status == "error"]
    assert list(errors.index) == ["MalformedOnce"]
    assert errors["MalformedOnce"].startswith("wrong answer")


def test_accuracy_is_that_of_the_timed_batches(tmp_path, undrawn):
    (record,) = sweep(
        tmp_path, ["WrongInBatches"], "misjudged_linkers", batch_size=5, processes=1
    ).records
    assert record.accuracy == 0


def test_accuracy_covers_all_the_mentions_or_is_absent(tmp_path, undrawn):
    short, whole = sweep(tmp_path, ["Steady"], mentions="3,5", processes=1).records
    assert (short.accuracy, whole.accuracy) == (None, 1)
    assert "leaves out the last 1" in str(short.notices)
