"""What the meters need to know of a device: "cpu" or "cuda:N"."""

from collections.abc import Callable
from functools import partial


def is_cuda(device: str) -> bool:
    return device.startswith("cuda")


def synchronizer(device: str) -> Callable[[], None]:
    """Return a function that waits until the device has finished its queued work."""
    if not is_cuda(device):
        return lambda: None
    import torch

    return partial(torch.cuda.synchronize, device)
