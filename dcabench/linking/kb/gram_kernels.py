"""The compiled parts of near matches: an inverted index of grams, and the search in it.

A gram is a run of a few characters of a word that has a space on each side. Axis `b` is the buckets
that grams are hashed to.
"""

import numpy as np

from dcabench.kernels.jit import helper, kernel, uncounted, wide
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench.linking.kb.name_kernels import (
    FNV,
    KIND,
    ROW,
    SPACE,
    TABLE,
    Bytes,
    Doubles,
    Table,
    empty_slots,
    place_of,
)

Grams = tuple[Floats, Offsets, Ids]  # by bucket: the squared IDF, and the names that have it

LONGEST_NAME = 400  # bytes that are cut into grams
POSTINGS_READ = 20_000  # for one near match; a gram with more is not indexed
_BYTES_PER_ERROR, _LEVELS = 8, 512


@uncounted
def _grams(content: Bytes, start: int, end: int, length: int, out: Offsets) -> int:
    """Write the distinct hashes of a name's grams to `out`, and return their number."""
    count, end = 0, min(end, start + LONGEST_NAME)
    for first in range(start, end):
        if content[first] & 0xC0 == 0x80:  # inside a character
            continue
        value, characters, at = wide(1), 0, first
        while at < end and characters < length:
            if content[at] == SPACE and 0 < characters < length - 1:
                break
            value = (value ^ wide(content[at])) * FNV
            at += 1
            characters += at == end or content[at] & 0xC0 != 0x80
        if characters == length:
            value = (value * 0x2545F4914F6CDD1D >> 24) & 0xFFFFFFFFFF
            seen = False
            for earlier in range(count):
                seen |= out[earlier] == value
            out[count] = value
            count += not seen
    return count


@kernel("void(u1[::1], i8[::1], i8, i4[::1])")
def count_grams(content: Bytes, offsets: Offsets, length: int, counts: Ids) -> None:
    """Count, in `counts` [b], the names that have each bucket's grams."""
    grams = np.empty(LONGEST_NAME, np.int64)
    for name in range(len(offsets) - 1):
        for at in range(_grams(content, offsets[name], offsets[name + 1], length, grams)):
            counts[grams[at] & (len(counts) - 1)] += 1


@kernel("void(u1[::1], i8[::1], i8, i8[::1], i8[::1], i8, i4[::1])")
def fill_postings(
    content: Bytes,
    offsets: Offsets,
    length: int,
    cursors: Offsets,
    ends: Offsets,
    first: int,
    out: Ids,
) -> None:
    """List the names of each bucket, if its list lies in `out`, which starts at `first`."""
    grams = np.empty(LONGEST_NAME, np.int64)
    for name in range(len(offsets) - 1):
        for at in range(_grams(content, offsets[name], offsets[name + 1], length, grams)):
            bucket = grams[at] & (len(ends) - 1)
            if first <= cursors[bucket] < min(ends[bucket], first + len(out)):
                out[cursors[bucket] - first] = name
                cursors[bucket] += 1


@helper
def _overlapping(asked: Offsets, grams: Grams, budget: int) -> tuple[Ids, Floats]:
    """The names that share the rarest of the asked grams, and the weight that they share.

    At most `budget` postings are read, whatever the size of the table.
    """
    weights, offsets, postings = grams
    buckets, sizes = np.empty(len(asked), np.int64), np.empty(len(asked), np.int64)
    for at, gram in enumerate(asked):
        buckets[at] = gram & (len(weights) - 1)
        sizes[at] = offsets[buckets[at] + 1] - offsets[buckets[at]]
    chosen = read = 0
    while chosen < len(asked):
        rarest = chosen + sizes[chosen:].argmin()
        if read + sizes[rarest] > budget:
            break
        read, sizes[rarest] = read + sizes[rarest], sizes[chosen]
        buckets[chosen], buckets[rarest] = buckets[rarest], buckets[chosen]
        chosen += 1
    slots, found = empty_slots(read), wide(0)
    names, shared = np.empty(read, np.int32), np.zeros(read, np.float32)
    for bucket in buckets[:chosen]:
        for name in postings[offsets[bucket] : offsets[bucket + 1]]:
            place = place_of(slots, names, found, wide(name))
            found = max(found, place + 1)
            shared[place] += weights[bucket]
    return names[:found], shared[:found]


@helper
def _keep_best(names: Ids, scores: Floats, count: int) -> int:
    """Move about `count` of the best to the front, by a histogram, and return their number."""
    if len(names) <= count:
        return len(names)
    sizes, scale = np.zeros(_LEVELS, np.int64), (_LEVELS - 1) / scores.max()
    for score in scores:
        sizes[int(score * scale)] += 1
    least, above = _LEVELS - 1, 0
    while above + sizes[least] < count:
        least, above = least - 1, above + sizes[least]
    kept, spare = 0, count - above
    for at in range(len(names)):
        level = int(scores[at] * scale)
        if level > least or (level == least and spare > 0):
            names[kept], scores[kept] = names[at], scores[at]
            kept, spare = kept + 1, spare - (level == least)
    return kept


@helper
def _is_misspelt(name: Bytes, other: Bytes) -> bool:
    """Whether a few insertions, deletions, changes or swaps turn one into the other."""
    most = (len(name) - 2) // _BYTES_PER_ERROR
    if abs(len(name) - len(other)) > most or not 0 < most < LONGEST_NAME // _BYTES_PER_ERROR:
        return False
    costs = np.empty((len(name) + 1, len(other) + 1), np.int32)
    for i in range(len(name) + 1):
        for j in range(len(other) + 1):
            cost = i + j
            if i and j:
                cost = costs[i - 1, j - 1] + (name[i - 1] != other[j - 1])
                cost = min(cost, costs[i - 1, j] + 1, costs[i, j - 1] + 1)
            if i > 1 and j > 1 and name[i - 1] == other[j - 2] and name[i - 2] == other[j - 1]:
                cost = min(cost, costs[i - 2, j - 2] + 1)
            costs[i, j] = cost
        if costs[i].min() > most + 1:
            return False
    return bool(costs[-1, -1] <= most)


@kernel(
    f"Tuple((i4[::1], f8[::1], b1))({TABLE}, Tuple((u1[::1], i8[::1])), "
    "Tuple((f4[::1], i8[::1], i4[::1])), i8, u1[::1], i8, i8, f8, b1)"
)
def near_matches(
    table: Table,
    strings: tuple[Bytes, Offsets],
    grams: Grams,
    length: int,
    query: Bytes,
    count: int,
    skipped_kind: int,
    least: float,
    only_good: bool,
) -> tuple[Ids, Doubles, bool]:
    """The rows of the `count` names most like the query, their cosines, and whether any is good.

    A good name has `least` as its cosine, and that share of the query's weight; or it is the query
    misspelt.
    """
    (content, offsets), weights = strings, grams[0]
    asked, own = np.empty(LONGEST_NAME, np.int64), np.empty(LONGEST_NAME, np.int64)
    asked, norm = asked[: _grams(query, wide(0), len(query), length, asked)], 0.0
    for gram in asked:
        norm += weights[gram & (len(weights) - 1)]
    names, scores = _overlapping(asked, grams, wide(POSTINGS_READ))
    kept = _keep_best(names, scores, 4 * count)
    for at in range(kept):  # length stands in for the norm, or long names would crowd out the rest
        scores[at] /= np.sqrt(max(offsets[names[at] + 1] - offsets[names[at]], len(query) // 2))
    names, room = names[: _keep_best(names[:kept], scores[:kept], count)], 0
    for name in names:
        room += table[1][name + 1] - table[1][name]
    rows, cosines, found, any_good = np.empty(room, np.int32), np.empty(room, np.float64), 0, False
    for name in names:
        shared = total = 0.0
        for at in range(_grams(content, offsets[name], offsets[name + 1], length, own)):
            weight, seen = weights[own[at] & (len(weights) - 1)], False
            for gram in asked:
                seen |= gram == own[at]
            total += weight
            shared += weight * seen
        cosine = shared / np.sqrt(norm * total)
        good = min(cosine, shared / norm) >= least
        matters = not good and (only_good or not any_good)
        if matters and _is_misspelt(query, content[offsets[name] : offsets[name + 1]]):
            cosine, good = max(cosine, least), True
        for entry in range(table[1][name], table[1][name + 1]):
            if (good or not only_good) and table[2][entry, KIND] != skipped_kind:
                rows[found], cosines[found] = table[2][entry, ROW], cosine
                found, any_good = found + 1, any_good or good
    return rows[:found], cosines[:found], any_good
