"""The file that `evaluate --predictions` writes. See docs/data.md."""

from collections.abc import Iterable, Sequence

import msgspec

from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import NO_CHOICE, Document
from dcabench.linking.workloads.stored import MentionLabel


class _Line(msgspec.Struct, kw_only=True):
    document: str
    mention: int  # from 1
    text: str
    predicted: str | None
    score: float | None
    gold: str | None
    correct: bool | None


def encode_predictions(
    documents: Sequence[Document], answers: Sequence[Prediction], labels: Iterable[MentionLabel]
) -> bytes:
    """JSON Lines, a mention a line. `labels` start at the first mention, and may outlast them."""
    remaining, lines = iter(labels), []
    for document, answer in zip(documents, answers, strict=True):
        for mention, (choice, gold) in enumerate(zip(answer.choices, document.gold, strict=True)):
            label, predicted, score = next(remaining), None, None
            if choice != NO_CHOICE:
                predicted = label.candidates[choice]
                # Through text, so that a float32 is not written with a float64's digits.
                score = float(str(answer.scores[document.candidates.offsets[mention] + choice]))
            lines.append(
                _Line(
                    document=document.name,
                    mention=mention + 1,
                    text=label.text,
                    predicted=predicted,
                    score=score,
                    gold=label.gold,
                    correct=None if gold == NO_CHOICE else bool(choice == gold),
                )
            )
    return msgspec.json.Encoder().encode_lines(lines)
