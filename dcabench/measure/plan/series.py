"""Expands methods, checkpoints and `--set` values into a sweep's series, or curves."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dcabench.checkpoints import Checkpoint
from dcabench.core.declarations import Traits
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import (
    DICTIONARY,
    REFERENCE,
    TUNED,
    Method,
    Schedule,
)
from dcabench.core.options import public_detector
from dcabench.core.privacy import is_withheld
from dcabench.core.settings import (
    is_collection,
    make_settings,
    separate,
    setting_names,
    setting_types,
    several_values,
    stands_for,
    value_label,
)
from dcabench.measure.options import PointOptions, check_points
from dcabench.measure.plan.job import Series
from dcabench.measure.workers.failures import Failure
from dcabench.registry import load_method

_ORACLE = "oracle"  # in the name of every series that sees gold labels
_Choices = Mapping[str, list[Any]]  # the values to try, by setting


def plan_series(
    options: PointOptions, checkpoints: Sequence[Checkpoint], broken: Mapping[str, Failure]
) -> tuple[list[Series], dict[str, str]]:
    """Return a sweep's series, and its `--set` values without their private parts.

    This checks every name, and imports no backend.
    """
    names = options.methods or []
    methods = {name: load_method(name) for name in names if name not in broken}
    known = {key: hint for one in methods.values() for key, hint in _types(one, options).items()}
    given = separate(options.settings or {}, known)
    _check_names(replace(options, settings=given), methods, lenient=bool(broken))
    for checkpoint in checkpoints:
        if checkpoint.origin.method not in names:
            raise UsageError(
                f"checkpoint {checkpoint.name!r} is of {checkpoint.origin.method}; "
                "valid: --methods with that one among them"
            )
    series: list[Series] = []
    public: dict[str, str] = {}
    for name in names:
        if name in broken:
            series.append(Series(method=name, broken=broken[name]))
            continue
        method, backends = methods[name], _backends(name, methods[name], options)
        starts = _labelled([one for one in checkpoints if one.origin.method == name])
        types = _types(method, options)
        own = {k: several_values(k, v, types[k]) for k, v in given.items() if k in types}
        public |= {key: _as_typed(key, values, types[key]) for key, values in own.items()}
        added = len(backends) * len(starts) * math.prod(map(len, own.values()))
        check_points((len(series) + added) * options.sizes)
        judges = [one for one in (REFERENCE, method.fastest_backend) if one in method.backends]
        helpers = [method.backends[one].module() for one in judges if options.phase == "infer"]
        series += [
            Series(
                method=name,
                variant=_variant(label, changes, method.sees_gold(settings)),
                backend=backend,
                settings=settings,
                training=training,
                checkpoint=start,
                traits=_traits(name, method, settings),
                diagnostic=method.sees_gold(settings),
                scored=start is not None or not method.needs_training(settings),
                code=method.backends[backend],
                helpers=tuple(helpers),
                counts_flops=options.phase == "infer" and type(method).flops is not Method.flops,
                input_kinds=method.input_kinds(settings),
                finds_mentions=method.finds_mentions(settings),
            )
            for label, start in starts.items()
            for changes, (settings, training) in _variants(
                method, start, _choices_for(start, own, checkpoints), options
            ).items()
            for backend in backends
        ]
    return series, public


def with_detectors(series: Sequence[Series], options: PointOptions) -> list[Series]:
    """From raw text, repeat for each detector the series that do not find their own mentions."""
    repeated = []
    for one in series:
        if one.finds_mentions or one.broken:
            repeated.append(one)
            continue
        for name in options.detector or [DICTIONARY]:
            label = "" if name == DICTIONARY else f"detector={public_detector(name)}"
            repeated.append(replace(one, detector=name, variant=f"{one.variant} {label}".strip()))
    check_points(len(repeated) * options.sizes)
    return repeated


def _traits(name: str, method: Method[Any], settings: Any) -> Traits:
    try:
        declared = Traits.of(method)
        title = method.title_for(settings) or declared.title
        return replace(declared, title=title, needs_training=method.needs_training(settings))
    except ValueError as error:
        raise UsageError(f"method {name!r} has a {error}") from None


def _variant(label: str, changes: str, diagnostic: bool) -> str:
    unmarked = diagnostic and _ORACLE not in f"{label} {changes}"
    return " ".join(filter(None, [label, changes, _ORACLE * unmarked]))


def _check_names(options: PointOptions, methods: Mapping[str, Method[Any]], lenient: bool) -> None:
    """Refuse unknown backends and settings, unless `lenient`: a broken plug-in may own them."""
    for name, method in methods.items():
        if method.task != options.task:
            raise UsageError(f"method {name!r} is for --task {method.task}, not {options.task}")
        if options.phase == "train" and method.training is None:
            raise UsageError(f"{name} has nothing to learn; valid for it: --phase infer")
    backends = dict.fromkeys(name for method in methods.values() for name in method.backends)
    keys = dict.fromkeys(key for method in methods.values() for key in _types(method, options))
    asked: list[tuple[str, Iterable[str], Iterable[str]]] = [
        ("backend", options.backends or [], {REFERENCE: None, TUNED: None} | backends),
        ("setting", options.settings or {}, keys),
    ]
    for kind, given, valid in asked:
        for name in given:
            if name not in valid and not lenient:
                raise unknown(kind, name, valid or ["none for these methods"])


def _types(method: Method[Any], options: PointOptions) -> dict[str, Any]:
    """The types of the settings that `--set` may change. Schedule's do not affect one update."""
    training = setting_types(method.training) if options.phase == "train" else {}
    own = {key: hint for key, hint in training.items() if key not in setting_names(Schedule)}
    return setting_types(method.settings) | own


def _backends(name: str, method: Method[Any], options: PointOptions) -> list[str]:
    kind, training = options.device.partition(":")[0], options.phase == "train"
    able = [
        backend
        for backend, one in method.backends.items()
        if (kind == "auto" or kind in one.devices) and (backend == REFERENCE or not training)
    ]
    wanted = [backend for backend in options.backends or able if backend in method.backends]
    if len(method.backends) == 1:
        wanted = list(method.backends)
    if not wanted or not set(wanted) <= set(able):
        raise UsageError(
            f"{name} cannot {'train' if training else 'run'} as asked on --device "
            f"{options.device}; valid --backends there: {', '.join(able) or 'none'}"
        )
    return wanted


def _labelled(checkpoints: Sequence[Checkpoint]) -> dict[str, Checkpoint | None]:
    """Label one method's checkpoints by their folders' names. A single one needs no label."""
    if len(checkpoints) < 2:
        return {"": checkpoints[0] if checkpoints else None}
    names = [one.name for one in checkpoints]
    return {
        one.name if names.count(one.name) == 1 else f"{one.name}-{one.digest[:6]}": one
        for one in checkpoints
    }


def _variants(
    method: Method[Any], start: Checkpoint | None, own: _Choices, options: PointOptions
) -> dict[str, tuple[Any, Any]]:
    """The model's and the training's settings for every combination of values, by label."""
    variants, types = {}, _types(method, options)
    stored = start.origin.settings if start else {}
    for values in _combinations(own):
        changes = {k: v for k, v in values.items() if k in setting_names(method.settings)}
        settings = make_settings(method.settings, stored | changes)
        training = None
        if options.phase == "train" and method.training is not None:
            rest = {key: value for key, value in values.items() if key not in changes}
            training = make_settings(
                method.training, (start.origin.training if start else {}) | rest
            )
        # From the converted values, so that "0.5" and "0.50" are one series.
        words = (
            f"{key}={value_label(key, value, types[key])}"
            for key, value in values.items()
            if not _restores(start, key, value)
        )
        variants[" ".join(words)] = settings, training
    return variants


def _restores(start: Checkpoint | None, key: str, value: object) -> bool:
    """Whether `value` is a private one, such as a folder, that the checkpoint was trained with."""
    stored = start.origin.settings.get(key) if start else None
    return is_withheld(stored) and stands_for(stored, value)


def _choices_for(
    start: Checkpoint | None, own: _Choices, checkpoints: Sequence[Checkpoint]
) -> _Choices:
    """Drop the private values that were given again only for checkpoints other than `start`."""
    kept = {
        key: [
            value
            for value in values
            if start is None
            or _restores(start, key, value)
            or not any(_restores(other, key, value) for other in checkpoints)
        ]
        for key, values in own.items()
    }
    return {key: values for key, values in kept.items() if values}


def _combinations(choices: _Choices) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def _as_typed(key: str, values: Sequence[Any], hint: Any) -> str:
    """Format values as they would follow `--set key=`, without their private parts."""
    labels = list(dict.fromkeys(value_label(key, value, hint) for value in values))
    if is_collection(hint) or all(re.fullmatch(r"[\w./…+-]+", label) for label in labels):
        return ",".join(labels)
    return json.dumps(labels, ensure_ascii=False)
