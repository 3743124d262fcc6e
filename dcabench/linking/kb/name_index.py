"""Finds a document's candidates, from the knowledge base's names and the training split's labels.

Exact matches, near matches and the training split's own lists are sources, which are mixed into
each mention's list.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from math import log10
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from dcabench.linking.data.annotations import MIN_PRIOR, AnnotatedDocument, Listed, ranked
from dcabench.linking.data.names import canonical, folded, is_mark
from dcabench.linking.data.short_names import long_forms
from dcabench.linking.data.text import Span
from dcabench.linking.features.entities import EVIDENCE, USUAL_LIMIT, Lists
from dcabench.linking.features.mapped import hashed, map_array
from dcabench.linking.features.ragged import Floats, Ids, Offsets, Ragged
from dcabench.linking.kb import name_kernels as kernels
from dcabench.linking.kb.name_kernels import (
    COUNT,
    FURTHER,
    GIVEN,
    KIND,
    PART,
    ROW,
    SHORT_HASH,
    Bytes,
    Doubles,
)
from dcabench.linking.kb.name_table import MANY_NAMES, Entry, NameTable, as_queries, write_table
from dcabench.linking.kb.store import EntityStore

# Chosen on NCBI Disease's development split.
_SHARPNESS = 20.0  # a near match weighs exp(_SHARPNESS * cosine)
_FREQUENCY_POWER = 0.5  # times (1 + the entity's training mentions) to this power
_POPULARITY_POWER = 0.25
_NAMES_PER_CANDIDATE = 6
# The least cosine of a good match, by the number of names: among more, chance gets closer.
_GOOD_COSINE = {5: 0.35, 6: 0.65}  # by the power of ten
_GOOD_PROPER_NAME = 0.55  # unlike a phrase, a name that is only somewhat alike is another name

_LISTS_FILE = "lists.msgpack"
_SAMPLED_DOCUMENTS, _COMPARED, _SAME_LIST = 50, 10, 0.5
_NO_LIMIT = 1 << 31  # a larger number would overflow in the kernels
_NOBODY = -1  # as the document whose labels are hidden

_Source = tuple[Ids, Doubles]
_NOTHING: _Source = np.zeros(0, np.int32), np.zeros(0)
_Stored = dict[str, tuple[list[int], list[float]]]  # rows and priors, by a mention's text


def write_training_names(
    folder: Path, training: Sequence[AnnotatedDocument], entities: EntityStore, known: NameTable
) -> None:
    """Index the labels of a training split, and any lists that it came with."""
    write_table(folder, (entry for one in training for entry in _labels(one, entities)))
    (folder / _LISTS_FILE).write_bytes(msgspec.msgpack.encode({}))
    if not _has_own_lists(NameIndex(entities, known, folder), training):
        lists = _commonest_lists(training, entities)
        (folder / _LISTS_FILE).write_bytes(msgspec.msgpack.encode(lists))


def _number(text: str) -> int:
    # By text and not by id, so that a document that is there twice is left out twice.
    return hashed(text) & SHORT_HASH


def _labels(document: AnnotatedDocument, entities: EntityStore) -> Iterator[Entry]:
    text, counts = document.text, Counter[tuple[str, str]]()
    spans = [(one.start, one.end) for one in document.annotations]
    for one, long_form in zip(document.annotations, long_forms(text, spans), strict=True):
        names = (text[one.start : one.end], one.long_form or long_form or "")
        for name in dict.fromkeys(map(canonical, names)):
            counts.update((name, id_) for id_ in one.gold or ())
    rows, number = entities.rows([id_ for _, id_ in counts]).tolist(), _number(text)
    for ((name, _), count), row in zip(counts.items(), rows, strict=True):
        if row:
            yield name, row, number, count, 0


def _has_own_lists(index: "NameIndex", training: Sequence[AnnotatedDocument]) -> bool:
    """Whether the training split's lists are this index's own, as in a prepared folder.

    Those were made without their document's labels, so a new mention should not get them.
    """
    agreeing = []
    for document in training[:: len(training) // _SAMPLED_DOCUMENTS + 1]:
        bare = tuple(replace(one, candidates=None) for one in document.annotations)
        if any(one.candidates for one in document.annotations):
            found = index.attach(replace(document, annotations=bare), leave_out=True)
            for one, other in zip(document.annotations, found.annotations, strict=True):
                if one.candidates and other.candidates:
                    given = {id_ for id_, _ in ranked(one.candidates)[:_COMPARED]}
                    own = {listed.id for listed in other.candidates[:_COMPARED]}
                    agreeing.append(len(given & own) / len(given | own))
    return bool(agreeing) and sum(agreeing) > _SAME_LIST * len(agreeing)


def _commonest_lists(training: Sequence[AnnotatedDocument], entities: EntityStore) -> _Stored:
    seen: dict[str, Counter[tuple[tuple[str, float], ...]]] = defaultdict(Counter)
    for document in training:
        for one in document.annotations:
            if one.candidates:
                name = canonical(one.long_form or document.text[one.start : one.end])
                seen[name][tuple(ranked(one.candidates))] += 1
    lists: _Stored = {}
    for name, counts in seen.items():
        ids, priors = zip(*counts.most_common(1)[0][0], strict=True)
        rows = entities.rows(ids)
        if rows.any() and not _confuses_marks(name, entities.titles(rows)):
            lists[name] = rows[rows > 0].tolist(), np.maximum(priors, 1e-9)[rows > 0].tolist()
    return lists


def _confuses_marks(name: str, titles: Sequence[str]) -> bool:
    """Whether a list passes over the entity of this very name, in a script with vital marks.

    Stored lists may come from a search that took パリ and バリ for one word.
    """
    name, first = folded(name), folded(titles[0])
    return any(map(is_mark, name + first)) and first != name and name in map(folded, titles)


class NameIndex:
    """Finds entities by name: as spelled, then folded, then by TF-IDF over characters."""

    def __init__(self, entities: EntityStore, known: NameTable, training: Path) -> None:
        self._entities, self._known, self._labels = entities, known, NameTable(training)
        self._ties = map_array(known.folder, "ties")
        self._stored = msgspec.msgpack.decode((training / _LISTS_FILE).read_bytes(), type=_Stored)
        self._popularity = entities.array("popularity")
        self._frequencies = self._mentions(np.s_[:])
        self._good = float(
            np.interp(log10(1 + len(known.names)), list(_GOOD_COSINE), list(_GOOD_COSINE.values()))
        )
        self._is_large = len(known.names) > MANY_NAMES

    def evidence(self, names: Sequence[str]) -> Floats:
        found = np.zeros((len(names), len(EVIDENCE)), np.float32)
        kernels.evidence(self._known.arrays, as_queries(names).hashes, found)
        return found

    def look_up(
        self, text: str, spans: Sequence[Span], limit: int, *, leave_out: bool = False
    ) -> Lists:
        hidden = _number(text) if leave_out else _NOBODY
        return self._lists(text, spans, long_forms(text, spans), limit, hidden, MIN_PRIOR)

    def attach(
        self, document: AnnotatedDocument, limit: int = USUAL_LIMIT, *, leave_out: bool = False
    ) -> AnnotatedDocument:
        """Give up to `limit` candidates to each annotation that has no list.

        `leave_out` is for training documents. It hides what the index learned from this one, so
        that its lists are no better than an unseen document's, and a model learns how far to
        trust them.
        """
        text, annotations = document.text, list(document.annotations)
        if all(one.candidates is not None for one in annotations):
            return document
        spans = [(one.start, one.end) for one in annotations]
        pairs = zip(annotations, long_forms(text, spans), strict=True)
        spelt_out = [one.long_form or long_form for one, long_form in pairs]
        hidden = _number(text) if leave_out else _NOBODY
        (offsets, rows), priors = self._lists(text, spans, spelt_out, limit, hidden, 0)
        # Through text, so that a float32 is not written with a float64's digits.
        listed = tuple(map(Listed, self._entities.ids(rows), map(float, priors.astype(str))))
        for at, one in enumerate(annotations):
            if one.candidates is None:
                own = listed[offsets[at] : offsets[at + 1]]
                annotations[at] = replace(one, candidates=own, long_form=spelt_out[at])
        return replace(document, annotations=tuple(annotations))

    def _lists(
        self,
        text: str,
        spans: Sequence[Span],
        spelt_out: Sequence[str | None],
        limit: int,
        hidden: int,
        least: float,
    ) -> Lists:
        limit = min(limit, _NO_LIMIT)
        asked = own = [text[start:end] for start, end in spans]
        if any(spelt_out):
            asked = [long_form or name for name, long_form in zip(own, spelt_out, strict=True)]
        names = list(dict.fromkeys(asked + own))
        number = dict(zip(names, range(len(names)), strict=True)).__getitem__
        mentions = np.array([*map(number, asked + own)], np.int32).reshape(2, -1)
        queries, anchors, kept = as_queries(names), np.zeros(len(names)), max(limit, USUAL_LIMIT)
        tables = self._known.arrays, self._labels.arrays
        offsets, rows, priors = kernels.exact_matches(*tables, queries.hashes, hidden, anchors)

        # "Adams" may be short for "Tony Adams", but "cancer" is not for "breast cancer".
        plans = np.array([(-1, 0, not name.islower()) for name in names], np.int32).reshape(-1, 3)
        bounds, counted, further = offsets.tolist(), anchors.tolist(), list[_Source]()
        for at, name in enumerate(dict.fromkeys(asked)):
            matched = bounds[at + 1] - bounds[at]
            if self._stored and (stored := self._stored.get(canonical(name))):
                further.append((np.array(stored[0], np.int32), np.array(stored[1])))
                plans[at, GIVEN] = True
            # Near matches add little to a name that was counted, and cost much in a large table.
            elif matched and (self._is_large or counted[at] or matched >= kept):
                continue
            else:
                further.append(self._near(name, queries.folded(at), kept, hidden, matched > 0))
            plans[at, FURTHER] = len(names) + len(further) - 1
        if further:
            ends = list(accumulate((len(found) for found, _ in further), initial=len(rows)))
            offsets = np.array(bounds + ends[1:], np.int64)
            rows = np.concatenate([rows, *(found for found, _ in further)])
            priors = np.concatenate([priors, *(weights for _, weights in further)])
        sources = (offsets, rows, priors), queries.hashes, anchors, plans
        mixed = kernels.mix(*sources, mentions, self._ties, kept, limit, least)
        return Lists(Ragged(mixed[0], mixed[1]), mixed[2])

    def _near(self, name: str, plain: Bytes, limit: int, hidden: int, has_exact: bool) -> _Source:
        """The entities of the nearest names, with weights that add up to 1, if any is good."""
        # A large table always has more names that are somewhat alike.
        count = limit if self._is_large else limit * _NAMES_PER_CANDIDATE
        is_phrase = any(word[0].islower() for word in name.split())
        least = max(self._good, 0 if is_phrase else _GOOD_PROPER_NAME)
        rows, cosines, is_good = self._known.nearest(plain, count, PART, least, self._is_large)
        more, theirs, also = self._labels.nearest(plain, count, hidden, least, self._is_large)
        if not (has_exact or is_good or also):
            return _NOTHING
        return self._weighed(np.append(rows, more), np.append(cosines, theirs), hidden)

    def _weighed(self, rows: Ids, cosines: Doubles, hidden: int) -> _Source:
        order = np.argsort(-cosines, kind="stable")
        rows, firsts = np.unique(rows[order], return_index=True)
        weights = np.exp(_SHARPNESS * cosines[order[firsts]])
        own = {} if hidden == _NOBODY else self._mentions(self._labels_of(hidden))
        mentions = [self._frequencies.get(row, 0) - own.get(row, 0) for row in rows.tolist()]
        weights *= (1 + np.array(mentions)) ** _FREQUENCY_POWER
        weights *= (1 + self._popularity[rows]) ** _POPULARITY_POWER
        best = np.argsort(-weights, kind="stable")
        return rows[best], weights[best] / weights.sum()

    def _labels_of(self, document: int) -> Offsets:
        order, documents = self._by_document
        key = np.int32(document)  # with a wider type, NumPy would convert the whole array
        return order[documents.searchsorted(key) : documents.searchsorted(key, "right")]

    @cached_property
    def _by_document(self) -> tuple[Offsets, Ids]:
        order = np.argsort(self._labels.entries[:, KIND], kind="stable")
        return order, self._labels.entries[order, KIND]

    def _mentions(self, entries: Offsets | slice) -> dict[int, float]:
        """Count, by row, the training split's mentions in these entries."""
        rows, places = np.unique(self._labels.entries[entries, ROW], return_inverse=True)
        counts = np.bincount(places, self._labels.amounts[entries, COUNT])
        return dict(zip(rows.tolist(), counts.tolist(), strict=True))
