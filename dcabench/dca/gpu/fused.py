# mypy: disallow-untyped-decorators=False
"""The mention loop in Triton: two launches a step, for all the pieces that have not ended.

The first spreads the products with the sets' members over the whole GPU. The second, one program
for each piece, does all the rest of the step. The sets have two copies: a step reads one and
writes the other.
"""

import numpy as np
import triton
import triton.language as tl
from torch import Tensor

from dcabench.dca.gpu.history import FEATURES, LINKED, NEIGHBOURS, HistorySpec
from dcabench.linking.nn.gpu.backend import Sizes
from dcabench.linking.nn.gpu.fused import (
    extent,
    pooling_tile,
    put_attention,
    put_relevance,
    put_scores,
)
from dcabench.linking.nn.gpu.tensors import Batch, Resident, running_total, upload

_TILE = 64  # members for one program of `_relate` at a time
_MOST_TILES = 1024  # programs for one set
_BLOCK = 2048  # members that `_decide` scans at a time
_FEATURES, _LINKED, _NEIGHBOURS = map(tl.constexpr, (FEATURES, LINKED, NEIGHBOURS))


class FusedLoop:
    def __init__(self, model: Resident, history: HistorySpec) -> None:
        self._model, self._history = model, history

    def working_bytes(self, members: Sizes, candidates: Sizes) -> Sizes:
        return 24 * members

    def __call__(self, batch: Batch, bias: Tensor | None) -> None:
        model, history, hops = self._model, self._history, self._history.hops
        capacities = np.stack([history.capacity(hop, batch.lengths) for hop in range(hops)], axis=1)
        bounds = running_total(capacities.ravel())  # by set: piece * hops + hop
        starts, bases = upload(model.device, batch.starts, bounds)
        total, sets = int(bounds[-1]), capacities.size
        # All the ids, then all the stamps. Each set starts as id 0 alone.
        members = [batch.ids.new_zeros(2, total) for _ in range(2)]
        sizes = [batch.ids.new_ones(sets) for _ in range(2)]
        relevance, chosen = batch.scores.new_empty(total), batch.ids.new_empty(total)

        steps = np.arange(batch.lengths[0])
        running = np.searchsorted(-batch.lengths, -steps).tolist()
        largest = np.maximum(history.capacity(0, steps), history.capacity(hops - 1, steps))
        tiles = (-(-largest // _TILE)).clip(max=_MOST_TILES).tolist()
        shared = (
            model.table,
            history.diagonals,
            starts,
            batch.offsets,
            batch.ids,
            bases,
            relevance,
        )
        deciding = (
            *(total, chosen, history.offsets, history.ids),
            *(batch.features, batch.stride, model.scorer),
            *(batch.scores if bias is None else bias, int(bias is not None)),
            *(batch.scores, batch.choices, *history.top_ks, history.limit, history.entities),
        )
        constants = {"HOPS": hops, "WIDTH": model.width}
        more = {"RULE": history.rule, "HIDDEN": model.hidden, **pooling_tile(model.width, 8192)}
        for step, (pieces, parts) in enumerate(zip(running, tiles, strict=True)):
            now, then = step % 2, 1 - step % 2
            state = (*shared, model.word_row, step, members[now], sizes[now])
            _relate[(pieces, parts, hops)](*state, **constants, TILE=_TILE, num_stages=2)
            _decide[(pieces,)](
                *(*state, members[then], sizes[then], *deciding),
                **constants,
                **more,
                BLOCK=_BLOCK,
                num_warps=8,
            )


@triton.jit(do_not_specialize=["word_row", "step"])
def _relate(
    table: tl.tensor,
    diagonals: tl.tensor,
    starts: tl.tensor,
    slots: tl.tensor,
    ids: tl.tensor,
    bases: tl.tensor,
    relevance: tl.tensor,
    word_row: tl.tensor,
    step: tl.tensor,
    members: tl.tensor,
    sizes: tl.tensor,
    HOPS: tl.constexpr,
    WIDTH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    piece, hop = tl.program_id(0), tl.program_id(2)
    base, size = tl.load(bases + piece * HOPS + hop), tl.load(sizes + piece * HOPS + hop)
    slot, count = extent(slots, tl.load(starts + piece) + step)
    vectors = table + hop * word_row.to(tl.int64) * WIDTH
    for at in range(tl.program_id(1) * TILE, size, tl.num_programs(1) * TILE):
        put_relevance(
            vectors, members + base + at, size - at, table, ids + slot, count,
            diagonals + 2 * hop * WIDTH, relevance + base + at, WIDTH, TILE,
        )  # fmt: skip


_UNSPECIALISED = "word_row step total stride biased history_k neighbour_k limit entities"


@triton.jit(do_not_specialize=_UNSPECIALISED.split())
def _decide(
    table: tl.tensor,
    diagonals: tl.tensor,
    starts: tl.tensor,
    slots: tl.tensor,
    ids: tl.tensor,
    bases: tl.tensor,
    relevance: tl.tensor,
    word_row: tl.tensor,
    step: tl.tensor,
    members: tl.tensor,
    sizes: tl.tensor,
    next_members: tl.tensor,
    next_sizes: tl.tensor,
    total: tl.tensor,
    chosen: tl.tensor,
    list_offsets: tl.tensor,
    list_ids: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    scorer: tl.tensor,
    bias: tl.tensor,
    biased: tl.tensor,
    scores: tl.tensor,
    choices: tl.tensor,
    history_k: tl.tensor,
    neighbour_k: tl.tensor,
    limit: tl.tensor,
    entities: tl.tensor,
    HOPS: tl.constexpr,
    WIDTH: tl.constexpr,
    RULE: tl.constexpr,
    HIDDEN: tl.constexpr,
    DIMS: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    mention, sets = tl.load(starts + tl.program_id(0)) + step, tl.program_id(0) * HOPS
    slot, count = extent(slots, mention)
    ids, features = ids + slot, features + slot
    for hop in range(HOPS):
        base, size = tl.load(bases + sets + hop), tl.load(sizes + sets + hop)
        vectors = table + hop * word_row.to(tl.int64) * WIDTH
        out = features + (_LINKED + hop * (_NEIGHBOURS - _LINKED)) * stride.to(tl.int64)
        put_attention(
            vectors, members + base, size, relevance + base, chosen + base,
            history_k + hop * (neighbour_k - history_k), table, ids, count,
            diagonals + (2 * hop + 1) * WIDTH, out, RULE, WIDTH, DIMS, BLOCK, ROWS,
        )  # fmt: skip
    tl.debug_barrier()
    choice = put_scores(
        features, stride, count, scorer, bias + slot, biased, scores + slot, _FEATURES, HIDDEN
    )
    tl.store(choices + mention, choice)
    entity = tl.load(ids + choice)
    for hop in range(HOPS):
        base, size = tl.load(bases + sets + hop), tl.load(sizes + sets + hop)
        first, length = extent(list_offsets, hop * entities + entity)
        old, new, fresh = members + base, next_members + base, list_ids + first
        size = _remember(old, new, total, size, fresh, length, step, limit, BLOCK)
        tl.store(next_sizes + sets + hop, size)


@triton.jit
def _remember(
    old: tl.tensor,
    new: tl.tensor,
    stamps: tl.tensor,
    size: tl.tensor,
    fresh: tl.tensor,
    length: tl.tensor,
    step: tl.tensor,
    limit: tl.tensor,
    BLOCK: tl.constexpr,
) -> tl.tensor:
    """Write the next set, and return its size. A member's stamp lies `stamps` after its id."""
    lanes, kept = tl.arange(0, BLOCK), size * 0
    for start in range(0, size, BLOCK):
        places = start + lanes
        real = places < size
        ids, added = tl.load(old + places, real, 0), tl.load(old + stamps + places, real, 0)
        nearest, span = lanes * 0, length  # a binary search in the fresh ids
        while span > 1:
            probe = nearest + (span >> 1)
            nearest = tl.where(tl.load(fresh + probe) <= ids, probe, nearest)
            span -= span >> 1
        again = tl.load(fresh + nearest, nearest < length, -1) == ids
        keep = (places == 0) | (real & ~again & (added > step - limit))
        targets = new + kept + tl.cumsum(keep.to(tl.int32), 0) - 1
        tl.store(targets, ids, keep)
        tl.store(targets + stamps, added, keep)
        kept += tl.sum(keep.to(tl.int32))
    for start in range(0, length, BLOCK):
        places = start + lanes
        real = places < length
        tl.store(new + kept + places, tl.load(fresh + places, real), real)
        tl.store(new + stamps + kept + places, step, real)
    return kept + length
