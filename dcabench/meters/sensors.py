"""Energy sensors: their interface, and the CPU's RAPL counters. The GPU's are in `nvml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

Source = Literal["nvml-counter", "nvml-power", "rapl"]

STALLED = "unsupported: the energy counter did not advance"
POWERCAP = Path("/sys/class/powercap")

# Never added together: psys contains the packages, and a package contains core and uncore.
ZONE_NAMES = {"cpu": "package", "dram": "dram", "psys": "psys"}  # by domain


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


@dataclass(slots=True)
class _Counter:
    zone: Path
    last_uj: int
    total_uj: int = 0

    def advance(self) -> None:
        now_uj = _energy_uj(self.zone)
        step_uj = now_uj - self.last_uj
        if step_uj < 0:
            step_uj += self._range_uj()
        self.total_uj += step_uj
        self.last_uj = now_uj

    def _range_uj(self) -> int:
        text = _read(self.zone / "max_energy_range_uj")
        if not text.isdecimal() or int(text) < self.last_uj:
            raise SensorError("unsupported: the RAPL counter wrapped and its range is unreadable")
        return int(text)


class RaplSensor:
    """RAPL energy of one domain, summed over the sockets. If any socket fails, so does the sum."""

    source: Source = "rapl"
    poll_s = 1.0  # a counter can wrap once a minute
    lag_s = 0.0

    def __init__(self, zones: list[Path]) -> None:
        self._zones = zones
        self.start()  # a zone is only known to work once it has been read

    def start(self) -> None:
        self._counters = [_Counter(zone, _energy_uj(zone)) for zone in _distinct(self._zones)]

    def poll(self) -> None:
        for counter in self._counters:
            counter.advance()

    def stop(self) -> float:
        self.poll()
        if not all(counter.total_uj for counter in self._counters):
            raise SensorError(STALLED)
        return sum(counter.total_uj for counter in self._counters) / 1e6


def open_rapl(domain: str, powercap: Path = POWERCAP) -> Sensor:
    """Open "cpu", "dram" or "psys", or raise SensorError."""
    name = ZONE_NAMES[domain]
    # intel-rapl-mmio repeats intel-rapl (which AMD uses too), so it serves only in its absence.
    for driver in ("intel-rapl", "intel-rapl-mmio"):
        # Nested zones are listed here as well. Numbers mean nothing: ":1" may be a socket or psys.
        zones = sorted(powercap.glob(f"{driver}:*"))
        if chosen := [zone for zone in zones if _read(zone / "name").split("-")[0] == name]:
            return RaplSensor(chosen)
    raise SensorError(f"absent: this machine exposes no RAPL {name} counter")


def _distinct(zones: list[Path]) -> list[Path]:
    """Drop duplicate zones: on some AMD machines each die repeats its socket's counter."""
    kept: list[Path] = []
    for zone in zones:
        socket = _socket_of_die(zone)
        if not any(
            socket and socket == _socket_of_die(one) and _mirrors(zone, one) for one in kept
        ):
            kept.append(zone)
    return kept


def _socket_of_die(zone: Path) -> str:
    """The socket of a die's zone or subzone, as "package-0" for "package-0-die-3", or else ""."""
    top = zone.with_name(":".join(zone.name.split(":")[:2]))
    socket, die, _ = _read(top / "name").partition("-die-")
    return socket if die else ""


def _mirrors(zone: Path, other: Path) -> bool:
    # The counter runs while we read, so equal means between two readings of the other.
    before, own, after = _energy_uj(other), _energy_uj(zone), _energy_uj(other)
    return before <= own <= after if before <= after else own >= before or own <= after


def _energy_uj(zone: Path) -> int:
    try:
        return int((zone / "energy_uj").read_text())
    except PermissionError:
        raise SensorError("denied: no permission to read RAPL's energy_uj files") from None
    except (OSError, ValueError):
        raise SensorError("unsupported: the RAPL counter could not be read") from None


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""
