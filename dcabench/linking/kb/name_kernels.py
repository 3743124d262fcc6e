"""The compiled parts of the name index: exact matches, near matches, and mixing lists.

Axes: `q` names asked for, `m` names of a table, `e` its entries, `b` its buckets of grams.
A gram is a run of a few characters of a word that has a space on each side.
"""

import numpy as np
from numpy.typing import NDArray

from dcabench.kernels.jit import helper, kernel, uncounted, wide
from dcabench.linking.features.ragged import Floats, Ids, Offsets

Bytes, Doubles = NDArray[np.uint8], NDArray[np.float64]
Table = tuple[Offsets, Offsets, Ids, Floats]  # sorted hashes [m], offsets, entries, amounts
Grams = tuple[Floats, Offsets, Ids]  # by bucket: the squared IDF, and the names that have it

# An entry says that a name means an entity. Its kind is a document's hash if it is a label.
ROW, WRITTEN, SPELLED, KIND = range(4)
COUNT, POPULARITY = range(2)
TITLE, UNQUALIFIED, ALIAS, REDIRECT, PART = range(5)
SHORT_HASH = 2**31 - 1
LONGEST_NAME = 400  # bytes that are cut into grams
POSTINGS_READ = 20_000  # for one near match; a gram with more is not indexed
_BYTES_PER_ERROR, _LEVELS = 8, 512

# How exact matches are weighed, chosen on AIDA-A.
_OTHER_CASE = 0.15  # an anchor that is written in another letter case,
_LABEL_CASE = 0.5  # and such a label of the training split
_TRUST = 0.2  # n anchors count as (1 + n) ** _TRUST labels
_LOOSER = 0.1  # the most for looser matches, beside closer ones
_TITLE = 2.0  # a whole title, among the names that nobody counted
_PART_MASS = 0.5  # the titles that start or end with the name count as this many anchors,
_PART_GROWTH = 0.2  # times their popularity to this power

# An entity's sums, for one name.
_ANCHORS, _SAME, _OTHER, _PARTS, _LABELS, _AS_SPELLED = range(6)
_SPACE, _FNV = 32, 0x100000001B3
_TABLE = "Tuple((i8[::1], i8[::1], i4[:, ::1], f4[:, ::1]))"
_LISTS = "Tuple((i8[::1], i4[::1], f8[::1]))"


@uncounted
def _entries(hashes: Offsets, offsets: Offsets, wanted: int) -> tuple[int, int]:
    """Where a name's entries start and end. Hashes are uniform, so guesses beat bisection."""
    size, at = len(hashes), 0
    if size == 0:
        return 0, 0
    for _ in range(4):
        at = min(max(at + int((wanted - hashes[at]) / 2.0**63 * size), 0), size - 1)
    while at > 0 and hashes[at] > wanted:
        at -= 1
    while at < size - 1 and hashes[at] < wanted:
        at += 1
    return (offsets[at], offsets[at + 1]) if hashes[at] == wanted else (0, 0)


@helper
def _empty_slots(items: int) -> Ids:
    size = 16
    while size < 2 * items:
        size *= 2
    return np.zeros(size, np.int32)


@uncounted
def _place(slots: Ids, members: Ids, count: int, member: int) -> int:
    """A member's place among the first `count`, or else `count`, where it is then put."""
    mask = len(slots) - 1
    slot = (member * 0x9E3779B1 >> 15) & mask
    while slots[slot] and members[slots[slot] - 1] != member:
        slot = (slot + 1) & mask
    if not slots[slot]:
        slots[slot], members[count] = count + 1, member
    return wide(slots[slot] - 1)


@uncounted
def _add_known(sums: Doubles, at: int, entry: Ids, amounts: Floats, query: Offsets) -> None:
    written, kind = entry[WRITTEN] == query[WRITTEN], entry[KIND]
    sums[at, _ANCHORS] += amounts[COUNT] * (1.0 if written else _OTHER_CASE)
    if not amounts[COUNT]:
        share = (1.0 + amounts[POPULARITY]) * (_TITLE if kind == TITLE else 1.0)
        group = _PARTS if kind == PART else _SAME if written else _OTHER
        sums[at, group] = max(sums[at, group], share)
    if entry[SPELLED] == query[SPELLED]:
        sums[at, _AS_SPELLED] = 1


@uncounted
def _priors(sums: Doubles, count: int, out: Doubles) -> None:
    """Turn one name's sums into weights that add up to 1."""
    anchors = same = other = parts = 0.0
    for at in range(count):
        anchors += sums[at, _ANCHORS]
        same += sums[at, _SAME]
        other += sums[at, _OTHER]
        parts += sums[at, _PARTS]
    # The names that nobody counted share one mention, most of it for those in the same case.
    other_mass = (_LOOSER if same else 1.0) if other else 0.0
    part_mass = _PART_MASS * parts**_PART_GROWTH if parts else 0.0
    mass = anchors + (same > 0) + other_mass + part_mass
    trust = (1 + anchors) ** _TRUST / max(mass, 1e-30)
    spelled = looser = best = 0.0
    for at in range(count):
        known = sums[at, _ANCHORS] + sums[at, _SAME] / max(same, 1e-30)
        known += other_mass * sums[at, _OTHER] / max(other, 1e-30)
        known += part_mass * sums[at, _PARTS] / max(parts, 1e-30)
        out[at] = trust * known + sums[at, _LABELS]
        if sums[at, _AS_SPELLED]:
            spelled, best = spelled + out[at], max(best, out[at])
        else:
            looser += out[at]
    # Entities that match only without accents or symbols stay below the best that matches with.
    share = min(_LOOSER * spelled, best / 2, looser) if spelled else looser
    for at in range(count):
        out[at] *= (1.0 if sums[at, _AS_SPELLED] else share / looser) / (spelled + share)


@kernel(f"{_LISTS}({_TABLE}, {_TABLE}, i8[:, ::1], i8, f8[::1])")
def exact_matches(
    known: Table, labels: Table, queries: Offsets, hidden: int, anchors: Doubles
) -> tuple[Offsets, Ids, Doubles]:
    """Each query's rows and priors, unsorted, and in `anchors` how often its name was counted.

    A query [3] has the hashes of its name: folded, as written, and as spelled.
    """
    bounds, total = np.empty((len(queries), 4), np.int64), 0
    for q in range(len(queries)):
        bounds[q, 0], bounds[q, 1] = _entries(known[0], known[1], queries[q, 0])
        bounds[q, 2], bounds[q, 3] = _entries(labels[0], labels[1], queries[q, 0])
        total += bounds[q, 1] - bounds[q, 0] + bounds[q, 3] - bounds[q, 2]
    offsets = np.zeros(len(queries) + 1, np.int64)
    rows, priors = np.empty(total, np.int32), np.empty(total, np.float64)
    sums = np.zeros((total, 6), np.float64)
    for q in range(len(queries)):
        start, count, query = offsets[q], wide(0), queries[q]
        slots = _empty_slots(bounds[q, 1] - bounds[q, 0] + bounds[q, 3] - bounds[q, 2])
        members, own = rows[start:], sums[start:]
        for e in range(bounds[q, 0], bounds[q, 1]):
            at = _place(slots, members, count, wide(known[2][e, ROW]))
            count = max(count, at + 1)
            _add_known(own, at, known[2][e], known[3][e], query)
            anchors[q] += known[3][e, COUNT]
        for e in range(bounds[q, 2], bounds[q, 3]):
            if labels[2][e, KIND] != hidden:
                at = _place(slots, members, count, wide(labels[2][e, ROW]))
                count = max(count, at + 1)
                written = labels[2][e, WRITTEN] == query[WRITTEN]
                own[at, _LABELS] += labels[3][e, COUNT] * (1.0 if written else _LABEL_CASE)
                if labels[2][e, SPELLED] == query[SPELLED]:
                    own[at, _AS_SPELLED] = 1
        _priors(own, count, priors[start:])
        offsets[q + 1] = start + count
    return offsets, rows[: offsets[-1]], priors[: offsets[-1]]


@kernel(f"void({_TABLE}, i8[:, ::1], f4[:, ::1])")
def evidence(known: Table, queries: Offsets, out: Floats) -> None:
    """Fill `out` [q, EVIDENCE], which holds zeros."""
    for q in range(len(queries)):
        start, end = _entries(known[0], known[1], queries[q, 0])
        for e in range(start, end):
            kind = known[2][e, KIND]
            out[q, 0] += known[3][e, COUNT]
            out[q, 1 if kind <= UNQUALIFIED else 3 if kind == PART else 2] = 1
            if kind != PART:
                out[q, 4] = max(out[q, 4], known[2][e, WRITTEN] == queries[q, WRITTEN])
                out[q, 5] = max(out[q, 5], known[3][e, POPULARITY])
                out[q, 6] += 1


@uncounted
def _precedes(prior: float, row: int, other_prior: float, other_row: int, ties: Ids) -> bool:
    return bool(prior > other_prior or (prior == other_prior and ties[row] < ties[other_row]))


@kernel(f"Tuple((i8[::1], i4[::1], f4[::1]))({_LISTS}, {_LISTS}, i4[::1], i8, i8, f8)")
def mix(
    sources: tuple[Offsets, Ids, Doubles],
    recipes: tuple[Offsets, Ids, Doubles],
    ties: Ids,
    kept: int,
    limit: int,
    least: float,
) -> tuple[Offsets, Ids, Floats]:
    """Make a list from each recipe, which weighs some of the source lists.

    Its best `kept` priors add up to 1 before they are raised to `least`, and `limit` are returned.
    """
    lists, lengths = len(recipes[0]) - 1, np.zeros(len(recipes[0]), np.int64)
    for at in range(lists):
        for source in recipes[1][recipes[0][at] : recipes[0][at + 1]]:
            lengths[at] += sources[0][source + 1] - sources[0][source]
    room = 0
    for length in lengths:
        room += min(length, limit)
    offsets = np.zeros(lists + 1, np.int64)
    rows, priors = np.empty(room, np.int32), np.empty(room, np.float32)
    for at in range(lists):
        slots, count = _empty_slots(lengths[at]), wide(0)
        members, sums = np.empty(lengths[at], np.int32), np.zeros(lengths[at], np.float64)
        for step in range(recipes[0][at], recipes[0][at + 1]):
            source = recipes[1][step]
            for item in range(sources[0][source], sources[0][source + 1]):
                place = _place(slots, members, count, wide(sources[1][item]))
                count = max(count, place + 1)
                sums[place] += recipes[2][step] * sources[2][item]
        held = 0  # an insertion sort in place, of only the best; sources are nearly sorted
        for item in range(count):
            row, prior = wide(members[item]), np.float64(np.float32(sums[item]))
            place = held
            while place and _precedes(prior, row, sums[place - 1], wide(members[place - 1]), ties):
                if place < kept:
                    members[place], sums[place] = members[place - 1], sums[place - 1]
                place -= 1
            if place < kept:
                members[place], sums[place], held = row, prior, min(held + 1, kept)
        total = 0.0
        for item in range(held):
            total += sums[item]
        start = offsets[at]
        offsets[at + 1] = start + min(held, limit)
        for item in range(min(held, limit)):
            rows[start + item], priors[start + item] = members[item], max(sums[item] / total, least)
    return offsets, rows[: offsets[-1]], priors[: offsets[-1]]


@uncounted
def _grams(content: Bytes, start: int, end: int, length: int, out: Offsets) -> int:
    """Write the distinct hashes of a name's grams to `out`, and return their number."""
    count, end = 0, min(end, start + LONGEST_NAME)
    for first in range(start, end):
        if content[first] & 0xC0 == 0x80:  # inside a character
            continue
        value, characters, at = wide(1), 0, first
        while at < end and characters < length:
            if content[at] == _SPACE and 0 < characters < length - 1:
                break
            value = (value ^ wide(content[at])) * _FNV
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
    slots, found = _empty_slots(read), wide(0)
    names, shared = np.empty(read, np.int32), np.zeros(read, np.float32)
    for bucket in buckets[:chosen]:
        for name in postings[offsets[bucket] : offsets[bucket + 1]]:
            place = _place(slots, names, found, wide(name))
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
    f"Tuple((i4[::1], f8[::1], b1))({_TABLE}, Tuple((u1[::1], i8[::1])), "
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
