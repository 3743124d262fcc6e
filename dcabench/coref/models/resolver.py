"""What a coreference backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dcabench.core.interfaces import Model, Runtime, Weights
from dcabench.coref.data.documents import Document, Floats, Ids
from dcabench.coref.data.lexicon import Lexicon
from dcabench.coref.models.features import used_rows, word_rows

TABLES = ("pruner", "scorer")  # the weights of the two passes; see `layout`
ORACLE_NOTICE = "oracle properties: a diagnostic that sees gold labels"
_GRID = np.float32(2**14)


class Explanation(NamedTuple):
    """A document's choices, and the scores of its L unpruned links, by mention, nearest first."""

    choices: Ids  # [n]
    owners: Ids  # [L]
    antecedents: Ids  # [L]
    links: Floats  # [L]: final scores, or marginals for belief propagation
    new: Floats  # [n]: likewise


class Resolver(ABC):
    def __init__(self, model: Model, lexicon: Lexicon, runtime: Runtime) -> None:
        self.settings, self.lexicon = model.settings, lexicon
        self.word_rows = word_rows(model.weights["vocabulary"], lexicon)
        if sees_gold(model.settings):
            self.implementation = ORACLE_NOTICE

    @abstractmethod
    def resolve(self, document: Document) -> Ids:
        """Return each mention's antecedent, or NEW. The document has at least one mention."""

    @abstractmethod
    def explain(self, document: Document) -> Explanation:
        """Resolve a document, and return the scores behind the choices too."""

    def window(self, document: Document) -> int:
        return min(max(int(self.settings.window), document.candidates), document.mentions - 1)

    def answer(self, document: Document) -> Ids:
        return self.resolve(document) if document.mentions else np.zeros(0, np.int32)

    def __call__(self, documents: Sequence[Document]) -> list[Ids]:
        return [self.answer(document) for document in documents]


def sees_gold(settings: object) -> bool:
    return getattr(settings, "evidence", None) == "oracle"


def learnt_weights(model: Model) -> Weights:
    """The weights that training changes, without the rows of unused places in the vocabulary."""
    rows = used_rows(model.weights["vocabulary"])
    return {
        name: value[:rows] if name in TABLES else value
        for name, value in model.weights.items()
        if name not in ("vocabulary", "trained")
    }


def rounded_weights(model: Model) -> Weights:
    """Round the weights to multiples of 2^-14, so float32 sums below 1024 are exact in any order.

    Pruning and commitments are discontinuous, so no backend may break a near tie in its own way.
    """
    return {name: np.rint(value * _GRID) / _GRID for name, value in learnt_weights(model).items()}
