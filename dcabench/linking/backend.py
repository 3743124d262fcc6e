"""`LinkerBackend`, the base class of a linker's implementations, and the `Prediction` it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Model, Runtime
from dcabench.linking.features.arrangement import Piece, arrange
from dcabench.linking.features.documents import NO_CHOICE, Document, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ids, Ragged
from dcabench.linking.settings import LinkerSettings

PRUNED = -np.inf  # the score of a candidate that pruning removed
# What reading a malformed Prediction raises. Timed code checks one only then, to name the fault.
MALFORMED = (AttributeError, IndexError, TypeError, ValueError)


class Prediction(NamedTuple):
    choices: Ids  # [n]: the chosen slot, or NO_CHOICE for a mention without candidates
    scores: Floats  # [s]
    terms: Mapping[str, Floats] = {}  # intermediate values by slot, [s] or [s, f], for `verify`


class LinkerBackend(ABC):
    # Whether it reads the entities' tables from `self.kb` in each call and keeps nothing of them.
    # Those of a large knowledge base are then gathered for each call.
    gathers: ClassVar[bool] = False

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        self.settings, self.kb = model.settings, kb
        known = isinstance(model.settings, LinkerSettings)
        self._arrangement = model.settings if known else LinkerSettings()

    @abstractmethod
    def infer(self, document: Document) -> Prediction:
        """Link a document that has mentions, every one of them with candidates."""

    def affinity(self, document: Document, words: Ragged) -> Floats:
        """Dot product of each candidate with the sum of its mention's `words`, for pruning: [s]."""
        sums = np.zeros((document.mentions, self.kb.width))
        np.add.at(sums, words.owners(), self.kb.word_vectors[words.ids])
        entities = self.kb.entity_vectors[document.candidates.ids]  # [s, d]
        fit: Floats = (entities * sums[document.candidates.owners()]).sum(axis=1).astype(np.float32)
        return fit

    def pieces(self, document: Document) -> list[Piece]:
        """Prune, order and split a document, by the settings, into the parts that `infer` links.

        Mentions without candidates are left out, and affect no score.
        """
        n = document.mentions
        if n and not self._arrangement.rearranges and document.candidates.lengths.all():
            return [Piece(document, np.arange(n), np.arange(document.total_candidates))]
        return arrange(document, self._arrangement, self.affinity)

    def link(self, document: Document) -> Prediction:
        """Link any document: call `infer` on each of its `pieces`, and join the results."""
        pieces = self.pieces(document)
        return assemble(
            document, pieces, [realised(self.infer(piece.document)) for piece in pieces]
        )

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        return [self.link(document) for document in documents]


def realised(answer: Any) -> Any:
    """Turn a Prediction's fields into NumPy arrays, which forces any lazy work to be done."""
    if isinstance(answer, Prediction) and not (
        type(answer.choices) is np.ndarray and type(answer.scores) is np.ndarray
    ):
        return answer._replace(choices=np.asarray(answer.choices), scores=np.asarray(answer.scores))
    return answer


def check_prediction(prediction: object, document: Document) -> None:
    """Raise WrongAnswerError unless it is a Prediction that chooses each mention's best score."""
    if not isinstance(prediction, Prediction):
        raise WrongAnswerError(f"expected a Prediction, not {type(prediction).__name__}")
    check_choices(prediction.choices, prediction.scores, document.candidates.lengths, document.name)


def check_choices(
    choices: ArrayLike, scores: ArrayLike, lengths: NDArray[np.integer], name: str
) -> None:
    """Check choices [n] and scores [s] for a document whose mentions have `lengths` candidates."""
    choices, scores = np.asarray(choices), np.asarray(scores)
    if (choices.shape, scores.shape) != (lengths.shape, (lengths.sum(),)):
        raise WrongAnswerError("expected one choice per mention and one score per candidate")
    if choices.size and choices.dtype.kind not in "iu":
        raise WrongAnswerError(f"choices must be integers, not {choices.dtype}")
    if scores.dtype.kind not in "biuf":
        raise WrongAnswerError(f"scores must be numbers, not {scores.dtype}")
    if not (scores < np.inf).all():
        raise WrongAnswerError(f"a score in {name} is not finite")
    listed = lengths > 0
    right = np.where(listed, (choices >= 0) & (choices < lengths), choices == NO_CHOICE)
    if right.all() and listed.any():
        starts = (np.cumsum(lengths) - lengths)[listed]
        chosen = scores[starts + choices[listed].astype(np.intp)]
        right[listed] = chosen == np.maximum.reduceat(scores, starts)
    if not right.all():
        raise WrongAnswerError(
            f"the choice at mention {right.argmin() + 1} of {name} is not its best candidate"
        )


def assemble(
    document: Document, pieces: Sequence[Piece], predictions: Sequence[Prediction]
) -> Prediction:
    """Join the predictions for a document's pieces into one for the whole document."""
    if len(pieces) == 1 and pieces[0].document is document:
        return predictions[0]
    choices = np.full(document.mentions, NO_CHOICE, np.int32)
    scores = np.full(document.total_candidates, PRUNED, np.float32)
    for piece, prediction in zip(pieces, predictions, strict=True):
        try:
            scores[piece.slots] = prediction.scores
            chosen = piece.slots[piece.document.candidates.offsets[:-1] + prediction.choices]
        except MALFORMED:
            check_prediction(prediction, piece.document)
            raise
        choices[piece.mentions] = chosen - document.candidates.offsets[piece.mentions]
    return Prediction(choices, scores)
