"""Resolves `--device` to a device that works on this machine."""

import sys
from typing import TYPE_CHECKING, NamedTuple

from dcabench.core.errors import UsageError
from dcabench.runner.failures import Failure

if TYPE_CHECKING:
    from dcabench.runner.workers import Workers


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


def find_device(asked: str, workers: "Workers | None" = None) -> tuple[str, str | None]:
    """Return "cpu" or "cuda:N", and the GPU's name. Without `workers`, this process probes it."""
    if asked == "cpu":
        return "cpu", None
    if workers is not None:
        workers.preload("torch")
    probe = probe_gpu(asked) if workers is None else workers.run(probe_gpu, asked)
    if isinstance(probe, Failure):
        probe = Probe(0, problem=probe.detail)
    device = f"cuda:{_index(asked)}"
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
