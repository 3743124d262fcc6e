"""A linker's answers: their one form, how they are checked and scored, and the file of them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
import numpy as np
from numpy.typing import NDArray

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Tally
from dcabench.core.privacy import without_keys
from dcabench.core.scoring import why_incomplete
from dcabench.linking.backend import PRUNED, Prediction, check_choices, check_prediction
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import Gold, Labelled
from dcabench.linking.data.text import Entity, Mention, TextDocument
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.features.ragged import Floats

_EXAMPLES_TRIED = 100  # unknown answers, in search of one that resembles an id
_MOST_SHOWN = 80  # characters of an answer


class Links(NamedTuple):
    entities: Sequence[str | None]  # [n]
    scores: Floats | None = None  # [s], by candidate; a TextLinker gives none


Answer = Prediction | Links


def as_links(answer: Answer, document: TextDocument) -> Links:
    if isinstance(answer, Links):
        return answer
    pairs = zip(document.mentions, answer.choices.tolist(), strict=True)
    entities = [None if slot < 0 else one.candidates[slot].id for one, slot in pairs]
    return Links(entities, answer.scores)


def check_links(links: Links, document: TextDocument) -> None:
    """Raise WrongAnswerError unless there is an answer for each mention, and it scores best."""
    mentions = document.mentions
    if len(links.entities) != len(mentions):
        raise WrongAnswerError(
            f"{len(links.entities)} answers for the {len(mentions)} mentions of {document.id}"
        )
    if links.scores is None:
        return
    lengths = np.array([len(mention.candidates) for mention in mentions], np.int32)
    scores = np.asarray(links.scores)
    own = np.split(scores, np.cumsum(lengths)) if scores.shape == (lengths.sum(),) else []
    choices = list(map(_position, links.entities, mentions, own))
    check_choices(choices, scores, lengths, document.id)


def _position(entity: str | None, mention: Mention, scores: Floats) -> int:
    """The entity's place among the candidates; of several, the one with the best score."""
    places = [at for at, candidate in enumerate(mention.candidates) if candidate.id == entity]
    return max(places, key=scores.item, default=NO_CHOICE)


def scores_by_mention(links: Links, document: TextDocument) -> list[list[float] | None]:
    """Each mention's scores, in the order of its candidates."""
    if links.scores is None:
        return [None] * len(document.mentions)
    # Through text, so that a float32 is not written with a float64's digits.
    scores = iter(links.scores.astype(str).tolist())
    return [[float(next(scores)) for _ in one.candidates] for one in document.mentions]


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
                return f"{count}, such as {_shown(answer)}, which resembles the id {id_!r}"
        answer, mention, gold = self._examples[0]
        kind = ", a Wikidata id" if re.fullmatch(r"(.*[/:])?Q\d+", answer) else ""
        usual = next(iter(_own_ids(mention, gold)), None) or next(iter(self._entities), None)
        beside = f"; its ids look like {usual!r}" if usual else ""
        return f"{count}, such as {_shown(answer)}{kind}{beside}"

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


def _shown(answer: str) -> str:
    """An answer, cut between words: a part of a key could no longer be found and removed."""
    if len(answer) > _MOST_SHOWN:
        answer = answer[: answer.rfind(" ", 0, _MOST_SHOWN) + 1] + "…"
    return repr(answer)


def _own_ids(mention: Mention, gold: Gold) -> Iterable[str]:
    yield from gold or ()
    yield from (candidate.id for candidate in mention.candidates)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", unquote(name)).casefold()


class _Line(msgspec.Struct, kw_only=True):
    """A line of the file that `evaluate --predictions` writes."""

    document: str
    mention: int  # from 1
    text: str
    predicted: str | None
    score: float | None
    gold: str | None
    correct: bool | None
    start: int
    end: int


def encode_predictions(documents: Sequence[Labelled], answers: Sequence[Answer]) -> bytes:
    """Encode the answers as JSON Lines, one line for each mention."""
    pairs = zip(documents, answers, strict=True)
    return msgspec.json.Encoder().encode_lines(line for pair in pairs for line in _lines(*pair))


def _lines(labelled: Labelled, answer: Answer) -> Iterator[_Line]:
    document = labelled.document
    links = as_links(answer, document)
    scores = scores_by_mention(links, document)
    rows = zip(document.mentions, labelled.gold, links.entities, scores, strict=True)
    for number, (mention, gold, entity, own) in enumerate(rows, 1):
        correct = None if gold is None else entity in gold
        if entity and entity not in _own_ids(mention, gold):  # it may be a service's error message
            entity = without_keys(entity)
        yield _Line(
            document=document.id,
            mention=number,
            text=mention.text,
            predicted=entity,
            score=max(own) if own else None,
            gold=entity if correct else gold[0] if gold else None,
            correct=correct,
            start=mention.start,
            end=mention.end,
        )
