"""The compiled parts of looking names up: hashing them, exact matches, and mixing lists.

Axes: `q` names asked for, `m` names of a table, `e` its entries, `n` mentions.
"""

import numpy as np
from numpy.typing import NDArray

from dcabench.kernels.jit import helper, kernel, uncounted, wide
from dcabench.linking.data.short_names import MOST_LONGER_NAMES
from dcabench.linking.features.ragged import Floats, Ids, Offsets

Bytes = NDArray[np.uint8]
Doubles = NDArray[np.float64]
Table = tuple[Offsets, Offsets, Ids, Floats]  # sorted hashes [m], offsets, entries, amounts

# An entry says that a name means an entity. Its kind is a document's hash if it is a label.
ROW, WRITTEN, SPELLED, KIND = range(4)
COUNT, POPULARITY = range(2)
TITLE, UNQUALIFIED, ALIAS, REDIRECT, PART = range(5)
FOLDED, LAST_WORD = 0, 3  # with WRITTEN and SPELLED, the hashes of a query
NAME_END, FORM_END, APART = 0xFF, 0xFE, 0x80  # no bytes of UTF-8, and a bit for symbols
SHORT_HASH = 2**31 - 1

# How exact matches are weighed, chosen on AIDA-A.
_OTHER_CASE = 0.15  # an anchor that is written in another letter case,
_LABEL_CASE = 0.5  # and such a label of the training split
_TRUST = 0.2  # n anchors count as (1 + n) ** _TRUST labels
_LOOSER = 0.1  # the most for looser matches, beside closer ones
_TITLE = 2.0  # a whole title, among the names that nobody counted
_PART_MASS = 0.5  # the titles that start or end with the name count as this many anchors,
_PART_GROWTH = 0.2  # times their popularity to this power

# How a mention's sources are weighed against its own exact matches, which weigh 1.
_LONGER = 8.0  # the longer names in its document, if no anchor has its name;
_LONGER_ANCHORS = 3.0  # half of that, at this many anchors
_ABBREVIATION = 0.3  # its own text, beside the long form that the document gives
_NEAR = 0.1
# A name's plan: a further source, or -1; whether that is its whole list; whether it may be short.
FURTHER, GIVEN, MAY_BE_SHORT = range(3)

# An entity's sums, for one name.
_ANCHORS, _SAME, _OTHER, _PARTS, _LABELS, _AS_SPELLED = range(6)
SPACE, FNV = 32, 0x100000001B3
TABLE = "Tuple((i8[::1], i8[::1], i4[:, ::1], f4[:, ::1]))"
_LISTS = "Tuple((i8[::1], i4[::1], f8[::1]))"


@uncounted
def _hash(content: Bytes, start: int, end: int) -> int:
    """FNV-1a, stirred so that its 63 bits are uniform."""
    value = wide(-0x340D631B7BDDDCDB)
    for at in range(start, end):
        value = (value ^ wide(content[at])) * FNV
    value = (value ^ (value >> 32 & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    return (value ^ (value >> 29 & 0x7FFFFFFFF)) & 0x7FFFFFFFFFFFFFFF


@uncounted
def _respell(name: Bytes, start: int, end: int, table: Bytes, out: Bytes, at: int) -> int:
    """Write an ASCII name to `out` from `at` on, by a row of `tables`; return where it ends."""
    first, gap = at, False
    for place in range(start, end):
        byte = table[name[place]]
        if byte != SPACE:
            if (gap or byte & APART) and at > first:
                out[at], at = SPACE, at + 1
            out[at], at = byte & ~APART, at + 1
        gap = byte == SPACE or byte & APART > 0
    return at


@kernel("Tuple((i8[:, ::1], u1[::1], i8[::1]))(u1[::1], i8, u1[:, ::1])")
def hash_names(content: Bytes, count: int, tables: Bytes) -> tuple[Offsets, Bytes, Offsets]:
    """Each name's query [q, 4], and its folded form between spaces, as bytes and their offsets.

    Names end in NAME_END. One in ASCII is respelt here by `tables`: folded, as written, and as
    spelled. Any other comes in those three forms, each ending in FORM_END.
    """
    queries, offsets = np.zeros((count, 4), np.int64), np.zeros(count + 1, np.int64)
    plain, scratch = np.empty(len(content) + count, np.uint8), np.empty(2 * len(content), np.uint8)
    start = wide(0)
    for q in range(count):
        end = start
        while content[end] != NAME_END:
            end += 1
        is_ascii, form_start = end == start or content[end - 1] != FORM_END, start
        for form in range(3):
            size = wide(0)
            if is_ascii:
                size = _respell(content, start, end, tables[form], scratch, size)
                # A name such as "!!!" has no words, and stays as it is written.
                size = size or _respell(content, start, end, tables[WRITTEN], scratch, size)
            else:
                while content[form_start + size] != FORM_END:
                    scratch[size], size = content[form_start + size], size + 1
                form_start += size + 1
            queries[q, form] = _hash(scratch, wide(0), size)
            if form == FOLDED:
                at = offsets[q] + 1
                plain[at - 1], plain[at + size], offsets[q + 1] = SPACE, SPACE, at + size + 1
                for place in range(size):
                    plain[at + place] = scratch[place]
                    if scratch[place] == SPACE:
                        queries[q, LAST_WORD] = place + 1
                if queries[q, LAST_WORD]:
                    queries[q, LAST_WORD] = _hash(scratch, queries[q, LAST_WORD], size)
            else:
                queries[q, form] &= SHORT_HASH
        start = end + 1
    return queries, plain[: offsets[-1]], offsets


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
def empty_slots(items: int) -> Ids:
    size = 16
    while size < 2 * items:
        size *= 2
    return np.zeros(size, np.int32)


@uncounted
def place_of(slots: Ids, members: Ids, count: int, member: int) -> int:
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


@kernel(f"{_LISTS}({TABLE}, {TABLE}, i8[:, ::1], i8, f8[::1])")
def exact_matches(
    known: Table, labels: Table, queries: Offsets, hidden: int, anchors: Doubles
) -> tuple[Offsets, Ids, Doubles]:
    """Each query's rows and priors, unsorted, and in `anchors` how often its name was counted."""
    bounds, total = np.empty((len(queries), 4), np.int64), 0
    for q in range(len(queries)):
        bounds[q, 0], bounds[q, 1] = _entries(known[0], known[1], queries[q, FOLDED])
        bounds[q, 2], bounds[q, 3] = _entries(labels[0], labels[1], queries[q, FOLDED])
        total += bounds[q, 1] - bounds[q, 0] + bounds[q, 3] - bounds[q, 2]
    offsets = np.zeros(len(queries) + 1, np.int64)
    rows, priors = np.empty(total, np.int32), np.empty(total, np.float64)
    sums = np.zeros((total, 6), np.float64)
    for q in range(len(queries)):
        start, count, query = offsets[q], wide(0), queries[q]
        slots = empty_slots(bounds[q, 1] - bounds[q, 0] + bounds[q, 3] - bounds[q, 2])
        members, own = rows[start:], sums[start:]
        for e in range(bounds[q, 0], bounds[q, 1]):
            at = place_of(slots, members, count, wide(known[2][e, ROW]))
            count = max(count, at + 1)
            _add_known(own, at, known[2][e], known[3][e], query)
            anchors[q] += known[3][e, COUNT]
        for e in range(bounds[q, 2], bounds[q, 3]):
            if labels[2][e, KIND] != hidden:
                at = place_of(slots, members, count, wide(labels[2][e, ROW]))
                count = max(count, at + 1)
                written = labels[2][e, WRITTEN] == query[WRITTEN]
                own[at, _LABELS] += labels[3][e, COUNT] * (1.0 if written else _LABEL_CASE)
                if labels[2][e, SPELLED] == query[SPELLED]:
                    own[at, _AS_SPELLED] = 1
        _priors(own, count, priors[start:])
        offsets[q + 1] = start + count
    return offsets, rows[: offsets[-1]], priors[: offsets[-1]]


@kernel(f"void({TABLE}, i8[:, ::1], f4[:, ::1])")
def evidence(known: Table, queries: Offsets, out: Floats) -> None:
    """Fill `out` [q, EVIDENCE], which holds zeros."""
    for q in range(len(queries)):
        start, end = _entries(known[0], known[1], queries[q, FOLDED])
        for e in range(start, end):
            kind = known[2][e, KIND]
            out[q, 0] += known[3][e, COUNT]
            out[q, 1 if kind <= UNQUALIFIED else 3 if kind == PART else 2] = 1
            if kind != PART:
                out[q, 4] = max(out[q, 4], known[2][e, WRITTEN] == queries[q, WRITTEN])
                out[q, 4] = max(out[q, 4], known[3][e, POPULARITY])
                out[q, 6] += 1


@uncounted
def _precedes(prior: float, row: int, other_prior: float, other_row: int, ties: Ids) -> bool:
    return bool(prior > other_prior or (prior == other_prior and ties[row] < ties[other_row]))


@helper
def _longer_names(queries: Offsets, count: int) -> Ids:
    """For each name, how many others end with it, and the first few of those: [q, 1 + most]."""
    slots, words = empty_slots(2 * count), np.empty(2 * count, np.int32)
    ending, known = np.zeros((2 * count, 1 + MOST_LONGER_NAMES), np.int32), wide(0)
    for q in range(count):
        if queries[q, LAST_WORD]:
            at = place_of(slots, words, known, queries[q, LAST_WORD] & SHORT_HASH)
            known, is_new = max(known, at + 1), ending[at, 0] < MOST_LONGER_NAMES
            for other in ending[at, 1 : 1 + ending[at, 0]]:
                is_new &= queries[other, FOLDED] != queries[q, FOLDED]
            if is_new:
                ending[at, 0] += 1
                ending[at, ending[at, 0]] = q
    longer = np.zeros((count, 1 + MOST_LONGER_NAMES), np.int32)
    for q in range(count):
        at = place_of(slots, words, known, queries[q, FOLDED] & SHORT_HASH)
        known = max(known, at + 1)
        for column in range(1 + ending[at, 0]):
            longer[q, column] = ending[at, column]
    return longer


@uncounted
def _add_sources(
    q: int, weight: float, offsets: Offsets, plans: Ids, sources: Ids, weights: Doubles, count: int
) -> int:
    """Add a name's exact matches and its further source to the `count` that are there."""
    has_exact = offsets[q + 1] > offsets[q] and not plans[q, GIVEN]
    if has_exact:
        sources[count], weights[count], count = q, weight, count + 1
    if plans[q, FURTHER] >= 0:
        sources[count], weights[count] = plans[q, FURTHER], weight * (_NEAR if has_exact else 1)
        count += 1
    return count


@uncounted
def _sort_best(rows: Ids, sums: Doubles, count: int, kept: int, ties: Ids) -> int:
    """An insertion sort of only the best, since sources are nearly sorted. Returns their number."""
    held = 0
    for item in range(count):
        row, prior, place = wide(rows[item]), np.float64(np.float32(sums[item])), held
        while place and _precedes(prior, row, sums[place - 1], wide(rows[place - 1]), ties):
            if place < kept:
                rows[place], sums[place] = rows[place - 1], sums[place - 1]
            place -= 1
        if place < kept:
            rows[place], sums[place], held = row, prior, min(held + 1, kept)
    return held


@kernel(
    f"Tuple((i8[::1], i4[::1], f4[::1]))({_LISTS}, i8[:, ::1], f8[::1], i4[:, ::1], i4[:, ::1], "
    "i4[::1], i8, i8, f8)"
)
def mix(
    lists: tuple[Offsets, Ids, Doubles],
    queries: Offsets,
    anchors: Doubles,
    plans: Ids,
    mentions: Ids,
    ties: Ids,
    kept: int,
    limit: int,
    least: float,
) -> tuple[Offsets, Ids, Floats]:
    """Make each mention's list from `lists`: each query's exact matches, and further sources.

    `mentions` [2, n] are the queries of each one's long form and of its own text. The best `kept`
    priors add up to 1 before they are raised to `least`, and `limit` of them are returned.
    """
    count, width = mentions.shape[1], min(limit, len(lists[1]))
    longer = _longer_names(queries, wide(mentions[0].max() + 1 if count else 0))
    offsets, made = np.zeros(count + 1, np.int64), np.zeros(len(queries), np.int64)
    rows, priors = np.empty(count * width, np.int32), np.empty(count * width, np.float32)
    sources = np.empty(3 + 2 * MOST_LONGER_NAMES, np.int32)
    weights = np.empty(len(sources), np.float64)
    for at in range(count):
        q, own, start = wide(mentions[0, at]), mentions[1, at], offsets[at]
        if q == own and made[q]:  # by the mention before `made[q]`
            earlier = offsets[made[q] - 1]
            offsets[at + 1] = start + offsets[made[q]] - earlier
            for item in range(offsets[at + 1] - start):
                rows[start + item], priors[start + item] = (
                    rows[earlier + item],
                    priors[earlier + item],
                )
            continue
        steps = _add_sources(q, 1.0, lists[0], plans, sources, weights, wide(0))
        if q == own:
            made[q] = at + 1
        elif not plans[q, GIVEN]:
            sources[steps], weights[steps], steps = own, _ABBREVIATION, steps + 1
        if plans[q, MAY_BE_SHORT] and not plans[q, GIVEN]:
            for whole in longer[q, 1 : 1 + longer[q, 0]]:
                share = _LONGER / (1 + anchors[q] / _LONGER_ANCHORS) / longer[q, 0]
                steps = _add_sources(wide(whole), share, lists[0], plans, sources, weights, steps)
        room = found = wide(0)
        for source in sources[:steps]:
            room += lists[0][source + 1] - lists[0][source]
        slots, members, sums = empty_slots(room), np.empty(room, np.int32), np.zeros(room)
        for step in range(steps):
            for item in range(lists[0][sources[step]], lists[0][sources[step] + 1]):
                place = place_of(slots, members, found, wide(lists[1][item]))
                found = max(found, place + 1)
                sums[place] += weights[step] * lists[2][item]
        held, total = _sort_best(members, sums, found, kept, ties), 0.0
        for item in range(held):
            total += sums[item]
        offsets[at + 1] = start + min(held, limit)
        for item in range(min(held, limit)):
            rows[start + item], priors[start + item] = members[item], max(sums[item] / total, least)
    return offsets, rows[: offsets[-1]], priors[: offsets[-1]]
