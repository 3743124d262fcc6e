"""The mention loop in batched PyTorch. A step has fixed shapes, so a CUDA graph can repeat it."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from dcabench.dca.gpu.history import LINKED, NEIGHBOURS, HistorySpec
from dcabench.linking.nn.gpu.backend import Sizes
from dcabench.linking.nn.gpu.batch import Batch, upload
from dcabench.linking.nn.gpu.eager import attend, spread, two_layers
from dcabench.linking.nn.gpu.graphs import Repeater
from dcabench.linking.nn.gpu.resident import Resident

_FIRST_PHASE = 16  # steps
_EMPTY, _FOREVER = -(2**40), 2**40  # the stamps of an unused place and of id 0


class EagerLoop:
    def __init__(self, model: Resident, memory: HistorySpec) -> None:
        self._model, self._memory, self.repeat = model, memory, Repeater(model.device)

    def working_bytes(self, members: Sizes, candidates: Sizes) -> Sizes:
        width = self._model.width
        return 4 * members * (width + candidates + 32) + 8 * candidates * width

    def __call__(self, batch: Batch, bias: Tensor | None) -> None:
        """Link in phases of doubling length, padding the sets to their size at a phase's end."""
        walk, steps, done = _Walk(self._model, self._memory, batch, bias), int(batch.lengths[0]), 0
        while done < steps:
            end = min(steps, max(_FIRST_PHASE, 2 * done))
            if walk.capacities(end) == walk.capacities(steps):
                end = steps
            self.repeat(partial(walk.step, walk.capacities(end)), end - done)
            done = end


class _Walk:
    """The state of one batch. All of it is on the device, and changes in place."""

    def __init__(
        self, model: Resident, memory: HistorySpec, batch: Batch, bias: Tensor | None
    ) -> None:
        self._model, self._memory, self._batch, self._bias = model, memory, batch, bias
        self._widest = int(batch.candidates.lengths.max())
        self._first, self._last = upload(model.device, batch.starts[:-1], batch.starts[1:] - 1)
        self._step = self._first.new_zeros(1)
        shapes = [(len(batch.pieces), size) for size in self.capacities(int(batch.lengths[0]))]
        self._members = [self._first.new_zeros(shape) for shape in shapes]
        self._stamps = [self._first.new_full(shape, _EMPTY) for shape in shapes]
        for stamps in self._stamps:
            stamps[:, 0].fill_(_FOREVER)

    def capacities(self, decisions: int) -> list[int]:
        return [int(self._memory.capacity(hop, decisions)) for hop in range(self._memory.hops)]

    def step(self, capacities: list[int]) -> None:
        """Link one mention of each piece. A finished piece repeats its last, to the spare slot."""
        model, memory, batch = self._model, self._memory, self._batch
        mentions = self._first + self._step  # [p]
        ended, mentions = mentions > self._last, mentions.minimum(self._last)
        slots, real = spread(batch.offsets[mentions], batch.offsets[mentions + 1], self._widest)
        ids = batch.ids[slots]  # [p, c]
        candidates = functional.embedding(ids, model.table)  # [p, c, d]
        features = batch.features[:, slots]  # [f, p, c]
        for hop, size in enumerate(capacities):
            table, k = model.words if hop else model.table, memory.top_ks[hop]
            members, present = self._members[hop][:, :size], self._stamps[hop][:, :size] > _EMPTY
            features[NEIGHBOURS if hop else LINKED] = attend(
                candidates, table, members, present, memory.diagonals[hop], k, memory.rule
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
            self._remember(hop, size, linked + hop * memory.entities)
        self._step += 1

    def _remember(self, hop: int, size: int, lists: Tensor) -> None:
        memory = self._memory
        if not memory.longest[hop]:
            return
        members, stamps = self._members[hop][:, :size], self._stamps[hop][:, :size]
        places, real = spread(memory.offsets[lists], memory.offsets[lists + 1], memory.longest[hop])
        fresh = memory.ids[places].long().masked_fill_(~real, _FOREVER)  # [p, longest], sorted
        nearest = torch.searchsorted(fresh, members.contiguous()).clamp_(max=fresh.shape[1] - 1)
        stay = (fresh.gather(1, nearest) != members) & (stamps > self._step - memory.limit)
        keep = torch.cat([stay, real], dim=1)
        targets = (keep.cumsum(dim=1) - 1).masked_fill_(~keep, size)
        for old, new, blank in ((members, fresh, 0), (stamps, self._step.expand_as(fresh), _EMPTY)):
            packed = old.new_full((len(old), size + 1), blank)
            old.copy_(packed.scatter_(1, targets, torch.cat([old, new], dim=1))[:, :size])
