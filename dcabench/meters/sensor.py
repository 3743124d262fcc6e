"""What an energy window asks of a sensor."""

from typing import Literal, Protocol

Source = Literal["nvml-counter", "nvml-power", "rapl"]

STALLED = "unsupported: the energy counter did not advance"


class SensorError(Exception):
    """There is no reading. The message is stored and shown to the user, so it holds no path.

    It begins with "absent", "denied", "unsupported" or "window too short".
    """


class Sensor(Protocol):
    """Each method may raise SensorError."""

    source: Source
    poll_s: float  # the longest safe gap between polls
    lag_s: float  # how far back a reading averages

    def start(self) -> None:
        """Open a window, forgetting the last one."""

    def poll(self) -> None:
        """Keep up with the hardware during a window."""

    def stop(self) -> float:
        """Return the joules since `start`, always above zero."""
