"""The GPU tests and sweeps, most important first, until the time is up.

All results go into one archive. It also says which steps are done, so a later call goes on from
there, on this machine or one like it.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gpu_targets import judge, measurements, read_rows

ROOT = Path(__file__).resolve().parents[1]
DONE, FAILED, CUT_OFF = "done", "FAILED", "cut off"
_LINKERS = "dca,deep-ed,ment-norm"
_BATCHED = "--documents 231 --batch-size 231"  # as many as AIDA-B has
_LEAST_S = 45  # that a step must have left to be worth starting
_PACKING_S, _STOPPING_S = 10, 5
_KEPT = ("", ".json", ".csv", ".txt")  # figures are large, and can be drawn again


class Step(NamedTuple):
    name: str  # of its log too
    arguments: list[str]  # Python's; {work} stands for the folder of the results
    triton: bool = True
    beside: Sequence[list[str]] = ()  # commands to run meanwhile, which leave the GPU alone


def plan(processes: int, rehearsal: bool) -> list[Step]:
    device = "cpu" if rehearsal else "cuda"

    def sweep(folder: str, backend: str, flags: str, candidates: str, triton: bool = True) -> Step:
        """Sweeps into one folder extend each other. Each is small, so a deadline costs little."""
        flags += f" --methods {_LINKERS} --backends {backend} --candidates {candidates}"
        flags += f" --device {device} --processes {processes}" + " --quick" * (processes <= 2)
        arguments = ["-m", "dcabench.sweep", *flags.split(), "--out", f"{{work}}/{folder}"]
        return Step(f"{folder}-{backend}-c{candidates.replace(',', '-')}", arguments, triton)

    def pytest(selection: str, *arguments: str) -> list[str]:
        return ["-m", "pytest", "-q", "--tb=short", "--maxfail=5", "-k", selection, *arguments]

    # Operations are counted on the tuned CPU backends, which take a minute to compile.
    load = "from dcabench.registry import load_method as m; m({!r}).backends['tuned'].resolve()"
    # -rA shows what the tests print. A stand-in's figures must not pass for a card's.
    selection = ("stand_in", "-rf") if rehearsal else ("not stand_in", "-rA")
    meters = Step(
        "test-nvml",
        pytest(*selection, "tests/meters/test_real_gpu.py"),
        beside=[["-c", load.format(name)] for name in ("dca", "ment-norm")],
    )
    if rehearsal:
        small = "--documents 2 --batch-size 2 --mentions 5"
        return [
            meters,
            *(sweep("cpu-batched", "tuned", small, size) for size in ("8", "5")),
            Step("test-torch", pytest("cpu-torch and ragged_batch", "-n", "1", "tests/gpu")),
        ]
    # Most of the tests' time goes into compiling, which takes one core for each kernel.
    parallel = ("-rf", "-n", "auto", "--maxprocesses", "8", "tests/gpu")
    return [
        meters,
        *(sweep("gpu-batched", "tuned", _BATCHED, sizes) for sizes in ("35", "5,20", "10,30")),
        sweep("gpu-batched", "reference", _BATCHED, "35"),
        Step("test-triton", pytest("cuda-triton", *parallel)),
        *(sweep("gpu-single", "tuned", "", sizes) for sizes in ("35", "5,20")),
        *(sweep("gpu-single", "reference", "", sizes) for sizes in ("35", "5,20")),
        Step("test-torch", pytest("cuda and not cuda-triton", *parallel)),
        sweep("gpu-batched-torch", "tuned", _BATCHED, "35", triton=False),
        sweep("gpu-batched", "tuned", _BATCHED, "15,25"),
        *(sweep("gpu-batched", "reference", _BATCHED, size) for size in ("5", "20")),
    ]


class Results:
    """The archive, unpacked in a folder: run folders, logs, and the outcome of each step."""

    def __init__(self, archive: Path, work: Path) -> None:
        self.archive, self.work, self.logs = archive, work, work / "gpu-logs"
        self.outcomes: dict[str, str] = {}
        if archive.exists():
            with tarfile.open(archive) as file:
                file.extractall(work, filter="data")
            self.outcomes = json.loads((self.logs / "steps.json").read_text())
        self.logs.mkdir(exist_ok=True)

    def say(self, text: str) -> None:
        print(text)
        with (self.logs / "summary.txt").open("a") as file:
            print(text, file=file)

    def pack(self) -> None:
        (self.logs / "steps.json").write_text(json.dumps(self.outcomes, indent=1))
        for log in self.logs.glob("*.txt"):  # results are shared, so they name no local folder
            text = log.read_text(errors="replace")
            for folder, name in ((self.work, "OUT"), (ROOT, "."), (Path.home(), "~")):
                text = text.replace(f"{folder}/", f"{name}/")
            log.write_text(text)
        self.archive.parent.mkdir(parents=True, exist_ok=True)
        draft = self.archive.with_name(f".{self.archive.name}.{os.getpid()}")
        with tarfile.open(draft, "w:gz") as file:
            for folder in sorted(self.work.iterdir()):
                file.add(folder, folder.name, filter=_for_sharing)
        draft.replace(self.archive)


def _for_sharing(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member if Path(member.name).suffix in _KEPT else None


def run_steps(steps: Sequence[Step], results: Results, deadline: float) -> None:
    """Run the steps that are not done, in order. Those that failed before come last."""
    left = [step for step in steps if results.outcomes.get(step.name) != DONE]
    left.sort(key=lambda step: results.outcomes.get(step.name) == FAILED)
    for step in left:
        start, log = time.monotonic(), results.logs / f"{step.name}.txt"
        if step is not left[0] and start + _LEAST_S > deadline:
            return
        try:
            code = _run(step, results.work, log, deadline)
            # A step that outlasts a whole call must not hold up the others for ever.
            cut_off = code is None and step is not left[0]
            outcome = DONE if code == 0 else CUT_OFF if cut_off else FAILED
            results.outcomes[step.name] = outcome
            results.say(f"{step.name}: {outcome} after {time.monotonic() - start:.0f} s")
            lines = log.read_text(errors="replace").strip().splitlines()
            shown = [line for line in lines if line.startswith("card: ")]
            for line in shown + lines[-3:] * (outcome == FAILED):
                results.say(f"  {line}")
        finally:
            results.pack()


def _run(step: Step, work: Path, log: Path, deadline: float) -> int | None:
    """A step's exit code, or None if the deadline came first."""
    arguments = [argument.replace("{work}", str(work)) for argument in step.arguments]
    environment = os.environ | ({} if step.triton else {"DCABENCH_TRITON": "0"})
    log.write_text("")
    with ExitStack() as stack:
        processes = [
            stack.enter_context(_started(command, environment, log))
            for command in (arguments, *step.beside)
        ]
        with suppress(subprocess.TimeoutExpired):
            for process in processes:
                process.wait(max(0, deadline - time.monotonic()))
        return processes[0].poll()


@contextmanager
def _started(
    arguments: list[str], environment: dict[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("a") as file:
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)  # a sweep then ends its workers, and can resume
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOPPING_S)
        process.kill()
        process.wait()


def summarise(steps: Sequence[Step], results: Results, rehearsal: bool) -> bool:
    """Say what was measured and what is left. False if a step failed or a target was missed."""
    rows = read_rows(sorted(results.work.iterdir()))
    outcomes = {step.name: results.outcomes.get(step.name) for step in steps}
    failed = [name for name, outcome in outcomes.items() if outcome == FAILED]
    left = [name for name, outcome in outcomes.items() if outcome not in (DONE, FAILED)]
    met = True
    if len(rows):
        results.say(measurements(rows))
        if not rehearsal:
            table, met = judge(rows)
            results.say(table)
    if failed:
        results.say(f"Failed, and tried again after the others: {', '.join(failed)}")
    if left:
        results.say(f"{len(left)} of {len(steps)} steps are left: call again, with the archive.")
    results.pack()
    print(f"Wrote {results.archive}")
    return not failed and (met or bool(left))


def _has_gpu() -> bool:
    command = [sys.executable, "-c", "import torch; exit(not torch.cuda.is_available())"]
    return subprocess.run(command, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/gpu.sh", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=ROOT / "runs", metavar="DIR", help="(default: runs)")
    add("--minutes", type=float, default=9, help="for this call (default: 9)")
    add("--processes", type=int, default=2, help="per point; over 2 drop --quick (default: 2)")
    add("--rehearse", action="store_true", help="each kind of step, small, on the CPU")
    add("--spent", type=float, default=0, help=argparse.SUPPRESS)  # seconds, on installing
    given = parser.parse_args()
    deadline = time.monotonic() + 60 * given.minutes - given.spent - _PACKING_S - _STOPPING_S
    if not given.rehearse and not _has_gpu():
        parser.error("PyTorch finds no GPU here; valid: --rehearse")
    archive = given.out / f"{'rehearsal' if given.rehearse else 'gpu'}-results.tar.gz"
    steps = plan(given.processes, given.rehearse)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it still packs
    with tempfile.TemporaryDirectory() as work:
        try:
            results = Results(archive, Path(work))
            results.pack()
        except (OSError, EOFError, ValueError, tarfile.TarError):
            parser.error(f"cannot resume from or write {archive}; valid: another --out")
        run_steps(steps, results, deadline)
        return 0 if summarise(steps, results, given.rehearse) else 1


if __name__ == "__main__":
    sys.exit(main())
