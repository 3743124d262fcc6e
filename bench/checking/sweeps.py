"""Sweeps that keep no folder and draw no figure, and the times and ratios that they give."""

import math
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Workload
from dcabench.core.records import Record
from dcabench.core.statistics import seconds_per_doc, time_ratio
from dcabench.measure.local import LocalSweep
from dcabench.measure.options import SweepOptions
from dcabench.measure.plan.plan import make_plan
from dcabench.measure.pool import Pool
from dcabench.store import load_run, save_manifest


def measure(data: Workload | None = None, /, **flags: Any) -> list[Record]:
    """Sweep on the CPU, with `run_sweep`'s keywords. `data` is a workload that has no name."""
    options = SweepOptions(device="cpu", progress=False, **flags)
    with closing(Pool(options)) as pool, tempfile.TemporaryDirectory() as scratch:
        plan, folder = make_plan(options, pool.try_import), Path(scratch)
        sweep = LocalSweep(replace(plan, workload=data or plan.workload), pool, folder)
        save_manifest(folder, sweep.describe())
        sweep.preload()
        sweep.measure()
        return load_run(folder).records


def pick(records: list[Record], **point: object) -> Record:
    """The one record whose point has these values."""
    (found,) = (r for r in records if all(getattr(r.point, k) == v for k, v in point.items()))
    return found


def seconds(record: Record) -> float:
    """The time of a document. Raise UsageError if the point failed."""
    if (found := seconds_per_doc(record)) is None:
        raise UsageError(f"{record.point.method} ended in {record.status}: {record.detail}")
    return found.value


def ratio(above: Record, below: Record) -> tuple[float, str]:
    """The ratio of two times, and a note that gives them and its margin."""
    note = f"{seconds(above) * 1e3:.4g} ms over {seconds(below) * 1e3:.4g}"
    found = time_ratio(above, below)
    assert found is not None
    return found.value, note + f"; ±{found.margin:.1f}%" * math.isfinite(found.margin)
