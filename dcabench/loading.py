"""A method with its weights, chosen by `--checkpoint` or `--method` and loaded in this process."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from dcabench.checkpoints import Checkpoint, load_checkpoint
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import DICTIONARY, Dataset, Method, Model, Runtime, Task
from dcabench.core.options import (
    MOST_CANDIDATES,
    Options,
    assignments,
    cannot_read,
    detector_name,
    device_name,
    input_for_detector,
    method_name,
    option,
    path,
    whole,
    word,
)
from dcabench.core.settings import make_settings, separate, setting_names, setting_types
from dcabench.meters.device import find_device
from dcabench.registry import load_method, load_task


def device_option() -> Any:
    return option("cpu", "cpu, cuda, cuda:N or auto", parse=device_name, metavar="DEVICE")


def threads_option() -> Any:
    return option(1, "CPU threads", parse=whole(1, 1024), metavar="N")


def settings_option(help: str) -> Any:
    return option(None, help, parse=assignments, metavar="KEY=VALUE", form="list", flags=("--set",))


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """How models are run in this process."""

    settings: Mapping[str, object] | None = settings_option(
        "change a setting that no weight's shape depends on"
    )
    backend: str | None = option(None, "default: tuned", parse=word, metavar="NAME")
    candidates: int | None = option(
        None,
        "per mention (default: as in training, or else the task's usual number)",
        parse=whole(1, MOST_CANDIDATES),
        metavar="N",
    )
    detector: str | None = option(
        None,
        "finds mentions in raw text: dictionary (default), a Hugging Face token classifier or "
        "module:Class",
        parse=detector_name,
        metavar="NAME",
    )
    device: str = device_option()
    threads: int = threads_option()


@dataclass(frozen=True, kw_only=True)
class ModelOptions(RunOptions):
    """The options of the commands that run one model."""

    checkpoint: Path | None = option(None, "a folder that train wrote", parse=path, metavar="DIR")
    method: str | None = option(
        None, "a method that needs no training, or module:Class", parse=method_name, metavar="NAME"
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class ChosenMethod:
    name: str
    method: Method[Any]
    task: Task
    settings: Any
    checkpoint: Checkpoint | None

    @property
    def usual_candidates(self) -> int:
        return self.checkpoint.origin.candidates if self.checkpoint else self.task.usual_candidates

    def runtime(
        self,
        backend: str | None,
        device: str,
        threads: int,
        start: str | None = None,
        detector: str | None = None,
    ) -> Runtime:
        """`start` is `--input`. By default it is the first that the method can read."""
        kinds = self.method.input_kinds(self.settings)
        start = input_for_detector(start) if detector else start or kinds[0]
        if start not in kinds:
            raise cannot_read(self.name, kinds)
        device, backends = find_device(device_name(device, "--device"))[0], self.method.backends
        able = [name for name, one in backends.items() if device.split(":")[0] in one.devices]
        backend = backend.strip().lower() if backend else self.method.fastest_backend
        if backend not in able:
            raise unknown(f"backend for {device}", backend, able)
        return Runtime(
            backend=backend,
            device=device,
            threads=threads,
            input=start,
            detector=detector or DICTIONARY,
        )

    def model(self, data: Dataset) -> Model:
        if self.checkpoint is None:
            return self.method.build(data, self.settings, 0)
        return self.checkpoint.model(self.method, data, self.settings)


def choose_method(
    checkpoint: str | PathLike[str] | None,
    method: str | None,
    changes: Mapping[str, object] | None,
    *,
    untrained: bool = False,
) -> ChosenMethod:
    """Find the method and settings that a checkpoint or a name asks for, without loading data.

    A method that needs training must come with a checkpoint, unless `untrained` is true.
    """
    name, stored = method and method_name(method, "--method"), None
    if checkpoint is not None:
        stored = load_checkpoint(Path(checkpoint).expanduser())
        if name and name != stored.origin.method:
            raise unknown("method for this checkpoint", name, [stored.origin.method])
        name = stored.method_name([name] if name else [])
    if not name:
        raise UsageError("no method; valid: --checkpoint DIR, or --method for one with no training")
    return _with_settings(name, stored, changes, untrained=untrained)


def choose_methods(
    asked: Mapping[int, Path | str], changes: Mapping[str, object] | None
) -> dict[int, ChosenMethod]:
    """Choose several, by their places among the flags. Each takes the `changes` that it knows.

    The name of a checkpoint's method only allows its import, and is left out.
    """
    names = {place: value for place, value in asked.items() if isinstance(value, str)}
    stored = {at: load_checkpoint(value) for at, value in asked.items() if isinstance(value, Path)}
    trained = {place: one.method_name(names.values()) for place, one in stored.items()}
    names = {place: name for place, name in names.items() if name not in trained.values()} | trained
    kinds = {place: load_method(name).settings for place, name in names.items()}
    changes = separate(changes or {}, valid := setting_types(*kinds.values()))
    if strange := [key for key in changes if key not in valid]:
        raise unknown("setting", strange[0], valid or ["none for these methods"])
    chosen = {}
    for place, name in names.items():
        own = {key: value for key, value in changes.items() if key in setting_names(kinds[place])}
        chosen[place] = _with_settings(name, stored.get(place), own)
    return chosen


def check_detector(detector: str | None, methods: Iterable[ChosenMethod]) -> None:
    """Refuse a `--detector` that nothing would run, lest the answers be taken for its own."""
    if detector and all(one.method.finds_mentions(one.settings) for one in methods):
        raise UsageError(
            "--detector is for a linker that does not find its own mentions; "
            "valid: leave it out or, for command, http and nif, add --set annotates=false"
        )


def _with_settings(
    name: str,
    stored: Checkpoint | None,
    changes: Mapping[str, object] | None,
    *,
    untrained: bool = False,
) -> ChosenMethod:
    found = load_method(name)
    if stored is not None:
        settings = stored.settings(found, changes)
    elif (
        found.needs_training(settings := make_settings(found.settings, changes or {}))
        and not untrained
    ):
        raise UsageError(f"{name} needs training; valid: --checkpoint DIR, which train writes")
    task = load_task(found.task)
    return ChosenMethod(name=name, method=found, task=task, settings=settings, checkpoint=stored)
