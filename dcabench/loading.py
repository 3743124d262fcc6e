"""A method with its weights and data, loaded in this process, for `evaluate` and `link`."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from dcabench.arguments import find_device, method_key
from dcabench.checkpoints import Checkpoint, load_checkpoint
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Dataset, Method, Model, Runtime, Task
from dcabench.core.settings import make_settings
from dcabench.registry import load_method, load_task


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

    def runtime(self, backend: str | None, device: str, threads: int) -> Runtime:
        device, backends = find_device(device), self.method.backends
        able = [name for name, one in backends.items() if device.split(":")[0] in one.devices]
        backend = backend.strip().lower() if backend else self.method.fastest_backend
        if backend not in able:
            raise unknown(f"backend for {device}", backend, able)
        return Runtime(backend=backend, device=device, threads=threads)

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
    name, stored = method and method_key(method), None
    if checkpoint is not None:
        stored = load_checkpoint(Path(checkpoint).expanduser())
        if name and name != stored.origin.method:
            raise unknown("method for this checkpoint", name, [stored.origin.method])
        name = stored.method_name([name] if name else [])
    if not name:
        raise UsageError("no method; valid: --checkpoint DIR, or --method for one with no training")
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
