"""Candidates for mentions that have none, from entities' names and the training split."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    Listed,
    by_hash,
    with_priors,
)
from dcabench.linking.data.names import canonical, folded, is_mark, spelling
from dcabench.linking.data.short_names import long_forms
from dcabench.linking.data.text import Entity

LIMIT = 50  # candidates of a mention

# Chosen on NCBI Disease's development split.
_SHARPNESS = 20.0  # an inexact match weighs exp(_SHARPNESS * cosine)
_FREQUENCY_POWER = 0.5  # times (1 + the entity's training mentions) to this power
_POPULARITY_POWER = 0.25
_LOOSER_SHARE = 0.1  # of the prior, at most, when there are closer matches
_NAMES_PER_CANDIDATE = 8  # nearest names to look at; an entity has several
_ENTITIES_PER_CANDIDATE = 2  # nearest entities to weigh
_CACHED_NAMES = 1 << 14
_SAME_LIST = 0.8  # share of entities in common; the last few change with any change of the names

_QUALIFIER = re.compile(r" \([^()]*\)$")  # as in "Arno (singer)"

_List = tuple[Listed, ...]
_tie_break = lru_cache(1 << 18)(by_hash)


class _Own:
    """What one training document adds to the index."""

    def __init__(self) -> None:
        self.names: dict[str, Counter[str]] = {}  # mentions by name and entity id
        self.spellings: Counter[tuple[str, str]] = Counter()  # by spelling and entity id
        self.frequency: Counter[str] = Counter()


_NOTHING = _Own()


class AliasIndex:
    """Finds entities by name: as spelled, then folded, then by TF-IDF over character triples."""

    def __init__(self, entities: Iterable[Entity], training: Iterable[AnnotatedDocument]) -> None:
        # By name and entity id, how many training mentions say so; 0 for the knowledge base alone.
        self._named: dict[str, dict[str, int]] = defaultdict(dict)
        # For the pairs that the knowledge base has, how it writes the name.
        self._known: dict[tuple[str, str], tuple[str, ...]] = {}
        self._spellings: Counter[tuple[str, str]] = Counter()  # training mentions, as in `_Own`
        self._titles: dict[str, str] = {}
        self._popularity: dict[str, float] = {}
        self._frequency: Counter[str] = Counter()
        # By text and not by id, so that a document that is there twice is left out twice.
        self._own: dict[str, _Own] = defaultdict(_Own)
        self._listed: dict[str, Counter[_List]] = defaultdict(Counter)
        self._origins: dict[_List, tuple[str, _Own]] = {}  # a list's first mention and document
        for entity in entities:
            self._add_entity(entity)
        for document in training:
            self._add_document(document)
        self._names = sorted(self._named)
        self._list = lru_cache(_CACHED_NAMES)(self._build_list)
        self._nearest = lru_cache(_CACHED_NAMES)(self._find_nearest)

    def attach(
        self, document: AnnotatedDocument, limit: int = LIMIT, *, leave_out: bool = False
    ) -> AnnotatedDocument:
        """Give up to `limit` candidates to each annotation that has no list.

        `leave_out` is for training documents. It hides what the index learned from this one, so
        that its lists are no better than an unseen document's, and a model learns how far to
        trust them.
        """
        if all(one.candidates is not None for one in document.annotations):
            return document
        own = self._own.get(document.text, _NOTHING) if leave_out else _NOTHING
        annotations = []
        for one, long_form in zip(document.annotations, long_forms(document), strict=True):
            if one.candidates is None:
                name = long_form or document.text[one.start : one.end]
                listed = self._list(name, limit, own)
                one = replace(one, candidates=listed, long_form=long_form)
            annotations.append(one)
        return replace(document, annotations=tuple(annotations))

    def _add_entity(self, entity: Entity) -> None:
        self._titles[entity.id] = folded(entity.title)
        self._popularity[entity.id] = entity.popularity or 0.0
        for text in {entity.title, _QUALIFIER.sub("", entity.title), *entity.aliases}:
            if name := folded(text):
                self._named[name][entity.id] = 0
                self._known[name, entity.id] = (*self._known.get((name, entity.id), ()), text)

    def _add_document(self, document: AnnotatedDocument) -> None:
        own = self._own[document.text]
        for one, long_form in zip(document.annotations, long_forms(document), strict=True):
            text = document.text[one.start : one.end]
            if one.candidates:
                listed = _without_file_order(one)
                self._listed[one.long_form or text][listed] += 1
                self._origins.setdefault(listed, (long_form or text, own))
            spellings = {spelling(text), spelling(long_form or text)}
            pairs = [(spelled, id_) for spelled in spellings for id_ in one.gold or ()]
            own.spellings.update(pairs)
            self._spellings.update(pairs)
            for name in {folded(text), folded(long_form or text)} - {""}:
                for id_ in one.gold or ():
                    own.names.setdefault(name, Counter())[id_] += 1
                    own.frequency[id_] += 1
                    self._frequency[id_] += 1
                    self._named[name][id_] = self._named[name].get(id_, 0) + 1

    def _build_list(self, text: str, limit: int, own: _Own) -> _List:
        listed = self._training_list(text)
        return listed[:limit] if listed else self._search(text, limit, own)

    def _search(self, text: str, limit: int, own: _Own) -> _List:
        name, spelled = folded(text), spelling(text)
        counts = self._counts(name, own)
        as_spelled = {
            id_: count
            for id_, count in counts.items()
            if self._spellings[spelled, id_] > own.spellings[spelled, id_]
            or spelled in map(spelling, self._known.get((name, id_), ()))
        }
        as_folded = {id_: count for id_, count in counts.items() if id_ not in as_spelled}
        exact = _ranked(self._exact_priors(text, as_spelled), self._exact_priors(text, as_folded))
        weights = self._inexact_weights(name, limit, own)
        inexact = _best({id_: weights[id_] for id_ in weights.keys() - exact.keys()}, limit)
        found = _best(_ranked(exact, _shares(dict(inexact))), limit)
        total = sum(weight for _, weight in found)
        return tuple(Listed(id_, float(f"{weight / total:.6g}")) for id_, weight in found)

    def _counts(self, name: str, own: _Own) -> dict[str, int]:
        """Count training mentions for each entity of this name, except a document's `own`."""
        counts = {}
        for id_, count in self._named.get(name, {}).items():
            count -= own.names[name][id_] if name in own.names else 0
            if count or (name, id_) in self._known:
                counts[id_] = count
        return counts

    def _training_list(self, text: str) -> _List | None:
        """The commonest list that the training split has for this text."""
        if not (lists := self._listed.get(text)):
            return None
        listed = lists.most_common(1)[0][0]
        # A prepared folder holds this index's own lists, each made without its document's labels.
        # A new mention should get a list that has them, as a test document's does.
        name, own = self._origins[listed]
        searched = {one.id for one in self._search(name, LIMIT, own)}
        ids = {one.id for one in listed}
        if len(ids & searched) >= _SAME_LIST * len(ids | searched):
            return None
        return None if self._confuses_marks(text, listed[0].id) else listed

    def _confuses_marks(self, text: str, id_: str) -> bool:
        """Whether a list starts with an entity that is not named so, in a script with vital marks.

        Stored lists may come from a search that took パリ and バリ for one word.
        """
        name = folded(text)
        has_marks = any(map(is_mark, name + self._titles.get(id_, "")))
        return has_marks and name in self._named and (name, id_) not in self._known

    def _exact_priors(self, text: str, counts: Mapping[str, int]) -> dict[str, float]:
        """Priors from training mentions, plus one mention that is shared out by popularity.

        Most of that one goes to the entities that have this very name, capitals and all.
        """
        name, written = folded(text), canonical(text)
        same: dict[str, float] = {}
        others: dict[str, float] = {}
        for id_ in sorted(counts):
            group = same if written in self._known.get((name, id_), ()) else others
            is_title = self._titles.get(id_) == name
            group[id_] = (1 + self._popularity.get(id_, 0)) * (2 if is_title else 1)
        shares = _shares(_ranked(_shares(same), _shares(others)))
        mentions = sum(counts.values()) + 1
        return {id_: (counts[id_] + share) / mentions for id_, share in shares.items()}

    def _inexact_weights(self, name: str, limit: int, own: _Own) -> dict[str, float]:
        weights: dict[str, float] = {}
        for at, closeness in zip(*self._nearest(name, _NAMES_PER_CANDIDATE * limit), strict=True):
            other = self._names[at]
            for id_ in self._counts(other, own) if other in own.names else self._named[other]:
                if id_ not in weights:
                    frequency = 1 + self._frequency.get(id_, 0) - own.frequency.get(id_, 0)
                    popularity = 1 + self._popularity.get(id_, 0)
                    weights[id_] = (
                        closeness * frequency**_FREQUENCY_POWER * popularity**_POPULARITY_POWER
                    )
            if len(weights) >= _ENTITIES_PER_CANDIDATE * limit:
                break
        return weights

    def _find_nearest(self, name: str, count: int) -> tuple[Iterable[int], Iterable[float]]:
        """The indices of the nearest names, by falling cosine, and exp(_SHARPNESS * cosine)."""
        if not name or not self._names:
            return (), ()
        columns, idf, analyse, names = self._triples  # names: [triples, names]
        rows = sorted({columns[triple] for triple in analyse(name) if triple in columns})
        if not rows:
            return (), ()
        query = idf[rows]  # [t]; the vectorizer's `transform` costs more than the search itself
        cosines = (query / np.linalg.norm(query)) @ names[rows]  # [t] @ [t, names] -> [names]
        near = np.flatnonzero(cosines > 0)
        if len(near) > count:
            near = near[cosines[near] >= np.partition(cosines[near], -count)[-count]]
        near = near[np.argsort(-cosines[near], kind="stable")[:count]]
        # Views are as small as arrays in the cache, and yield plain numbers.
        return near.astype(np.int32).data, np.exp(_SHARPNESS * cosines[near]).data

    @cached_property
    def _triples(self) -> tuple[Any, Any, Any, Any]:
        from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), binary=True)
        names = vectorizer.fit_transform(self._names).T.tocsr()
        return vectorizer.vocabulary_, vectorizer.idf_, vectorizer.build_analyzer(), names


def _shares(weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {id_: weight / total for id_, weight in weights.items()}


def _ranked(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    """Join two sets of priors, so that every entity of the first is above all of the second."""
    share = min(_LOOSER_SHARE, min(first.values()) / 2) if first else 1.0
    return {**first, **{id_: share * prior for id_, prior in second.items()}}


def _without_file_order(annotation: Annotation) -> _List:
    pairs = with_priors(annotation.candidates or ())
    return tuple(Listed(*pair) for pair in _best(dict(pairs), len(pairs)))


def _best(weights: Mapping[str, float], limit: int) -> list[tuple[str, float]]:
    ranked = sorted((-weight, _tie_break(id_), id_) for id_, weight in weights.items())
    return [(id_, -weight) for weight, _, id_ in ranked[:limit]]
