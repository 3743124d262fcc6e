"""The interface of a linker: a `Linker` describes it, and each `LinkerBackend` computes it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dcabench.core.interfaces import Runtime
from dcabench.linking.documents import NO_CHOICE, Document, KnowledgeBase
from dcabench.linking.ragged import Floats, Ids

Weights = dict[str, Floats]


@dataclass(frozen=True, slots=True)
class Model:
    settings: Any
    weights: Weights


class Prediction(NamedTuple):
    choices: Ids  # [n]: the chosen slot, or NO_CHOICE for a mention without candidates
    scores: Floats  # [s]
    terms: Mapping[str, Floats] = {}  # intermediate values by slot, [s] or [s, f], for `verify`


class LinkerBackend(ABC):
    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        self.settings = model.settings

    @abstractmethod
    def infer(self, document: Document) -> Prediction:
        """Link a document that has mentions, every one of them with candidates."""

    def link(self, document: Document) -> Prediction:
        """Link any document. A mention without candidates takes no part in any score."""
        linkable = document.candidates.lengths > 0
        if len(linkable) and linkable.all():
            return self.infer(document)
        choices = np.full(document.mentions, NO_CHOICE, np.int32)
        if not linkable.any():
            return Prediction(choices, np.zeros(0, np.float32))
        prediction = self.infer(document.select(np.flatnonzero(linkable)))
        choices[linkable] = prediction.choices
        return prediction._replace(choices=choices)

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        return [self.link(document) for document in documents]
