"""Every linker's answer in one form: an entity id, or None, for each mention."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.linking.backend import Prediction, check_choices
from dcabench.linking.data.text import Mention, TextDocument
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.features.ragged import Floats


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
