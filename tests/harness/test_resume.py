import json
import os
import re
import resource
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import made_up_linkers
from dcabench import store, sweep
from dcabench.core.errors import UsageError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process control"),
]
SAME = {
    "methods": "made_up_linkers:Faulty",
    "settings": {"fault": "pauses"},
    "backends": "tuned",
    "candidates": "2,3,4",
    "documents": 2,
    "processes": 1,
    "quick": True,
    "device": "cpu",
}


def ctrl_c(sweeps, process, worker):
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    return 130, "interrupted"


def kill_9(sweeps, process, worker):
    process.kill()
    (sweeps.out / "points" / ".half.json.1.tmp").write_text('{"form')  # had it been writing
    return -9, ""


def full_disk(sweeps, process, worker):
    process.rlimit(resource.RLIMIT_FSIZE, (100, 100))  # a write then fails midway
    sweeps.flag.unlink()
    return 2, r"/points/\S+: File too large"


def killed_worker(sweeps, process, worker):
    worker.kill()
    return 1, "SIGKILL"


@pytest.mark.parametrize("fault", [ctrl_c, kill_9, full_disk, killed_worker])
def test_a_resumed_run_has_the_points_of_an_undisturbed_one(fault, sweeps, undisturbed):
    process, worker = sweeps.start_paused()
    family = process.children(recursive=True)
    assert worker in family
    (partial,) = (f for f in sweeps.out.glob("points/.*.partial") if b"VmHWM" in f.read_bytes())
    stored = json.loads(partial.read_bytes())["record"]
    code, message = fault(sweeps, process, worker)
    done = sweeps.finish(process)
    assert done.returncode == code
    assert re.search(message, done.stderr)
    assert "Traceback" not in done.stderr
    sweeps.wait_until_dead(family)
    assert all(map(json.loads, sweeps.records().values()))

    done = sweeps.resume()
    assert done.returncode == 0, done.stderr
    assert sweeps.fixed_rows() == undisturbed.fixed_rows()
    kept = store.load_run(sweeps.out).records[0]
    assert kept.timings[0].samples_s == stored["timings"][0]["samples_s"]
    assert kept.memory.total_bytes == stored["memory"]["total_bytes"]
    assert not list(sweeps.out.rglob("*.tmp"))


def test_two_sweeps_cannot_write_one_folder(sweeps):
    sweeps.start_paused()
    with pytest.raises(UsageError, match="another sweep is writing"):
        sweep.run_sweep(**SAME, out=sweeps.out)


@pytest.fixture
def run(sweeps, undisturbed):
    return shutil.copytree(undisturbed.out, sweeps.out)


def test_more_points_extend_a_run(sweeps, run):
    before = sweeps.records()
    assert sweeps.resume("--candidates 1").returncode == 0
    manifest = store.load_run(run).manifest
    assert "--candidates 1,2,3,4 " in manifest.command
    assert not manifest.extensions

    flags = "--backends tuned --documents 2 --processes 1 --quick --device cpu"
    done = sweeps.run(
        f"{flags} --methods made_up_linkers:Faulty --set fault=pauses,none --candidates 2"
    )
    assert done.returncode == 0, done.stderr
    assert sweeps.rows().candidates.tolist() == [1, 2, 2, 3, 4]
    assert before.items() < sweeps.records().items()
    (extension,) = store.load_run(run).manifest.extensions
    assert "fault=pauses,none" in extension


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1, "threads": 2}, "--threads: 1 against 2; --seed: 0 against 1"),
        ({"documents": None}, "--documents: 2 against default"),
        ({"memory_limit": "1GiB"}, "--memory-limit: default against 1073741824"),
        ({"settings": {"fault": "none"}}, "fault=pauses against fault=none"),
    ],
)
def test_other_settings_are_refused_by_name(sweeps, run, change, named):
    before = sweeps.records(), (run / "run.json").read_bytes()
    with pytest.raises(UsageError, match=named):
        sweep.run_sweep(**SAME | change, out=run)
    assert (sweeps.records(), (run / "run.json").read_bytes()) == before


@pytest.mark.parametrize(("earlier_limit", "status"), [(2**20, "ok"), (2**60, "oom")])
def test_more_free_memory_gives_another_try(sweeps, run, earlier_limit, status):
    stored = store.load_run(run)
    store.save_record(run, replace(stored.records[-1], status="oom"))
    store.save_manifest(run, replace(stored.manifest, memory_limit_bytes=earlier_limit))
    assert sweeps.resume().returncode == 0
    assert sweeps.rows().status.tolist() == ["ok", "ok", status]


def test_other_code_and_hardware_are_refused_by_name(sweeps, run):
    source = Path(made_up_linkers.__file__)
    (sweeps.folder / source.name).write_text(source.read_text() + "EDITED = True\n")  # found first
    manifest = json.loads((run / "run.json").read_text())
    machine = manifest["machine"]
    machine |= {"cpu": "Abacus", "memory_bytes": machine["memory_bytes"] - 4096}
    machine["versions"]["numpy"] = "0.1"
    machine["metadata"]["load_avg_1min"] = 99.0
    (run / "run.json").write_text(json.dumps(manifest))
    done = sweeps.resume()
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    for named in ("CPU: Abacus against", "the code of made_up_linkers: ", "numpy: 0.1 against"):
        assert named in line
    assert line.count("against") == 3
