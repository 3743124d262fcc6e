"""Checks that a coreference backend's answers are possible, and are the reference's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Model
from dcabench.coref.data.documents import NEW, Document
from dcabench.coref.models.resolver import Explanation, learnt_weights

TOLERANCE = 1e-3  # for marginals in float32; sums of rounded weights agree exactly
_MOST_MENTIONS, _MOST_LINKS = 500, 20_000
_NOISE = 0.2


def probe_document(documents: Sequence[Document]) -> Document:
    """The largest document, cut to what the reference handles quickly."""
    one = max(documents, key=lambda document: document.mentions)
    n = min(_MOST_MENTIONS, max(200, _MOST_LINKS // one.candidates))
    return replace(one, starts=one.starts[:n], stops=one.stops[:n], gold=one.gold[:n])


def shaken(model: Model, seed: int = 0) -> Model:
    """Copy a model, adding noise to every learnt weight."""
    rng = np.random.default_rng(seed)
    copy = replace(model, weights={name: value.copy() for name, value in model.weights.items()})
    for value in learnt_weights(copy).values():
        value += _NOISE * rng.standard_normal(value.shape, np.float32)
    return copy


def check_answers(answers: Sequence[object], documents: Sequence[Document]) -> None:
    """Raise WrongAnswerError unless every mention chooses NEW or a mention before it."""
    if len(answers) != len(documents):
        raise WrongAnswerError(f"{len(answers)} answers for {len(documents)} documents")
    for choices, document in zip(answers, documents, strict=True):
        n = document.mentions
        if not isinstance(choices, np.ndarray) or choices.shape != (n,):
            raise WrongAnswerError("expected an array with one choice per mention")
        if n and choices.dtype.kind not in "iu":
            raise WrongAnswerError(f"choices must be integers, not {choices.dtype}")
        if (wrong := (choices != NEW) & ((choices < 0) | (choices >= np.arange(n)))).any():
            raise WrongAnswerError(
                f"the choice at mention {wrong.argmax() + 1} of {document.name} "
                "is no earlier mention"
            )


def check_agreement(found: Explanation, expected: Explanation, name: str) -> None:
    owners, antecedents = found.owners, found.antecedents
    if not (
        np.array_equal(owners, expected.owners)
        and np.array_equal(antecedents, expected.antecedents)
    ):
        raise WrongAnswerError(f"pruning keeps other links in {name} than the reference does")
    mentions = np.arange(len(found.new))
    owners = np.concatenate([mentions, owners])
    antecedents = np.concatenate([np.full_like(mentions, NEW), antecedents])
    ours, theirs = (np.concatenate([one.new, one.links]) for one in (found, expected))
    if (wrong := ~(np.abs(ours - theirs) <= TOLERANCE)).any():
        at = wrong.argmax()
        raise WrongAnswerError(
            f"{wrong.sum()} of {len(ours)} values differ from the reference; one, at mention "
            f"{owners[at] + 1} of {name}, is {ours[at]:.6g}, not {theirs[at]:.6g}"
        )
    # The sort is stable, so among equals NEW comes first, and then the nearest.
    ranked = np.lexsort((-ours, owners))
    best = antecedents[ranked[np.searchsorted(owners[ranked], mentions)]]
    if (wrong := found.choices != best).any():
        raise WrongAnswerError(
            f"the choice at mention {wrong.argmax() + 1} of {name} is not its best candidate"
        )
