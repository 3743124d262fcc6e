import pytest
import torch

from dcabench.meters.device import synchronizer
from dcabench.meters.energy import measure_energy
from dcabench.meters.memory import measure_memory

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

DEVICE = "cuda:0"


@pytest.fixture
def multiply():
    matrix = torch.rand(4096, 4096, device=DEVICE)
    matrix @ matrix
    return lambda: matrix @ matrix


def test_the_synchronizer_waits(multiply):
    for _ in range(10):
        multiply()
    synchronizer(DEVICE)()
    assert torch.cuda.current_stream(DEVICE).query()


def test_a_known_allocation():
    size = 64 * 2**20

    def run():
        torch.ones(size, dtype=torch.uint8, device=DEVICE)

    run()
    memory = measure_memory(run, run, DEVICE)
    assert size == memory.gpu_peak_bytes <= memory.gpu_reserved_bytes
    for used in (memory.nvml_process_bytes, memory.nvml_device_bytes):
        assert used is None or used >= size


def test_the_card_draws_a_plausible_power(multiply):
    energy = measure_energy(multiply, DEVICE, quick=True)
    if energy.missing.get("gpu", "").startswith("unsupported"):
        pytest.skip(energy.missing["gpu"])
    assert energy.window_s >= 2
    assert 5 < energy.readings["gpu"].gross_j / energy.window_s < 2000
