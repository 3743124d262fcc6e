"""A device, "cpu" or "cuda:N": finding it, waiting for its work, and how fast it multiplies."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dcabench.core.errors import UsageError

_CPU_SIDE, _CPU_ROUNDS = 1024, 4
_GPU_SIDE, _GPU_ROUNDS = 4096, 20


def is_cuda(device: str) -> bool:
    return device.startswith("cuda")


class Probe(NamedTuple):
    gpus: int  # how many torch lists
    name: str | None = None  # of the one that was tried, if it works
    problem: str = ""


def probe_gpu(asked: str) -> Probe:
    """Try a kernel on the GPU, since torch also lists cards that it cannot use."""
    import torch

    count, index = torch.cuda.device_count(), _index(asked)
    if index >= count:
        return Probe(count)
    try:
        (torch.ones(1, device=f"cuda:{index}") + 1).item()
        return Probe(count, torch.cuda.get_device_name(index))
    except Exception as error:  # torch raises several kinds
        return Probe(count, problem=str(error).strip().partition("\n")[0][:300] or repr(error))


def find_device(asked: str, try_gpu: Callable[[str], Probe] = probe_gpu) -> tuple[str, str | None]:
    """Resolve `--device` to "cpu" or a "cuda:N" that works, and return the GPU's name too.

    `try_gpu` may run `probe_gpu` in another process, which keeps CUDA out of this one.
    """
    if asked == "cpu":
        return "cpu", None
    probe, device = try_gpu(asked), f"cuda:{_index(asked)}"
    if probe.name is not None:
        return device, probe.name
    if asked == "auto":
        if probe.problem:
            print(
                f"Using the CPU, since torch cannot use {device}: {probe.problem}", file=sys.stderr
            )
        return "cpu", None
    if probe.problem:
        raise UsageError(f"torch cannot use {device} ({probe.problem}); valid: --device cpu")
    valid = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(probe.gpus))])
    raise UsageError(f"torch finds no device {asked!r} here; valid: {valid}")


def _index(asked: str) -> int:
    return int(asked.partition(":")[2] or 0)


def synchronizer(device: str) -> Callable[[], None]:
    """Return a function that waits until the device has finished its queued work."""
    if not is_cuda(device):
        return lambda: None
    import torch

    return partial(torch.cuda.synchronize, device)


def matrix_rate(device: str, threads: int) -> float:
    """Operations per second in the fastest of several products. Sets torch's threads and TF32."""
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(threads)
    if is_cuda(device):
        torch.backends.cuda.matmul.allow_tf32 = False  # as in the methods
        square = torch.ones(_GPU_SIDE, _GPU_SIDE, device=device)
        product = partial(torch.mm, square, square, out=torch.empty_like(square))
        return 2 * _GPU_SIDE**3 / _fastest(product, _GPU_ROUNDS, synchronizer(device))

    side: int = 64 * round(_CPU_SIDE * threads ** (1 / 3) / 64)  # the same work for each thread
    array, out = np.ones((2, side, side), np.float32)
    tensor = torch.from_numpy(array)
    # NumPy and torch bring a BLAS each, and which is faster depends on the processor.
    products = (
        partial(torch.mm, tensor, tensor, out=torch.from_numpy(out)),
        partial(np.matmul, array, array, out=out),
    )
    with threadpool_limits(threads):
        return 2 * side**3 / min(_fastest(one, _CPU_ROUNDS, lambda: None) for one in products)


def _fastest(product: Callable[[], object], rounds: int, synchronize: Callable[[], None]) -> float:
    times = []
    for _ in range(rounds):
        synchronize()
        start = time.perf_counter()
        product()
        synchronize()
        times.append(time.perf_counter() - start)
    return min(times)
