"""The tagger's kernels: a linear-chain CRF over hashed features, and the spans that it proposes.

Axes: `t` tokens, `f` features, `p` proposed spans.
"""

import numpy as np
from numpy.typing import NDArray

from dcabench.kernels.jit import helper, kernel, uncounted
from dcabench.linking.features.ragged import Floats, Ids, Mask, Offsets
from dcabench.linking.pipeline.words import (
    CAPITALS,
    FOLDED,
    LOWER,
    PREFIX,
    SHAPE,
    SUFFIX_2,
    SUFFIX_3,
    SUFFIX_5,
    UPPER,
    Hashes,
    mix,
)

Doubles = NDArray[np.float64]

TAGS = 5
OUTSIDE, FIRST, INSIDE, LAST, ALONE = range(TAGS)
BUCKETS = 1 << 18
LONGEST = 12  # tokens of a mention
SPAN_FEATURES = 24  # that `describe` gives

_FEATURES = 22
_RATE, _ENTITY_RATE, _DROPOUT = 0.15, 0.05, 0.25
_SEEN_LOWER, _SEEN_CAPITALISED, _SEEN_BEFORE = 1, 2, 4


@helper
def _table_size(count: int) -> int:
    """The size of a table by hash that is so sparse that its few collisions do no harm."""
    size = 1024
    while size < 16 * count:
        size *= 2
    return size


@helper
def _usage(hashes: Hashes, cases: Ids, opens: Ids) -> Ids:
    """How else each token's word is written in the text, and if its sentence is all in capitals."""
    count = len(cases)
    seen, usage = np.zeros(_table_size(count), np.uint8), np.empty(count, np.int32)
    places = hashes[:, FOLDED] & np.uint64(len(seen) - 1)
    start = 0
    while start < count:
        end, has_lower = start + 1, cases[start] == LOWER
        while end < count and not opens[end]:
            has_lower |= cases[end] == LOWER
            end += 1
        for token in range(start, end):
            place = places[token]
            usage[token] = (seen[place] & _SEEN_BEFORE) + 8 * has_lower
            seen[place] |= _SEEN_BEFORE | (_SEEN_LOWER * (cases[token] == LOWER))
            if has_lower and token > start and cases[token] >= UPPER:
                seen[place] |= _SEEN_CAPITALISED
        start = end
    for token in range(count):
        usage[token] += seen[places[token]] & (_SEEN_LOWER | _SEEN_CAPITALISED)
    return usage


@uncounted
def _at(hashes: Hashes, token: int, column: int) -> np.uint64:
    found: np.uint64 = hashes[token, column] if 0 <= token < len(hashes) else np.uint64(0)
    return found


@kernel("Tuple((i4[:, ::1], i4[::1]))(u8[:, ::1], i4[::1], i4[::1])")
def token_features(hashes: Hashes, cases: Ids, opens: Ids) -> tuple[Ids, Ids]:
    """Each token's buckets, [t, f], and its `_usage`, [t]."""
    usage, buckets = _usage(hashes, cases, opens), np.empty((len(cases), _FEATURES), np.int32)
    for token in range(len(cases)):
        word, shape = hashes[token, FOLDED], hashes[token, SHAPE]
        before, after = _at(hashes, token - 1, FOLDED), _at(hashes, token + 1, FOLDED)
        shape_before, shape_after = _at(hashes, token - 1, SHAPE), _at(hashes, token + 1, SHAPE)
        case = np.uint64(min(cases[token], UPPER))
        place = np.uint64(cases[token] + 16 * opens[token] + 32 * usage[token])
        shapes = mix(mix(shape, shape_before), shape_after)
        features = (
            word,
            mix(word, case),
            mix(hashes[token, PREFIX], case),
            mix(hashes[token, SUFFIX_2], case),
            mix(hashes[token, SUFFIX_3], case),
            hashes[token, SUFFIX_5],
            shape,
            place,
            mix(shapes, np.uint64(opens[token])),
            mix(mix(shape, shape_before), _at(hashes, token - 2, SHAPE)),
            mix(mix(shape, shape_after), _at(hashes, token + 2, SHAPE)),
            mix(before, case),
            mix(after, case),
            mix(_at(hashes, token - 2, FOLDED), case),
            mix(_at(hashes, token + 2, FOLDED), case),
            mix(mix(before, np.uint64(1)), word),
            mix(mix(after, np.uint64(2)), word),
            mix(mix(word, shape_after), case),
            mix(mix(word, shape_before), case),
            mix(_at(hashes, token + 1, SUFFIX_3), shape_after),
            mix(_at(hashes, token - 1, SUFFIX_3), shape_before),
            mix(place, shape_after),
        )
        for at in range(_FEATURES):
            buckets[token, at] = mix(features[at], np.uint64(at)) & np.uint64(BUCKETS - 1)
    return buckets, usage


@helper
def _emissions(buckets: Ids, weights: Floats) -> Doubles:
    """The exponential of each tag's score: [t, TAGS]. A negative bucket is left out."""
    emitted = np.zeros((len(buckets), TAGS))
    for token in range(len(buckets)):
        for at in range(_FEATURES):
            bucket = buckets[token, at]
            if bucket >= 0:
                for tag in range(1, TAGS):  # OUTSIDE scores 0
                    emitted[token, tag] += weights[bucket, tag - 1]
        emitted[token, OUTSIDE] = 1.0
        for tag in range(1, TAGS):
            emitted[token, tag] = np.exp(min(max(emitted[token, tag], -30.0), 30.0))
    return emitted


@helper
def _forward_backward(emitted: Doubles) -> tuple[Doubles, Doubles]:
    """Arrays [t, TAGS] whose product is each tag's chance. Rescales `emitted` to go with them."""
    count = len(emitted)
    forward, backward = np.empty((count, TAGS)), np.empty((count, TAGS))
    closed, opened = 1.0, 0.0  # the chances that no mention, or one, runs on into this token
    for token in range(count):
        if token == count - 1:
            emitted[token, FIRST] = emitted[token, INSIDE] = 0.0
        total = 0.0
        for tag in range(TAGS):
            forward[token, tag] = (opened if tag in (INSIDE, LAST) else closed) * emitted[
                token, tag
            ]
            total += forward[token, tag]
        for tag in range(TAGS):
            forward[token, tag] /= total
            emitted[token, tag] /= total
        opened = forward[token, FIRST] + forward[token, INSIDE]
        closed = forward[token, OUTSIDE] + forward[token, LAST] + forward[token, ALONE]
    closed, opened = 1.0, 0.0
    for token in range(count - 1, -1, -1):
        for tag in range(TAGS):
            backward[token, tag] = opened if tag in (FIRST, INSIDE) else closed
        closed, opened = (
            (emitted[token, OUTSIDE] + emitted[token, ALONE]) * closed
            + emitted[token, FIRST] * opened,
            emitted[token, INSIDE] * opened + emitted[token, LAST] * closed,
        )
    return forward, backward


@kernel("void(i4[:, ::1], i4[::1], f4[:, ::1], f4[:, ::1], i8)")
def learn(buckets: Ids, tags: Ids, weights: Floats, squares: Floats, seed: int) -> None:
    """Make one AdaGrad update from a run of tokens, with some of their features dropped."""
    kept, noise = buckets.copy(), np.uint64(seed)
    for token in range(len(kept)):
        for at in range(_FEATURES):
            noise = mix(noise, np.uint64(token + 1))
            if (noise & np.uint64(1023)) < 1024 * _DROPOUT:
                kept[token, at] = -1
    forward, backward = _forward_backward(_emissions(kept, weights))
    for token in range(len(kept)):
        for tag in range(1, TAGS):
            error = forward[token, tag] * backward[token, tag] - (tags[token] == tag)
            if abs(error) < 1e-3:
                continue
            for bucket in kept[token]:
                if bucket >= 0:
                    squares[bucket, tag - 1] += error * error
                    step = _RATE * error / np.sqrt(0.05 + squares[bucket, tag - 1])
                    weights[bucket, tag - 1] -= step


@kernel("Tuple((i8[:, ::1], f8[::1]))(i4[:, ::1], f4[:, ::1], f8)")
def propose(buckets: Ids, weights: Floats, least: float) -> tuple[Offsets, Doubles]:
    """The first and last tokens, [p, 2], of spans with at least this chance, and the chances."""
    emitted = _emissions(buckets, weights)
    forward, backward = _forward_backward(emitted)
    found = []
    for first in range(len(buckets)):
        chance = forward[first, ALONE] * backward[first, ALONE]
        if chance >= least:
            found.append((first, first, chance))
        path = forward[first, FIRST]
        for last in range(first + 1, min(first + LONGEST, len(buckets))):
            if path * backward[last - 1, INSIDE] < least:
                break
            chance = path * emitted[last, LAST] * backward[last, LAST]
            if chance >= least:
                found.append((first, last, chance))
            path *= emitted[last, INSIDE]
    runs, chances = np.empty((len(found), 2), np.int64), np.empty(len(found))
    for at in range(len(found)):
        runs[at, 0], runs[at, 1], chances[at] = found[at]
    return runs, chances


@uncounted
def _entity_score(buckets: Ids, first: int, last: int, weights: Floats) -> float:
    score = 0.0
    for at in range(_FEATURES):
        score += weights[buckets[first, at], 0] + weights[buckets[last, at], 1]
    return score


@kernel("void(i4[:, ::1], i8[:, ::1], f4[:, ::1], f4[:])")
def score_entities(buckets: Ids, runs: Offsets, weights: Floats, out: Floats) -> None:
    """The log odds that each mention is not NIL, by the features of its first and last tokens."""
    for at in range(len(runs)):
        out[at] = _entity_score(buckets, runs[at, 0], runs[at, 1], weights)


@kernel("void(i4[:, ::1], i8[:, ::1], b1[::1], f4[:, ::1], f4[:, ::1])")
def learn_entities(
    buckets: Ids, runs: Offsets, has_entity: Mask, weights: Floats, squares: Floats
) -> None:
    """Make an AdaGrad update of those log odds from each mention."""
    for at in range(len(runs)):
        score = _entity_score(buckets, runs[at, 0], runs[at, 1], weights)
        error = 1 / (1 + np.exp(-score)) - has_entity[at]
        for side in range(2):
            for bucket in buckets[runs[at, side]]:
                squares[bucket, side] += error * error
                weights[bucket, side] -= _ENTITY_RATE * error / np.sqrt(1 + squares[bucket, side])


@uncounted
def _name_hash(hashes: Hashes, cases: Ids, first: int, last: int) -> np.uint64:
    """Letter case counts only at the start, so that "JAPAN" is "Japan", and "US" is not "us"."""
    found = np.uint64(cases[first] >= UPPER)
    for token in range(first, last + 1):
        found = mix(found, hashes[token, FOLDED])
    return found


@kernel("u8[::1](u8[:, ::1], i4[::1], i8[:, ::1])")
def name_hashes(hashes: Hashes, cases: Ids, runs: Offsets) -> Hashes:
    found = np.empty(len(runs), np.uint64)
    for at in range(len(runs)):
        found[at] = _name_hash(hashes, cases, runs[at, 0], runs[at, 1])
    return found


@kernel("void(u8[:, ::1], i4[::1], u8[::1], f4[:])")
def count_names(hashes: Hashes, cases: Ids, names: Hashes, counts: Floats) -> None:
    """Add how often a text has each of these sorted names, linked or not."""
    for first in range(len(cases)):
        name = np.uint64(cases[first] >= UPPER)
        for last in range(first, min(first + LONGEST, len(cases))):
            name = mix(name, hashes[last, FOLDED])
            place = np.searchsorted(names, name)
            if place < len(names) and names[place] == name:
                counts[place] += 1


@helper
def _log_odds(chance: float) -> float:
    return float(np.log((chance + 1e-4) / (1 + 1e-4 - min(chance, 1.0))))


@kernel(
    "void(u8[:, ::1], i4[::1], i4[::1], i4[::1], i8[:, ::1], f8[::1], u8[::1], f4[:, ::1], "
    "f4[::1], f4[:, ::1])"
)
def describe(
    hashes: Hashes,
    cases: Ids,
    opens: Ids,
    usage: Ids,
    runs: Offsets,
    chances: Doubles,
    names: Hashes,
    counts: Floats,
    known: Floats,
    out: Floats,
) -> None:
    """Fill the first SPAN_FEATURES columns of `out`, [p, f].

    `counts` has, for each of the training split's sorted `names`, how often it was in the text, a
    mention, and a mention with an entity. `known` is how well the knowledge base knows each span.
    """
    mask = np.uint64(_table_size(len(runs)) - 1)
    # By name: its spans, and their chances. By word: the chances of the longer spans that end in
    # it, and those times `known`.
    totals, own = np.zeros((int(mask) + 1, 4), np.float32), name_hashes(hashes, cases, runs)
    for at in range(len(runs)):
        first, last = runs[at, 0], runs[at, 1]
        row, place = out[at], own[at] & mask
        row[0] = totals[place, 0] == 0
        totals[place, 0] += 1
        totals[place, 1] += chances[at]
        if first < last:
            place = _name_hash(hashes, cases, last, last) & mask
            totals[place, 2] += chances[at]
            totals[place, 3] += chances[at] * known[at]
        for other in range(at + 1, len(runs)):  # its rivals, which overlap it
            if runs[other, 0] > last:
                break
            for one, rival in (at, other), (other, at):
                is_longer = runs[rival, 1] - runs[rival, 0] > runs[one, 1] - runs[one, 0]
                out[one, 1 + is_longer] += chances[rival]
                out[one, 3 + is_longer] = max(out[one, 3 + is_longer], known[rival])
                out[one, 5 + is_longer] += chances[rival] * (known[rival] > 0)
    for at in range(len(runs)):
        first, last = runs[at, 0], runs[at, 1]
        row, same = out[at], totals[own[at] & mask]
        row[7], row[8] = _log_odds(chances[at]), chances[at]
        row[9] = np.log(same[0])
        row[10] = (same[1] - chances[at]) / (same[0] - 1) - 0.5 if same[0] > 1 else 0.0
        row[11], row[12] = min(same[2], 1.0), same[3] / (same[2] + 0.1)
        row[13], row[14] = first == last, np.log(1 + last - first)
        row[15], row[16], row[17] = cases[first] >= UPPER, cases[first] == CAPITALS, opens[first]
        row[18], row[19] = usage[first] & _SEEN_LOWER, usage[first] >= 8
        place = np.searchsorted(names, own[at])
        if place < len(names) and names[place] == own[at]:
            times, mentions, linked = counts[place, 0], counts[place, 1], counts[place, 2]
            row[20], row[21] = np.log1p(linked), np.log1p(mentions - linked)
            row[22], row[23] = mentions / (times + 0.5), np.log1p(max(times - mentions, 0))


@kernel("i8[::1](i8[:, ::1], f4[:], f8)")
def select(runs: Offsets, log_odds: Floats, least: float) -> Offsets:
    """The places of the likeliest spans that do not overlap, in the order of the text."""
    kept = np.zeros(len(runs), np.bool_)
    taken = np.zeros(runs.max() + 1 if len(runs) else 0, np.bool_)
    for at in np.argsort(-log_odds, kind="mergesort"):
        if log_odds[at] < least:
            break
        if not taken[runs[at, 0] : runs[at, 1] + 1].any():
            taken[runs[at, 0] : runs[at, 1] + 1] = kept[at] = True
    return kept.nonzero()[0]
