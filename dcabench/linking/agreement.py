"""Checks that a linker's backend gives the reference's answer.

Top-k cuts and DCA's commitments are discontinuous, so rounding alone can change scores by far more
than any tolerance. When scores differ, the reference runs again with its inputs nudged both ways,
which lands on both sides of every near tie. Only a score outside all those runs is wrong.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Model
from dcabench.linking.backend import LinkerBackend, Prediction, check_prediction
from dcabench.linking.features.documents import Document
from dcabench.linking.features.ragged import Floats

_ABSOLUTE, _RELATIVE = 2e-4, 1e-4  # twice the conformance bound or more: both sides round
_NUDGE, _NUDGES = 1e-4, 4
_MOST_MENTIONS, _MOST_SLOTS = 100, 2000  # keeps the reference's dense pair table near 16 MB


def probe_document(documents: Sequence[Document]) -> Document:
    """The largest document, cut to what the reference handles quickly."""
    document = max(documents, key=lambda one: one.total_candidates)
    widest = int(document.candidates.lengths.max(initial=1))
    mentions = min(document.mentions, _MOST_MENTIONS, max(2, _MOST_SLOTS // widest))
    return document.select(np.arange(mentions))


def check_agreement(
    prediction: Prediction,
    document: Document,
    model: Model,
    reference: Callable[[Model], LinkerBackend],
) -> None:
    check_prediction(prediction, document)
    scores = _comparable(prediction)
    expected = low = high = _comparable(reference(model).link(document))
    slack = _ABSOLUTE + _RELATIVE * np.abs(expected)
    nudged = _nudged(model, document)
    while (wrong := ~((scores >= low - slack) & (scores <= high + slack))).any():
        if (inputs := next(nudged, None)) is None:
            slot = int(wrong.argmax())
            mention = np.searchsorted(document.candidates.offsets, slot, side="right")
            raise WrongAnswerError(
                f"{wrong.sum()} of {len(scores)} scores differ from the reference; the first, at "
                f"mention {mention} of {document.name}, is {scores[slot]:.6g}, "
                f"not {expected[slot]:.6g}"
            )
        other = _comparable(reference(inputs[0]).link(inputs[1]))
        low, high = np.minimum(low, other), np.maximum(high, other)


def _comparable(prediction: Prediction) -> Floats:
    return np.nan_to_num(prediction.scores, neginf=-1e30)  # pruned candidates


def _nudged(model: Model, document: Document) -> Iterator[tuple[Model, Document]]:
    def nudge(values: Floats, rng: np.random.Generator, size: float) -> Floats:
        return np.asarray(values * (1 + size * rng.standard_normal(values.shape)), np.float32)

    for seed in range(_NUDGES):
        for size in (_NUDGE, -_NUDGE):
            rng = np.random.default_rng(seed)
            weights = {name: nudge(value, rng, size) for name, value in model.weights.items()}
            priors = nudge(document.priors, rng, size)
            yield replace(model, weights=weights), replace(document, priors=priors)
