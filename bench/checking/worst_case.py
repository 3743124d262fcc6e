"""The input on which the authors' code was timed."""

from dataclasses import fields, replace

import numpy as np

from dcabench.core.interfaces import Selection
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.workloads.synthetic import ENTITIES, NEIGHBOURS, WORDS, Synthetic
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.ragged import Ragged


class WorstCase(Synthetic):
    """No entity recurs in a document, and neighbours are drawn uniformly."""

    def load(self, selection: Selection) -> Corpus:
        data, rng = super().load(selection), np.random.default_rng(0)
        words = rng.integers(1, WORDS, (ENTITIES + 1, NEIGHBOURS), np.int32)
        tables = {field.name: getattr(data.kb, field.name) for field in fields(KnowledgeBase)}
        tables["neighbours"] = Ragged.from_padded(words)
        documents = []
        for document in data.documents:
            shape = document.mentions, selection.candidates
            ids = 1 + rng.choice(ENTITIES, shape, replace=False).astype(np.int32)
            documents.append(replace(document, candidates=Ragged.from_padded(ids)))
        return Corpus(KnowledgeBase(**tables), documents)
