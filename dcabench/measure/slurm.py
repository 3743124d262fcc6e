"""Runs a sweep as a Slurm job array, with a task for each size.

A first job describes its node, and the run belongs to that kind of machine. Tasks write their
records into the run folder themselves. submitit follows jobs with `sacct`, which not every cluster
has, so we ask `squeue`.
"""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dcabench import store
from dcabench.core.errors import InputError, UsageError
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import Selection
from dcabench.core.records import Manifest, Record, hardware_differences
from dcabench.measure.engine import progress_bar
from dcabench.measure.local import LocalSweep
from dcabench.measure.measurement import failed
from dcabench.measure.options import SweepOptions
from dcabench.measure.plan.plan import Plan, make_plan
from dcabench.measure.pool import Pool
from dcabench.measure.resume import differences
from dcabench.measure.workers.failures import Failure

# Logs and scripts hold paths and host names, so this folder goes when the sweep ends.
_SCRATCH, _NAME = ".slurm", "job-name"
_MOST_TASKS = 1000  # Slurm's default MaxArraySize allows no more
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.2, 30
_SHARED_DISK_LAG_S = 60
_SQUEUE_TRIES = 8
_ENDED = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
_ENDED |= {"OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
_FORGOTTEN = "UNKNOWN"


@dataclass(frozen=True, slots=True)
class _Unlike:
    """What a Slurm task returns from a node whose hardware differs from the run's."""

    node: str
    differences: list[str]


def require() -> None:
    if importlib.util.find_spec("submitit") is None:
        raise UsageError("--executor slurm needs submitit: pip install 'dcabench[slurm]'")
    if missing := [
        name for name in ("sbatch", "srun", "squeue", "scancel") if not shutil.which(name)
    ]:
        raise UsageError(f"Slurm's {missing[0]} is not on the PATH; valid here: --executor local")


def cancel_jobs(folder: Path) -> None:
    """Cancel the folder's jobs, if it has any, and wait until they can write no more."""
    scratch = folder / _SCRATCH
    if not (scratch / _NAME).is_file():  # then it is not ours
        return
    if (name := (scratch / _NAME).read_text()) and shutil.which("scancel"):
        for _ in _pauses():
            if set(_states(name).values()) <= _ENDED:
                break
            subprocess.run(["scancel", f"--name={name}"], check=False)
    shutil.rmtree(scratch, ignore_errors=True)


class Cluster:
    """Has the methods of `LocalSweep`, and runs them on nodes."""

    def __init__(self, plan: Plan[SweepOptions], folder: Path) -> None:
        self._plan, self._folder, self._progress = plan, folder.absolute(), plan.options.progress
        self._options = replace(plan.options, progress=False)  # for the nodes
        self._name = f"dcabench-{uuid.uuid4().hex[:12]}"
        self._unlike: list[str] = []
        self._asked: Manifest

    def describe(self) -> Manifest:
        if self._progress:
            print(f"Waiting for a node; the jobs are named {self._name}.", file=sys.stderr)
        (answer,) = self._run(_scout, [(self._options, self._folder)], lambda: None)
        if isinstance(answer, Failure):
            raise UsageError(f"the first job failed: {answer.detail}")
        assert isinstance(answer, Manifest)
        self._asked = answer
        return answer

    def preload(self) -> dict[str, float]:
        return self._asked.import_s

    def measure(self) -> None:
        waiting = list(self._waiting(self._plan.selections))
        count = min(len(waiting), _MOST_TASKS)
        tasks = [
            waiting[i * len(waiting) // count : (i + 1) * len(waiting) // count]
            for i in range(count)
        ]
        before = store.count_records(self._folder)
        with progress_bar(sum(map(len, self._waiting(waiting).values())), self._progress) as bar:

            def show() -> None:
                bar.update(store.count_records(self._folder) - before - bar.n)

            while tasks:
                arguments = [(self._options, self._folder, sizes) for sizes in tasks]
                answers = self._run(_work, arguments, show)
                tasks = [
                    sizes
                    for sizes, answer in zip(tasks, answers, strict=True)
                    if self._settle(sizes, answer)
                ]
            show()

    def _settle(self, sizes: Sequence[Selection], answer: object) -> bool:
        """Take a task's answer, and say whether it must run again."""
        if isinstance(answer, _Unlike):
            what = "; ".join(answer.differences)
            print(f"Leaving out node {answer.node}, which differs in {what}.", file=sys.stderr)
            self._unlike.append(answer.node)
            return True
        if isinstance(answer, Failure):
            for records in self._waiting(sizes).values():
                for record in records:
                    store.save_record(self._folder, failed(record, answer))
        return False

    def _waiting(self, sizes: Sequence[Selection]) -> dict[Selection, list[Record]]:
        """Blank records for the points that have none, by size."""
        done = {record.point for record in store.load_run(self._folder).records}
        waiting: dict[Selection, list[Record]] = {}
        for job in self._plan.jobs(self._asked.conditions["--device"], sizes):
            if job.point not in done:
                waiting.setdefault(job.selection, []).append(job.blank)
        return waiting

    def _run(
        self,
        function: Callable[..., object],
        arguments: Sequence[tuple[Any, ...]],
        show: Callable[[], None],
    ) -> list[object]:
        """Run a task for each of `arguments`. One that dies gives a Failure."""
        import submitit

        options = self._plan.options
        note = self._folder / _SCRATCH / _NAME
        if note.parent.exists() and not note.is_file():
            raise InputError(note.parent, "not a sweep's; valid: another --out")
        write_atomically(note, self._name.encode())  # first, so that no job can go unnoted
        executor = submitit.SlurmExecutor(note.parent)
        executor.update_parameters(
            job_name=self._name,
            exclusive=True,
            mem="0",  # all of the node's
            cpus_per_task=options.threads,
            gpus_per_node=_gpus_to_request(options.device),
            exclude=",".join(dict.fromkeys(self._unlike)) or None,
            array_parallelism=_MOST_TASKS,
            time=None,  # the partition's, not submitit's five minutes
            wckey=None,
            use_srun=False,  # it would pin the task to some of the node's cores
            stderr_to_stdout=True,
        )
        try:
            with _own_job_name():
                jobs = executor.map_array(_in_job, [function] * len(arguments), arguments)
        except submitit.core.utils.FailedJobError as error:
            note.write_text("")  # nothing to cancel, and Slurm may not be there to ask
            said = " ".join(str(error).split())
            raise UsageError(f"Slurm refused the job: {said}") from None
        ended: dict[str, str] = {}
        for _ in _pauses():
            states = _states(self._name)
            for job in jobs:
                if (state := states.get(job.job_id, _FORGOTTEN)) in {*_ENDED, _FORGOTTEN}:
                    ended.setdefault(job.job_id, state)
            show()
            if len(ended) == len(jobs):
                break
        return [_answer(job, ended[job.job_id]) for job in jobs]


def _gpus_to_request(device: str) -> int | None:
    """The number of GPUs to ask Slurm for, or None if the user's SBATCH variables ask for some.

    Slurm refuses a typed request beside an untyped one.
    """
    kind, _, index = device.partition(":")
    theirs = "gpu" in os.environ.get("SBATCH_GRES", "") or any(
        name.startswith("SBATCH_GPUS") for name in os.environ
    )
    return int(index or 0) + 1 if kind == "cuda" and not theirs else None


@contextmanager
def _own_job_name() -> Iterator[None]:
    """Unset SBATCH_JOB_NAME for a while: it would override the name by which we find our jobs."""
    theirs = os.environ.pop("SBATCH_JOB_NAME", None)
    try:
        yield
    finally:
        if theirs is not None:
            os.environ["SBATCH_JOB_NAME"] = theirs


def _answer(job: Any, state: str) -> object:
    deadline = time.monotonic() + _SHARED_DISK_LAG_S * (state == "COMPLETED")
    while not job.paths.result_pickle.exists() and time.monotonic() < deadline:
        time.sleep(_FIRST_WAIT_S)
    if job.paths.result_pickle.exists() and job.exception() is None:
        if isinstance(answer := job.result(), UsageError | OSError):
            raise answer
        return answer
    log = (job.stdout() or "It left no log; can the nodes see the run folder?").splitlines()
    print(f"Job {job.job_id} ended as {state}:", *log[-15:], sep="\n  ", file=sys.stderr)
    return Failure("error", f"its Slurm job ended as {state} before it had finished")


def _states(name: str) -> dict[str, str]:
    """The state of each task that Slurm still remembers."""
    command = ["squeue", f"--name={name}", "--states=all", "--array", "--all", "--noheader"]
    for attempt in range(_SQUEUE_TRIES):  # a busy controller times out now and then
        done = subprocess.run([*command, "--format=%i %T"], capture_output=True, text=True)
        if done.returncode == 0:
            return {line.split()[0]: line.split()[1] for line in done.stdout.splitlines()}
        time.sleep(attempt)
    raise UsageError(f"squeue failed: {' '.join(done.stderr.split())}")


def _pauses() -> Iterator[None]:
    """Yield for ever, with growing pauses in between, to spare Slurm's controller."""
    start = time.monotonic()
    while True:
        yield
        time.sleep(min(_LONGEST_WAIT_S, _FIRST_WAIT_S + (time.monotonic() - start) / 20))


def _in_job(function: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    # submitit would have us outlive a cancellation, and stop well before the time limit.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, lambda *_: None)
    try:
        return function(*arguments)
    except (UsageError, OSError) as error:
        return error


def _scout(options: SweepOptions, folder: Path) -> Manifest:
    """Describe this node. The imports also compile the kernels, once for all the tasks."""
    with closing(Pool(options)) as pool:
        sweep = LocalSweep(make_plan(options, pool.try_import), pool, folder)
        return replace(sweep.describe(), import_s=sweep.preload())


def _work(options: SweepOptions, folder: Path, sizes: Sequence[Selection]) -> _Unlike | None:
    with closing(Pool(options)) as pool:
        sweep = LocalSweep(make_plan(options, pool.try_import), pool, folder)
        run, here = store.load_run(folder).manifest, sweep.describe()
        if unlike := hardware_differences(run.machine, here.machine):
            return _Unlike(os.environ["SLURMD_NODENAME"], unlike)
        if changed := differences(run, here):
            raise UsageError(f"a job found the run changed in {'; '.join(changed)}")
        sweep.preload()
        sweep.measure(sizes)
    return None
