"""Methods whose time or memory is known beforehand. They are plug-ins like any other."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numba
import numpy as np
import torch

from dcabench.core.interfaces import REFERENCE, Backend, Dataset, Method, Model, Runtime
from dcabench.core.settings import Count


def _chain(steps: int) -> int:
    """Each step needs the one before, so the time is the same for every step."""
    state = 1
    for _ in range(steps):
        state = state * 6364136223846793005 + 1
        state ^= state >> 29
    return state


def _filled(size: int) -> Any:
    return np.ones(size, np.uint8)


chain = cast(Callable[[int], int], numba.njit("int64(int64)")(_chain))
_filled_by_numba = numba.njit("uint8[::1](int64)")(_filled)


@dataclass(frozen=True, slots=True)
class Duration:
    microseconds: Count = 1000


@dataclass(frozen=True, slots=True)
class Length:
    kilosteps: Count = 1000


@dataclass(frozen=True, slots=True)
class Size:
    library: Literal["torch", "numpy", "numba"] = "numpy"
    kib: Count = 1024


def spin(settings: Duration) -> None:
    end = time.perf_counter() + settings.microseconds / 1e6
    while time.perf_counter() < end:
        pass


def compute(settings: Length) -> None:
    chain(settings.kilosteps * 1000)


def allocate(settings: Size) -> None:
    """Fill a buffer and drop it at once, which a sampling meter would miss."""
    size = settings.kib * 1024
    if settings.library == "torch":
        torch.ones(size, dtype=torch.uint8)
    else:
        (_filled if settings.library == "numpy" else _filled_by_numba)(size)


class _Known(Method[Dataset]):
    """Does the same for every document, whatever it holds."""

    task = "linking"

    def build(self, data: Dataset, settings: Any, seed: int) -> Model:
        return Model(settings, {})

    def load(
        self, model: Model, data: Dataset, runtime: Runtime
    ) -> Callable[[Sequence[Any]], object]:
        work = self.backends[runtime.backend].resolve()
        return lambda documents: [work(model.settings) for _ in documents]

    def needs_training(self, settings: Any) -> bool:
        return True  # so that nothing tries to score it


class Spin(_Known):
    settings = Duration
    backends: ClassVar = {REFERENCE: Backend("calibration.known_costs:spin")}


class Compute(_Known):
    settings = Length
    backends: ClassVar = {REFERENCE: Backend("calibration.known_costs:compute")}


class Allocate(_Known):
    settings = Size
    backends: ClassVar = {REFERENCE: Backend("calibration.known_costs:allocate")}
