import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from dcabench.analysis.results import results_frame
from dcabench.store import load_run

# Drawing takes longer than these sweeps do, and other tests cover it.
UNDRAWN = """
import sys
from dcabench import sweep
from dcabench.analysis.results import results_frame
from dcabench.store import load_run

def publish(folder, options):
    frame = results_frame(load_run(folder))
    frame.attrs["folder"] = str(folder)
    return frame

sweep._publish = publish
sys.exit(sweep.main())
"""
PAUSING = (
    "--methods made_up_linkers:Faulty --set fault=pauses --backends tuned --candidates 2,3,4 "
    "--documents 2 --processes 1 --quick --device cpu"
)
# What two runs of one sweep must share. The rest is measured.
FIXED = ["method", "variant", "backend", "device", "candidates", "mentions", "status", "detail"]
FIXED += ["documents", "mean_candidates", "flops_per_doc", "processes", "memory_source"]
# Whether these are filled depends on how busy the machine was, and so on how many calls were made.
CHANCY = ["warnings", "p50_seconds", "p95_seconds", "p99_seconds"]


class Sweeps:
    """Starts sweeps as real processes, all with the same `--out`."""

    def __init__(self, folder):
        self.folder, self.out, self.flag = folder, folder / "run", folder / "pause"
        self.environment = {
            "PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[1])]),
            "MADE_UP_PAUSE": str(self.flag),
        }
        self.started = []

    def start(self, flags=PAUSING, drawn=False):
        program = ["-m", "dcabench", "sweep"] if drawn else ["-c", UNDRAWN]
        process = psutil.Popen(
            [sys.executable, *program, *shlex.split(flags), "--out", str(self.out)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | self.environment,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.started.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=300)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, flags=PAUSING, drawn=False):
        return self.finish(self.start(flags, drawn))

    def start_paused(self, extra=""):
        """The sweep, with its first point stored and its second waiting, and that one's worker."""
        said = self.flag.with_suffix(".pid")
        said.unlink(missing_ok=True)
        self.flag.touch()
        process = self.start(f"{PAUSING} {extra}")
        self.wait_for(lambda: process.poll() is not None or (said.exists() and said.read_text()))
        assert process.poll() is None, self.finish(process).stderr
        return process, psutil.Process(int(said.read_text()))

    def resume(self, extra=""):
        self.flag.unlink(missing_ok=True)
        return self.run(f"{PAUSING} {extra}")

    def rows(self):
        return results_frame(load_run(self.out))

    def fixed_rows(self):
        return self.rows()[FIXED].to_csv()

    def filled_columns(self):
        rows = self.rows().drop(columns=CHANCY)
        return [row.dropna().index.tolist() for _, row in rows.iterrows()]

    def records(self):
        return {path.name: path.read_bytes() for path in self.out.glob("points/*.json")}

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.05)

    def wait_until_dead(self, processes):
        def dead(process):
            try:
                return process.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        self.wait_for(lambda: all(map(dead, processes)), 20)


@pytest.fixture
def sweeps(tmp_path):
    sweeps = Sweeps(tmp_path)
    yield sweeps
    sweeps.flag.unlink(missing_ok=True)
    for process in sweeps.started:
        if process.poll() is None:
            process.kill()
            process.communicate()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    sweeps = Sweeps(tmp_path_factory.mktemp("undisturbed"))
    done = sweeps.run()
    assert done.returncode == 0, done.stderr
    assert sweeps.rows().status.tolist() == ["ok"] * 3
    return sweeps
