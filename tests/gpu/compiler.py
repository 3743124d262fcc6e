"""Compiles the kernels that a backend launches, with its own arguments, for an absent GPU."""

import re
import subprocess
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

from dcabench.linking.nn.gpu import backend


def install(patch, capability):
    """From now on a launch only compiles. Returns the list that gets each (kernel, grid)."""
    launches, run = [], triton.JITFunction.run

    def compile_only(self, *arguments, grid, warmup, **named):
        launches.append((run(self, *arguments, grid=grid, warmup=True, **named), grid))

    absent = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    patch.setattr(triton.runtime.driver, "_active", absent)
    patch.setattr(triton.JITFunction, "run", compile_only)
    patch.setattr(backend, "triton_serves", lambda _: True)
    return launches


def resources(kernel, folder):
    """What the machine code uses, such as REG and STACK. Spilled registers go to the stack."""
    (folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", folder / "kernel.cubin"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: int(size) for name, size in re.findall(r"\b([A-Z]+):(\d+)", listing)}
