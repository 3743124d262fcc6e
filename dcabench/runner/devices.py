"""What `--device` means on this machine."""

from typing import TYPE_CHECKING

from dcabench.core.errors import UsageError
from dcabench.runner.failures import Failure

if TYPE_CHECKING:
    from dcabench.runner.workers import Workers


def list_gpus(_: None = None) -> list[str]:
    """The name of each GPU that torch can use. This starts CUDA."""
    import torch

    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def find_device(asked: str, workers: "Workers") -> tuple[str, str | None]:
    """Like `choose_device`, but a worker looks for the GPUs."""
    if asked == "cpu":
        return choose_device(asked, [])
    workers.preload("torch")
    if isinstance(gpus := workers.run(list_gpus, None), Failure):
        raise UsageError(f"torch could not list the GPUs ({gpus.detail}); valid: --device cpu")
    return choose_device(asked, gpus)


def choose_device(asked: str, gpus: list[str]) -> tuple[str, str | None]:
    """ "cpu" or "cuda:N", and the GPU's name."""
    if asked == "cpu" or (asked == "auto" and not gpus):
        return "cpu", None
    index = int(asked.partition(":")[2] or 0)
    if index >= len(gpus):
        valid = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(len(gpus)))])
        raise UsageError(f"torch finds no device {asked!r} here; valid: {valid}")
    return f"cuda:{index}", gpus[index]
