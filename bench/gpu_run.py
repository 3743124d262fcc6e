"""The GPU tests, then the GPU sweeps, most important first, until the time is up."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from gpu_targets import judge_runs

from dcabench import store
from dcabench.analysis.table import write_csv

ROOT = Path(__file__).resolve().parents[1]
_AIDA_B_DOCUMENTS = 231
_TESTS_S, _PACKING_S, _STOPPING_S = 100, 10, 5
_PAPER_PAIR, _ALL = "dca,ment-norm", "dca,ment-norm,deep-ed"
_BATCHED = f"--documents {_AIDA_B_DOCUMENTS} --batch-size {_AIDA_B_DOCUMENTS}"


class Sweep(NamedTuple):
    """One size of one run. Sweeps with the same folder extend each other."""

    folder: str
    methods: str
    flags: str

    @property
    def points(self) -> int:
        return 2 * len(self.methods.split(","))


_SWEEPS = [
    Sweep("gpu-batched", _ALL, f"{_BATCHED} --candidates 35"),
    Sweep("gpu-single", _PAPER_PAIR, "--candidates 35 --mentions 20"),
    Sweep("gpu-batched", _PAPER_PAIR, f"{_BATCHED} --candidates 8"),
    Sweep("gpu-single", _PAPER_PAIR, "--candidates 35 --mentions 100"),
    # Only a fast machine, or a larger --minutes, gets to these.
    Sweep("gpu-batched", "deep-ed", f"{_BATCHED} --candidates 8"),
    Sweep("gpu-single", "deep-ed", "--candidates 35 --mentions 20"),
    Sweep("gpu-single", "deep-ed", "--candidates 35 --mentions 100"),
    Sweep("gpu-batched", _ALL, f"{_BATCHED} --candidates 20"),
    Sweep("gpu-single", _ALL, "--candidates 35 --mentions 300"),
]
_REHEARSAL = [
    Sweep("cpu-batched", _PAPER_PAIR, "--documents 3 --batch-size 3 --candidates 35"),
    Sweep("cpu-single", "dca", "--documents 2 --candidates 35 --mentions 5"),
    Sweep("cpu-single", "dca", "--documents 2 --candidates 35 --mentions 10"),
]

# Each is a pytest of its own, since most of their time goes into compiling kernels on one core.
_TRITON_TESTS = {
    "triton-dca": "cuda-triton and test_conformance and dca",
    "triton-others": "cuda-triton and test_conformance and not dca",
    "triton-random-dca": "cuda-triton and test_random and dca",
    "triton-random-others": "cuda-triton and test_random and not dca",
    "triton-edges": "cuda-triton and test_edges",
    "triton-full-size": "cuda-triton and test_cuda",
}
_TESTS = _TRITON_TESTS | {"torch": "cuda-torch", "reference": "test_the_reference_passes"}
_REHEARSAL_TESTS = {"torch": "cpu-torch and test_edges"}
# Operations are counted on the tuned CPU backends, so they compile while the tests run.
_COMPILED = ["dcabench.dca.tuned", "dcabench_baselines.lbp.tuned"]


class Job:
    """A Python command that writes to a log."""

    def __init__(self, log: Path, *arguments: str) -> None:
        self.log = log
        with log.open("a") as file:
            self._process = subprocess.Popen(
                [sys.executable, *arguments], cwd=ROOT, stdout=file, stderr=subprocess.STDOUT
            )

    def wait(self, deadline: float) -> int | None:
        """The exit code, or None if it had to be stopped."""
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(max(0, deadline - time.monotonic()))
        self._process.send_signal(signal.SIGINT)  # a sweep then ends its workers
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOPPING_S)
        self._process.kill()
        self._process.wait()
        return None


class Session:
    def __init__(self, out: Path, deadline: float) -> None:
        self.out, self.deadline, self.failed = out, deadline, False
        self.logs = out / "gpu-logs"
        self.logs.mkdir(parents=True)

    def say(self, text: str, failure: bool = False) -> None:
        self.failed |= failure
        print(text)
        with (self.logs / "summary.txt").open("a") as file:
            print(text, file=file)

    def test(self, selections: dict[str, str]) -> None:
        pytest = ["-m", "pytest", "-q", "--tb=short", "--maxfail=5", "-rf", "tests/gpu", "-k"]
        compiling = [Job(self.logs / "numba.txt", "-c", f"import {one}") for one in _COMPILED]
        jobs = {name: Job(self.logs / f"{name}.txt", *pytest, k) for name, k in selections.items()}
        deadline = min(self.deadline, time.monotonic() + _TESTS_S)
        codes = {name: job.wait(deadline) for name, job in jobs.items()}
        for name, code in codes.items():
            last = jobs[name].log.read_text().strip().rpartition("\n")[2]
            self.say(f"tests, {name}: {'out of time; ' * (code is None)}{last}", code != 0)
        if any(codes.get(name) for name in _TRITON_TESTS):
            self.say("The Triton kernels failed, so the sweeps measure the batched PyTorch path.")
            os.environ["DCABENCH_TRITON"] = "0"
        for job in compiling:
            job.wait(self.deadline)

    def sweep(self, sweeps: list[Sweep], device: str, processes: int) -> None:
        point_s = 0.0
        for sweep in sweeps:
            flags = f"--methods {sweep.methods} {sweep.flags} --device {device}"
            flags += f" --processes {processes}" + " --quick" * (processes == 1)
            start = time.monotonic()
            if start + point_s * sweep.points >= self.deadline:
                self.say(f"no time for: {flags}")
                continue
            command = [
                "-m",
                "dcabench.sweep",
                *shlex.split(flags),
                "--out",
                f"{self.out}/{sweep.folder}",
            ]
            code = Job(self.logs / "sweeps.txt", *command).wait(self.deadline)
            seconds = time.monotonic() - start
            point_s = seconds / sweep.points
            outcome = {0: "done", None: "cut off"}.get(code, f"FAILED with {code}")
            self.say(f"{outcome} after {seconds:.0f} s: {flags}", bool(code))

    def pack(self, rehearsal: bool) -> Path:
        archive = self.out / "gpu-results.tar.gz"
        folders = sorted(one for one in self.out.iterdir() if store.is_run(one))
        try:
            for folder in folders:  # a sweep that was cut off has its records, but no table
                write_csv(store.load_run(folder), folder / "results.csv")
            table, met = judge_runs([store.load_run(folder) for folder in folders])
            self.say(table, not (met or rehearsal))
        finally:
            for log in self.logs.iterdir():  # results are shared, so they name no local folder
                text = log.read_text(errors="replace")
                log.write_text(text.replace(str(self.out), "OUT").replace(f"{ROOT}/", ""))
            with tarfile.open(archive, "w:gz") as file:
                for folder in [*folders, self.logs]:
                    file.add(folder, folder.name, filter=_anonymous)
        return archive


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _has_gpu() -> bool:
    command = [sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"]
    return subprocess.run(command, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/gpu.sh", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="a new or empty folder (default: under runs/)")
    add("--minutes", type=float, default=7.75, help="for everything (default: 7.75)")
    add("--processes", type=int, default=1, help="per point; more give intervals (default: 1)")
    add("--rehearse", action="store_true", help="the same steps, small, on the CPU")
    add("--spent", type=float, default=0, help=argparse.SUPPRESS)  # seconds, on installing
    given = parser.parse_args()
    deadline = time.monotonic() + 60 * given.minutes - given.spent - _PACKING_S - _STOPPING_S
    out = (given.out or ROOT / "runs" / f"gpu-{datetime.now(UTC):%Y%m%d-%H%M%S}").resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is in use; valid for --out: a new or empty folder")
    if not given.rehearse and not _has_gpu():
        parser.error("PyTorch finds no GPU here; valid: --rehearse")
    session, sweeps = Session(out, deadline), _REHEARSAL if given.rehearse else _SWEEPS
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it still packs
    try:
        session.test(_REHEARSAL_TESTS if given.rehearse else _TESTS)
        session.sweep(sweeps, "cpu" if given.rehearse else "cuda", given.processes)
    finally:
        print(f"Wrote {session.pack(given.rehearse)}")
    return int(session.failed)


if __name__ == "__main__":
    sys.exit(main())
