"""What `--device` means on this machine."""

from dcabench.core.errors import UsageError


def list_gpus(_: None = None) -> list[str]:
    """The name of each GPU that torch can use. This starts CUDA."""
    import torch

    return [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]


def choose_device(asked: str, gpus: list[str]) -> tuple[str, str | None]:
    """ "cpu" or "cuda:N", and the GPU's name."""
    if asked == "cpu" or (asked == "auto" and not gpus):
        return "cpu", None
    index = int(asked.partition(":")[2] or 0)
    if index >= len(gpus):
        valid = ", ".join(["auto", "cpu", *(f"cuda:{index}" for index in range(len(gpus)))])
        raise UsageError(f"torch finds no device {asked!r} here; valid: {valid}")
    return f"cuda:{index}", gpus[index]
