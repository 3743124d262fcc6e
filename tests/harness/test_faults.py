import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import made_up_linkers
from dcabench.core.privacy import without_folders
from dcabench.measure.workers import failures, limits
from dcabench.measure.workers.limits import Limits
from dcabench.measure.workers.processes import Server
from dcabench.store import load_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the causes are Linux's")
FAULTS = {
    "wrong": ("error", "wrong answer"),
    "raises": ("error", "KeyError: 'planted in made_up_linkers.py'"),
    "exits": ("error", "SystemExit: 3"),
    "killed": ("error", "signal 9 (SIGKILL)"),
    "segfaults": ("error", "signal 11 (SIGSEGV)"),
    "hangs": ("timeout", "--timeout 8 s"),
    "greedy": ("oom", "MemoryError"),
    "swells": ("oom", "memory limit of 500 MiB"),
    "hoards": ("ok", ""),
    "none": ("ok", ""),
}


@pytest.mark.slow
def test_faults_are_recorded_with_their_causes_and_the_sweep_goes_on(sweeps):
    made_up_linkers.install(sweeps.folder)
    sweeps.environment["MADE_UP_LOG"] = str(log := sweeps.folder / "log")
    done = sweeps.run(
        f"--methods faulty --backends tuned --candidates 3,4 --set fault={','.join(FAULTS)} "
        "--timeout 8 --memory-limit 500MiB --processes 2 --quick --device cpu",
        drawn=True,
    )
    assert done.returncode == 1, done.stderr
    assert "chatter" not in done.stdout
    rows = sweeps.rows()
    for row, (status, cause) in zip(rows.itertuples(), [*FAULTS.values()] * 2, strict=True):
        assert row.status == status
        assert cause in row.detail
        spared = row.candidates == 4 and status in ("oom", "timeout")
        assert row.detail.startswith("not tried") == spared
        assert ("at 3 candidates" in row.detail) == spared
    assert rows.seconds_per_doc.notna().tolist() == (rows.status == "ok").tolist()
    hoards, none = rows.peak_memory_bytes[8:10] / 2**20
    assert (hoards, none) == (pytest.approx(30, abs=1), pytest.approx(0, abs=1))
    assert (sweeps.out / "figures" / "time_vs_candidates.png").is_file()

    traces = {record.point.variant: record.traceback for record in load_run(sweeps.out).records}
    for fault in ("raises", "segfaults"):
        assert 'File "made_up_linkers.py", line' in traces[f"fault={fault}"]
    assert str(Path(__file__).parents[2]).encode() not in b"".join(sweeps.records().values())

    workers = list(dict.fromkeys(tuple(line.split()) for line in log.read_text().splitlines()))
    assert [fault for fault, _ in workers].count("hangs") == 1


@pytest.mark.slow
def test_a_backend_that_spends_its_whole_budget_stays_within_the_limit(sweeps):
    flags = "--methods made_up_linkers:Faulty --backends tuned --set fault=spends --candidates 2"
    sweeps.run(f"{flags} --memory-limit 400MiB --documents 1 --processes 1 --quick --device cpu")
    (row,) = sweeps.rows().itertuples()
    assert row.status == "ok"
    assert 50 < row.peak_memory_bytes / 2**20 < 280


@pytest.mark.slow
def test_the_check_against_the_reference_is_outside_the_limit(sweeps):
    flags = "--methods made_up_linkers:Faulty --backends tuned --set fault=heavy-judge"
    small = "--candidates 2 --documents 1 --processes 1 --quick --device cpu"
    sweeps.run(f"{flags} --memory-limit 500MiB {small}")
    assert sweeps.rows().status.tolist() == ["ok"]


@pytest.mark.slow
def test_hitting_a_limit_is_a_finding_and_more_time_gives_another_try(sweeps, undisturbed):
    sweeps.flag.touch()
    done = sweeps.finish(sweeps.start_paused("--timeout 6")[0])
    assert done.returncode == 0
    assert sweeps.rows().status.tolist() == ["ok", "timeout", "timeout"]
    assert "3 of 3 points are done" in sweeps.resume("--timeout 6").stderr
    assert sweeps.resume().returncode == 0
    assert sweeps.fixed_rows() == undisturbed.fixed_rows()


@pytest.mark.parametrize("cuda", [False, True], ids=["forked", "fresh"])
def test_workers_inherit_the_environment_and_keep_to_limits(cuda, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-made-up")
    with closing(Server(threads=3)) as workers:

        def run(function, argument, **given):
            return workers.run(function, argument, Limits(**given), cuda=cuda)

        assert run(os.getenv, "CUDA_VISIBLE_DEVICES") == "GPU-made-up"
        assert run(os.getenv, "OMP_NUM_THREADS") == "3"
        assert run(os._exit, 7).detail == "the worker exited with code 7"
        brief = "len(b'x' * 100 * 2**20)"
        assert run(eval, brief, memory_bytes=90 * 2**20).status == "oom"
        assert run(eval, brief, memory_bytes=200 * 2**20) == 100 * 2**20
        with closing(workers.fork(cuda=cuda)) as worker:
            worker.ask(subprocess.run, ["sh", "-c", f"sleep 600 & echo $! > '{tmp_path}/pid'"])
            assert worker.ask(time.sleep, 600, Limits(seconds=0.05)).status == "timeout"
    child = int((tmp_path / "pid").read_text())
    if psutil.pid_exists(child):
        _, alive = psutil.wait_procs([psutil.Process(child)], timeout=3)
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_which_errors_mean_that_memory_ran_out():
    import torch

    with pytest.raises(RuntimeError) as host:
        torch.empty(2**60, dtype=torch.uint8)
    for error in (
        host.value,
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: out of memory\nmore"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ):
        assert failures.raised(error).status == "oom"
    assert failures.raised(RuntimeError("CUDA error: an illegal memory access")).status == "error"
    assert failures.died(-9, "", memory_ran_out=True).status == "oom"
    assert failures.died(-11, "", memory_ran_out=True).status == "error"


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ('File "/home/a b/x.py", line 3', 'File "x.py", line 3'),
        ("cannot open /home/me/data.bin (at /opt/lib/a.so)", "cannot open data.bin (at a.so)"),
        ("mean = total / count / 2 + a/b/c", "mean = total / count / 2 + a/b/c"),
    ],
)
def test_stored_causes_hold_no_folders(text, safe):
    assert without_folders(text) == safe


def test_the_default_limit_heeds_control_groups(tmp_path):
    files = {
        "own": "4:memory:/job/step\n1:cpu:/\n0::/a/b\n",
        "memory/job/memory.limit_in_bytes": "1000\n",
        "a/b/memory.max": "max\n",
        "a/memory.max": "2000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert limits.cgroup_limits(tmp_path / "own", tmp_path) == [1000, 2000]
    assert 0 < limits.default_memory_limit() <= 0.8 * psutil.virtual_memory().total
