"""Making a linker that reads text trainable."""

from collections.abc import Sequence

from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import Labelled
from dcabench.linking.features.documents import Document


class Examples:
    """The text and labels of the documents that the training loop hands to a learner."""

    def __init__(self, data: Corpus) -> None:
        self._documents = data.documents  # keeps their identities; names need not be unique
        self._labelled = dict(zip(map(id, data.documents), data.text.labelled, strict=True))

    def __getitem__(self, document: Document) -> Labelled:
        return self._labelled[id(document)]
