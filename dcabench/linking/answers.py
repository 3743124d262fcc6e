"""A linker's answers: their one form, how they are checked and scored, and the file of them."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Tally
from dcabench.core.scoring import why_incomplete
from dcabench.core.settings import publishable
from dcabench.linking.backend import PRUNED, Prediction, check_choices, check_prediction
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import MAX_MENTIONS, Gold, Labelled
from dcabench.linking.data.text import UNTYPED, Link, Mention, TextDocument
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.features.entities import Entities, Lists
from dcabench.linking.features.ragged import Floats, Offsets
from dcabench.linking.pipeline.scoring import Resolve, match_links, tally_spans
from dcabench.linking.pipeline.slices import mention_slices, span_slices

_EXAMPLES_TRIED = 100  # unknown answers, in search of one that resembles an id
_MOST_SHOWN = 80  # characters of an answer


class Links(NamedTuple):
    """A document's answer from text. Axes: `n` mentions, `s` candidates."""

    entities: Sequence[str | None]  # [n]
    scores: Floats | None = None  # [s], by candidate; a TextLinker gives none
    # What the earlier stages found, if the document did not come with it.
    spans: Offsets | None = None  # [n, 2]
    lists: Lists | None = None
    # [n]: the chance that the linker's choice is right, also where `entities` drops it.
    confidences: Floats | None = None
    from_raw: bool = False  # the spans were found, not given


Answer = Prediction | Links


def with_candidates(
    given: TextDocument, spans: Offsets, lists: Lists | None, entities: Entities
) -> TextDocument:
    """The document with these mentions and candidates. Mentions that it has keep their types."""
    listed = [()] * len(spans) if lists is None else entities.listed(lists)
    types = {(one.start, one.end): one.type for one in given.mentions}
    mentions = [
        Mention(start, end, given.text[start:end], candidates, types.get((start, end), UNTYPED))
        for (start, end), candidates in zip(spans.tolist(), listed, strict=True)
    ]
    return replace(given, mentions=tuple(mentions))


def as_answered(
    labelled: Labelled, answer: Answer, entities: Entities
) -> tuple[TextDocument, Links]:
    """A document with the mentions and candidates that its answer is about, and that answer."""
    document, links = labelled.document, as_links(answer, labelled.document)
    if links.spans is not None:
        document = with_candidates(document, links.spans, links.lists, entities)
    return document, as_ids(links, entities)


def as_ids(links: Links, entities: Entities) -> Links:
    """An answer with the ids that it is scored as. A linker of text spells its own."""
    if links.scores is not None:
        return links
    ids = [_as_id(answer, entities, titles=links.from_raw) for answer in links.entities]
    return links._replace(entities=ids)


def _as_id(answer: str | None, entities: Entities, *, titles: bool) -> str | None:
    """The id for a redirect, for an id in another letter case and, if `titles`, for a title."""
    id_ = answer and entities.resolve(answer)
    if not (answer and id_) or id_ == answer:
        return answer
    is_title = not titles and answer.replace("_", " ") == entities[id_].title
    return answer if is_title and answer.casefold() != id_.casefold() else id_


def checked_spans(
    answer: Any, text: str, function: str, parts: tuple[str, ...]
) -> list[tuple[Any, ...]]:
    """Check what a plug-in's `function` returned: a start, an end and perhaps an entity each."""
    form = f"({', '.join(parts)})"
    if isinstance(answer, str | bytes | Mapping) or not hasattr(answer, "__iter__"):
        raise WrongAnswerError(f"{function} must return a list of {form}, not {_kind(answer)}")
    found = []
    for number, one in enumerate(islice(answer, MAX_MENTIONS + 1), 1):
        if isinstance(one, tuple | list | np.ndarray) and len(one) == len(parts):
            problem = _span_problem(len(text), *one)
        else:
            problem = f"must be {form}, not {_kind(one)}"
        if problem:
            raise WrongAnswerError(f"mention {number} from {function} {problem}")
        found.append((int(one[0]), int(one[1]), *(id_ and str.__str__(id_) for id_ in one[2:])))
    if len(found) > MAX_MENTIONS:
        raise WrongAnswerError(f"{function} found more than the limit of {MAX_MENTIONS:,} mentions")
    return found


def _span_problem(length: int, start: Any, end: Any, entity: Any = None) -> str:
    for offset in start, end:
        if not isinstance(offset, int | np.integer) or isinstance(offset, bool):
            return f"must have whole numbers as its start and end, not {_kind(offset)}"
    if not 0 <= start < end <= length:
        return f"runs from {start} to {end}; valid: 0 <= start < end <= {length}, in characters"
    if entity is not None and not isinstance(entity, str):
        return f"must have an entity id or None, not {_kind(entity)}"
    return ""


def _kind(value: object) -> str:
    size = f" of {len(value)}" if isinstance(value, tuple | list) else ""
    return type(value).__name__ + size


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
    if links.confidences is not None and own:  # it may have abstained
        choices = [
            int(one.argmax()) if at == NO_CHOICE and len(one) else at
            for at, one in zip(choices, own, strict=False)
        ]
    check_choices(choices, scores, lengths, document.id)


def _position(entity: str | None, mention: Mention, scores: Floats) -> int:
    """The entity's place among the candidates; of several, the one with the best score."""
    places = [at for at, candidate in enumerate(mention.candidates) if candidate.id == entity]
    return max(places, key=scores.item, default=NO_CHOICE)


def scores_by_mention(links: Links, document: TextDocument) -> list[list[float] | None]:
    """Each mention's scores, in the order of its candidates."""
    if links.scores is None:
        return [None] * len(document.mentions)
    scores = iter(plain(links.scores))
    return [[next(scores) for _ in one.candidates] for one in document.mentions]


def plain(numbers: Floats) -> list[float]:
    """Convert through text, so that a float32 is not written with a float64's digits."""
    return list(map(float, numbers.astype(str).tolist()))


def tally(data: Corpus, answers: Sequence[Answer]) -> Tally:
    """Check and count answers. Every mention with a gold entity counts, candidate or not."""
    if len(answers) != len(data.documents):
        raise WrongAnswerError(f"{len(answers)} answers for {len(data.documents)} documents")
    documents, counts, chosen = data.text.labelled, [], []
    unknown = UnknownAnswers(data.text.entities, documents)
    for answer, labelled, ids in zip(answers, documents, data.documents, strict=True):
        if not isinstance(answer, Links):
            check_prediction(answer, ids)
        document, links = as_answered(labelled, answer, data.text.entities)
        if isinstance(answer, Links):
            check_links(links, document)
        answered = replace(labelled, document=document)
        counts.append([*_counts(answered, links), *unknown.count(answered, links)])
        chosen.append(links.entities)
    return Tally(
        np.array(counts, np.float64),
        _metrics,
        slices=lambda: mention_slices(data.text, chosen),
        unknown=unknown.sentence(),
        incomplete=why_incomplete(data.documents, data.dropped_mentions),
    )


def tally_raw(data: Corpus, answers: Sequence[Links]) -> Tally:
    """Check and count answers from raw text, by span and entity."""
    if len(answers) != len(data.documents):
        raise WrongAnswerError(f"{len(answers)} answers for {len(data.documents)} documents")
    documents, entities = data.text.labelled, data.text.entities
    unknown, found, counts = UnknownAnswers(entities, documents), [], []
    for labelled, answer in zip(documents, answers, strict=True):
        document, links = as_answered(labelled, answer, entities)
        answered = _with_gold(labelled, document)
        check_links(links, answered.document)
        pairs = zip(answered.document.mentions, links.entities, strict=True)
        found.append([(mention.start, mention.end, entity) for mention, entity in pairs])
        counts.append(unknown.count(answered, links))
    spans = tally_spans(documents, found, cache(entities.resolve))
    return dataclasses.replace(
        spans,
        counts=np.hstack([spans.counts, counts]),
        metrics=lambda sums: spans.metrics(sums[..., :-2]) | _unknown_share(sums),
        slices=lambda: span_slices(data.text, found),
        unknown=unknown.sentence(),
        incomplete=why_incomplete(data.documents, data.dropped_mentions),
    )


def tally_stored(data: Corpus, stored: Sequence[list[Link] | None]) -> tuple[list[Links], Tally]:
    """Make answers of a file's links, and count them. None stands for a document that it lacks."""
    answers = [
        Links(
            [entity for _, _, entity in links],
            spans=np.array([link[:2] for link in links], np.int64).reshape(-1, 2),
            from_raw=True,
        )
        for links in (sorted(links or (), key=lambda link: link[:2]) for links in stored)
    ]
    counted = tally_raw(data, answers)
    absent = stored.count(None)
    lacks = f"the file lacks {absent} of {len(stored)} documents, which count as unanswered"
    warnings = filter(None, [lacks if absent else "", counted.unknown])
    return answers, dataclasses.replace(counted, unknown="; ".join(warnings))


def _with_gold(labelled: Labelled, answered: TextDocument) -> Labelled:
    """Give the mentions that were found the labels of the same spans."""
    gold = {(label.start, label.end): label.gold for label in labelled.labels}
    return Labelled(answered, tuple(gold.get((one.start, one.end)) for one in answered.mentions))


def _unknown_share(sums: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    given, unknown = sums.T[-2:]
    return {"unknown_answers": unknown / np.maximum(given, 1)}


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
    mentions, answered, correct, reachable = sums.T[:4]
    return {
        "accuracy": correct / mentions,
        "micro_f1": 2 * correct / (answered + mentions),
        "gold_recall": reachable / mentions,
    } | _unknown_share(sums)


class UnknownAnswers:
    """Counts answers that are no ids of the knowledge base, nor a gold label or a candidate."""

    def __init__(self, entities: Entities, documents: Sequence[Labelled] = ()) -> None:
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

    def count_new(self, document: TextDocument, links: Links) -> None:
        """Add a document that has no labels."""
        if links.spans is not None:
            document = with_candidates(document, links.spans, links.lists, self._entities)
        self.count(Labelled(document, (None,) * len(links.entities)), links)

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
        # Without a knowledge base, as for ELEVANT's answers, no id can be called unknown.
        return entity in self._listed or entity in self._entities or not len(self._entities)

    def _resembling(self, answer: str, mention: Mention, gold: Gold) -> str | None:
        """The gold label or candidate whose id or title the answer spells in another way."""
        spellings = {_folded(answer), _folded(re.split("[/:#]", answer)[-1])} - {""}
        names = [(candidate.id, candidate.title) for candidate in mention.candidates]
        names += [(id_, self._entities[id_].title) for id_ in gold or () if id_ in self._entities]
        names += [(id_, re.split("[/:#]", id_)[-1]) for id_ in _own_ids(mention, gold)]
        return next((pair[0] for pair in names if spellings & set(map(_folded, pair))), None)


def without_secrets(data: Corpus, answers: Sequence[Answer], settings: Any) -> list[Answer]:
    """Take keys and private settings out of answers that are no ids, but perhaps error messages."""
    documents = data.text.labelled
    listed = {id_ for one in documents for label in one.labels for id_ in label.gold or ()}
    mentions = (mention for one in documents for mention in one.document.mentions)
    listed.update(candidate.id for mention in mentions for candidate in mention.candidates)

    @cache
    def shown(entity: str | None) -> str | None:
        if not entity or entity in listed or data.text.entities.resolve(entity):
            return entity
        return publishable(entity, settings, quotes_ids=True)

    return [
        one._replace(entities=list(map(shown, one.entities))) if isinstance(one, Links) else one
        for one in answers
    ]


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


class _FoundLine(_Line):
    """The same for a mention that was found in raw text."""

    confidence: float | None


def encode_predictions(data: Corpus, answers: Sequence[Answer]) -> bytes:
    """Encode the answers as JSON Lines, one line for each mention."""
    lines: list[_Line] = []
    for labelled, answer in zip(data.text.labelled, answers, strict=True):
        document, links = as_answered(labelled, answer, data.text.entities)
        if links.from_raw:
            lines += _found_lines(labelled, document, links, data.text.entities.resolve)
        else:
            lines += _lines(replace(labelled, document=document), links)
    return msgspec.json.Encoder().encode_lines(lines)


def _found_lines(
    labelled: Labelled, document: TextDocument, links: Links, resolve: Resolve
) -> Iterator[_FoundLine]:
    """`correct` is false for a false positive, and null where an answer counts for nothing."""
    pairs = zip(document.mentions, links.entities, strict=True)
    found = [(mention.start, mention.end, entity) for mention, entity in pairs]
    wrong = set(match_links(labelled, found, resolve).false_positives)
    confidences = [None] * len(found) if links.confidences is None else plain(links.confidences)
    lines = _lines(_with_gold(labelled, document), links)
    for line, link, confidence in zip(lines, found, confidences, strict=True):
        if link[2] is not None and (link in wrong or line.gold):
            line.correct = link not in wrong
        yield _FoundLine(**asdict(line), confidence=confidence)


def _lines(labelled: Labelled, links: Links) -> Iterator[_Line]:
    document = labelled.document
    scores = scores_by_mention(links, document)
    rows = zip(document.mentions, labelled.gold, links.entities, scores, strict=True)
    for number, (mention, gold, entity, own) in enumerate(rows, 1):
        correct = None if gold is None else entity in gold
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
