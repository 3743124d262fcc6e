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
    """Each part is read when first asked for, so a method pays only for those that it uses."""

    @property
    def labelled(self) -> Sequence[Labelled]:
        """One for each of the corpus's documents."""

    @property
    def training(self) -> Sequence[Labelled]:
        """The whole training split, or nothing."""

    @property
    def entities(self) -> Mapping[str, Entity]: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def entity_vocabulary(self) -> Vocabulary:
        """Without words, for a linker that reads only candidates."""


@dataclass(frozen=True)
class Corpus:
    kb: KnowledgeBase
    documents: Sequence[Document]
    open_text: Callable[[KnowledgeBase, Sequence[Document]], Text] = MadeUpText

    @cached_property
    def text(self) -> Text:
        return self.open_text(self.kb, self.documents)
