"""DCA's compiled pass.

Mentions advance in blocks. What was remembered before a block does not depend on the block's
decisions, so its relevance to the whole block is one product: each vector is fetched once a block,
and the work can be split among threads. Only what the block itself adds is scored step by step.
"""

from typing import Any, NamedTuple

import numpy as np

from dcabench.kernels.jit import helper, kernel, wide
from dcabench.kernels.products import COLUMNS, scale_row, scratch
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench.linking.nn.kernels import SELECT, attend, attention_scratch, relevance, score_slots

LOCAL, LOG_PRIOR, LINKED, TYPE, NEIGHBOURS = range(5)  # the scorer's inputs


class HistorySet(NamedTuple):
    """One of DCA's two sets, with what is needed to attend to it."""

    table: Floats  # [ids, d]
    diagonals: Floats  # [2, d]
    top_k: int
    size: Offsets  # [1]; 0 for a set that is not in use
    ids: Ids  # [capacity]: the members, id 0 first
    lookup: Ids  # [a power of two > capacity]: open addressing; 0 is free, else a place in `ids`
    values: Floats  # [block, capacity]: each member's relevance to each mention of the block
    stamps: Ids  # [capacity]: the last decision that brought each member up


# A plain tuple in the signature, because Numba's dispatcher types those much faster.
_MEMORY = "Tuple((f4[:, ::1], f4[:, ::1], i8, i8[::1], i4[::1], i4[::1], f4[:, ::1], i4[::1]))"


@helper
def _add(memory: HistorySet, item: int, stamp: int) -> bool:
    """Note that decision number `stamp` brought up `item`. True if it was not a member."""
    _, _, _, size, ids, lookup, _, stamps = memory
    if item == 0:
        return False
    spot = (item * 0x9E3779B1 >> 15) & (len(lookup) - 1)
    while lookup[spot] != 0:
        if ids[lookup[spot]] == item:
            stamps[lookup[spot]] = stamp
            return False
        spot = (spot + 1) & (len(lookup) - 1)
    lookup[spot], ids[size[0]], stamps[size[0]] = size[0], item, stamp
    size[0] += 1
    return True


@helper
def _forget(memory: HistorySet, oldest: int) -> None:
    """Drop the members that no decision from `oldest` on has brought up."""
    _, _, _, size, ids, lookup, _, stamps = memory
    count, size[0] = size[0], 1
    lookup[:] = 0
    for i in range(1, count):
        if stamps[i] >= oldest:
            _add(memory, wide(ids[i]), wide(stamps[i]))


@helper
def _selectors(memory: HistorySet, entities: Floats, candidates: Ids) -> Floats:
    """The block's candidates times the set's selecting diagonal: [slots, d]."""
    diagonals, size = memory[1], memory[3]
    rows = scratch(len(candidates) if size[0] else 0, entities.shape[1])
    for a in range(len(rows)):
        scale_row(entities, wide(candidates[a]), diagonals, wide(SELECT), rows, a)
    return rows


@helper
def _recall(
    memory: HistorySet,
    rows: Floats,
    bounds: Offsets,
    first: int,
    start: int,
    stop: int,
    pairs: Floats,
) -> None:
    """The relevance of members [start, stop) to the block's mentions from `first` on."""
    table, _, _, _, ids, _, values, _ = memory
    if first < len(bounds) - 1:
        relevance(rows, bounds, first, len(bounds) - 1, table, ids, start, stop, pairs, values)


@kernel(f"void(i8, i8, {_MEMORY}, f4[:, ::1], i8[::1], i4[::1])")
def recall(
    part: int, parts: int, memory: HistorySet, entities: Floats, bounds: Offsets, candidates: Ids
) -> None:
    """One thread's share of the product that opens a block."""
    size = memory[3][0]
    rows = _selectors(memory, entities, candidates)
    pairs = np.empty((len(candidates), COLUMNS), np.float32)
    start, stop = size * part // parts, size * (part + 1) // parts
    _recall(memory, rows, bounds, wide(0), start, stop, pairs)


@kernel(
    f"void(UniTuple({_MEMORY}, 2), i8, i8, i8, i8[::1], i4[::1], i8, f4[:, ::1], f4, i8[::1],"
    " i4[::1], i8, i8, f4[::1], f4[:, ::1], f4[::1], i4[::1])"
)
def decide(
    memories: tuple[Any, Any],
    recalled: int,
    rule: int,
    limit: int,
    neighbour_offsets: Offsets,
    neighbour_ids: Ids,
    per_entity: int,
    layer: Floats,
    layer_bias: float,
    bounds: Offsets,
    candidates: Ids,
    first_mention: int,
    first_slot: int,
    bias: Floats,
    features: Floats,
    scores: Floats,
    choices: Ids,
) -> None:
    """Link one block, whose mention t has `candidates[bounds[t]:bounds[t + 1]]`.

    `recalled` members of the neighbour set already have their relevance, from `recall`. A mention
    sees the last `limit` decisions, or all if that is negative. `bias` [s or 0] sways the choices.
    """
    linked, neighbours = memories
    entities = linked[0]
    rows = (_selectors(linked, entities, candidates), _selectors(neighbours, entities, candidates))
    pairs = np.empty((len(candidates), COLUMNS), np.float32)
    work = attention_scratch(max(len(linked[4]), len(neighbours[4])), entities.shape[1])
    known = np.empty(2, np.int64)
    known[0], known[1] = 0, recalled
    for t in range(len(choices)):
        own, slot = candidates[bounds[t] : bounds[t + 1]], first_slot + bounds[t]
        now = first_mention + t
        for which in range(2):
            table, diagonals, k, size, ids, _, values, stamps = memories[which]
            if size[0] == 0:
                continue
            _recall(memories[which], rows[which], bounds, t, known[which], size[0], pairs)
            known[which] = visible = size[0]
            for i in range(1, size[0] if limit >= 0 else 0):
                if stamps[i] < now - limit:
                    values[t, i] = -np.inf
                    visible -= 1
            k, out = min(k, visible), features[NEIGHBOURS if which else LINKED, slot:]
            attend(values[t], table, ids, size[0], k, rule, diagonals, entities, own, work, out)
        best = slot + score_slots(features, slot, slot + len(own), layer, layer_bias, scores)
        for other in range(slot, slot + len(own) if len(bias) else slot):
            if scores[other] + bias[other] > scores[best] + bias[best]:
                best = other
        choices[t], entity = best - slot, wide(own[best - slot])
        new = linked[3][0] > 0 and _add(linked, entity, now)
        if neighbours[3][0] and (new or limit >= 0):
            start = neighbour_offsets[entity]
            for at in range(start, min(neighbour_offsets[entity + 1], start + per_entity)):
                _add(neighbours, wide(neighbour_ids[at]), now)
    for which in range(2):
        if limit >= 0 and memories[which][3][0]:
            _forget(memories[which], first_mention + len(choices) - limit)
