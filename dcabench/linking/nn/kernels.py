"""Compiled attention and scoring, shared by the tuned linkers."""

import numpy as np

from dcabench.kernels.jit import helper, kernel, wide
from dcabench.kernels.products import (
    COLUMNS,
    chunk,
    prefetch_row,
    products,
    scale_row,
    scratch,
)
from dcabench.kernels.simd import LANES, exp, load, maximum, splat, store, total
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench.linking.nn.attention import ABOVE_KTH, AVERAGE, PER_ID, TIE

SELECT, SCORE = 0, 1  # the rows of an attention's `diagonals`
_LOWEST, _PER_ID = np.float32(-np.inf), np.float32(PER_ID)


@helper
def relevance(
    rows: Floats,
    bounds: Offsets,
    first: int,
    last: int,
    table: Floats,
    ids: Ids,
    start: int,
    stop: int,
    pairs: Floats,
    out: Floats,
) -> None:
    """out[t, i] = the largest product of table[ids[i]] with rows[bounds[t]:bounds[t + 1]].

    For mentions t in [first, last) and items i in [start, stop). `pairs` is scratch, [rows, 4].
    """
    end = stop - 1
    for i in range(start, stop, COLUMNS):
        for ahead in range(i + COLUMNS, min(i + 2 * COLUMNS, stop)):
            prefetch_row(table, wide(ids[ahead]))
        i1, i2, i3 = min(i + 1, end), min(i + 2, end), min(i + 3, end)  # the last may repeat
        picks = (wide(ids[i]), wide(ids[i1]), wide(ids[i2]), wide(ids[i3]))
        products(rows, bounds[first], bounds[last], table, picks, pairs)
        b0, b1 = _PER_ID * np.float32(picks[0]), _PER_ID * np.float32(picks[1])
        b2, b3 = _PER_ID * np.float32(picks[2]), _PER_ID * np.float32(picks[3])
        for t in range(first, last):
            u0 = u1 = u2 = u3 = _LOWEST
            for r in range(np.uint64(bounds[t]), np.uint64(bounds[t + 1])):
                u0, u1 = max(u0, pairs[r, 0]), max(u1, pairs[r, 1])
                u2, u3 = max(u2, pairs[r, 2]), max(u3, pairs[r, 3])
            out[t, i], out[t, i1], out[t, i2], out[t, i3] = u0 + b0, u1 + b1, u2 + b2, u3 + b3


@helper
def _kth_largest(values: Floats, count: int, k: int, keys: Ids) -> np.float32:
    """Bisects on the floats' ordered bit patterns: counting vectorises, and never mispredicts."""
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


@helper
def _keep(
    values: Floats, ids: Ids, count: int, k: int, rule: int, kept: Ids, logits: Floats
) -> int:
    """Copy the items that `rule` keeps, and their logits, to the front of `kept` and `logits`."""
    cut = _kth_largest(values, count, k, kept) if count >= k else _LOWEST
    bar = cut + np.float32(TIE) if rule == ABOVE_KTH else cut
    size = 0
    for i in range(count):
        kept[size], logits[size] = ids[i], values[i]
        size += values[i] > bar
    uniform = rule == AVERAGE
    if rule != ABOVE_KTH:
        i = 0
        while size < k and i < count:  # ties at the cut go to the earliest
            kept[size], logits[size] = ids[i], values[i]
            size += values[i] == cut
            i += 1
    elif size == 0:
        size, uniform = count, True
        for i in range(count):
            kept[i] = ids[i]
    if uniform:
        for i in range(size):
            logits[i] = 0
    return size


@helper
def attention_scratch(items: int, width: int) -> tuple[Ids, Floats, Floats]:
    return np.empty(items + 1, np.int32), scratch(1, items + LANES)[0], scratch(1, width)


@helper
def attend(
    values: Floats,
    table: Floats,
    ids: Ids,
    count: int,
    k: int,
    rule: int,
    diagonals: Floats,
    entities: Floats,
    candidates: Ids,
    work: tuple[Ids, Floats, Floats],
    out: Floats,
) -> None:
    """Score `candidates` against the best of `count` items, whose relevances are `values`."""
    kept, weights, pooled = work
    size = _keep(values, ids, count, k, rule, kept, weights)
    top, mass = _LOWEST, np.float32(0)
    for i in range(size):
        top = max(top, weights[i])
    for i in range(size, size + LANES):
        weights[i] = top
    for i in range(0, size, LANES):
        store(weights, i, exp(load(weights, i) - splat(top)))
    for i in range(size):
        mass += weights[i]
    stride = pooled.shape[1]
    for j in range(0, stride, LANES):
        store(pooled, j, splat(0))
    for i in range(size):
        weight, row = splat(weights[i] / mass), wide(kept[i])
        for j in range(0, stride, LANES):
            store(pooled, j, load(pooled, j) + weight * chunk(table, row, j))
    for j in range(0, stride, LANES):
        store(pooled, j, load(pooled, j) * load(diagonals, SCORE * stride + j))
    for a in range(len(candidates)):
        sums, row = splat(0), wide(candidates[a])
        for j in range(0, stride, LANES):
            sums += load(pooled, j) * chunk(entities, row, j)
        out[a] = total(sums)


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
    """The local score of every candidate slot of every `parts`-th mention."""
    width, most_words = words.shape[1], longest(spans)
    rows = scratch(longest(slots), width)  # [c, d]
    pairs = np.empty((len(rows), COLUMNS), np.float32)
    values = np.empty((1, most_words), np.float32)
    work = attention_scratch(most_words, width)
    bounds = np.empty(2, np.int64)
    zero, one = wide(0), wide(1)
    for t in range(part, len(slots) - 1, parts):
        own, ids = candidates[slots[t] : slots[t + 1]], context[spans[t] : spans[t + 1]]
        for a in range(len(own)):
            scale_row(entities, wide(own[a]), diagonals, wide(SELECT), rows, a)
        bounds[0], bounds[1] = 0, len(own)
        relevance(rows, bounds, zero, one, words, ids, zero, len(ids), pairs, values)
        attend(
            values[0],
            words,
            ids,
            len(ids),
            k,
            rule,
            diagonals,
            entities,
            own,
            work,
            out[slots[t] :],
        )


@helper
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
    """Each mention's best slot; the first of equals."""
    for t in range(len(choices)):
        best = slots[t]
        for slot in range(slots[t], slots[t + 1]):
            if scores[slot] > scores[best]:
                best = slot
        choices[t] = best - slots[t]


@kernel("void(f4[:, ::1], i8[::1], i4[::1], f4[:, ::1])")
def pool_windows(responses: Floats, offsets: Offsets, tokens: Ids, out: Floats) -> None:
    """Each filter's best window of three tokens. `responses` is [words, 3 × filters]."""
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
