"""The NVIDIA driver's view of a card: its energy, memory and processes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pynvml

from dcabench.meters.clock import Clock
from dcabench.meters.sensors import STALLED, Sensor, SensorError, Source

_MIG = "unsupported: a MIG slice has no reading of its own"
_MIN_POWER_GAP_S = 0.05  # faster polling can yield zeros or spurious errors
_TICK_POLL_S, _LONGEST_TICK_S = 0.002, 1.0
_ABSENT = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
    pynvml.NVML_ERROR_NOT_FOUND,
    pynvml.NVML_ERROR_GPU_IS_LOST,
}


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    """Call NVML, and turn its errors into SensorError. Any call may fail on some card."""
    try:
        return function(*arguments)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
            kind = "denied"
        else:
            kind = "absent" if error.value in _ABSENT else "unsupported"
        raise SensorError(f'{kind}: NVML reports "{error}"') from error
    except pynvml.NVMLLibraryMismatchError as error:  # not an NVMLError
        raise SensorError("unsupported: the driver is too old for this nvidia-ml-py") from error


class EnergyCounter:
    """A GPU's own energy counter, on Volta and later.

    It ticks only about every 100 ms, so `start` and `stop` each wait for a tick.
    """

    source: Source = "nvml-counter"
    poll_s = 1.0
    lag_s = 0.0

    def __init__(self, handle: object, clock: Clock) -> None:
        self._handle, self._clock = handle, clock
        self.start()  # the counter is only known to work once it has ticked

    def start(self) -> None:
        self._start_mj = self._next_tick_mj()

    def poll(self) -> None:
        """Nothing to do: 64 bits of millijoules do not wrap."""

    def stop(self) -> float:
        used_mj = self._next_tick_mj() - self._start_mj
        if used_mj <= 0:  # the driver was reloaded
            raise SensorError(STALLED)
        return used_mj / 1e3

    def _next_tick_mj(self) -> int:
        before, deadline = self._read_mj(), self._clock.now() + _LONGEST_TICK_S
        while self._clock.now() < deadline:
            self._clock.sleep(_TICK_POLL_S)
            with suppress(SensorError):  # fast polling can yield zeros or spurious errors
                if (now := self._read_mj()) > before:
                    return now
        raise SensorError(STALLED)

    def _read_mj(self) -> int:
        return int(_call(pynvml.nvmlDeviceGetTotalEnergyConsumption, self._handle))


class PowerIntegral:
    """Polled power, integrated by the trapezoid rule."""

    source: Source = "nvml-power"
    poll_s = 0.1
    lag_s = 1.0  # most cards since Ampere report a mean over the last second

    def __init__(self, handle: object, now: Callable[[], float]) -> None:
        self._handle = handle
        self._now = now
        self._read_at = -float("inf")
        self._watts = 0.0
        self.start()

    def start(self) -> None:
        self._joules = 0.0
        self._last = self._sample()

    def poll(self) -> None:
        before_s, before_w = self._last
        now_s, now_w = self._last = self._sample()
        self._joules += (before_w + now_w) / 2 * (now_s - before_s)

    def stop(self) -> float:
        self.poll()
        return self._joules

    def _sample(self) -> tuple[float, float]:
        now = self._now()
        if now - self._read_at >= _MIN_POWER_GAP_S:  # a window's edge can fall just after a poll
            milliwatts = _call(pynvml.nvmlDeviceGetPowerUsage, self._handle)
            if not milliwatts:
                raise SensorError("unsupported: the card reports no power")
            self._read_at, self._watts = now, milliwatts / 1e3
        return now, self._watts


class Card:
    """One whole GPU. Figures that the driver will not give are None."""

    def __init__(self, handle: object) -> None:
        self.handle = handle

    def energy_sensor(self, clock: Clock) -> Sensor:
        try:
            return EnergyCounter(self.handle, clock)
        except SensorError:
            return PowerIntegral(self.handle, clock.now)

    def power_limit_w(self) -> float | None:
        with suppress(SensorError):
            return float(_call(pynvml.nvmlDeviceGetEnforcedPowerLimit, self.handle)) / 1e3
        return None

    def used_bytes(self) -> int | None:
        with suppress(SensorError):
            return int(_call(pynvml.nvmlDeviceGetMemoryInfo, self.handle).used)
        return None

    def processes(self) -> dict[int, int | None]:
        """Return the bytes in use by pid. Empty if the driver will not say."""
        try:
            found = _call(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle)
        except SensorError:
            return {}
        with suppress(SensorError):  # a desktop draws power too
            found = _call(pynvml.nvmlDeviceGetGraphicsRunningProcesses, self.handle) + found
        return {process.pid: process.usedGpuMemory for process in found}


@contextmanager
def open_card(device: str) -> Iterator[Card]:
    """Open the card behind a CUDA device, or raise SensorError."""
    import torch

    # By UUID, because NVML's numbering is not CUDA's. torch gives it without NVML's prefix.
    uuid = str(torch.cuda.get_device_properties(device).uuid)
    with _session():
        yield Card(_whole_card(uuid.removeprefix("GPU-").removeprefix("MIG-")))


def driver_version() -> str | None:
    with suppress(SensorError), _session():
        return str(_call(pynvml.nvmlSystemGetDriverVersion))
    return None


def used_memory(device: str) -> tuple[int | None, int | None]:
    """Return the bytes in use by this process, and on the whole card."""
    with suppress(SensorError), open_card(device) as card:
        return card.processes().get(os.getpid()), card.used_bytes()
    return None, None


@contextmanager
def _session() -> Iterator[None]:
    _call(pynvml.nvmlInit)
    try:
        yield
    finally:
        with suppress(SensorError):
            _call(pynvml.nvmlShutdown)


def _whole_card(uuid: str) -> object:
    """Return a GPU's NVML handle. Refuse a MIG slice, under its own UUID or its parent's."""
    try:
        handle = _call(pynvml.nvmlDeviceGetHandleByUUID, f"GPU-{uuid}")
    except SensorError as not_a_card:
        try:
            _call(pynvml.nvmlDeviceGetHandleByUUID, f"MIG-{uuid}")
        except SensorError:
            raise not_a_card from None
        raise SensorError(_MIG) from None
    try:
        mode, _pending = _call(pynvml.nvmlDeviceGetMigMode, handle)
    except SensorError:  # as on every card without MIG
        return handle
    if mode == pynvml.NVML_DEVICE_MIG_ENABLE:
        raise SensorError(_MIG)
    return handle
