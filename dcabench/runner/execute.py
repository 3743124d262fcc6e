"""Runs a sweep into a run folder."""

import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tqdm import tqdm

from dcabench import store
from dcabench.core.errors import InputError, UsageError
from dcabench.core.records import Manifest
from dcabench.meters.machine import describe_machine
from dcabench.registry import load_task
from dcabench.runner.devices import choose_device, list_gpus
from dcabench.runner.measure import measure_size, steps_per_point
from dcabench.runner.options import Options
from dcabench.runner.passes import METER_MODULES
from dcabench.runner.plan import Series, plan_job, plan_selections, plan_series
from dcabench.runner.server import Failure
from dcabench.runner.workers import Workers

_BAR = "{percentage:3.0f}%|{bar:20}| {elapsed} spent, {remaining} left{postfix}"


def execute(options: Options, out: Path | None, *, progress: bool) -> Path:
    """Measure every point, storing each as it finishes. Returns the folder."""
    series = plan_series(options)
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(out, "already in use; valid for --out: a new or empty folder")
    workload = load_task(options.task).open(options.workload)
    selections = plan_selections(options, workload)
    started = datetime.now(UTC)
    folder = out or Path("runs", f"{workload.name}-{started:%Y%m%d-%H%M%S}")

    with closing(Workers(options.threads)) as workers:
        workers.preload("torch")
        device, gpu = choose_device(options.device, _gpus(options, workers))
        folder.mkdir(parents=True, exist_ok=out is not None)
        if progress:
            print("Loading the backends; the first run also compiles them.", file=sys.stderr)
        import_s = _preload(series, workers)
        sizes = [
            [plan_job(options, one, workload, selection, device) for one in series]
            for selection in selections
        ]
        manifest = Manifest(
            started=started.isoformat(timespec="seconds"),
            command=options.command(),
            workload=workload.name,
            split=options.split,
            workload_hash=workload.content_hash,
            seed=options.seed,
            points=[job.point for jobs in sizes for job in jobs],
            machine=describe_machine(gpu),
            import_s=import_s,
        )
        store.save_manifest(folder, manifest)
        with tqdm(
            total=len(manifest.points) * steps_per_point(options.processes),
            bar_format=_BAR,
            smoothing=0.02,
            mininterval=0.2 if sys.stderr.isatty() else 15,
            disable=not progress,
        ) as bar:
            for jobs in sizes:
                for record in measure_size(jobs, options.processes, workers, bar):
                    store.save_record(folder, record)
            bar.set_postfix_str("", refresh=False)
    return folder


def _gpus(options: Options, workers: Workers) -> list[str]:
    gpus = [] if options.device == "cpu" else workers.run(list_gpus, None)
    if isinstance(gpus, Failure):
        raise UsageError(f"torch could not list the GPUs ({gpus.detail}); valid: --device cpu")
    return gpus


def _preload(series: list[Series], workers: Workers) -> dict[str, float]:
    """Import all that workers will need, and return the seconds that each backend took."""
    for module in ("dcabench.runner.passes", *METER_MODULES):
        workers.preload(module)
    modules = dict.fromkeys(module for one in series for module in one.modules)
    seconds = {module: workers.preload(module) for module in modules}
    return {module: round(value, 3) for module, value in seconds.items() if value is not None}
