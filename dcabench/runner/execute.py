"""Runs a sweep into a run folder."""

import itertools
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, TypeVar

from dcabench import store
from dcabench.core.records import Manifest
from dcabench.runner import slurm
from dcabench.runner.local_sweep import LocalSweep
from dcabench.runner.options import Options
from dcabench.runner.plan import Plan, make_plan
from dcabench.runner.pool import Pool
from dcabench.runner.resume import reconcile

Result = TypeVar("Result")


class Executor(Protocol):
    def describe(self) -> Manifest:
        """Return the run's manifest for the measuring machine. Raise UsageError for a bad plan."""

    def preload(self) -> dict[str, float]:
        """Get ready to measure, and return `Manifest.import_s`."""

    def measure(self) -> None:
        """Store a record for each planned point that has none."""


class _Local:
    def __init__(self, plan: Plan, pool: Pool, folder: Path, progress: bool) -> None:
        self._sweep, self._plan = LocalSweep(plan, pool), plan
        self._folder, self._progress = folder, progress

    def describe(self) -> Manifest:
        self._sweep.admit()
        return self._sweep.describe()

    def preload(self) -> dict[str, float]:
        if self._progress:
            print("Loading the backends; the first run also compiles them.", file=sys.stderr)
        return self._sweep.preload()

    def measure(self) -> None:
        self._sweep.measure(self._folder, self._plan.selections, self._progress)


def execute(
    options: Options, out: Path | None, publish: Callable[[Path], Result], *, progress: bool
) -> Result:
    """Measure the points that the folder lacks, then `publish` it, all under its lock."""
    if options.executor == "slurm":
        slurm.require()
    with closing(Pool(options.threads, options.timeout)) as pool:
        plan = make_plan(options, pool)
        for note in plan.notes * progress:
            print(note, file=sys.stderr)
        folder = out or _new_folder(plan.workload.name)
        with store.claim(folder):
            slurm.cancel_jobs(folder)  # a sweep that was killed may have left some
            store.remove_drafts(folder)
            executor: Executor
            if options.executor == "slurm":
                pool.close()
                executor = slurm.Cluster(plan, folder, progress)
            else:
                executor = _Local(plan, pool, folder, progress)
            try:
                _measure(executor, folder, progress)
            except (KeyboardInterrupt, OSError):
                if progress and store.is_run(folder):
                    print(f"To resume, repeat the command with --out {folder}", file=sys.stderr)
                raise
            finally:
                pool.close()
                slurm.cancel_jobs(folder)
            return publish(folder)


def _measure(executor: Executor, folder: Path, progress: bool) -> None:
    asked = executor.describe()
    manifest = reconcile(folder, asked)
    store.save_manifest(folder, manifest)
    done = {record.point for record in store.load_run(folder).records}.intersection(asked.points)
    if done and progress:
        print(f"Resuming: {len(done)} of {len(asked.points)} points are done.", file=sys.stderr)
    if len(done) < len(asked.points):
        import_s = executor.preload() | manifest.import_s
        store.save_manifest(folder, replace(manifest, import_s=import_s))
        executor.measure()


def _new_folder(workload: str) -> Path:
    stem = f"{workload}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("runs", name)).exists())
