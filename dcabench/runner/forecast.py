"""What a sweep would measure, for `--dry-run`."""

from contextlib import closing
from dataclasses import dataclass, replace

from dcabench.core.records import Point
from dcabench.registry import load_method
from dcabench.runner.devices import find_device
from dcabench.runner.limits import default_memory_limit
from dcabench.runner.options import Options
from dcabench.runner.plan import make_plan
from dcabench.runner.pool import Pool
from dcabench.runner.subject import runtime_of


@dataclass(frozen=True, slots=True)
class Forecast:
    estimates: dict[Point, int | None]  # bytes for the largest document, above the model and data
    limit_bytes: int
    notes: list[str]


def forecast(options: Options) -> Forecast:
    with closing(Pool(options.threads, options.timeout)) as pool:
        plan = make_plan(options, pool)
        if options.executor == "local":
            device, _ = find_device(options.device, pool.shared)
        else:  # only a node could say
            device = {"auto": "cpu", "cuda": "cuda:0"}.get(options.device, options.device)
    methods = {one.method: load_method(one.method) for one in plan.series if not one.broken}
    longest = 0
    if options.mentions is None or options.checkpoints:
        data = plan.workload.load(replace(plan.selections[0], candidates=1))
        longest = max(document.mentions for document in data.documents)
        for series in plan.series:
            if series.checkpoint:  # refuses what the sweep would
                series.checkpoint.model(methods[series.method], data, series.settings)
    estimates: dict[Point, int | None] = {}
    for _, job in plan.all_jobs(device):
        point, estimate = job.point, None
        if point.method in methods and point.phase == "infer":
            size = point.mentions or longest, point.candidates
            runtime = runtime_of(job, loaded_bytes=0)
            estimate = methods[point.method].memory_estimate(job.settings, *size, runtime)
        estimates[point] = estimate
    return Forecast(estimates, options.memory_limit or default_memory_limit(), plan.notes)
