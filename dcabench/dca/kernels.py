"""DCA's compiled loop over the mentions.

Nearly all of DCA's work is finding the k members of a growing set that are most relevant to a
mention. Two savings leave the result as it is:

- A set only grows, so a candidate list that recurs starts from its earlier top k, and looks only at
  the members that have joined since.
- Members are screened in 8 bits, and only those that could be in the top k are scored in float32.

Mentions are linked in blocks. The members added before a block do not depend on its decisions, so
threads can screen those in parallel.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dcabench.kernels.jit import kernel, uncounted, wide
from dcabench.kernels.products import COLUMNS, prefetch_row, scratch
from dcabench.kernels.screening import PANEL, quantise_item, screen, screening_scratch
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench.linking.nn.attention import TOP_K
from dcabench.linking.nn.kernels import (
    attend,
    attention_scratch,
    dot,
    keep,
    kth_largest,
    longest,
    next_repeats,
    relevance,
    score_slots,
    selectors,
)

LOCAL, LOG_PRIOR, LINKED, TYPE, NEIGHBOURS = range(5)  # the scorer's inputs
SIZE, QUANTISED, SCREENED = range(3)  # a set's `counts`
_SEEN, _KEPT = range(2)  # the columns of a set's `progress`
_ESTIMATE, _CEILING, _CONTENDERS = range(3)  # the rows of `screen`'s output
_GONE, _LEAST = np.float32(-np.inf), np.finfo(np.float32).min
_AHEAD = 3  # prefetch distance, in vectors
# Costs in float32 products: of fetching a member, of quantising it, and of starting to screen.
_FETCH, _QUANTISE, _START = 4, 25, 350


class HistorySet(NamedTuple):
    """The linked entities or their neighbours, with the buffers for attending to them."""

    table: Floats  # [ids, d]
    diagonals: Floats  # [2, d]
    # How many members there are (0 for an unused set), are quantised, and were screened by threads.
    counts: Offsets  # [3]
    ids: Ids  # [capacity]: the members, id 0 first
    lookup: Ids  # [a power of two > capacity]: open addressing; 0 is free, else a place in `ids`
    stamps: Ids  # [capacity]: the last decision that added each member
    panels: Floats  # the members' codes
    screened: Floats  # [block or 1, 3, capacity]: for each mention of the block
    # The top k so far of each recurring candidate list. Row 0 stays empty, for all other lists.
    progress: Offsets  # [lists, 2]: how many members it has seen, and how many it keeps
    top_ids: Ids  # [lists, k]: the kept members
    top_values: Floats  # [lists, k]: their relevance


# A plain tuple in the signature, because Numba's dispatcher types those much faster.
_MEMORY = (
    "Tuple((f4[:, ::1], f4[:, ::1], i8[::1], i4[::1], i4[::1], i4[::1], f4[:, :, ::1],"
    " f4[:, :, ::1], i8[:, ::1], i4[:, ::1], f4[:, ::1]))"
)


@uncounted
def _add(memory: HistorySet, items: Ids, stamp: int) -> bool:
    """Add `items` to the set, stamped with decision number `stamp`. True if any is new."""
    counts, ids, lookup, stamps = memory[2:6]
    before = size = counts[SIZE]
    for item in items:
        spot = (item * 0x9E3779B1 >> 15) & (len(lookup) - 1)
        while lookup[spot] != 0 and ids[lookup[spot]] != item:
            spot = (spot + 1) & (len(lookup) - 1)
        if lookup[spot] == 0 and item != 0:
            lookup[spot], ids[size] = size, item
            size += 1
        stamps[lookup[spot]] = stamp
    counts[SIZE] = size
    return size > before  # type: ignore[no-any-return]


@uncounted
def _forget(memory: HistorySet, oldest: int) -> None:
    """Drop the members that were last added before decision `oldest`."""
    counts, ids, lookup, stamps = memory[2:6]
    count, quantised = counts[SIZE], counts[QUANTISED]
    counts[SIZE], counts[QUANTISED] = 1, 0
    for spot in range(len(lookup)):
        lookup[spot] = 0
    for i in range(1, count):
        if stamps[i] >= oldest:
            _add(memory, ids[i : i + 1], wide(stamps[i]))
    if quantised:
        _quantise_members(memory)


@uncounted
def _quantise_members(memory: HistorySet) -> None:
    table, _, counts, ids, _, _, panels = memory[:7]
    for i in range(counts[QUANTISED], counts[SIZE]):
        prefetch_row(table, wide(ids[min(i + _AHEAD, counts[SIZE] - 1)]))
        quantise_item(table, wide(ids[i]), panels, i)
    counts[QUANTISED] = counts[SIZE]


@uncounted
def _rescore(
    rows: Floats, table: Floats, ids: Ids, contenders: Ids, places: Ids, out: Floats
) -> None:
    """Replace `places` in the set by their ids, and write those members' relevance to `out`."""
    for j in range(-_AHEAD, len(places)):
        if j + _AHEAD < len(places):
            prefetch_row(table, wide(ids[places[j + _AHEAD]]))
        if j >= 0:
            item, flags, best = wide(ids[places[j]]), contenders[places[j]] & 0xFFFFFFFF, _GONE
            while flags:
                for a in range(trailing_zeros(flags), len(rows), 32):
                    best = max(best, dot(rows, a, table, item))
                flags &= flags - 1
            places[j], out[j] = item, best


@uncounted
def _shortlist(
    memory: HistorySet,
    rows: Floats,
    screened: Floats,
    start: int,
    k: int,
    count: int,
    found: Ids,
    values: Floats,
    keys: Ids,
) -> int:
    """Add to the `count` items in `found` each member from `start` on that could be in the top k.

    The first pass scores in float32 the members whose estimate is in the top k. The second scores
    those whose ceiling reaches the k-th largest exact value. Returns the new count.
    """
    table, _, counts, ids = memory[:4]
    stop, ceilings = counts[SIZE], screened[_CEILING]
    for i in range(stop - start):
        values[count + i] = screened[_ESTIMATE, start + i]
    known = count + stop - start
    for judged in (_ESTIMATE, _CEILING):
        bar = max(_LEAST, kth_largest(values, known, k, keys) if known >= k else _LEAST)
        judged_values, known = screened[judged], count
        for i in range(np.uint64(start), np.uint64(stop)):
            if not judged_values[i] < bar:
                found[known], ceilings[i] = i, _GONE
                known += 1
        contenders = screened[_CONTENDERS].view(np.int32)
        _rescore(rows, table, ids, contenders, found[count:known], values[count:])
        count = known
    return count


@uncounted
def _worth_screening(members: int, unquantised: int, candidates: int, to_come: int) -> bool:
    """Whether screening, which saves about half, repays quantising within `to_come` mentions."""
    saved = (members - PANEL) * (candidates + _FETCH) // 2
    return saved > _START and saved * to_come > unquantised * _QUANTISE


@uncounted
def _top_k(
    memory: HistorySet,
    rows: Floats,
    t: int,
    list_number: int,
    oldest: int,
    to_come: int,
    spare: tuple[Ids, Floats, Floats, tuple[Floats, Floats]],
    kept: Ids,
    logits: Floats,
) -> int:
    """Write the k members most relevant to `rows` to `kept` and `logits`, and return their count.

    Members last added before decision `oldest` are left out.
    """
    table, _, counts, ids, _, stamps, panels, screened, progress, top_ids, top_values = memory
    found, values, pairs, codes = spare
    start, count = progress[list_number, _SEEN], progress[list_number, _KEPT]
    stop, k = counts[SIZE], top_ids.shape[1]
    for i in range(count):
        found[i], values[i] = top_ids[list_number, i], top_values[list_number, i]
    worth = _worth_screening(stop - start, stop - counts[QUANTISED], len(rows), to_come)
    if worth or start < counts[SCREENED]:
        own = screened[t % len(screened)]
        _quantise_members(memory)
        screen(rows, panels, max(start, counts[SCREENED]), stop, codes, own)
        for i in range(1, stop if oldest > 0 else 0):
            if stamps[i] < oldest:
                own[_ESTIMATE, i] = own[_CEILING, i] = _GONE
        count = _shortlist(memory, rows, own, start, k, count, found, values, kept)
    else:
        first = count
        for i in range(start, stop):
            found[count] = ids[i]
            count += i == 0 or stamps[i] >= oldest
        relevance(rows, table, found[first:count], pairs, values[first:])
    size = keep(values, found, count, k, wide(TOP_K), kept, logits)
    if list_number:
        progress[list_number, _SEEN], progress[list_number, _KEPT] = stop, size
        for i in range(size):
            top_ids[list_number, i], top_values[list_number, i] = kept[i], logits[i]
    return size


@kernel("i8(i8[::1], i4[::1], i8, i4[::1])")
def number_lists(slots: Offsets, candidates: Ids, most: int, lists: Ids) -> int:
    """Number up to `most` recurring candidate lists from 1, and return their count.

    Each mention's number goes to `lists` [n], which must start as zeros.
    """
    following, count = next_repeats(slots, candidates), 0
    for t in range(len(lists)):
        if following[t] and lists[t] == 0 and count < most:
            lists[t] = count = count + 1
        if following[t]:
            lists[following[t]] = lists[t]
    return count


@kernel(f"void(i8, i8, {_MEMORY}, f4[:, ::1], i8[::1], i4[::1], i4[::1])")
def screen_block(
    part: int,
    parts: int,
    memory: HistorySet,
    entities: Floats,
    bounds: Offsets,
    candidates: Ids,
    lists: Ids,
) -> None:
    """One thread's share of screening the first `counts[SCREENED]` members, which have codes."""
    _, diagonals, counts, _, _, _, panels, screened, progress, _, _ = memory
    room = scratch(longest(bounds), entities.shape[1])
    codes = screening_scratch(len(room), entities.shape[1])
    for t in range(len(lists)):
        if lists[t] == 0 or lists[t] not in lists[:t]:
            first = progress[lists[t], _SEEN] // PANEL
            count = max(0, counts[SCREENED] // PANEL - first)
            start, stop = first + count * part // parts, first + count * (part + 1) // parts
            own = candidates[bounds[t] : bounds[t + 1]]
            selectors(diagonals, entities, own, room)
            screen(room[: len(own)], panels, start * PANEL, stop * PANEL, codes, screened[t])


@kernel(
    f"void(UniTuple({_MEMORY}, 2), i8, i8, i8[::1], i4[::1], i8, f4[:, ::1], f4, i8[::1], i4[::1],"
    " i4[::1], i8, f4[::1], f4[:, ::1], f4[::1], i4[::1])"
)
def decide(
    memories: tuple[Any, Any],
    rule: int,
    limit: int,
    neighbour_offsets: Offsets,
    neighbour_ids: Ids,
    per_entity: int,
    layer: Floats,
    layer_bias: float,
    bounds: Offsets,
    candidates: Ids,
    lists: Ids,
    first_mention: int,
    bias: Floats,
    features: Floats,
    scores: Floats,
    choices: Ids,
) -> None:
    """Link one block, whose mention t has `candidates[bounds[t]:bounds[t + 1]]`.

    `lists[t]` numbers that list if it recurs, and is otherwise 0. A mention sees the last `limit`
    decisions, or all if that is negative. `bias` [s or 0] is added to the scores for choosing.
    """
    linked, neighbours = memories
    entities, most = linked[0], max(len(linked[3]), len(neighbours[3]))
    room = scratch(longest(bounds), entities.shape[1])
    pairs = np.empty((len(room), COLUMNS), np.float32)
    codes = screening_scratch(len(room), entities.shape[1])
    spare = (np.empty(most + 1, np.int32), np.empty(most, np.float32), pairs, codes)
    work = attention_scratch(most, entities.shape[1])
    for t in range(len(choices)):
        own, slot, now = candidates[bounds[t] : bounds[t + 1]], bounds[t], first_mention + t
        oldest = now - limit if limit >= 0 else 0
        # An estimate of the mentions left, which assumes that all have as many candidates.
        number, to_come = wide(lists[t]), (len(scores) - slot) // len(own)
        for which in range(2):
            memory = memories[which]
            table, diagonals, counts = memory[:3]
            if counts[SIZE]:
                selectors(diagonals, entities, own, room)
                rows = room[: len(own)]
                size = _top_k(memory, rows, t, number, oldest, to_come, spare, work[0], work[1])
                out = features[NEIGHBOURS if which else LINKED, slot:]
                attend(work, size, rule, table, diagonals, entities, own, out)
        best = slot + score_slots(features, slot, slot + len(own), layer, layer_bias, scores)
        for other in range(slot, slot + len(own) if len(bias) else slot):
            if scores[other] + bias[other] > scores[best] + bias[best]:
                best = other
        choices[t], entity = best - slot, candidates[best]
        new = linked[2][SIZE] > 0 and _add(linked, candidates[best : best + 1], now)
        if neighbours[2][SIZE] and (new or limit >= 0):
            start = neighbour_offsets[entity]
            stop = min(neighbour_offsets[entity + 1], start + per_entity)
            _add(neighbours, neighbour_ids[start:stop], now)
    for which in range(2):
        if limit >= 0 and memories[which][2][SIZE]:
            _forget(memories[which], first_mention + len(choices) - limit)
