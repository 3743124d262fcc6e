"""What a reader of `prepare --corpus` or `--kb` takes and gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dcabench.linking.data.annotations import AnnotatedDocument
from dcabench.linking.data.text import Entity


@dataclass(slots=True)
class Irregularities:
    """What a reader mended or left out, which `prepare` reports: places by kind."""

    places: dict[str, list[str]] = field(default_factory=dict)

    def add(self, kind: str, place: str) -> None:
        """`kind` completes "3 ...", as in "mentions were moved to their text"."""
        self.places.setdefault(kind, []).append(place)


@dataclass(frozen=True, slots=True, kw_only=True)
class CorpusFile:
    documents: Iterable[AnnotatedDocument]
    split_of: Callable[[str], str] | None = None  # by document id, if the format has its own splits
    notes: Sequence[str] = ()  # cautions that go wherever this data's accuracy does


@dataclass(frozen=True, slots=True, kw_only=True)
class KnowledgeFile:
    entities: Sequence[Entity]
    # Gives a document's mentions their candidates, if the source has lists of its own.
    attach: Callable[[AnnotatedDocument], AnnotatedDocument] | None = None
    other_ids: Mapping[str, str] = field(default_factory=dict)  # the id for each alternative one
    notes: Sequence[str] = ()


CorpusReader = Callable[[Path, Irregularities], CorpusFile]
KnowledgeReader = Callable[[Path, Irregularities], KnowledgeFile]
