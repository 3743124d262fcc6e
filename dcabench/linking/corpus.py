"""The linking task's data set: the same documents as id arrays and as text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from dcabench.linking.data.annotations import Labelled
from dcabench.linking.data.text import Entity
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.made_up_text import MadeUpText


class Text(Protocol):
    """A corpus's text, entities and vocabulary. Each is read only when first asked for."""

    @property
    def labelled(self) -> Sequence[Labelled]:
        """The text and gold labels of each of the corpus's documents."""

    @property
    def training(self) -> Sequence[Labelled]:
        """The whole training split, which is empty if the workload has none."""

    @property
    def training_gold(self) -> frozenset[str]:
        """The gold entities of the training split."""

    @property
    def entities(self) -> Mapping[str, Entity]: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def entity_vocabulary(self) -> Vocabulary:
        """The vocabulary of entities alone, for a linker that reads no words."""


@dataclass(frozen=True)
class Corpus:
    kb: KnowledgeBase
    documents: Sequence[Document]
    open_text: Callable[[KnowledgeBase, Sequence[Document]], Text] = MadeUpText
    dropped_mentions: int = 0  # asked for, but too few to fill a last document of `--mentions`

    @cached_property
    def text(self) -> Text:
        return self.open_text(self.kb, self.documents)
