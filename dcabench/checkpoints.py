"""Trained models on disk: one safetensors file, with its settings in the header."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from dcabench.core.errors import InputError, UsageError
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import Dataset, Method, Model, Weights
from dcabench.core.migration import upgrade_settings
from dcabench.core.records import Scalar
from dcabench.core.settings import make_settings, separate, setting_types

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"
_KEY = "dcabench"
Header = TypeVar("Header")


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """A checkpoint's header: what was trained, how, and on which data."""

    format_version: int = FORMAT_VERSION
    task: str
    method: str
    settings: dict[str, Scalar]  # see `stored_settings`
    training: dict[str, Scalar]
    workload: str  # a name, never a path
    workload_hash: str
    fingerprint: list[float]  # see `Method.fingerprint`
    candidates: int
    documents: int | None = None
    seed: int
    initial_weights: str | None = None  # the digest of the checkpoint that training began from
    digests: dict[str, str] = field(default_factory=dict)  # see `method_digests`
    dev_metrics: dict[str, float] = field(default_factory=dict)
    dev_unknown: str = ""  # see `Tally.unknown`


@dataclass(frozen=True, slots=True)
class Checkpoint:
    name: str  # the folder's own name
    origin: Origin
    weights: Weights

    @property
    def digest(self) -> str:
        """A short hash that identifies the weights."""
        return hashlib.sha256(safetensors.numpy.save(self.weights)).hexdigest()[:16]

    def method_name(self, asked: Iterable[str] = ()) -> str:
        """Return the name of the method that was trained.

        A `module:Class` name must be among `asked`, so that a file alone cannot import code.
        """
        name = self.origin.method
        if ":" in name and name not in asked:
            raise UsageError(
                f"checkpoint {self.name!r} is of {name!r}, which is not installed; "
                "valid: name that method too, to allow its import"
            )
        return name

    def settings(self, method: Method[Any], changes: Mapping[str, object] | None = None) -> Any:
        given = separate(changes or {}, setting_types(method.settings))
        return make_settings(method.settings, {**self.origin.settings, **given})

    def check_data(self, method: Method[Any], data: Dataset) -> None:
        if not method.fits(self.origin.fingerprint, data):
            raise UsageError(
                f"checkpoint {self.name!r} was trained on other vectors, those of "
                f"{self.origin.workload} ({self.origin.workload_hash}); "
                "valid: that workload, one that extends it, or a checkpoint trained on this one"
            )

    def model(self, method: Method[Any], data: Dataset, settings: Any) -> Model:
        """Pair the weights with `settings`. Raise UsageError if they do not fit those or `data`."""
        self.check_data(method, data)
        needed = {(k, v.shape) for k, v in method.build(data, settings, 0).weights.items()}
        if differing := needed ^ {(k, v.shape) for k, v in self.weights.items()}:
            raise UsageError(
                f"the weights of checkpoint {self.name!r} do not fit these settings "
                f"({min(differing)[0]} differs); valid: settings that change no weight's shape"
            )
        return Model(settings, self.weights)


def save_checkpoint(folder: Path, origin: Origin, weights: Weights) -> None:
    write_tensors(folder / MODEL_FILE, origin, weights)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint from the folder that `train` wrote, or from its model file."""
    file = path if path.is_file() else path / MODEL_FILE
    if not file.is_file():
        raise InputError(path, f"not a checkpoint; expected a folder that holds {MODEL_FILE}")
    origin, weights = read_tensors(file, Origin)
    for name, value in weights.items():
        if value.dtype != np.float32 or not np.isfinite(value).all():
            raise InputError(file, f"damaged: {name} must hold finite float32 numbers")
    origin = replace(origin, settings=upgrade_settings(origin.method, origin.settings))
    return Checkpoint(file.absolute().parent.name, origin, weights)


def write_tensors(path: Path, header: object, tensors: Weights) -> None:
    metadata = {_KEY: msgspec.json.encode(header).decode()}
    # safetensors reads an array's memory as it lies.
    dense = {name: np.array(value, order="C") for name, value in tensors.items()}
    write_atomically(path, safetensors.numpy.save(dense, metadata))


class _Version(msgspec.Struct):
    format_version: int


def read_tensors(path: Path, kind: type[Header]) -> tuple[Header, Weights]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise InputError(path, "a safetensors file, but not one that dcabench wrote")
            version = msgspec.json.decode(text, type=_Version).format_version
            if version > FORMAT_VERSION:
                newer = f"format {version} is newer than this dcabench's {FORMAT_VERSION}; upgrade"
                raise InputError(path, newer)
            names = file.keys()
            return msgspec.json.decode(text, type=kind), {k: file.get_tensor(k) for k in names}
    except (safetensors.SafetensorError, msgspec.DecodeError, TypeError) as error:
        raise InputError(path, f"damaged: {error}") from None
