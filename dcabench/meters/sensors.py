"""Energy sensors: their interface, and the CPU's RAPL counters. The GPU's are in `nvml`."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

Source = Literal["nvml-counter", "nvml-power", "rapl"]

STALLED = "unsupported: the energy counter did not advance"
POWERCAP = Path("/sys/class/powercap")
POWERCAP_VARIABLE = "DCABENCH_POWERCAP"  # names another place, such as a bind mount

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
        """Open a window, forgetting the last one. A coarse counter waits for its next tick."""

    def poll(self) -> None:
        """Read the hardware during a window, so that no wrap or change of power is missed."""

    def stop(self) -> float:
        """Return the joules since `start`, always above zero. It may wait as `start` does."""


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
    name, moved = ZONE_NAMES[domain], os.environ.get(POWERCAP_VARIABLE)
    folder = Path(moved).expanduser() if moved else powercap
    # intel-rapl-mmio repeats intel-rapl (which AMD uses too), so it serves only in its absence.
    for driver in ("intel-rapl", "intel-rapl-mmio"):
        zones = _zones(folder, driver)
        # Numbers mean nothing: ":1" may be a socket or psys.
        if chosen := [zone for zone in zones if _read(zone / "name").split("-")[0] == name]:
            return RaplSensor(chosen)
    # Docker hides /sys/devices/virtual/powercap, which leaves the links to it dangling.
    if any(map(_is_dangling, _zones(folder, "intel-rapl"))):
        raise SensorError(
            f"denied: the container masks RAPL; bind it elsewhere and set {POWERCAP_VARIABLE}"
        )
    place = f"the folder in {POWERCAP_VARIABLE} has" if moved else "this machine exposes"
    raise SensorError(f"absent: {place} no RAPL {name} counter")


def _zones(folder: Path, driver: str) -> list[Path]:
    """A driver's zones and subzones, once each.

    The class folder lists them all side by side. A mount of the devices nests them.
    """
    found: dict[str, Path] = {}
    with suppress(OSError):  # a folder that may not be read
        for parent in (folder, folder / driver):
            for pattern in (f"{driver}:*", f"{driver}:*/{driver}:*"):
                found = {zone.name: zone for zone in parent.glob(pattern)} | found
    return [found[name] for name in sorted(found)]


def _is_dangling(zone: Path) -> bool:
    return os.path.islink(zone) and not os.path.exists(zone)  # noqa: PTH110, PTH114 (never raise)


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
    top_name = ":".join(zone.name.split(":")[:2])
    top = zone.parent if zone.parent.name == top_name else zone.with_name(top_name)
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
