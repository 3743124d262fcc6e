import os

import pynvml
import pytest

from dcabench.core.records import Reading
from dcabench.meters.energy import measure_energy
from dcabench.meters.nvml import PowerIntegral

COUNTER = "nvmlDeviceGetTotalEnergyConsumption"
POWER = "nvmlDeviceGetPowerUsage"
LOST = pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
US, OTHER = os.getpid(), os.getpid() + 1


@pytest.fixture
def measure(clock, powercap, cuda, driver):
    def launch():  # returns at once, as a kernel launch does
        cuda.queued_s += 0.75

    def run(run_pass=launch, quick=False):
        return measure_energy(run_pass, "cuda:1", quick=quick, powercap=powercap.root, clock=clock)

    yield run
    assert driver.sessions == 0


@pytest.mark.parametrize(("quick", "passes"), [(False, 7), (True, 3)])
def test_the_counter_covers_whole_finished_passes(measure, powercap, quick, passes):
    energy = measure(quick=quick)
    assert (energy.passes, energy.window_s) == (passes, passes * 0.75)
    assert energy.readings == {
        "gpu": Reading(source="nvml-counter", gross_j=passes * 37.5, idle_w=10)
    }
    assert set(energy.missing) == {"cpu", "dram", "psys"}


def test_power_is_integrated_without_a_counter(measure, driver, clock):
    driver.fail(COUNTER)
    history = {}
    clock.on_tick.append(lambda: history.update({clock.ms: clock.millijoules}))
    # The mean over the last second: the window must not start while idle time is still in it.
    driver.answer(POWER, lambda _: clock.millijoules - history.get(clock.ms - 1000, 0) or 10_000)
    assert measure().readings["gpu"] == Reading(
        source="nvml-power", gross_j=pytest.approx(262.5), idle_w=pytest.approx(10)
    )


def test_replayed_power_is_integrated_by_trapezoids_and_never_polled_too_fast(driver):
    driver.replay(POWER, 100_000, 200_000, 400_000, 0)
    sensor = PowerIntegral("handle", iter([0.0, 1.0, 3.0, 3.01]).__next__)
    sensor.poll()
    sensor.poll()
    assert sensor.stop() == pytest.approx(150 + 600 + 4)


def test_zero_power_is_not_a_reading(measure, driver):
    driver.fail(COUNTER)
    driver.replay(POWER, 0)
    assert measure().missing["gpu"] == "unsupported: the card reports no power"


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (500, "unsupported: the energy counter did not advance"),
        (3, "unsupported: the energy counter did not advance"),
        (LOST, 'absent: NVML reports "GPU is lost"'),
    ],
)
def test_a_failing_counter_leaves_the_other_readings(measure, driver, powercap, end, reason):
    powercap.add("intel-rapl:0", "package-0")
    driver.replay(COUNTER, 100, 200, 300, 500, end)  # the probe, idle's edges, the window's edges
    energy = measure()
    assert energy.missing["gpu"] == reason
    assert list(energy.readings) == ["cpu"]


def test_a_failure_at_idle_loses_only_the_idle_power(measure, driver):
    driver.replay(COUNTER, 100, 200, LOST, 1000, 9000)
    assert measure().readings["gpu"] == Reading(source="nvml-counter", gross_j=8, idle_w=None)


@pytest.mark.parametrize(
    ("calls", "code", "kind"),
    [
        (["nvmlInit"], pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, "absent"),
        (["nvmlInit"], pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "unsupported"),
        (["nvmlDeviceGetHandleByUUID"], pynvml.NVML_ERROR_NO_PERMISSION, "denied"),
        ([COUNTER, POWER], pynvml.NVML_ERROR_NOT_SUPPORTED, "unsupported"),
    ],
)
def test_reasons(measure, driver, powercap, calls, code, kind):
    for name in calls:
        driver.fail(name, code)
    energy = measure()
    assert list(energy.missing) == ["gpu", "cpu", "dram", "psys"]
    assert energy.missing["gpu"].startswith(f"{kind}: ")


def test_a_mig_slice_with_its_own_uuid_has_no_reading(measure, driver):
    driver.know(f"MIG-{driver.uuid}")
    assert measure().missing["gpu"].startswith("unsupported: a MIG slice")


@pytest.mark.parametrize(("modes", "measured"), [([1, 1], False), ([0, 1], True)])
def test_a_mig_slice_never_gets_its_parents_reading(measure, driver, modes, measured):
    driver.replay("nvmlDeviceGetMigMode", modes)  # current, pending
    assert ("gpu" in measure().readings) == measured


def test_rapl_is_still_read_when_the_card_cannot_be(measure, driver, powercap):
    powercap.add("intel-rapl:0", "package-0")
    driver.fail("nvmlInit")
    energy = measure()
    assert (list(energy.readings), energy.passes, energy.gpu_sharing) == (["cpu"], 2, "unknown")


@pytest.mark.parametrize(
    ("before", "after", "graphics", "sharing"),
    [
        ([US], [US], [], "exclusive"),
        ([US], [US], [US], "exclusive"),
        ([US], [US], [OTHER], "shared"),
        ([US], [US, OTHER], [], "shared"),
        ([US, OTHER], [US], [], "shared"),
        ([OTHER], [OTHER], [], "unknown"),
        ([], [], [], "unknown"),
    ],
)
def test_sharing(measure, driver, before, after, graphics, sharing):
    driver.list_processes(dict.fromkeys(before), dict.fromkeys(after))
    driver.list_processes(dict.fromkeys(graphics), kind="Graphics")
    assert measure().gpu_sharing == sharing


@pytest.mark.parametrize("error", [LOST, pynvml.NVMLLibraryMismatchError("old driver")])
def test_an_unreadable_process_list_keeps_the_reading(measure, driver, error):
    driver.replay("nvmlDeviceGetComputeRunningProcesses", error)
    energy = measure()
    assert (list(energy.readings), energy.gpu_sharing) == (["gpu"], "unknown")


def test_an_error_in_the_pass_reaches_the_caller(measure):
    with pytest.raises(ZeroDivisionError):
        measure(lambda: 1 / 0)
