"""The linking task's data set: the same documents as id arrays and as text."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from dcabench.core.cache import cached_folder
from dcabench.core.interfaces import Selection, Workload
from dcabench.linking.data.annotations import Labelled
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.entities import Entities
from dcabench.linking.features.made_up_text import MadeUpText

if TYPE_CHECKING:
    from dcabench.linking.features.entity_vectors import EntityVectors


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
    def entities(self) -> Entities: ...

    @property
    def vectors(self) -> "EntityVectors | None":
        """The entities' vectors, if `Corpus.kb` holds only those of its documents' candidates."""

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
    # Where it came from, for the stages that learn from other splits.
    workload: Workload | None = None
    selection: Selection = field(default_factory=lambda: Selection(candidates=30))
    fingerprint: Sequence[float] | None = None  # of the vectors, if it need not be computed

    @cached_property
    def text(self) -> Text:
        return self.open_text(self.kb, self.documents)

    def has_split(self, name: str) -> bool:
        return name in getattr(self.workload, "splits", ())

    def split(self, name: str) -> "Corpus":
        """The whole of one of the workload's splits."""
        assert self.workload is not None
        selection = Selection(candidates=self.selection.candidates, split=name)
        return cast(Corpus, self.workload.load(selection))

    def cached(self, kind: str, key: object, build: Callable[[Path], None]) -> Path:
        """The cache's folder for what is learned from the workload and from `key`."""
        assert self.workload is not None
        digest = hashlib.sha256(repr((self.workload.content_hash, key)).encode()).hexdigest()
        return cached_folder(f"pipeline/{kind}-{digest[:16]}", build)
