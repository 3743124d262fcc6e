"""Whether a sweep may add to a run that exists, and what it then keeps."""

import math
from dataclasses import replace
from pathlib import Path

from dcabench import store
from dcabench.core.digests import detector_digests, method_digests
from dcabench.core.errors import InputError
from dcabench.core.records import Manifest, hardware_differences
from dcabench.measure.options import SweepOptions
from dcabench.measure.plan.job import NO_BACKEND
from dcabench.measure.plan.plan import Plan
from dcabench.registry import load_method

_DEFAULTS = "default settings"


def conditions(plan: Plan[SweepOptions]) -> dict[str, str]:
    """Collect the flags, weights and code digests that must match for a sweep to join a run."""
    workload = f"{plan.workload.name} ({plan.workload.content_hash})"
    found = plan.options.conditions() | {"--workload": workload}
    for series in plan.series:
        if not series.broken:
            checkpoint = series.checkpoint
            found[f"the weights of {series.model}"] = (
                checkpoint.digest if checkpoint else "untrained"
            )
            found |= method_digests(load_method(series.method), series.settings, series.training)
        if series.detector:
            found |= detector_digests(series.detector)
    return found


def differences(old: Manifest, new: Manifest) -> list[str]:
    """List the differences that keep `new` from adding to `old`, as "what: old against new"."""
    found = hardware_differences(old.machine, new.machine)
    before, now = (one.conditions | one.machine.versions for one in (old, new))
    return found + [
        f"{name}: {before[name]} against {value}"
        for name, value in now.items()
        if before.get(name, value) != value
    ]


def reconcile(folder: Path, new: Manifest) -> Manifest:
    """The manifest of the run that `new` starts, resumes or extends in `folder`.

    Records of points that deserve another try are removed.
    """
    if not store.is_run(folder):
        return new
    run, planned = store.load_run(folder), set(new.points)
    old = run.manifest
    if not old.conditions:
        raise InputError(folder, "its run does not say how it was made; valid: another --out")
    if found := [*differences(old, new), *_dropped_variants(old, new)]:
        raise InputError(
            folder,
            f"its run differs from this sweep in {'; '.join(found)}. "
            "Valid: the same again, or another --out",
        )
    more_time = (new.timeout_s or math.inf) > (old.timeout_s or math.inf)
    # The default limit follows what is free, and so wavers a little.
    more_memory = (new.memory_limit_bytes or 0) > 1.1 * (old.memory_limit_bytes or math.inf)
    again = {"error": True, "timeout": more_time, "oom": more_memory}
    methods = {point.method for point in new.points}
    for record in run.records:
        if record.point in planned and again.get(record.status):
            store.remove_record(folder, record.point)
    kept = [p for p in old.points if p.backend != NO_BACKEND or p.method not in methods]
    points = list(dict.fromkeys([*kept, *new.points]))
    points.sort(key=lambda point: (point.mentions or 0, point.candidates))
    if planned.issuperset(kept):
        old = replace(old, command=new.command, extensions=[])
    elif not planned.issubset(kept):
        old = replace(old, extensions=[*old.extensions, new.command])
    return replace(
        old,
        points=new.points if planned.issuperset(kept) else points,
        conditions=old.conditions | new.conditions,
        timeout_s=new.timeout_s,
        memory_limit_bytes=new.memory_limit_bytes,
        p99_budget_s=new.p99_budget_s or old.p99_budget_s,
    )


def _dropped_variants(old: Manifest, new: Manifest) -> list[str]:
    """List the methods for which `--set` drops earlier values, which is probably a mistake."""
    before, now = _variants(old), _variants(new)
    return [
        f"--set or --detector for {method}: "
        f"{', '.join(before[method])} against {', '.join(variants)}"
        for method, variants in now.items()
        if not set(before.get(method, [])) <= set(variants)
    ]


def _variants(manifest: Manifest) -> dict[str, dict[str, None]]:
    variants: dict[str, dict[str, None]] = {}
    for point in manifest.points:
        if point.backend != NO_BACKEND:
            variants.setdefault(point.method, {})[point.variant or _DEFAULTS] = None
    return variants
