"""Decides how many loaded workers fit in memory at once."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import psutil

from dcabench.meters.device import is_cuda
from dcabench.meters.tree import ProcessTree
from dcabench.runner.limits import peak_resident_bytes

_MOST_WORKERS = 64
_MOST_S = 30  # of work that is not stored yet
_GROWTH = 4  # of a series' peak from one size to the next: twice the size, squared
_CUDA_CONTEXT_BYTES = 2**30


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """The time, memory and ports that one loaded worker needs."""

    seconds: float = 0  # from its start to its last turn
    held_bytes: int = 0  # that no other worker shares
    peak_bytes: int = 0
    gpu_bytes: int = 0
    gpu_free_bytes: int | None = None  # on the card, once it was loaded
    listens: bool = False  # on a port, which a second worker could not have too

    def grown(self) -> "Needs":
        """Guess the needs of the same series at its next size."""
        return replace(
            self, peak_bytes=_GROWTH * self.peak_bytes, gpu_bytes=_GROWTH * self.gpu_bytes
        )


def own_needs(tree: ProcessTree, device: str, remote: bool = False) -> Needs:
    """Measure this worker's needs. A `remote` service may take only one connection at a time."""
    held, peak, listens = 0, 0, remote
    for pid in [os.getpid(), *tree.others()]:
        peak += peak_resident_bytes(pid)
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            held += process.memory_full_info().uss
            listens |= any(
                one.status == psutil.CONN_LISTEN for one in process.net_connections("tcp")
            )
    needs = Needs(held_bytes=held, peak_bytes=peak, listens=listens)
    if not is_cuda(device):
        return needs
    import torch

    gpu_bytes = torch.cuda.max_memory_reserved(device) + _CUDA_CONTEXT_BYTES
    return replace(needs, gpu_bytes=gpu_bytes, gpu_free_bytes=torch.cuda.mem_get_info(device)[0])


def fit(alive: Sequence[Needs], coming: Sequence[Needs], memory_bytes: int) -> bool:
    """Whether `coming` workers fit beside those `alive`, with half of each memory left spare."""
    everyone = [*alive, *coming]
    held = sum(one.held_bytes for one in everyone)
    if free := [one.gpu_free_bytes for one in alive if one.gpu_free_bytes is not None]:
        taken = sum(one.gpu_bytes for one in alive)
        if min(free) < max(taken, sum(one.gpu_bytes for one in coming)):
            return False
    return (
        len(everyone) <= _MOST_WORKERS
        and sum(one.seconds for one in alive) <= _MOST_S
        and held + max(held, *(one.peak_bytes for one in everyone)) <= memory_bytes
    )
