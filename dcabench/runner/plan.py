"""From options to the list of points."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Backend, Selection, Workload
from dcabench.core.records import Point
from dcabench.core.settings import make_settings, setting_names
from dcabench.registry import load_method
from dcabench.runner.options import Options
from dcabench.runner.passes import Job
from dcabench.runner.sizes import MOST_POINTS


@dataclass(frozen=True, slots=True, kw_only=True)
class Series:
    """One curve: a method with its settings, on one backend."""

    method: str
    variant: str
    settings: Any
    backend: str
    devices: tuple[str, ...]
    modules: tuple[str, ...]  # of all the method's backends, since checking one needs another


def plan_series(options: Options) -> list[Series]:
    """Checks every name and setting, and imports no backend."""
    methods = {name: load_method(name) for name in options.methods}
    for name, method in methods.items():
        if method.task != options.task:
            raise UsageError(f"method {name!r} is for --task {method.task}, not {options.task}")
    backends = dict.fromkeys(name for method in methods.values() for name in method.backends)
    keys = dict.fromkeys(key for one in methods.values() for key in setting_names(one.settings))
    for kind, given, valid in (
        ("backend", options.backends or [], backends),
        ("setting", options.settings, keys),
    ):
        for name in given:
            if name not in valid:
                raise unknown(kind, name, valid or ["none for these methods"])

    sizes = len(options.candidates) * len(options.mentions or [None])
    series: list[Series] = []
    for name, method in methods.items():
        chosen = _backends(name, dict(method.backends), options)
        for variant, settings in _variants(method.settings, options):
            series += [
                Series(
                    method=name,
                    variant=variant,
                    settings=settings,
                    backend=backend,
                    devices=method.backends[backend].devices,
                    modules=tuple(one.module() for one in method.backends.values()),
                )
                for backend in chosen
            ]
            if len(series) * sizes > MOST_POINTS:
                raise UsageError(f"the sweep has too many points; valid: up to {MOST_POINTS:,}")
    return series


def plan_selections(options: Options, workload: Workload) -> list[Selection]:
    mentions: list[int | None] = [*options.mentions] if options.mentions else [None]
    selections = [
        Selection(
            candidates=candidates,
            mentions=length,
            documents=options.documents,
            split=options.split,
            seed=options.seed,
        )
        for length in mentions
        for candidates in options.candidates
    ]
    workload.validate(selections[-1])  # the largest
    return selections


def plan_job(
    options: Options, series: Series, workload: Workload, selection: Selection, device: str
) -> Job:
    """A backend that lacks `device`, which only `auto` lets through, runs on the CPU."""
    supported = device.partition(":")[0] in series.devices
    point = Point(
        task=options.task,
        method=series.method,
        variant=series.variant,
        backend=series.backend,
        device=device if supported else "cpu",
        threads=options.threads,
        batch_size=options.batch_size,
        workload=workload.name,
        candidates=selection.candidates,
        mentions=selection.mentions,
    )
    return Job(
        point=point,
        settings=series.settings,
        workload=workload,
        selection=selection,
        quick=options.quick,
        timeout=options.timeout,
    )


def _backends(method: str, backends: dict[str, Backend], options: Options) -> list[str]:
    kind = options.device.partition(":")[0]
    able = [name for name, one in backends.items() if kind == "auto" or kind in one.devices]
    wanted = [name for name in options.backends or able if name in backends]
    if not wanted or not set(wanted) <= set(able):
        raise UsageError(
            f"{method} cannot run as asked on --device {options.device}; "
            f"valid --backends there: {', '.join(able) or 'none'}"
        )
    return wanted


def _variants(kind: type, options: Options) -> Iterator[tuple[str, Any]]:
    """Every combination of the `--set` values that this method knows, each with its label."""
    own = {key: values for key, values in options.settings.items() if key in setting_names(kind)}
    seen = set()
    for values in itertools.product(*own.values()):
        settings = make_settings(kind, dict(zip(own, values, strict=True)))
        label = " ".join(f"{key}={str(getattr(settings, key)).lower()}" for key in own)
        if label not in seen:  # "0.5" and "0.50" are one series
            seen.add(label)
            yield label, settings
