"""Compiled attention and scoring, shared by the tuned linkers."""

import numpy as np

from dcabench.kernels.jit import helper, kernel, uncounted, wide
from dcabench.kernels.products import (
    COLUMNS,
    TALLEST,
    chunk,
    prefetch_row,
    products,
    scale_row,
    scratch,
)
from dcabench.kernels.simd import LANES, exp, load, maximum, splat, store, total
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench.linking.nn.attention import ABOVE_KTH, AVERAGE, TIE

SELECT, SCORE = 0, 1  # the rows of an attention's `diagonals`
_LOWEST = np.float32(-np.inf)
_MET = 1024  # size of the cache of context words; a collision only costs a repeated product


@uncounted
def relevance(rows: Floats, table: Floats, ids: Ids, pairs: Floats, out: Floats) -> None:
    """out[i] = the largest product of table[ids[i]] with `rows`. `pairs` is scratch, [rows, 4]."""
    end, tiles = len(ids) - 1, (len(rows) + TALLEST - 1) // TALLEST
    a, b, c = tiles // 4, tiles // 2, tiles * 3 // 4
    quarters = (
        0,
        a * len(rows) // tiles,
        b * len(rows) // tiles,
        c * len(rows) // tiles,
        len(rows),
    )
    for i in range(0, len(ids), COLUMNS):
        i1, i2, i3 = min(i + 1, end), min(i + 2, end), min(i + 3, end)  # the last may repeat
        picks = (wide(ids[i]), wide(ids[i1]), wide(ids[i2]), wide(ids[i3]))
        for q in range(COLUMNS):  # fetching the next four vectors at once would stall
            if i + COLUMNS + q <= end:
                prefetch_row(table, wide(ids[i + COLUMNS + q]))
            products(rows, quarters[q], quarters[q + 1], table, picks, pairs)
        u0 = u1 = u2 = u3 = _LOWEST
        for r in range(len(rows)):
            u0, u1 = max(u0, pairs[r, 0]), max(u1, pairs[r, 1])
            u2, u3 = max(u2, pairs[r, 2]), max(u3, pairs[r, 3])
        out[i], out[i1], out[i2], out[i3] = u0, u1, u2, u3


@uncounted
def dot(rows: Floats, row: int, table: Floats, pick: int) -> np.float32:
    """rows[row] . table[pick]. `rows` is padded to a multiple of LANES."""
    width = table.shape[1]
    left, right, whole = row * rows.shape[1], pick * width, width - width % (4 * LANES)
    a = b = c = d = splat(0)  # four sums, so that none waits for the last
    for k in range(0, whole, 4 * LANES):
        a += load(rows, left + k) * load(table, right + k)
        b += load(rows, left + k + LANES) * load(table, right + k + LANES)
        c += load(rows, left + k + 2 * LANES) * load(table, right + k + 2 * LANES)
        d += load(rows, left + k + 3 * LANES) * load(table, right + k + 3 * LANES)
    for k in range(whole, width, LANES):
        a += load(rows, left + k) * chunk(table, pick, k)
    return total(a + b + (c + d))  # type: ignore[no-any-return]


@uncounted
def kth_largest(values: Floats, count: int, k: int, keys: Ids) -> np.float32:
    """The k-th largest of `values[:count]`. `keys` is scratch, [count].

    It bisects on integers that sort as the floats do, because counting vectorises without branches.
    """
    bits = values.view(np.int32)
    low, high = np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(count):
        key = np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF))
        keys[i] = key
        low, high = min(low, key), max(high, key)
    while low < high:  # at least k keys reach `low`
        middle = np.int32((wide(low) + high + 1) >> 1)
        reached = np.int32(0)
        for i in range(count):
            reached = np.int32(reached + (keys[i] >= middle))
        if reached < k:
            high = np.int32(middle - 1)
        else:
            low = middle
            if reached == k:
                break
    cut = np.int32(2**31 - 1)
    for i in range(count):
        cut = min(cut, keys[i] if keys[i] >= low else np.int32(2**31 - 1))
    return np.int32(cut ^ ((cut >> 31) & 0x7FFFFFFF)).view(np.float32)


@uncounted
def keep(values: Floats, ids: Ids, count: int, k: int, rule: int, kept: Ids, logits: Floats) -> int:
    """Copy the ids and values that `rule` keeps to `kept` and `logits`, and return their count."""
    cut = kth_largest(values, count, k, kept) if count >= k else _LOWEST
    bar = cut + np.float32(TIE) if rule == ABOVE_KTH else cut
    size = 0
    for i in range(count):
        kept[size], logits[size] = ids[i], values[i]
        size += values[i] > bar
    if rule == ABOVE_KTH:
        for i in range(count if size == 0 else 0):
            kept[i], logits[i] = ids[i], 0
        return size or count
    above = size
    for i in range(count):  # the ties at the cut, by an insertion sort that keeps the lowest ids
        if values[i] == cut:
            at = size
            while at > above and kept[at - 1] > ids[i]:
                kept[at] = kept[at - 1]
                at -= 1
            kept[at], logits[size] = ids[i], cut
            size = min(size + 1, k)
    return size


@helper
def attention_scratch(items: int, width: int) -> tuple[Ids, Floats, Floats]:
    """Allocate the kept items' ids and logits, and their pooled vector."""
    return np.empty(items + 1, np.int32), scratch(1, items + LANES)[0], scratch(1, width)


@uncounted
def _softmax(logits: Floats, size: int, rule: int) -> None:
    top, mass = _LOWEST, np.float32(0)
    for i in range(size):
        logits[i] = 0 if rule == AVERAGE else logits[i]
        top = max(top, logits[i])
    for i in range(size, size + LANES):
        logits[i] = top
    for i in range(0, size, LANES):
        store(logits, i, exp(load(logits, i) - splat(top)))
    for i in range(size):
        mass += logits[i]
    for i in range(size):
        logits[i] /= mass


@uncounted
def attend(
    work: tuple[Ids, Floats, Floats],
    size: int,
    rule: int,
    table: Floats,
    diagonals: Floats,
    entities: Floats,
    candidates: Ids,
    out: Floats,
) -> None:
    """Score `candidates` against the `size` items that `keep` has put in `work`."""
    kept, weights, pooled = work
    _softmax(weights, size, rule)
    width, stride = table.shape[1], pooled.shape[1]
    whole = width - width % (4 * LANES)
    for j in range(0, whole, 4 * LANES):
        a = b = c = d = splat(0)
        for i in range(size):
            weight, at = splat(weights[i]), kept[i] * width + j
            a += weight * load(table, at)
            b += weight * load(table, at + LANES)
            c += weight * load(table, at + 2 * LANES)
            d += weight * load(table, at + 3 * LANES)
        store(pooled, j, a)
        store(pooled, j + LANES, b)
        store(pooled, j + 2 * LANES, c)
        store(pooled, j + 3 * LANES, d)
    for j in range(whole, stride, LANES):
        a = splat(0)
        for i in range(size):
            a += splat(weights[i]) * chunk(table, wide(kept[i]), j)
        store(pooled, j, a)
    for j in range(0, stride, LANES):
        store(pooled, j, load(pooled, j) * load(diagonals, SCORE * stride + j))
    for slot in range(len(candidates)):
        out[slot] = dot(pooled, wide(0), entities, wide(candidates[slot]))


@uncounted
def selectors(diagonals: Floats, entities: Floats, candidates: Ids, rows: Floats) -> None:
    """rows[a] = candidate a's vector times the selecting diagonal."""
    for a in range(len(candidates)):
        prefetch_row(entities, wide(candidates[min(a + 2, len(candidates) - 1)]))
        scale_row(entities, wide(candidates[a]), diagonals, wide(SELECT), rows, a)


@uncounted
def _same_list(slots: Offsets, candidates: Ids, one: int, other: int) -> bool:
    length = slots[one + 1] - slots[one]
    if length != slots[other + 1] - slots[other]:
        return False
    same = 0
    while same < length and candidates[slots[one] + same] == candidates[slots[other] + same]:
        same += 1
    return bool(same == length)


@helper
def next_repeats(slots: Offsets, candidates: Ids) -> Ids:
    """For each mention, the next one with the same candidate list, or 0."""
    n = len(slots) - 1
    following = np.zeros(n, np.int32)
    lookup = np.zeros(2 * n + 1, np.int32)  # open addressing; 0 is free, else 1 + a mention
    for t in range(n):
        spot = 0
        for slot in range(slots[t], slots[t + 1]):
            spot = (spot + candidates[slot]) * 0x2545F491 >> 7 & 0x7FFFFFFF
        spot %= len(lookup)
        while lookup[spot] and not _same_list(slots, candidates, lookup[spot] - 1, t):
            spot = (spot + 1) % len(lookup)
        if lookup[spot]:
            following[lookup[spot] - 1] = t
        lookup[spot] = t + 1
    return following


@uncounted
def _context_relevance(
    rows: Floats,
    words: Floats,
    context: Ids,
    start: int,
    stop: int,
    spare: tuple[Ids, Ids, Ids, Floats, Floats],
    values: Floats,
) -> None:
    """Write each word's relevance to `values[start:stop]`, reusing it for a repeated word."""
    met, sources, fresh, fresh_values, pairs = spare
    count = 0
    for at in range(start, stop):
        spot = context[at] % _MET
        if met[spot] < 0 or context[met[spot]] != context[at]:
            met[spot], fresh[count] = at, context[at]
            count += 1
        sources[at - start] = met[spot]
    relevance(rows, words, fresh[:count], pairs, fresh_values)
    count = 0
    for at in range(start, stop):
        source = sources[at - start]
        values[at] = fresh_values[count] if source == at else values[source]
        count += source == at


@helper
def longest(offsets: Offsets) -> int:
    most = 0
    for t in range(len(offsets) - 1):
        most = max(most, offsets[t + 1] - offsets[t])
    return most


@kernel(
    "void(i8, i8, f4[:, ::1], f4[:, ::1], i8[::1], i4[::1], i8[::1], i4[::1], f4[:, ::1], i8, i8,"
    " f4[::1])"
)
def local_attention(
    part: int,
    parts: int,
    words: Floats,
    entities: Floats,
    slots: Offsets,
    candidates: Ids,
    spans: Offsets,
    context: Ids,
    diagonals: Floats,
    k: int,
    rule: int,
    out: Floats,
) -> None:
    """Write to `out` [s] the local scores of one thread's share of the distinct candidate lists.

    A word's relevance depends only on the list, so mentions with the same list reuse it.
    """
    width, most = words.shape[1], longest(spans)
    rows = scratch(longest(slots), width)  # [c, d]
    met, values = np.empty(_MET, np.int32), np.empty(len(context), np.float32)
    spare = (
        met,
        np.empty(most, np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.float32),
        np.empty((len(rows), COLUMNS), np.float32),
    )
    work = attention_scratch(most, width)
    following = next_repeats(slots, candidates)
    repeats, lists = np.zeros(len(following), np.bool_), 0
    for t in range(len(following)):
        repeats[following[t]] = following[t] > 0
    for first in range(len(following)):
        lists += not repeats[first]
        if repeats[first] or lists % parts != part:
            continue
        t, own = first, candidates[slots[first] : slots[first + 1]]
        selectors(diagonals, entities, own, rows)
        met[:] = -1
        while t >= 0:
            start, stop = spans[t], spans[t + 1]
            _context_relevance(rows[: len(own)], words, context, start, stop, spare, values)
            ids = context[start:stop]
            size = keep(values[start:stop], ids, len(ids), k, rule, work[0], work[1])
            attend(work, size, rule, words, diagonals, entities, own, out[slots[t] :])
            t = following[t] if following[t] else -1


@uncounted
def score_slots(
    features: Floats, first: int, last: int, layer: Floats, bias: float, out: Floats
) -> int:
    """Apply the scorer to slots [first, last) of `features` [f, s]; return the best one's rank.

    `layer` stacks the hidden weights [f, h], the hidden bias and the output weights.
    """
    inputs, stride = len(features), layer.shape[1]
    best = first
    for slot in range(first, last):
        sums = splat(0)
        for h in range(0, stride, LANES):
            hidden = load(layer, inputs * stride + h)
            for f in range(inputs):
                hidden += splat(features[f, slot]) * load(layer, f * stride + h)
            sums += maximum(splat(0), hidden) * load(layer, (inputs + 1) * stride + h)
        out[slot] = total(sums) + bias
        if out[slot] > out[best]:
            best = slot
    return best - first


@kernel("void(f4[:, ::1], i8[::1], f4[:, ::1], f4, f4[::1], i4[::1])")
def score_mentions(
    features: Floats, slots: Offsets, layer: Floats, bias: float, scores: Floats, choices: Ids
) -> None:
    for t in range(len(choices)):
        choices[t] = score_slots(features, slots[t], slots[t + 1], layer, bias, scores)


@kernel("void(f4[::1], i8[::1], i4[::1])")
def choose(scores: Floats, slots: Offsets, choices: Ids) -> None:
    """Write the rank of each mention's best candidate to `choices`. In a tie the first wins."""
    for t in range(len(choices)):
        best = slots[t]
        for slot in range(slots[t], slots[t + 1]):
            if scores[slot] > scores[best]:
                best = slot
        choices[t] = best - slots[t]


@kernel("void(f4[:, ::1], i8[::1], i4[::1], f4[:, ::1])")
def pool_windows(responses: Floats, offsets: Offsets, tokens: Ids, out: Floats) -> None:
    """Max-pool over windows of three tokens. `responses` is [words, 3 × filters]."""
    filters = out.shape[1]
    for text in range(len(out)):
        start, stop, best = offsets[text], offsets[text + 1], out[text]
        best[:] = _LOWEST
        for at in range(start, max(start + 1, stop - 2)):
            first = responses[tokens[at] if at < stop else 0]
            second = responses[tokens[at + 1] if at + 1 < stop else 0, filters:]
            third = responses[tokens[at + 2] if at + 2 < stop else 0, 2 * filters :]
            for f in range(filters):
                best[f] = max(best[f], first[f] + second[f] + third[f])


@kernel("void(f4[:, ::1], f4[:, ::1], i8[::1], i4[::1], i8[::1], i4[::1], f4[::1])")
def affinity(
    words: Floats,
    entities: Floats,
    slots: Offsets,
    candidates: Ids,
    spans: Offsets,
    context: Ids,
    out: Floats,
) -> None:
    """Each candidate's product with the sum of its mention's words."""
    sums = np.empty(words.shape[1], np.float64)
    for t in range(len(slots) - 1):
        sums[:] = 0
        for at in range(spans[t], spans[t + 1]):
            word = words[context[at]]
            for k in range(len(sums)):
                sums[k] += word[k]
        for slot in range(slots[t], slots[t + 1]):
            entity, product = entities[candidates[slot]], 0.0
            for k in range(len(sums)):
                product += sums[k] * entity[k]
            out[slot] = product
