"""A device, "cpu" or "cuda:N": waiting for its work, and how fast it multiplies matrices."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

_CPU_SIDE, _CPU_ROUNDS = 1024, 4
_GPU_SIDE, _GPU_ROUNDS = 4096, 20


def is_cuda(device: str) -> bool:
    return device.startswith("cuda")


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
