"""The meters on a real card, and proof on a stand-in that these checks can fail.

Lines that start with "card:" go into the summary of `bench/gpu.sh`.
"""

from types import SimpleNamespace

import pytest
import torch

from dcabench.meters.clock import Clock
from dcabench.meters.device import synchronizer
from dcabench.meters.energy import GPU, measure_energy, measure_window
from dcabench.meters.machine import describe_machine
from dcabench.meters.memory import measure_memory
from dcabench.meters.nvml import EnergyCounter, PowerIntegral, open_card
from dcabench.meters.sensors import SensorError

SIZE = 64 * 2**20


@pytest.fixture
def card():
    if not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    device = "cuda:0"
    matrix = torch.rand(4096, 4096, device=device)
    matrix @ matrix
    return SimpleNamespace(
        device=device,
        name=torch.cuda.get_device_name(device),
        clock=Clock(),
        multiply=lambda: matrix @ matrix,
        allocate=lambda: torch.ones(SIZE, dtype=torch.uint8, device=device),
    )


def test_the_synchronizer_waits(card):
    for _ in range(10):
        card.multiply()
    synchronizer(card.device)()
    assert torch.cuda.current_stream(card.device).query()


def test_the_software_is_recorded(card):
    versions = describe_machine(card.name).versions
    print(f"card: {card.name}; {versions}")
    assert versions.get("cuda") == torch.version.cuda
    assert "nvidia_driver" in versions


def test_a_known_allocation(card):
    card.allocate()
    memory = measure_memory(card.allocate, card.allocate, card.device)
    assert SIZE == memory.gpu_peak_bytes <= memory.gpu_reserved_bytes
    assert memory.nvml_device_bytes is not None
    assert memory.nvml_device_bytes >= SIZE
    # In a container the driver may list us under another pid.
    assert memory.nvml_process_bytes is None or memory.nvml_process_bytes >= SIZE


def test_the_card_draws_a_plausible_power(card):
    energy = measure_energy(card.multiply, card.device, quick=True, clock=card.clock)
    assert "gpu" in energy.readings, energy.missing["gpu"]
    reading, limit_w = energy.readings["gpu"], energy.gpu_power_limit_w
    assert energy.window_s >= 2
    assert None not in (reading.idle_w, limit_w)
    print(f"card: {reading.source}, {energy.gpu_sharing}, limited to {limit_w:.0f} W")
    assert 1 < reading.idle_w < reading.gross_j / energy.window_s < 1.2 * limit_w


def test_the_counter_agrees_with_polled_power(card):
    def multiply():
        card.multiply()
        synchronizer(card.device)()

    with open_card(card.device) as opened:
        sensors = {
            "counter": EnergyCounter(opened.handle, card.clock),
            "polled power": PowerIntegral(opened.handle, card.clock.now),
        }
        energy = measure_window(multiply, sensors, GPU, card.clock)
    assert not energy.missing
    watts = [reading.gross_j / energy.window_s for reading in energy.readings.values()]
    for (name, reading), busy_w in zip(energy.readings.items(), watts, strict=True):
        print(f"card: {name}: {busy_w:.1f} W under load, {reading.idle_w or 0:.1f} W at idle")
    assert watts[0] == pytest.approx(watts[1], rel=0.1)


@pytest.fixture
def stand_in(cuda, driver, clock):
    def allocate():
        cuda.allocate(SIZE)
        cuda.allocate(-SIZE)

    driver.replay("nvmlDeviceGetMemoryInfo", SimpleNamespace(used=2 * SIZE))
    driver.list_processes({})
    return SimpleNamespace(
        device="cuda:1", clock=clock, multiply=lambda: clock.work(0.01), allocate=allocate
    )


COUNTER, POWER = "nvmlDeviceGetTotalEnergyConsumption", "nvmlDeviceGetPowerUsage"


@pytest.mark.parametrize(
    ("check", "silent"),
    [
        (test_a_known_allocation, ["nvmlInit"]),
        (test_a_known_allocation, ["nvmlDeviceGetMemoryInfo"]),
        (test_the_card_draws_a_plausible_power, ["nvmlInit"]),
        (test_the_card_draws_a_plausible_power, [COUNTER, POWER]),
        (test_the_card_draws_a_plausible_power, ["nvmlDeviceGetEnforcedPowerLimit"]),
        (test_the_counter_agrees_with_polled_power, [COUNTER]),
        (test_the_counter_agrees_with_polled_power, [POWER]),
    ],
)
def test_on_a_stand_in_a_silent_driver_fails_the_check(check, silent, stand_in, driver):
    check(stand_in)
    for name in silent:
        driver.fail(name)
    with pytest.raises((AssertionError, SensorError)):
        check(stand_in)


def test_on_a_stand_in_sensors_that_disagree_fail_the_check(stand_in, driver, clock):
    driver.answer(POWER, lambda _: clock.watts * 1750)
    with pytest.raises(AssertionError):
        test_the_counter_agrees_with_polled_power(stand_in)
