"""Judges a linker's answers: their form, accuracy, and whether they are ids at all."""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Tally
from dcabench.core.scoring import why_incomplete
from dcabench.linking.answers import Answer, Links, as_links, check_links
from dcabench.linking.backend import PRUNED, check_prediction
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.text import Entity, Mention

_EXAMPLES_TRIED = 100  # unknown answers, in search of one that resembles an id
_MOST_SHOWN = 80  # characters of an answer


def tally(data: Corpus, answers: Sequence[Answer]) -> Tally:
    """Check and count answers. Every mention with a gold entity counts, candidate or not."""
    if len(answers) != len(data.documents):
        raise WrongAnswerError(f"{len(answers)} answers for {len(data.documents)} documents")
    documents, counts = data.text.labelled, []
    unknown = UnknownAnswers(data.text.entities, documents)
    for answer, labelled, ids in zip(answers, documents, data.documents, strict=True):
        if isinstance(answer, Links):
            check_links(answer, labelled.document)
        else:
            check_prediction(answer, ids)
        links = as_links(answer, labelled.document)
        counts.append([*_counts(labelled, links), *unknown.count(labelled, links)])
    return Tally(
        np.array(counts, np.float64),
        _metrics,
        unknown=unknown.sentence(),
        incomplete=why_incomplete(data.documents, data.dropped_mentions),
    )


def _counts(labelled: Labelled, links: Links) -> list[int]:
    scored = answered = correct = reachable = start = 0
    mentions = labelled.document.mentions
    for mention, gold, entity in zip(mentions, labelled.gold, links.entities, strict=True):
        if gold is not None:
            slots = (at for at, one in enumerate(mention.candidates, start) if one.id in gold)
            scored += 1
            answered += entity is not None
            correct += entity in gold
            reachable += any(links.scores is None or links.scores[at] != PRUNED for at in slots)
        start += len(mention.candidates)
    return [scored, answered, correct, reachable]


def _metrics(sums: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    mentions, answered, correct, reachable, given, unknown = sums.T
    return {
        "accuracy": correct / mentions,
        "micro_f1": 2 * correct / (answered + mentions),
        "gold_recall": reachable / mentions,
        "unknown_answers": unknown / np.maximum(given, 1),
    }


class UnknownAnswers:
    """Counts answers that are no ids of the knowledge base, nor a gold label or a candidate."""

    def __init__(self, entities: Mapping[str, Entity], documents: Sequence[Labelled] = ()) -> None:
        """The gold labels and candidates of `documents` are known for every mention."""
        self._entities, self._documents = entities, documents
        self._listed: set[str] | None = None
        self._given = self._unknown = 0
        self._examples: list[tuple[str, Mention, Gold]] = []

    def count(self, labelled: Labelled, links: Links) -> tuple[int, int]:
        """Add a document; return how many entities it answers with, and how many are unknown."""
        given = unknown = 0
        mentions = labelled.document.mentions
        for mention, gold, entity in zip(mentions, labelled.gold, links.entities, strict=True):
            if entity is None:
                continue
            given += 1
            if entity not in _own_ids(mention, gold) and not self._is_known(entity):
                unknown += 1
                if len(self._examples) < _EXAMPLES_TRIED:
                    self._examples.append((entity, mention, gold))
        self._given += given
        self._unknown += unknown
        return given, unknown

    def sentence(self) -> str:
        """Say how many answers so far are unknown, with an example. Empty if none is."""
        if not self._unknown:
            return ""
        count = f"{self._unknown} of {self._given} answers are no ids of the knowledge base"
        for answer, mention, gold in self._examples:
            if id_ := self._resembling(answer, mention, gold):
                return f"{count}, such as {answer[:_MOST_SHOWN]!r}, which resembles the id {id_!r}"
        answer, mention, gold = self._examples[0]
        kind = ", a Wikidata id" if re.fullmatch(r"(.*[/:])?Q\d+", answer) else ""
        usual = next(iter(_own_ids(mention, gold)), None) or next(iter(self._entities), None)
        beside = f"; its ids look like {usual!r}" if usual else ""
        return f"{count}, such as {answer[:_MOST_SHOWN]!r}{kind}{beside}"

    def _is_known(self, entity: str) -> bool:
        if self._listed is None:
            self._listed = {
                id_
                for one in self._documents
                for mention, gold in zip(one.document.mentions, one.gold, strict=True)
                for id_ in _own_ids(mention, gold)
            }
        return entity in self._listed or entity in self._entities

    def _resembling(self, answer: str, mention: Mention, gold: Gold) -> str | None:
        """The gold label or candidate whose id or title the answer spells in another way."""
        spellings = {_folded(answer), _folded(re.split("[/:#]", answer)[-1])} - {""}
        names = [(candidate.id, candidate.title) for candidate in mention.candidates]
        names += [(id_, self._entities[id_].title) for id_ in gold or () if id_ in self._entities]
        names += [(id_, re.split("[/:#]", id_)[-1]) for id_ in _own_ids(mention, gold)]
        return next((pair[0] for pair in names if spellings & set(map(_folded, pair))), None)


def _own_ids(mention: Mention, gold: Gold) -> Iterable[str]:
    yield from gold or ()
    yield from (candidate.id for candidate in mention.candidates)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", unquote(name)).casefold()
