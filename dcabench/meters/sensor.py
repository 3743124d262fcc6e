"""The interface of an energy sensor."""

from typing import Literal, Protocol

Source = Literal["nvml-counter", "nvml-power", "rapl"]

STALLED = "unsupported: the energy counter did not advance"


class SensorError(Exception):
    """A sensor has no reading. The message is stored and shown to the user, so it holds no path.

    It begins with "absent", "denied", "unsupported" or "window too short".
    """


class Sensor(Protocol):
    """An energy sensor. Each method may raise SensorError."""

    source: Source
    poll_s: float  # the longest safe gap between polls
    lag_s: float  # how far back a reading averages

    def start(self) -> None:
        """Open a window, forgetting the last one."""

    def poll(self) -> None:
        """Read the hardware during a window, so that no wrap or change of power is missed."""

    def stop(self) -> float:
        """Return the joules since `start`, always above zero."""
