"""Belief propagation in batched PyTorch, over pieces padded to one size.

Of the nodes with the same candidate list, the first is their *leader*. Messages are computed only
for leaders, and the other nodes reuse them.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dcabench.linking.api import lap
from dcabench.linking.nn.gpu.backend import Sizes
from dcabench.linking.nn.gpu.eager import ABSENT, parts, spread
from dcabench.linking.nn.gpu.tensors import Resident, upload
from dcabench_baselines.lbp.gpu.graph import EXTRA, Graph, Propagation


def working_bytes(mentions: Sizes, slots: Sizes, relations: int, width: int) -> Sizes:
    nodes = mentions + 1  # there may be an extra one
    padded = -(-slots // mentions) * nodes
    return 4 * padded**2 + _beside_table(nodes, padded, relations, width)


def _beside_table(nodes: Sizes, slots: Sizes, relations: int, width: int) -> Sizes:
    """Bytes for two rounds of messages, the candidates' vectors, and the relations."""
    return 4 * (2 * nodes * slots + slots * width + relations * nodes * (3 * nodes + width))


def propagate(
    model: Resident,
    rules: Propagation,
    graph: Graph,
    mentions: Tensor | None,
    local: Tensor,
    out: Tensor,
) -> None:
    """Write the beliefs to `out` [s], from the scores in `local` [s]."""
    lists = graph.leads.cumsum() - 1  # by node
    bounds = np.append(lists[graph.starts[:-1]], lists[-1] + 1)  # by piece
    starts, offsets, ids, origins, list_of, list_starts, leading = upload(
        model.device,
        *(graph.starts, *graph.candidates, graph.origins),
        *(lists, bounds, np.flatnonzero(graph.leads)),
    )
    p, n, c = len(graph.sizes), int(graph.sizes[0]), int(graph.candidates.lengths.max())
    nodes, present = spread(starts[:-1], starts[1:], n)  # [p, n]
    places, real = spread(offsets[nodes], offsets[nodes + 1], c)  # [p, n, c]
    real &= present[..., None]
    origins = origins[nodes][..., None]
    slots = (origins + places - places[..., :1]).masked_fill_(
        ~real | (origins == EXTRA), len(out) - 1
    )
    unary = local[slots].masked_fill_(origins == EXTRA, 0).masked_fill_(~real, ABSENT)
    logits = unary
    if rules.iterations:
        vectors = functional.embedding(ids[places], model.table)  # [p, n, c, d]
        mixture = _mixture(rules, None if mentions is None else mentions[nodes], present)
        receivers, sharing = vectors, None
        if not graph.leads.all():
            numbers, _ = spread(list_starts[:-1], list_starts[1:], int(np.diff(bounds).max()))
            leaders = leading[numbers] - starts[:-1, None]
            sharing = _Sharing(leaders, list_of[nodes] - list_starts[:-1, None])
            receivers, mixture = _pick(vectors, leaders), mixture[..., : leaders.shape[1]]
        room = model.budget_bytes - p * _beside_table(n, n * c, *rules.diagonals.shape)
        table = _Table(vectors, receivers, rules.diagonals, mixture, int(room), model.scratch_bytes)
        lap("pair table")
        logits = _max_product(rules, table, unary, real, sharing)
    beliefs = logits.softmax(dim=2) if rules.probabilities else logits.log_softmax(dim=2)
    if rules.skips_lone_softmax:
        beliefs = beliefs.where(present.sum(dim=1)[:, None, None] > 1, unary)
    out[slots] = beliefs
    lap("messages")


class _Sharing(NamedTuple):
    leaders: Tensor  # [p, u]: each receiver's node
    heard: Tensor  # [p, n]: each node's receiver


def _pick(values: Tensor, rows: Tensor) -> Tensor:
    """[p, n, ...] and [p, m] -> [p, m, ...]."""
    return values[torch.arange(len(rows), device=rows.device)[:, None], rows]


def _mixture(rules: Propagation, mentions: Tensor | None, present: Tensor) -> Tensor:
    """How much each relation counts between each two nodes: [p, k, n, n]."""
    p, n = present.shape
    if mentions is None or rules.select is None:
        return (2 / present.sum(dim=1))[:, None, None, None].expand(p, 1, n, n)
    logits = (mentions[:, None] * rules.select[:, None]).flatten(1, 2) @ mentions.mT
    logits = logits.view(p, -1, n, n)
    own = torch.eye(n, dtype=torch.bool, device=present.device)
    if rules.over_relations:
        return logits.masked_fill_(own, 0).softmax(dim=1)
    attention = logits.masked_fill_(own | ~present[:, None, None], ABSENT).softmax(dim=3)
    return (attention + attention.mT).div_(len(rules.select))


class _Table:
    """Pair scores [p, j, b, i, a] in runs of senders. Those that do not fit are recomputed."""

    def __init__(
        self,
        vectors: Tensor,
        receivers: Tensor,
        diagonals: Tensor,
        mixture: Tensor,
        room_bytes: int,
        run_bytes: int,
    ) -> None:
        self._vectors, self._diagonals, self._mixture = vectors, diagonals, mixture
        self._receivers = receivers
        p, n, c, d = vectors.shape
        sender_bytes = 4 * p * c * receivers.shape[1] * c
        # A run in use takes three times its size, and its messages' temporaries.
        busy_bytes = 3 * sender_bytes + 4 * p * c * (d + 6 * n)
        self.runs = list(parts(n, busy_bytes, 3 * run_bytes))
        fitting = (room_bytes - self.runs[0].stop * busy_bytes) // sender_bytes
        self._stored = [self._compute(run) for run in self.runs if run.stop <= fitting]

    def __getitem__(self, run: int) -> Tensor:
        return self._stored[run] if run < len(self._stored) else self._compute(self.runs[run])

    def _compute(self, senders: slice) -> Tensor:
        p, n, c, _ = self._receivers.shape
        left, right = self._vectors[:, senders].flatten(1, 2), self._receivers.flatten(1, 2).mT

        def relation(r: int) -> tuple[Tensor, Tensor]:
            products = ((left * self._diagonals[r]) @ right).view(p, -1, c, n, c)
            return products, self._mixture[:, r, senders, None, :, None]

        pairs = Tensor.mul_(*relation(0))
        for r in range(1, len(self._diagonals)):
            pairs.addcmul_(*relation(r))
        return pairs


def _max_product(
    rules: Propagation, table: _Table, unary: Tensor, real: Tensor, sharing: _Sharing | None
) -> Tensor:
    """Unnormalised log beliefs [p, n, c]."""
    p, n, c = unary.shape
    listening = real if sharing is None else _pick(real, sharing.leaders)
    no_sender, no_slot = ~real[:, :, None, :1], ~listening[:, None]
    padding = unary.new_zeros(no_slot.shape).masked_fill_(no_slot, ABSENT)  # [p, 1, i, a]
    old, new = unary.new_zeros(2, p, n, listening.shape[1], c)  # [p, j, i, a]
    fields = unary
    for done in range(rules.iterations):
        for run, senders in enumerate(table.runs):
            field = fields[:, senders, :, None]  # [p, j, b, 1]
            if rules.cavity:
                field = field - old[:, :, senders].permute(0, 2, 3, 1)  # [p, j, b, i]
            fresh = (table[run] + field[..., None]).amax(dim=2).add_(padding).log_softmax(dim=3)
            if rules.damping < 1:
                faded = old[:, senders] + math.log1p(-rules.damping)
                torch.logaddexp(fresh.add_(math.log(rules.damping)), faded, out=new[:, senders])
            else:
                new[:, senders] = fresh
        new.masked_fill_(no_sender, 0).masked_fill_(no_slot, 0)
        if sharing is None and (not rules.echo or done == rules.iterations - 1):
            new.diagonal(dim1=1, dim2=2).zero_()
        # Relative to the first candidate: the shift cancels, and a small sum loses fewer digits.
        received = torch.sub(new, new[..., :1], out=old).sum(dim=1)
        if sharing is not None:  # subtract the message that each node sent to its own list
            own = old.gather(2, sharing.heard[:, :, None, None].expand(p, n, 1, c))[:, :, 0]
            received = _pick(received, sharing.heard) - own
        fields = unary + received
        old, new = new, old
    return fields
