"""Measure time, memory and energy over candidate and mention counts, and draw the figures."""

import itertools
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, FAILED, run_command
from dcabench.core.errors import UsageError
from dcabench.core.options import check_data_names, takes
from dcabench.measure.options import SweepOptions

if TYPE_CHECKING:
    from pandas import DataFrame

    from dcabench.measure.local import LocalSweep
    from dcabench.measure.plan.plan import Plan
    from dcabench.measure.pool import Pool
    from dcabench.measure.slurm import Cluster

_EPILOG = (
    "SPEC: 20 | 5,8,35 | 5..35 (seven values) | 5..35:1 (step) | 10..320:x2 (factor). "
    "The same command with the same --out resumes; more sizes or methods extend the run."
)


@takes(SweepOptions)
def run_sweep(options: SweepOptions) -> "DataFrame":
    """Run a sweep, write its run folder, and return the rows of its `results.csv`.

    The keywords are the command's flags; `settings` is `--set`, with a value or a list for each
    key, `margin` is in percent and `max_time` and `p99` in seconds, unless they name a unit. The
    folder is the result's `attrs["folder"]`. Bad arguments raise `UsageError`.
    With `dry_run` nothing is written, and the rows are the points with `estimated_memory_bytes`.
    """
    return sweep(options)


def sweep(options: SweepOptions) -> "DataFrame":
    """A whole sweep: plan the points, measure those that the folder lacks, and publish."""
    if sys.platform == "win32":
        raise UsageError("sweeps do not run on Windows itself; valid: Linux in WSL (wsl --install)")
    # Imported late, here and in every command, so that --help and refusals are instant.
    from dcabench import store
    from dcabench.measure import slurm
    from dcabench.measure.local import LocalSweep
    from dcabench.measure.plan.plan import make_plan
    from dcabench.measure.pool import Pool

    on_slurm = options.executor == "slurm"
    if on_slurm and not options.dry_run:
        slurm.require()
    with closing(Pool(options)) as pool:
        plan = make_plan(options, pool.try_import)
        check_data_names(options.data_name, [plan.workload.name, plan.workload.content_hash])
        _say(options, *plan.notes)
        if options.dry_run:
            return _forecast(plan, pool)
        folder = options.out or _new_folder(plan.workload.name)
        with store.claim(folder):
            slurm.cancel_jobs(folder)  # a sweep that was killed may have left some
            try:
                machine = (
                    slurm.Cluster(plan, folder) if on_slurm else LocalSweep(plan, pool, folder)
                )
                _measure_what_is_missing(machine, folder, options)
            except (KeyboardInterrupt, OSError):
                if store.is_run(folder):
                    _say(options, f"To resume, repeat the command with --out {folder}")
                raise
            finally:
                pool.close()
                slurm.cancel_jobs(folder)
            return _publish(folder, options)


def _measure_what_is_missing(
    machine: "LocalSweep | Cluster", folder: Path, options: SweepOptions
) -> None:
    from dcabench import store
    from dcabench.measure.resume import reconcile

    asked = machine.describe()
    manifest = reconcile(folder, asked)
    store.save_manifest(folder, manifest)
    done = {record.point for record in store.load_run(folder).records}.intersection(asked.points)
    if done:
        _say(options, f"Resuming: {len(done)} of {len(asked.points)} points are done.")
    if len(done) < len(asked.points):
        import_s = machine.preload() | manifest.import_s
        store.save_manifest(folder, replace(manifest, import_s=import_s))
        machine.measure()


def _publish(folder: Path, options: SweepOptions) -> "DataFrame":
    from dcabench.analysis.figures import draw_figures
    from dcabench.analysis.metrics import with_prices
    from dcabench.analysis.page import write_report
    from dcabench.analysis.pyperf_export import export_pyperf
    from dcabench.analysis.results import results_frame, write_csv
    from dcabench.analysis.sources import with_data_name
    from dcabench.store import load_run

    (run,) = with_prices([load_run(folder)], options)
    write_csv(run, folder / "results.csv")
    export_pyperf(run, folder / "pyperf.json")
    named = [with_data_name(run, options.data_name)]
    drawn = draw_figures(named, folder / "figures")
    write_report(named, folder / "report.html", drawn=drawn)
    frame = results_frame(run)
    frame.attrs["folder"] = str(folder)
    return frame


def _forecast(plan: "Plan[SweepOptions]", pool: "Pool") -> "DataFrame":
    from dcabench.analysis.results import forecast_frame

    asked = plan.options.device
    if plan.options.executor == "local":
        device, _ = pool.find_device()
    else:  # only a node could say
        device = {"auto": "cpu", "cuda": "cuda:0"}.get(asked, asked)
    frame = forecast_frame(plan.memory_estimates(device))
    frame.attrs["memory_limit_bytes"] = pool.limits.memory_bytes
    return frame


def _new_folder(workload: str) -> Path:
    stem = f"{workload}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("runs", name)).exists())


def _say(options: SweepOptions, *lines: str) -> None:
    for line in lines if options.progress else ():
        print(line, file=sys.stderr)


def _command(options: SweepOptions) -> int:
    frame = sweep(options)

    from dcabench.analysis.metrics import with_prices
    from dcabench.analysis.summary import forecast_table, summary
    from dcabench.measure.timing.stopping import margin_reached
    from dcabench.store import load_run

    if options.dry_run:
        print(forecast_table(frame, frame.attrs["memory_limit_bytes"]))
        return DONE
    (run,) = with_prices([load_run(folder := Path(frame.attrs["folder"]))], options)
    print(summary(run, long=options.long))
    if options.margin or (options.max_time and not options.rate):
        print(margin_reached(run.records, options.margin))
    sys.stdout.flush()
    _say(options, f"Open {folder / 'report.html'}; beside it are results.csv and figures/.")
    return FAILED if (frame["status"] == "error").any() else DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("sweep", __doc__, SweepOptions, _command, argv, _EPILOG)


if __name__ == "__main__":
    sys.exit(main())
