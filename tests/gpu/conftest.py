import pytest
import torch

from gpu.support import INTERPRETING, forbid_falling_back, needs_gpu

# Triton reads TRITON_INTERPRET on import, so `test_triton.py` starts a second pytest for it.
_ENGINES = [
    "cpu-torch",
    pytest.param("cuda-torch", marks=needs_gpu),
    pytest.param("cuda-triton", marks=needs_gpu),
]


@pytest.fixture(scope="module", params=["cpu-triton"] if INTERPRETING else _ENGINES)
def device(request):
    """A device, with Triton switched on or off."""
    device, engine = request.param.split("-")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCABENCH_TRITON", "1" if engine == "triton" else "0")
        if engine == "triton":
            pytest.importorskip("triton")
            forbid_falling_back(patch)
        if INTERPRETING:
            from gpu import interpreter

            interpreter.install(patch)
        # On the CPU this also fills new tensors with NaN, which shows up in what reads them.
        torch._C._set_deterministic_algorithms(device == "cpu")
        yield device
        torch._C._set_deterministic_algorithms(False)
