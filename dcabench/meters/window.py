"""Reading a set of energy sensors, first at idle and then over repeated passes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from dcabench.core.records import Energy, Reading
from dcabench.meters.clock import Clock
from dcabench.meters.sensor import Sensor, SensorError

MIN_WINDOW_S = 1.0

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class WindowLengths:
    settle_s: float  # for clocks to fall and thread pools to stop spinning
    idle_s: float
    window_s: float


class _Window:
    """One span of time. A sensor that fails drops out of it, and the others carry on."""

    def __init__(self, sensors: Mapping[str, Sensor], clock: Clock) -> None:
        self.joules: dict[str, float] = {}
        self.missing: dict[str, str] = {}
        self.elapsed_s = 0.0
        self._sensors = sensors
        self._clock = clock

    def measure(self, work: Callable[[], T]) -> T:
        interval_s = min(sensor.poll_s for sensor in self._sensors.values())
        self._each(lambda _, sensor: sensor.start())
        started = self._clock.now()
        # From a thread, since one pass can outlast a counter's range.
        with self._clock.every(interval_s, lambda: self._each(lambda _, sensor: sensor.poll())):
            result = work()
        self.elapsed_s = self._clock.now() - started
        self._each(lambda domain, sensor: self.joules.update({domain: sensor.stop()}))
        return result

    def watts(self, domain: str) -> float | None:
        return self.joules[domain] / self.elapsed_s if domain in self.joules else None

    def _each(self, action: Callable[[str, Sensor], object]) -> None:
        for domain, sensor in self._sensors.items():
            if domain not in self.missing:
                try:
                    action(domain, sensor)
                except SensorError as error:
                    self.missing[domain] = str(error)


def measure_window(
    run_pass: Callable[[], object],
    sensors: Mapping[str, Sensor],
    schedule: WindowLengths,
    clock: Clock,
) -> Energy:
    """Read one or more sensors, by domain. `run_pass` must wait for its device."""
    idle, busy = _Window(sensors, clock), _Window(sensors, clock)
    lag_s = max(sensor.lag_s for sensor in sensors.values())
    clock.sleep(max(schedule.settle_s, lag_s))
    idle.measure(lambda: clock.sleep(schedule.idle_s))
    _repeat(run_pass, lag_s, clock)  # until a lagging sensor has forgotten the idle spell
    passes = busy.measure(lambda: _repeat(run_pass, schedule.window_s, clock))

    if busy.elapsed_s < MIN_WINDOW_S:
        reason = f"window too short: {busy.elapsed_s:.3g} s, and {MIN_WINDOW_S:g} s is the least"
        return Energy(
            window_s=busy.elapsed_s, passes=passes, missing=dict.fromkeys(sensors, reason)
        )
    readings = {
        domain: Reading(source=sensors[domain].source, gross_j=joules, idle_w=idle.watts(domain))
        for domain, joules in busy.joules.items()
    }
    return Energy(window_s=busy.elapsed_s, passes=passes, readings=readings, missing=busy.missing)


def _repeat(run_pass: Callable[[], object], seconds: float, clock: Clock) -> int:
    deadline = clock.now() + seconds
    passes = 0
    while clock.now() < deadline:
        run_pass()
        passes += 1
    return passes
