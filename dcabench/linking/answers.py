"""Every linker's answer in one form: an entity id, or None, for each mention."""

from collections.abc import Sequence
from typing import NamedTuple

from dcabench.linking.backend import Prediction
from dcabench.linking.data.text import TextDocument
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
    entities = [None if slot == NO_CHOICE else one.candidates[slot].id for one, slot in pairs]
    return Links(entities, answer.scores)


def scores_by_mention(links: Links, document: TextDocument) -> list[list[float] | None]:
    """Each mention's scores, in the order of its candidates."""
    if links.scores is None:
        return [None] * len(document.mentions)
    # Through text, so that a float32 is not written with a float64's digits.
    scores = iter(links.scores.astype(str).tolist())
    return [[float(next(scores)) for _ in one.candidates] for one in document.mentions]
