"""Candidates for mentions that have none, from entities' names and the training split."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from dcabench.linking.data.abbreviations import long_forms
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    Listed,
    by_hash,
    with_priors,
)
from dcabench.linking.data.text import Entity

# Chosen on NCBI Disease's development split.
_SHARPNESS = 20.0  # an inexact match weighs exp(_SHARPNESS * cosine)
_FREQUENCY_POWER = 0.5  # times (1 + the entity's training mentions) to this power
_POPULARITY_POWER = 0.25
_INEXACT_SHARE = 0.1  # of the prior, at most, when there are exact matches
_NAMES_PER_CANDIDATE = 8  # nearest names to look at; an entity has several
_CACHED_LISTS = 1 << 16

_QUALIFIER = re.compile(r" \([^()]*\)$")  # as in "Arno (singer)"
_ACCENT, _WORD = re.compile("[\u0300-\u036f]"), re.compile(r"[^\W_]+")

_Labels = Counter[tuple[str, str]]  # mentions by name and entity id
_List = tuple[Listed, ...]


class AliasIndex:
    """Finds entities by name: exact matches first, then by TF-IDF over character triples."""

    def __init__(self, entities: Iterable[Entity], training: Iterable[AnnotatedDocument]) -> None:
        # By name and entity id, how many training mentions say so; 0 for the knowledge base alone.
        self._named: dict[str, dict[str, int]] = defaultdict(dict)
        self._known: set[tuple[str, str]] = set()  # the pairs that the knowledge base has
        self._titles: dict[str, str] = {}
        self._popularity: dict[str, float] = {}
        self._frequency: Counter[str] = Counter()
        # By text and not by id, so that a document that is there twice is left out twice.
        self._labels: dict[str, _Labels] = defaultdict(Counter)
        self._listed: dict[str, Counter[_List]] = defaultdict(Counter)
        for entity in entities:
            self._add_entity(entity)
        for document in training:
            self._add_document(document)
        self._names = sorted(self._named)
        self._list = lru_cache(_CACHED_LISTS)(self._build_list)

    def attach(
        self, document: AnnotatedDocument, limit: int = 50, *, leave_out: bool = False
    ) -> AnnotatedDocument:
        """Give up to `limit` candidates to each annotation that has no list.

        `leave_out` is for training documents. It hides what the index learned from this one, so
        that its lists are no better than an unseen document's, and a model learns how far to
        trust them.
        """
        if all(one.candidates is not None for one in document.annotations):
            return document
        own = self._labels.get(document.text) if leave_out else None
        hidden = frozenset((own or {}).items())
        annotations = []
        for one, long_form in zip(document.annotations, long_forms(document), strict=True):
            if one.candidates is None:
                name = long_form or document.text[one.start : one.end]
                listed = self._list(name, limit, hidden)
                one = replace(one, candidates=listed, long_form=long_form)
            annotations.append(one)
        return replace(document, annotations=tuple(annotations))

    def _add_entity(self, entity: Entity) -> None:
        self._titles[entity.id] = _normalise(entity.title)
        self._popularity[entity.id] = entity.popularity or 0.0
        for text in {entity.title, _QUALIFIER.sub("", entity.title), *entity.aliases}:
            if name := _normalise(text):
                self._named[name][entity.id] = 0
                self._known.add((name, entity.id))

    def _add_document(self, document: AnnotatedDocument) -> None:
        labels = self._labels[document.text]
        for one, long_form in zip(document.annotations, long_forms(document), strict=True):
            text = document.text[one.start : one.end]
            if one.candidates:
                self._listed[one.long_form or text][_without_file_order(one)] += 1
            for name in {_normalise(text), _normalise(long_form or text)} - {""}:
                for id_ in one.gold or ():
                    labels[name, id_] += 1
                    self._frequency[id_] += 1
                    self._named[name][id_] = self._named[name].get(id_, 0) + 1

    def _build_list(
        self, text: str, limit: int, hidden: frozenset[tuple[tuple[str, str], int]]
    ) -> _List:
        name, own = _normalise(text), dict(hidden)
        counts = self._counts(name, own)
        if listed := self._training_list(text, counts):
            return listed[:limit]
        exact = self._exact_priors(name, counts)
        share = min(_INEXACT_SHARE, min(exact.values()) / 2) if exact else 1.0
        weights = self._inexact_weights(name, limit, own)
        inexact = _best({id_: weights[id_] for id_ in weights.keys() - exact.keys()}, limit)
        total = sum(weight for _, weight in inexact)
        found = _best(exact | {id_: share * weight / total for id_, weight in inexact}, limit)
        total = sum(weight for _, weight in found)
        return tuple(Listed(id_, float(f"{weight / total:.6g}")) for id_, weight in found)

    def _counts(self, name: str, own: Mapping[tuple[str, str], int]) -> dict[str, int]:
        """The entities of this name with their training mentions, less a document's `own`."""
        counts = {}
        for id_, count in self._named.get(name, {}).items():
            count -= own.get((name, id_), 0)
            if count or (name, id_) in self._known:
                counts[id_] = count
        return counts

    def _training_list(self, text: str, counts: Mapping[str, int]) -> _List | None:
        """The commonest list of those that hold the most training labels of this text."""
        if not (lists := self._listed.get(text)):
            return None
        held = {listed: sum(counts.get(one.id, 0) for one in listed) for listed in lists}
        best = max(lists, key=lambda listed: (held[listed], lists[listed]))
        return best if held[best] or not any(counts.values()) else None

    def _exact_priors(self, name: str, counts: Mapping[str, int]) -> dict[str, float]:
        """By training mentions. The knowledge base adds one, shared out by popularity."""
        weights = {
            id_: (1 + self._popularity.get(id_, 0)) * (2 if self._titles.get(id_) == name else 1)
            for id_ in sorted(counts)
        }
        total, mentions = sum(weights.values()), sum(counts.values()) + 1
        return {id_: (counts[id_] + weight / total) / mentions for id_, weight in weights.items()}

    def _inexact_weights(
        self, name: str, limit: int, own: Mapping[tuple[str, str], int]
    ) -> dict[str, float]:
        own_frequency: Counter[str] = Counter()
        for (_, id_), count in own.items():
            own_frequency[id_] += count
        weights: dict[str, float] = {}
        for other, closeness in self._nearest(name, _NAMES_PER_CANDIDATE * limit):
            for id_ in self._counts(other, own) if own else self._named[other]:
                if id_ not in weights:
                    frequency = 1 + self._frequency.get(id_, 0) - own_frequency.get(id_, 0)
                    popularity = 1 + self._popularity.get(id_, 0)
                    weights[id_] = (
                        closeness * frequency**_FREQUENCY_POWER * popularity**_POPULARITY_POWER
                    )
        return weights

    def _nearest(self, name: str, count: int) -> list[tuple[str, float]]:
        """Names by falling cosine, each with exp(_SHARPNESS * cosine)."""
        if not name or not self._names:
            return []
        vectorizer, analyse, names = self._triples  # names: [triples, names]
        known = vectorizer.vocabulary_
        rows = sorted({known[triple] for triple in analyse(name) if triple in known})
        if not rows:
            return []
        query = vectorizer.idf_[rows]  # [t]; `transform` costs more than the search itself
        cosines = (query / np.linalg.norm(query)) @ names[rows]  # [t] @ [t, names] -> [names]
        near = np.flatnonzero(cosines)
        if len(near) > count:
            near = near[cosines[near] >= np.partition(cosines[near], -count)[-count]]
        near = near[np.argsort(-cosines[near], kind="stable")[:count]]
        closeness = np.exp(_SHARPNESS * cosines[near]).tolist()
        return [(self._names[at], one) for at, one in zip(near.tolist(), closeness, strict=True)]

    @cached_property
    def _triples(self) -> tuple[Any, Any, Any]:
        from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), binary=True)
        names = vectorizer.fit_transform(self._names).T.tocsr()
        return vectorizer, vectorizer.build_analyzer(), names


def _normalise(text: str) -> str:
    """Without case, accents or punctuation."""
    return " ".join(_WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()))


def _without_file_order(annotation: Annotation) -> _List:
    pairs = with_priors(annotation.candidates or ())
    return tuple(Listed(*pair) for pair in _best(dict(pairs), len(pairs)))


def _best(weights: Mapping[str, float], limit: int) -> list[tuple[str, float]]:
    floor = min(sorted(weights.values(), reverse=True)[:limit], default=0)
    kept = [pair for pair in weights.items() if pair[1] >= floor]  # few are left to hash
    return sorted(kept, key=lambda pair: (-pair[1], by_hash(pair[0])))[:limit]
