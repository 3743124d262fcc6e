"""The mention loop in batched PyTorch. A step has fixed shapes, so a CUDA graph can repeat it."""

import gc
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from dcabench.dca.gpu.history import LINKED, NEIGHBOURS, HistorySpec
from dcabench.linking.nn.gpu.backend import Sizes
from dcabench.linking.nn.gpu.eager import attend, spread, two_layers
from dcabench.linking.nn.gpu.tensors import Batch, Resident, upload
from dcabench.linking.nn.reference import reserve_blas_workspace

_FIRST_PHASE = 16  # steps
_WORTH_A_GRAPH = 4  # repeats; capturing costs about as much as two or three eager steps
_EMPTY, _FOREVER = -(2**40), 2**40  # the stamps of an unused place and of id 0


class EagerLoop:
    def __init__(self, model: Resident, history: HistorySpec) -> None:
        self._model, self._history, self.repeat = model, history, Repeater(model.device)

    def working_bytes(self, members: Sizes, candidates: Sizes) -> Sizes:
        width = self._model.width
        return 4 * members * (width + candidates + 32) + 8 * candidates * width

    def __call__(self, batch: Batch, bias: Tensor | None) -> None:
        """Link in phases of doubling length, padding the sets to their size at a phase's end."""
        walk, steps, done = _Walk(self._model, self._history, batch, bias), int(batch.lengths[0]), 0
        while done < steps:
            end = min(steps, max(_FIRST_PHASE, 2 * done))
            if walk.capacities(end) == walk.capacities(steps):
                end = steps
            self.repeat(partial(walk.step, walk.capacities(end)), end - done)
            done = end


class _Walk:
    """The state of one batch. All of it is on the device, and changes in place."""

    def __init__(
        self, model: Resident, history: HistorySpec, batch: Batch, bias: Tensor | None
    ) -> None:
        self._model, self._history, self._batch, self._bias = model, history, batch, bias
        self._widest = int(batch.candidates.lengths.max())
        self._first, self._last = upload(model.device, batch.starts[:-1], batch.starts[1:] - 1)
        self._step = self._first.new_zeros(1)
        shapes = [(len(batch.pieces), size) for size in self.capacities(int(batch.lengths[0]))]
        self._members = [self._first.new_zeros(shape) for shape in shapes]
        self._stamps = [self._first.new_full(shape, _EMPTY) for shape in shapes]
        for stamps in self._stamps:
            stamps[:, 0].fill_(_FOREVER)

    def capacities(self, decisions: int) -> list[int]:
        return [int(self._history.capacity(hop, decisions)) for hop in range(self._history.hops)]

    def step(self, capacities: list[int]) -> None:
        """Link one mention of each piece. A finished piece repeats its last, to the spare slot."""
        model, history, batch = self._model, self._history, self._batch
        mentions = self._first + self._step  # [p]
        ended, mentions = mentions > self._last, mentions.minimum(self._last)
        slots, real = spread(batch.offsets[mentions], batch.offsets[mentions + 1], self._widest)
        ids = batch.ids[slots]  # [p, c]
        candidates = functional.embedding(ids, model.table)  # [p, c, d]
        features = batch.features[:, slots]  # [f, p, c]
        for hop, size in enumerate(capacities):
            table, k = model.words if hop else model.table, history.top_ks[hop]
            members, present = self._members[hop][:, :size], self._stamps[hop][:, :size] > _EMPTY
            features[NEIGHBOURS if hop else LINKED] = attend(
                candidates, table, members, present, history.diagonals[hop], k, history.rule
            )
        scores = two_layers(model, features.permute(1, 2, 0))  # [p, c]
        ranked = scores if self._bias is None else scores + self._bias[slots]
        choices = ranked.masked_fill(~real, -torch.inf).argmax(dim=1, keepdim=True)  # [p, 1]
        targets = slots.masked_fill(ended[:, None] | ~real, batch.slots).flatten()
        batch.features.index_copy_(1, targets, features.flatten(1))
        batch.scores.index_copy_(0, targets, scores.flatten())
        batch.choices.scatter_(0, mentions.masked_fill(ended, batch.mentions), choices[:, 0].int())
        linked = ids.gather(1, choices)[:, 0]
        for hop, size in enumerate(capacities):
            self._remember(hop, size, linked + hop * history.entities)
        self._step += 1

    def _remember(self, hop: int, size: int, lists: Tensor) -> None:
        history = self._history
        if not history.longest[hop]:
            return
        members, stamps = self._members[hop][:, :size], self._stamps[hop][:, :size]
        places, real = spread(
            history.offsets[lists], history.offsets[lists + 1], history.longest[hop]
        )
        fresh = history.ids[places].long().masked_fill_(~real, _FOREVER)  # [p, longest], sorted
        nearest = torch.searchsorted(fresh, members.contiguous()).clamp_(max=fresh.shape[1] - 1)
        stay = (fresh.gather(1, nearest) != members) & (stamps > self._step - history.limit)
        keep = torch.cat([stay, real], dim=1)
        targets = (keep.cumsum(dim=1) - 1).masked_fill_(~keep, size)
        for old, new, blank in ((members, fresh, 0), (stamps, self._step.expand_as(fresh), _EMPTY)):
            packed = old.new_full((len(old), size + 1), blank)
            old.copy_(packed.scatter_(1, targets, torch.cat([old, new], dim=1))[:, :size])


def _new_stream(device: torch.device) -> torch.cuda.Stream | None:
    return torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]


class Repeater:
    """Repeats a step of many small operations as a CUDA graph, at one launch each time.

    It captures afresh on each call, so no buffer has to keep its address or shape.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, _new_stream(device)
        # Never replayed again. It keeps its memory pool alive, for the next capture to reuse.
        self._latest: torch.cuda.CUDAGraph | None = None
        self._reserve_workspace()

    @property
    def captures(self) -> bool:
        return self._stream is not None

    def __call__(self, step: Callable[[], None], times: int) -> None:
        """`step` must keep all its state, its count included, in tensors that outlive it."""
        if self._stream is None or times <= _WORTH_A_GRAPH:
            for _ in range(times):
                step()
            return
        main, graph = torch.cuda.current_stream(), torch.cuda.CUDAGraph()
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            step()  # the warm-up, since libraries may not set themselves up during a capture
            self._capture(graph, step)
        main.wait_stream(self._stream)
        for _ in range(times - 1):
            graph.replay()
        self._latest = graph  # only now: dropping a graph may free that stream's workspace
        self._reserve_workspace()

    def _reserve_workspace(self) -> None:
        """Hold the stream's cuBLAS workspace between calls, so that no call's peak includes it."""
        if self._stream is not None:
            # Queued replays may still use the workspace that was freed.
            self._stream.wait_stream(torch.cuda.current_stream(self._device))
            with torch.cuda.stream(self._stream):
                reserve_blas_workspace(self._device)

    def _capture(self, graph: torch.cuda.CUDAGraph, step: Callable[[], None]) -> None:
        """Record `step` without running it. `torch.cuda.graph` would wait, and empty the cache."""
        pool = None if self._latest is None else self._latest.pool()
        collecting = gc.isenabled()
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        gc.disable()  # destroying some other graph would spoil the capture
        try:
            step()
        finally:
            if collecting:
                gc.enable()
            graph.capture_end()
