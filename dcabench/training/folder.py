"""A checkpoint's folder while it is being trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import msgspec

from dcabench import checkpoints
from dcabench.checkpoints import MODEL_FILE, Origin
from dcabench.core.errors import InputError
from dcabench.core.files import write_atomically
from dcabench.training.loop import Check, State

_STATE_FILE, _LOG_FILE, _LOCK_FILE = "resume.safetensors", "log.jsonl", ".lock"
_PARTS = ("weights", "moments", "best_weights")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(folder / _LOCK_FILE, blocking=False):
            yield
    except filelock.Timeout:
        raise InputError(folder, "another process is training here") from None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Header:
    format_version: int = checkpoints.FORMAT_VERSION
    origin: Origin
    checks: list[Check]


@dataclass(frozen=True, slots=True)
class TrainingFolder:
    path: Path
    origin: Origin

    @contextmanager
    def claimed(self) -> Iterator[None]:
        names = {path.name for path in self.path.glob("[!.]*")}
        if self.path.is_file() or (names and not names & {_STATE_FILE, MODEL_FILE}):
            raise InputError(self.path, "holds other files; valid for --out: an empty folder")
        with sole_writer(self.path):
            yield

    def finished(self) -> bool:
        if not (self.path / MODEL_FILE).exists():
            return False
        self._refuse_another(checkpoints.load_checkpoint(self.path).origin)
        return True

    def resume(self) -> State | None:
        if not (self.path / _STATE_FILE).exists():
            return None
        header, tensors = checkpoints.read_tensors(self.path / _STATE_FILE, _Header)
        self._refuse_another(header.origin)
        parts: dict[str, Any] = {part: {} for part in _PARTS}
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = value
        return State(checks=header.checks, **parts)

    def save(self, state: State) -> None:
        tensors = {f"{p}/{name}": one for p in _PARTS for name, one in getattr(state, p).items()}
        header = _Header(origin=self.origin, checks=state.checks)
        checkpoints.write_tensors(self.path / _STATE_FILE, header, tensors)
        write_atomically(self.path / _LOG_FILE, msgspec.json.Encoder().encode_lines(state.checks))

    def finish(self, state: State) -> None:
        """Write the model file. Only now, so that a half-trained model cannot pass for it."""
        assert state.best is not None
        origin = replace(
            self.origin, dev_metrics=state.best.metrics, dev_unknown=state.best.unknown
        )
        checkpoints.save_checkpoint(self.path, origin, state.best_weights)
        (self.path / _STATE_FILE).unlink()

    def _refuse_another(self, stored: Origin) -> None:
        was, now = _flat(stored), _flat(self.origin)
        changes = [
            f"{key} was {was[key]}, now {now.get(key)}" for key in was if was[key] != now.get(key)
        ]
        if changes:
            problem = f"holds another training ({'; '.join(changes[:3])}); valid: a new --out"
            raise InputError(self.path, problem)


def _flat(origin: Origin) -> dict[str, object]:
    fields = asdict(origin)
    del (
        fields["dev_metrics"],
        fields["dev_unknown"],
        fields["fingerprint"],
        fields["format_version"],
    )
    settings, training = fields.pop("settings"), fields.pop("training")
    return {**fields, **settings, **training}
