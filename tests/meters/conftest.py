"""Made-up hardware: a clock, a powercap tree, torch.cuda and the NVIDIA driver."""

import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pynvml
import pytest

from dcabench.meters.clock import Clock

UUID = "0a1b2c3d-0000-1111-2222-333344445555"


class FakeClock(Clock):
    """Moves only when told to. Keeps count of the joules that a load of `watts` has drawn."""

    IDLE_W = 10
    BUSY_W = 50

    def __init__(self):
        self.ms = self.millijoules = 0
        self.watts = self.IDLE_W
        self.history = {}  # millijoules, by millisecond
        self.on_tick = []  # called every 50 ms
        self._periodic = None

    def now(self):
        return self.ms / 1000

    def sleep(self, seconds):
        self._advance(seconds, self.IDLE_W)

    def work(self, seconds):
        self._advance(seconds, self.BUSY_W)

    def _advance(self, seconds, watts):
        self.watts = watts
        for _ in range(round(seconds * 1000)):
            self.ms += 1
            self.millijoules += watts
            self.history[self.ms] = self.millijoules
            if self.ms % 50 == 0:
                for listener in self.on_tick:
                    listener()
            if self._periodic:
                started_ms, interval_ms, action = self._periodic
                if (self.ms - started_ms) % interval_ms == 0:
                    action()

    @contextmanager
    def every(self, interval_s, action):
        action()
        self._periodic = (self.ms, round(interval_s * 1000), action)
        yield
        self._periodic = None


class Powercap:
    def __init__(self, root, clock):
        self.root = root
        self._clock = clock

    def add(self, zone_id, name, *, share=1.0, range_uj=10**12):
        """Add a zone that draws a share of the clock's load."""
        zone = self.root / zone_id
        zone.mkdir(parents=True)
        (zone / "name").write_text(f"{name}\n")
        (zone / "max_energy_range_uj").write_text(f"{range_uj}\n")

        def update():
            energy_uj = round(self._clock.millijoules * 1000 * share) % range_uj
            (zone / "energy_uj").write_text(f"{energy_uj}\n")

        update()
        self._clock.on_tick.append(update)
        return zone


class Driver:
    """Answers in place of libnvidia-ml. Tests swap single answers."""

    uuid = UUID

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.sessions = 0

    def answer(self, name, function):
        self._monkeypatch.setattr(pynvml, name, function)

    def replay(self, name, *readings):
        """Give the readings in turn, and the last one from then on. Errors are raised."""
        queue = list(readings)

        def next_reading(*_):
            reading = queue.pop(0) if len(queue) > 1 else queue[0]
            if isinstance(reading, Exception):
                raise reading
            return reading

        self.answer(name, next_reading)

    def fail(self, name, code=pynvml.NVML_ERROR_NOT_SUPPORTED):
        self.replay(name, pynvml.NVMLError(code))

    def know(self, known_uuid):
        def by_uuid(uuid):
            if uuid != known_uuid:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
            return "handle"

        self.answer("nvmlDeviceGetHandleByUUID", by_uuid)

    def list_processes(self, *listings, kind="Compute"):
        self.replay(
            f"nvmlDeviceGet{kind}RunningProcesses",
            *(
                [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in listing.items()]
                for listing in listings
            ),
        )

    def count_energy(self, clock, period_ms=100, phase_ms=0):
        """A counter that shows the energy up to its latest tick."""

        def counter(_):
            return 7_000_000 + clock.history.get(clock.ms - (clock.ms - phase_ms) % period_ms, 0)

        self.answer("nvmlDeviceGetTotalEnergyConsumption", counter)

    def init(self):
        self.sessions += 1

    def shutdown(self):
        self.sessions -= 1


class FakeCuda:
    """A caching allocator and a queue of work, on cuda:1 only."""

    def __init__(self, clock):
        self._clock = clock
        self.queued_s = 0
        self.allocated = self.reserved = self.peak_allocated = self.peak_reserved = 0

    def allocate(self, size):
        self.allocated += size
        self.reserved = max(self.reserved, self._blocks())
        self.peak_allocated = max(self.peak_allocated, self.allocated)
        self.peak_reserved = max(self.peak_reserved, self.reserved)

    def _blocks(self):
        return -(-self.allocated // 1000) * 1000

    def empty_cache(self):
        self.reserved = self._blocks()

    def synchronize(self, device):
        assert device == "cuda:1"
        if self.queued_s:
            self._clock.work(self.queued_s)
        self.queued_s = 0

    def reset_peak_memory_stats(self, device):
        assert device == "cuda:1"
        self.peak_allocated, self.peak_reserved = self.allocated, self.reserved

    def get_device_properties(self, device):
        return {"cuda:1": SimpleNamespace(uuid=UUID)}[device]

    def memory_allocated(self, device):
        return {"cuda:1": self.allocated}[device]

    def memory_reserved(self, device):
        return {"cuda:1": self.reserved}[device]

    def max_memory_allocated(self, device):
        return {"cuda:1": self.peak_allocated}[device]

    def max_memory_reserved(self, device):
        return {"cuda:1": self.peak_reserved}[device]


@pytest.fixture(autouse=True)
def no_moved_powercap(monkeypatch):
    monkeypatch.delenv("DCABENCH_POWERCAP", raising=False)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def powercap(tmp_path, clock):
    return Powercap(tmp_path / "powercap", clock)


@pytest.fixture
def cuda(monkeypatch, clock):
    fake = FakeCuda(clock)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=fake))
    return fake


@pytest.fixture
def driver(monkeypatch, clock, cuda):
    """A healthy card that only this process uses."""
    fake = Driver(monkeypatch)
    fake.answer("nvmlInit", fake.init)
    fake.answer("nvmlShutdown", fake.shutdown)
    fake.know(f"GPU-{UUID}")
    fake.fail("nvmlDeviceGetMigMode")
    fake.count_energy(clock)
    fake.replay("nvmlDeviceGetEnforcedPowerLimit", 350_000)
    fake.replay("nvmlSystemGetDriverVersion", "580.1.2")
    fake.answer("nvmlDeviceGetPowerUsage", lambda _: clock.watts * 1000)
    fake.replay("nvmlDeviceGetMemoryInfo", SimpleNamespace(used=90_000))
    fake.list_processes({os.getpid(): 60_000})
    fake.list_processes({}, kind="Graphics")
    return fake
