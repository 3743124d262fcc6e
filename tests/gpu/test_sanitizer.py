"""The interpreted tests' checks can fail."""

import pytest
import torch

from gpu.support import INTERPRETING

if not INTERPRETING:
    pytest.skip("runs within test_triton.py", allow_module_level=True)

import triton
import triton.language as tl


@triton.jit
def _write_then_read(values, size, stride, BARRIER: tl.constexpr):
    places = tl.program_id(0) * stride + tl.arange(0, 4)
    tl.store(values + places, 1.0, places < size)
    if BARRIER:
        tl.debug_barrier()
    tl.load(values + places, places < size)


@pytest.mark.parametrize(
    ("size", "stride", "barrier", "fault"),
    [(8, 4, True, "out of bounds"), (7, 3, True, "another program"), (7, 4, False, "no barrier")],
)
def test_a_planted_fault_is_found(size, stride, barrier, fault, device):
    _write_then_read[(2,)](torch.zeros(7), 7, 4, BARRIER=True)
    with pytest.raises(triton.TritonError, match=fault):
        _write_then_read[(2,)](torch.zeros(7), size, stride, BARRIER=barrier)
