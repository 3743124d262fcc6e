"""The file that `evaluate --predictions` writes. See docs/training.md."""

from collections.abc import Iterator, Sequence

import msgspec

from dcabench.linking.answers import Answer, as_links, scores_by_mention
from dcabench.linking.data.annotations import Labelled


class _Line(msgspec.Struct, kw_only=True):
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
