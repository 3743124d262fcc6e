import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.records import Reading
from dcabench.meters.energy import WindowLengths, measure_energy, measure_window
from dcabench.meters.sensors import RaplSensor, open_rapl


@pytest.fixture
def measure(clock, powercap):
    def run(run_pass=lambda: clock.work(0.4)):
        return measure_energy(run_pass, "cpu", quick=False, powercap=powercap.root, clock=clock)

    return run


def joules(energy):
    return {domain: reading.gross_j for domain, reading in energy.readings.items()}


def test_whole_passes_fill_the_window_after_a_short_idle_reading(measure, powercap, clock):
    powercap.add("intel-rapl:0", "package-0")
    energy = measure()
    assert (energy.passes, energy.window_s) == (3, pytest.approx(1.2))
    assert energy.readings == {"cpu": Reading(source="rapl", gross_j=60, idle_w=pytest.approx(10))}
    assert set(energy.missing) == {"dram", "psys"}
    assert energy.gpu_sharing is None
    assert clock.now() == pytest.approx(1.4)


def test_each_joule_is_counted_once(measure, powercap):
    powercap.add("intel-rapl:0", "package-0")
    powercap.add("intel-rapl:0:0", "core", share=0.7)
    powercap.add("intel-rapl:0:1", "dram", share=0.1)
    powercap.add("intel-rapl:1", "psys", share=3)
    powercap.add("intel-rapl:2", "package-1", share=0.5)
    powercap.add("intel-rapl:2:0", "dram", share=0.2)
    powercap.add("intel-rapl-mmio:0", "package-0")
    powercap.add("intel-rapl-mmio:0:0", "dram", share=0.1)
    assert joules(measure()) == {"cpu": 90, "dram": 18, "psys": 180}


def test_mmio_serves_when_it_is_alone(measure, powercap):
    powercap.add("intel-rapl-mmio:0", "package-0")
    assert joules(measure()) == {"cpu": 60}


def test_a_counter_may_wrap_many_times_within_one_pass(measure, powercap, clock):
    powercap.add("intel-rapl:0", "package-0", range_uj=70_000_000)
    assert joules(measure(lambda: clock.work(6))) == {"cpu": 300}


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.data(), st.integers(2, 2**48))
def test_wraparound_loses_nothing(data, range_uj):
    value = data.draw(st.integers(0, range_uj - 1))
    steps = data.draw(st.lists(st.integers(1, range_uj - 1), min_size=1, max_size=6))
    with tempfile.TemporaryDirectory() as folder:
        zone = Path(folder)
        (zone / "max_energy_range_uj").write_text(str(range_uj))
        (zone / "energy_uj").write_text(str(value))
        sensor = RaplSensor([zone])
        for step in steps:
            value = (value + step) % range_uj
            (zone / "energy_uj").write_text(str(value))
            sensor.poll()
        assert sensor.stop() == sum(steps) / 1e6


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_text("0\n")])
def test_an_unreadable_range_loses_only_the_counter_that_wrapped(measure, powercap, spoil):
    spoil(powercap.add("intel-rapl:0", "package-0", range_uj=55_000_000) / "max_energy_range_uj")
    spoil(powercap.add("intel-rapl:1", "psys") / "max_energy_range_uj")
    energy = measure()
    assert joules(energy) == {"psys": 60}
    assert energy.missing["cpu"].startswith("unsupported: the RAPL counter wrapped")


def test_one_stalled_socket_spoils_the_sum(measure, powercap):
    powercap.add("intel-rapl:0", "package-0")
    powercap.add("intel-rapl:1", "package-1", share=0)
    energy = measure()
    assert energy.readings == {}
    assert energy.missing["cpu"] == "unsupported: the energy counter did not advance"


def test_a_sensor_that_fails_once_in_the_window_loses_only_its_reading(measure, powercap, clock):
    zone = powercap.add("intel-rapl:0", "package-0")
    powercap.add("intel-rapl:1", "psys")
    clock.on_tick.append(lambda: clock.ms == 1200 and (zone / "energy_uj").unlink())
    energy = measure()
    assert joules(energy) == {"psys": 60}
    assert energy.missing["cpu"] == "unsupported: the RAPL counter could not be read"


def test_without_a_sensor_nothing_runs(measure, powercap, clock):
    energy = measure()
    assert (energy.readings, energy.window_s, energy.passes, clock.now()) == ({}, None, 0, 0)
    assert list(energy.missing) == ["cpu", "dram", "psys"]
    assert all(why.startswith("absent") and "/" not in why for why in energy.missing.values())


def test_denied(powercap, monkeypatch):
    powercap.add("intel-rapl:0", "package-0")
    read_text = Path.read_text

    def guarded(path):  # chmod would not stop root
        if path.name == "energy_uj":
            raise PermissionError(13, "Permission denied", str(path))
        return read_text(path)

    monkeypatch.setattr(Path, "read_text", guarded)
    reason = measure_energy(list, "cpu", quick=True, powercap=powercap.root).missing["cpu"]
    assert reason.startswith("denied")
    assert "/" not in reason


@pytest.fixture
def masked(powercap, tmp_path):
    """As in Docker, the class folder's links point into a hidden folder."""
    powercap.root.mkdir()
    for name in ("intel-rapl", "intel-rapl:0", "intel-rapl:0:0"):
        (powercap.root / name).symlink_to(tmp_path / "hidden" / name)


def test_masked_counters_are_named_as_such(measure, masked):
    reason = measure().missing["cpu"]
    assert reason == "denied: the container masks RAPL; bind it elsewhere and set DCABENCH_POWERCAP"


@pytest.mark.parametrize("mounted", ["", "intel-rapl"])
def test_a_variable_points_at_a_bind_mount(measure, masked, powercap, monkeypatch, mounted):
    """There the zones are nested, and dies that mirror their socket still count once."""
    for die in range(2):
        zone = f"../mount/intel-rapl/intel-rapl:{die}"
        powercap.add(zone, f"package-0-die-{die}")
        powercap.add(f"{zone}/intel-rapl:{die}:0", "dram", share=0.1)
    monkeypatch.setenv("DCABENCH_POWERCAP", str(powercap.root.parent / "mount" / mounted))
    assert joules(measure()) == {"cpu": 60, "dram": 6}


def test_a_variable_that_points_at_nothing_is_named(measure, powercap, monkeypatch, tmp_path):
    powercap.add("intel-rapl:0", "package-0")
    monkeypatch.setenv("DCABENCH_POWERCAP", str(tmp_path / "typo"))
    assert measure().missing["cpu"].startswith("absent: the folder in DCABENCH_POWERCAP has no")


def test_zones_that_are_listed_and_nested_count_once(measure, powercap):
    """The real class folder has a link to each zone, and to the driver's folder above them."""
    for zone, name in [("intel-rapl:0", "package-0"), ("intel-rapl:0/intel-rapl:0:0", "dram")]:
        folder = powercap.add(f"intel-rapl/{zone}", name)
        (powercap.root / folder.name).symlink_to(folder)
    assert joules(measure()) == {"cpu": 60, "dram": 60}


def test_a_window_under_a_second_is_refused(powercap, clock):
    powercap.add("intel-rapl:0", "package-0")
    sensors = {"cpu": open_rapl("cpu", powercap.root)}
    schedule = WindowLengths(settle_s=0, idle_s=0.1, window_s=0.5)
    energy = measure_window(lambda: clock.work(0.3), sensors, schedule, clock)
    assert energy.readings == {}
    assert energy.missing["cpu"].startswith("window too short: 0.6 s")


@pytest.mark.parametrize(("shares", "expected"), [([1] * 8, 60), ([1, 0.5], 90)])
def test_dies_that_mirror_their_socket_count_once(measure, powercap, shares, expected):
    for socket in range(2):
        for die, share in enumerate(shares):
            zone = f"intel-rapl:{socket * 8 + die:x}"
            powercap.add(zone, f"package-{socket}-die-{die}", share=share)
            powercap.add(f"{zone}:0", "dram", share=share / 10)
    assert joules(measure()) == pytest.approx({"cpu": 2 * expected, "dram": expected / 5})
