"""Compiled attributes, pruning and link scores: the work that all three methods share.

Indices are unsigned where they are hot, which spares Numba's test for negative ones.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcabench.coref.data.lexicon import (
    ANIMATE,
    BOUNDARY,
    CLASSES,
    NOMINAL,
    OPENING,
    PLURAL,
    PROPER,
    SINGULAR,
    STRAIGHT,
    UNKNOWN,
)
from dcabench.coref.models.layout import (
    ANTECEDENT_LENGTH,
    BIAS,
    BUCKETS,
    FAR,
    LENGTH,
    MOST_MARKS,
    SLOTS,
)
from dcabench.kernels.jit import helper, kernel, wide

Array = NDArray[Any]

# The columns of a mention's facts. The last SLOTS are the rows of its words' features.
_START, _STOP, _HEAD, _STRING, _SENTENCE, _MARKS, _QUOTED, _CLASS, _KIND, _NAMESAKE = range(10)
_WORDS = 10
FACTS = _WORDS + SLOTS
# A folded row has HALF sums for the pruner and HALF for the scorer: one for each class, then NEW.
HALF = 12
# Where the folded features of a pair start, after those of the distance in mentions.
_SENTENCES, _QUOTES, _TESTS = 10, 20, 20 + 4 * (MOST_MARKS + 1)
_SCATTER = 0x9E3779B1


@kernel(
    "void(i4[::1], u1[::1], i4[::1], i4[::1], i4[::1], u1[:, ::1], u1[:, ::1], i4[::1],"
    " u4[:, ::1], u8[::1], u1[:, ::1], u1[::1])"
)
def describe(
    words: Array,
    capitalised: Array,
    sentences: Array,
    starts: Array,
    stops: Array,
    lexicon: Array,  # the byte fields of a `Lexicon`
    pronoun_traits: Array,
    word_rows: Array,
    facts: Array,  # out: [n, FACTS]
    sketches: Array,  # out: [n]; bit b says that some word's id is b modulo 64
    traits: Array,  # out: [n, 3]
    classes: Array,  # out: [n]
) -> None:
    family, cuts, wordlike, joins = lexicon[0], lexicon[1], lexicon[2], lexicon[3]
    genders, animacies, ends_in_s, quotes = lexicon[4], lexicon[5], lexicon[6], lexicon[7]
    size = 2
    while size < 2 * len(starts):
        size *= 2
    latest = np.zeros((2, size), np.uint32)  # hash tables by head and by string: 1 + a mention
    read = marks = quoted = 0
    for i in range(len(starts)):
        start, stop = wide(starts[i]), wide(stops[i])
        for t in range(read, start):
            mark = quotes[np.uint32(words[t])]
            if mark:
                marks += 1
                quoted = 1 - quoted if mark == STRAIGHT else wide(mark == OPENING)
        read = start

        place, early, plural, sketch, digest = start, True, False, 0, 0
        for t in range(start, stop):
            word = np.uint32(words[t])
            sketch |= 1 << (wide(word) & 63)
            digest = (digest + wide(word)) * _SCATTER & 0xFFFFFFFFFFFF
            early = early and not (t > start and cuts[word])
            place = t if early and wordlike[word] else place
            plural = plural or (early and joins[word] > 0)
        head, first = words[place], words[start]
        if stop - start == 1 and family[head] != NOMINAL:
            own = wide(family[head])
            gender, number = wide(pronoun_traits[own, 0]), wide(pronoun_traits[own, 1])
            animacy = wide(pronoun_traits[own, 2])
        else:
            own = PROPER if capitalised[place] else NOMINAL
            gender = wide(genders[first] if genders[head] == UNKNOWN else genders[head])
            plural = (
                plural or animacies[head] == ANIMATE or (own == NOMINAL and ends_in_s[head] > 0)
            )
            number = PLURAL if plural else SINGULAR
            animacy = wide(animacies[head]) if gender == UNKNOWN else ANIMATE

        at = wide(head) * _SCATTER >> 12 & size - 1
        while latest[0, at] and facts[latest[0, at] - 1, _HEAD] != head:
            at = at + 1 & size - 1
        facts[i, _NAMESAKE], latest[0, at] = latest[0, at], i + 1
        at = digest >> 12 & size - 1
        while latest[1, at]:
            other = latest[1, at] - 1
            same, t = stops[other] - starts[other] == stop - start, 0
            while same and t < stop - start:
                same, t = words[starts[other] + t] == words[start + t], t + 1
            if same:
                break
            at = at + 1 & size - 1
        latest[1, at] = i + 1

        opens = start == 0 or sentences[start - 1] != sentences[start]
        closes = stop == len(words) or sentences[stop] != sentences[stop - 1]
        facts[i, _START], facts[i, _STOP], facts[i, _HEAD], facts[i, _STRING] = (
            start,
            stop,
            head,
            at,
        )
        facts[i, _SENTENCE], facts[i, _MARKS], facts[i, _QUOTED] = sentences[start], marks, quoted
        facts[i, _CLASS], facts[i, _KIND] = own, 27 * own + 9 * gender + 3 * number + animacy
        facts[i, _WORDS], facts[i, _WORDS + 1] = word_rows[head], word_rows[first] + 1
        facts[i, _WORDS + 2] = word_rows[BOUNDARY if opens else words[start - 1]] + 2
        facts[i, _WORDS + 3] = word_rows[BOUNDARY if closes else words[stop]] + 3
        traits[i, 0], traits[i, 1], traits[i, 2] = gender, number, animacy
        sketches[i], classes[i] = sketch, own


@helper
def _at_least(scores: Array, count: int, bar: np.float32) -> int:
    found = np.int32(0)
    for at in range(count):
        found = np.int32(found + (scores[at] >= bar))
    return wide(found)


@helper
def _cut(
    scores: Array, count: int, low: np.float32, top: np.float32, most: int
) -> tuple[np.float32, int]:
    """Find a threshold for the best `most` scores, and how many scores equal to it to keep.

    Bisection only counts, which takes vector instructions and no sorting.
    """
    if _at_least(scores, count, low) <= most:
        return low, most
    above, high = 0, np.nextafter(top, np.float32(np.inf))
    while True:
        middle = np.float32(low + high) * np.float32(0.5)
        if not low < middle < high:
            return low, most - above
        found = _at_least(scores, count, middle)
        if found == most:
            return middle, most
        if found > most:
            low = middle
            continue
        above, high = found, middle


@kernel(
    "i8(i4[::1], u4[:, ::1], u8[::1], f4[:, :, ::1], f4[:, :, :, ::1], f4[:, :, ::1],"
    " i8, i8, f4, i8, f4[:, ::1], i8[::1], u4[::1], f4[::1], f4[::1])"
)
def score_links(
    words: Array,
    facts: Array,
    sketches: Array,
    singles: Array,  # [row, the mention's own class, 2 * HALF]
    pairs: Array,  # [class, the antecedent's class, feature, pass]
    kinds: Array,  # [kind, the antecedent's kind, pass]
    window: int,
    same_head: int,
    gamma: np.float32,
    most: int,
    as_antecedent: Array,  # scratch: [n, 2 * HALF]
    offsets: Array,  # out: [n + 1]
    antecedents: Array,  # out: [L] and one to spare
    scores: Array,  # out: likewise
    new: Array,  # out: [n]
) -> int:
    """Prune and score the links in one loop, since both read the same features.

    Returns the number of links that the pruner scored.
    """
    n, own = len(facts), np.empty(2 * HALF, np.float32)
    listed = np.empty(window + same_head, np.uint32)
    coarse, fine = np.empty(len(listed), np.float32), np.empty(len(listed), np.float32)
    offsets[0] = kept = first_pass = 0
    for i in range(n):
        start, stop, head = facts[i, _START], facts[i, _STOP], facts[i, _HEAD]
        mine, kind, string = facts[i, _CLASS], facts[i, _KIND], facts[i, _STRING]
        sentence, marks, quoted = facts[i, _SENTENCE], facts[i, _MARKS], facts[i, _QUOTED]
        length = BUCKETS[min(wide(stop - start), FAR)]
        for c in range(2 * HALF):
            own[c] = singles[BIAS, mine, c] + singles[LENGTH + length, mine, c]
            as_antecedent[i, c] = singles[ANTECEDENT_LENGTH + length, mine, c]
        for slot in range(SLOTS):
            row = facts[i, _WORDS + slot]
            for c in range(2 * HALF):
                own[c] += singles[row, mine, c]
                as_antecedent[i, c] += singles[row + SLOTS, mine, c]

        count = near = min(i, window)
        for at in range(near):
            listed[at] = i - 1 - at
        namesake = wide(facts[i, _NAMESAKE]) if mine >= PROPER else 0
        while namesake and count < near + same_head:
            if namesake <= i - window:
                listed[count] = namesake - 1
                count += 1
            namesake = wide(facts[namesake - 1, _NAMESAKE])

        top = bottom = own[CLASSES]
        sketch, bit = sketches[i], np.uint64(1) << np.uint64(head & 63)
        for at in range(count):
            j = listed[at]
            theirs, other = facts[j, _CLASS], facts[j, _HEAD]
            tests = 16 * (facts[j, _STRING] == string) + 14 * (other == head)
            tests += stop <= facts[j, _STOP]
            suspect = (sketches[j] & bit) | (sketch >> np.uint64(other & 63) & np.uint64(1))
            if (suspect != 0) & (other != head):
                for t in range(facts[j, _START], facts[j, _STOP]):
                    tests |= 4 * (words[t] == head)
                for t in range(start, stop):
                    tests |= 2 * (words[t] == other)
            apart = BUCKETS[min(np.uint32(i - j), np.uint32(FAR))]
            lines = BUCKETS[min(np.uint32(sentence - facts[j, _SENTENCE]), np.uint32(FAR))]
            between = min(np.uint32(marks - facts[j, _MARKS]), np.uint32(MOST_MARKS))
            quotes = np.uint32((2 * quoted + facts[j, _QUOTED]) * (MOST_MARKS + 1) + between)
            pruner = own[theirs] + as_antecedent[j, mine] + kinds[kind, facts[j, _KIND], 0]
            scorer = own[HALF + theirs] + as_antecedent[j, HALF + mine]
            scorer += kinds[kind, facts[j, _KIND], 1]
            pruner += pairs[mine, theirs, apart, 0] + pairs[mine, theirs, _SENTENCES + lines, 0]
            scorer += pairs[mine, theirs, apart, 1] + pairs[mine, theirs, _SENTENCES + lines, 1]
            passed = np.uint32(_TESTS + tests)
            pruner += pairs[mine, theirs, _QUOTES + quotes, 0] + pairs[mine, theirs, passed, 0]
            scorer += pairs[mine, theirs, _QUOTES + quotes, 1] + pairs[mine, theirs, passed, 1]
            coarse[at], fine[at] = pruner, scorer
            top, bottom = pruner if pruner > top else top, pruner if pruner < bottom else bottom

        bar, ties = _cut(coarse, count, max(top - gamma, bottom), top, most)
        for at in range(count):
            antecedents[np.uint64(kept)], scores[np.uint64(kept)] = listed[at], fine[at]
            tied = coarse[at] == bar
            kept += (coarse[at] > bar) | (tied & (ties > 0))
            ties -= tied
        offsets[i + 1], new[i] = kept, own[HALF + CLASSES]
        first_pass += count
    return first_pass
