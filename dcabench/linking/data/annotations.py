"""What readers give: documents with gold labels and candidates, entities, and their repairs."""

import hashlib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple

from msgspec import Struct

from dcabench.linking.data.text import UNTYPED, Candidate, Entity, Mention, Span, TextDocument

MIN_PRIOR = 0.001
MAX_MENTIONS = 100_000  # of a document
MAX_CANDIDATES = 10_000  # of a mention
MAX_LABEL_DEPTH = 20  # parts within parts
MAX_MENTION_CHARACTERS = 2000
MAX_ID_CHARACTERS = 200  # of a document

MAYBE_UTF16 = (
    "mentions have offsets that were read as characters but may count UTF-16 units; "
    "a mention's `text` would settle it"
)
RAGGED = "mentions start or end in a space or inside a word, so their offsets may be wrong"
DOUBTS = (MAYBE_UTF16, RAGGED)  # irregularities that were not mended, and so stay with the data

# Entity ids, any of which is right. None: the mention is NIL or unlabelled, and is not scored.
# Empty: it has an entity that the data does not name, so every answer is wrong.
Gold = tuple[str, ...] | None
TieBreak = Callable[[str], Any]  # a sort key for entity ids of equal prior


class Listed(NamedTuple):
    """A candidate as a file lists it."""

    id: str
    prior: float | None = None


class Annotation(Struct, frozen=True, gc=False):
    start: int  # in characters
    end: int
    gold: Gold = None
    candidates: tuple[Listed, ...] | None = None  # None: the corpus has no lists
    type: str = UNTYPED
    long_form: str | None = None  # the name that the candidates are for, if not the mention's text
    id_space: str | None = None  # what a bare number in `gold` stands for, if the file says


class Label(Struct, frozen=True, gc=False):
    """A span that a linker should find in raw text."""

    start: int
    end: int
    gold: Gold = None
    optional: bool = False  # missing it costs nothing, and finding it earns nothing
    parts: tuple["Label", ...] = ()  # an alternative: linking these is as right as linking it


class Extras(Struct, frozen=True, gc=False, omit_defaults=True):
    """What scoring from raw text needs beyond a document's mentions. No linker is given it."""

    labels: tuple[Label, ...] = ()  # one on a mention's span is scored in place of that mention
    unlabelled: tuple[Span, ...] = ()  # text in which an answer cannot be wrong
    whole_words: bool = False  # whether spans match if they widen to the same words


class AnnotatedDocument(Struct, frozen=True, gc=False):
    id: str
    text: str
    annotations: tuple[Annotation, ...]  # in any order
    tokens: tuple[Span, ...] | None = None  # only if the data came tokenised
    extras: Extras = Extras()


class Labelled(Struct, frozen=True, gc=False):
    """A document as linkers see it, with the gold labels that they must not see."""

    document: TextDocument
    gold: tuple[Gold, ...]  # by mention
    extras: Extras = Extras()

    @property
    def labels(self) -> list[Label]:
        """Everything that a linker should find in the raw text, NIL mentions too, in text order."""
        replaced = {(label.start, label.end) for label in self.extras.labels}
        labels = [
            Label(mention.start, mention.end, gold)
            for mention, gold in zip(self.document.mentions, self.gold, strict=True)
            if (mention.start, mention.end) not in replaced
        ]
        return sorted([*labels, *self.extras.labels], key=lambda label: (label.start, label.end))


def by_hash(id_: str) -> bytes:
    """A sort key that breaks ties without the file's order, which often has the gold first."""
    return hashlib.sha256(id_.encode()).digest()


def with_priors(listed: Sequence[Listed]) -> list[tuple[str, float]]:
    """Pair each candidate's id with its prior. Missing priors are in proportion to 1 / rank³."""
    if all(one.prior is not None for one in listed):
        return [(id_, prior or 0.0) for id_, prior in listed]
    weights = [rank**-3 for rank in range(1, len(listed) + 1)]
    total = sum(weights)
    return [(one.id, weight / total) for one, weight in zip(listed, weights, strict=True)]


def ranked(
    listed: Sequence[Listed], tie_break: TieBreak | None = by_hash
) -> list[tuple[str, float]]:
    """Candidates' ids and priors, by falling prior. Without `tie_break`, ties keep their order."""
    pairs = with_priors(listed)
    if tie_break is not None:
        pairs.sort(key=lambda pair: tie_break(pair[0]))
    return sorted(pairs, key=lambda pair: -pair[1])


def separate_gold(
    source: AnnotatedDocument, entities: Mapping[str, Entity], tie_break: TieBreak | None = by_hash
) -> Labelled:
    """Split a document into what linkers see, in text order and ranked, and its gold labels."""
    mentions, annotations = [], sorted(source.annotations, key=lambda one: (one.start, one.end))
    for one in annotations:
        candidates = tuple(
            Candidate(id_, _title(id_, entities), min(max(prior, MIN_PRIOR), 1.0))
            for id_, prior in ranked(one.candidates or (), tie_break)
        )
        text = source.text[one.start : one.end]
        mentions.append(Mention(one.start, one.end, text, candidates, one.type))
    document = TextDocument(source.id, source.text, tuple(mentions), source.tokens)
    return Labelled(document, tuple(one.gold for one in annotations), source.extras)


def _title(id_: str, entities: Mapping[str, Entity]) -> str:
    entity = entities.get(id_)
    return id_ if entity is None else entity.title


@dataclass(slots=True)
class Irregularities:
    """What a reader mended or left out, which `prepare` reports: places by kind."""

    places: dict[str, list[str]] = field(default_factory=dict)

    def add(self, kind: str, place: str) -> None:
        """`kind` completes "3 ...", as in "mentions were moved to their text"."""
        self.places.setdefault(kind, []).append(place)

    def doubts(self) -> list[str]:
        """A note for each kind of mention that may have been misread. It names no folder."""
        notes = []
        for kind in DOUBTS:
            if places := self.places.get(kind):
                file, colon, rest = places[0].partition(":")
                first = f"{PurePath(file).name}{colon}{rest}"
                notes.append(f"{len(places):,} {kind}; the first: {first}")
        return notes


def is_doubt(note: str) -> bool:
    return any(kind in note for kind in DOUBTS)


@dataclass(frozen=True, slots=True, kw_only=True)
class CorpusFile:
    documents: Iterable[AnnotatedDocument]
    split_of: Callable[[str], str] | None = None  # by document id, if the format has its own splits
    notes: Sequence[str] = ()  # cautions that go wherever this data's accuracy does
    origin: str | None = None  # see `KnowledgeFile.origin`


@dataclass(frozen=True, slots=True, kw_only=True)
class KnowledgeFile:
    entities: Iterable[Entity]  # read once; those of one id are merged, and their counts add up
    # Gives a document's mentions their candidates, if the source has lists of its own.
    attach: Callable[[AnnotatedDocument], AnnotatedDocument] | None = None
    other_ids: Mapping[str, str] = field(default_factory=dict)  # the id for each alternative one
    notes: Sequence[str] = ()
    # If its counts come from documents that a corpus may hold too: a name for those, which that
    # corpus shares, and the entities without the links of the documents that have the given ids.
    origin: str | None = None
    leaving_out: Callable[[Container[str]], Iterable[Entity]] | None = None
