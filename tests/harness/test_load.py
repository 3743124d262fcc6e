"""Real sweeps under load. A busy machine may overload any point, so few checks need one to pass."""

import shlex
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from dcabench import UsageError, run_sweep
from dcabench.analysis.results import results_frame
from dcabench.analysis.summary import forecast_table
from dcabench.measure.load import arrivals, offer
from dcabench.measure.options import SweepOptions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's")
STEADY = "loaded_linkers:Steady"
SERVICE = str(Path(__file__).parents[1] / "breaking_service.py")


@pytest.fixture
def swept(tmp_path, monkeypatch, undrawn):
    """Sweeps of 200 arrivals a point, which leave no process behind."""
    monkeypatch.setattr(arrivals, "QUICK", replace(arrivals.QUICK, least_s=0))
    before = set(psutil.Process().children(recursive=True))

    def sweep(**flags):
        usual = {"methods": STEADY, "rate": 400, "documents": 4, "mentions": 5, "quick": True}
        run = run_sweep(out=tmp_path / "run", progress=False, device="cpu", **usual | flags)
        assert set(psutil.Process().children(recursive=True)) == before
        return run

    return sweep


@pytest.fixture
def never_overloaded(monkeypatch):
    monkeypatch.setattr(arrivals, "is_overloaded", lambda *_: False)
    monkeypatch.setattr(arrivals.Queue, "is_swamped", lambda *_: False)


def external(method, faults, marker):
    """The settings for a breaking service, a series a fault. `marker` is in its command line."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = [str(probe.getsockname()[1])] * (method == "http")
    runs = [[sys.executable, "-SX", str(marker), SERVICE, fault, *port] for fault in faults]
    url = {"url": f"http://127.0.0.1:{port[0]}/"} if port else {}
    return {"run": list(map(shlex.join, runs)), **url}


def running(marker):
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if str(marker) in (process.info["cmdline"] or ())]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"workers": 2}, "--workers needs --rate"),
        ({"p99": "50ms"}, "--p99 needs --rate"),
        ({"rate": 5, "processes": 4}, "--processes does not go with --rate"),
        ({"rate": 5, "margin": 2}, "--margin does not go with --rate"),
        ({"rate": 5, "batch_size": 2}, "--batch-size does not go with --rate"),
        ({"rate": 5, "phase": "train"}, "--phase train does not go with --rate"),
        ({"rate": 5, "once": True}, "--once does not go with --rate"),
        ({"rate": 0}, "bad --rate '0'; valid: 0.01 to 100,000"),
        ({"rate": "1..100000:0.01"}, "a step must be at least 1"),
        ({"rate": "1..20000:1"}, "too many points"),
        ({"rate": 5, "workers": 1.5}, "bad --workers '1.5'"),
        ({"rate": 5, "p99": "soon"}, "bad --p99 'soon'"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, message):
    with pytest.raises(UsageError, match=message):
        SweepOptions(**flags)


def test_the_stored_command_gives_the_same_load():
    options = SweepOptions(rate="0.25..1:x2, 100000", workers="2", p99="50 ms")
    assert options.rate == [0.25, 0.5, 1, 100_000]
    assert "--rate 0.25,0.5,1,100000 --workers 2 --p99 50ms" in options.command("sweep")
    assert replace(options) == options


@pytest.mark.slow
def test_a_dry_run_lists_every_rate_at_one_size():
    flags = {"methods": "prior", "backends": "tuned", "device": "cpu", "dry_run": True}
    rows = run_sweep(rate="10..40:x2", workers=[1, 2], **flags)
    assert rows[["candidates", "workers", "rate"]].to_numpy().tolist() == [
        [8, workers, rate] for workers in (1, 2) for rate in (10, 20, 40)
    ]
    assert "workers  rate" in forecast_table(rows, 2**30)


@pytest.mark.slow
def test_a_point_has_its_figures_and_counts_shared_pages_once(swept, never_overloaded, tmp_path):
    (shared := tmp_path / "shared").write_bytes(bytes(100 << 20))
    run = swept(workers=[1, 3], settings={"own_mib": 50, "mapped": str(shared)}, mentions=None)
    one, three = (row for _, row in results_frame(run).iterrows())
    assert (three.status, three.rate, three.workers, three.tokens_per_doc) == ("ok", 400, 3, 7)
    assert 0 < three.p50_seconds <= three.p95_seconds <= three.p99_seconds
    assert three.mean_latency_seconds > 0
    assert 0 < three.docs_per_second <= 400
    assert 0 < three.accuracy == one.accuracy
    assert [record.serving.answered for record in run.records] == [200, 200]
    assert 150 < one.total_memory_bytes / 2**20 < 250
    assert 100 < (three.total_memory_bytes - one.total_memory_bytes) / 2**20 < 150


@pytest.mark.slow
def test_an_overload_spares_higher_rates_also_when_the_run_is_extended(swept, tmp_path):
    slow = {"settings": {"seconds": 0.01}}
    first, second = swept(rate=[1000, 2000], p99="50ms", **slow).records
    assert (first.status, second.status) == ("overloaded", "overloaded")
    assert 0 < first.serving.docs_per_s <= 100
    assert (first.latency_s, first.serving.mean_latency_s, first.accuracy) == ({}, None, None)
    assert second.detail.startswith("not tried: at 1000 a second, it answered")

    swept(rate=[1000, 4000], **slow)
    run = swept(rate=None, processes=1, **slow)  # ordinary points may join
    assert run.records[:2] == [first, second]
    assert [(r.point.rate, r.status, bool(r.serving)) for r in run.records[2:]] == [
        (4000, "overloaded", False),
        (None, "ok", False),
    ]
    assert run.manifest.p99_budget_s == 0.05


@pytest.mark.slow
def test_every_workers_answers_are_judged(swept, never_overloaded, monkeypatch):
    monkeypatch.setattr(offer, "_HANG_S", 3)
    later = {"later": ["same", "gives up", "miscounts", "hangs"]}
    same, gives_up, miscounts, hangs = swept(workers=2, settings=later, mentions=None).records
    assert 0 < gives_up.accuracy < same.accuracy
    assert gives_up.changed_answers > 0 == same.changed_answers
    assert (miscounts.status, miscounts.detail[:13]) == ("error", "wrong answer:")
    assert (hangs.status, hangs.detail[:29]) == ("error", "a document got no answer with")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["command", "http"])
def test_a_service_that_breaks_fails_its_point_and_is_stopped(
    swept, never_overloaded, sweeps, tmp_path, method
):
    messages = {"dies": "exited with code 3", "garbage": "<html>busy", "hangs": "did not answer"}
    settings = external(method, messages, tmp_path) | {"timeout": 3}
    records = swept(methods=method, rate=[400, 800], workers=2, settings=settings).records
    assert {record.status for record in records} == {"error"}
    for message, first, second in zip(messages.values(), records[:3], records[3:], strict=True):
        assert message in first.detail
        assert second.detail.startswith("not tried")
    sweeps.wait_for(lambda: not running(tmp_path), 20)


@pytest.mark.slow
def test_workers_share_one_service_and_ctrl_c_stops_it(sweeps, tmp_path):
    sweeps.environment["MADE_UP_LOG"] = str(hanging := tmp_path / "hanging")
    (run,), url = external("http", ["hangs"], tmp_path).values()
    settings = shlex.join([f"run={run}", f"url={url}"])
    process = sweeps.start(f"--methods http --set {settings} --rate 50 --workers 2 --documents 4")
    sweeps.wait_for(lambda: hanging.exists() or process.poll() is not None)
    assert len(running(tmp_path)) == 2  # the service and its keeper
    started = process.children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert sweeps.finish(process).returncode == 130
    sweeps.wait_until_dead(started)
