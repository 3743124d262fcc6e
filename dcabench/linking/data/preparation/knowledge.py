"""Joining documents and knowledge bases: one set of entities, and each mention's candidates.

Only the labels of `train` may shape either.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace
from tqdm import tqdm

from dcabench.core.errors import UsageError
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    Gold,
    Irregularities,
    Label,
    Listed,
)
from dcabench.linking.data.formats.entity_ids import OMIM, wikipedia_title
from dcabench.linking.data.names import canonical
from dcabench.linking.data.preparation.readers import Splits
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.name_index import NameIndex, write_training_names
from dcabench.linking.kb.name_table import NameTable
from dcabench.linking.kb.prepared import NAMES_FOLDER
from dcabench.linking.kb.store import EntityStore, loose_key, loose_keys

_Identify = Callable[[str, str | None], str]  # from a name, and the id space of a bare number

_ADDED = "entities that lists or training labels name were added to the knowledge base"


def with_page_ids(splits: Splits, sites: Sequence[str]) -> Splits:
    """Name the pages of these sites as their dumps do: `de.wikipedia.org/wiki/Köln` is `Köln`."""

    def page_id(name: str, _: str | None) -> str:
        site, _, title = name.partition("/wiki/")
        return title if title and site in sites else name

    if not sites:
        return splits
    return {name: [_renamed(one, page_id) for one in split] for name, split in splits.items()}


def with_named_entities(
    entities: Iterable[Entity],
    splits: Splits,
    other_ids: Mapping[str, str],
    irregularities: Irregularities | None,
) -> Iterator[Entity]:
    """Pass the entities on, and then any others that lists or training labels name."""
    mentions = (mention for split in splits.values() for mention in _annotations(split))
    named = {listed.id for mention in mentions for listed in mention.candidates or ()}
    named |= {
        id_ for mention in _annotations(splits.get("train", ())) for id_ in mention.gold or ()
    }
    keys = {name: set(map(loose_key, _spellings(name))) for name in named}
    unseen = set().union(*keys.values())
    for entity in entities:
        if unseen:
            unseen.difference_update(loose_keys(entity))
        yield entity
    missing = (name for name in named if keys[name] <= unseen)
    for id_ in sorted({canonical(n) for n in missing if not other_ids.keys() & _spellings(n)}):
        if irregularities is not None:
            irregularities.add(_ADDED, id_)
        yield Entity(id_, wikipedia_title(id_).strip() or id_)


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys([name, canonical(name), unquote(canonical(name))]))


def _annotations(documents: Iterable[AnnotatedDocument]) -> Iterable[Annotation]:
    return (one for document in documents for one in document.annotations)


def identified(splits: Splits, entities: EntityStore, other_ids: Mapping[str, str]) -> Splits:
    """Give gold labels and candidates the ids of the knowledge base."""

    @cache
    def identify(name: str, space: str | None) -> str:
        if name in entities:
            return name
        # A gene's number is not the OMIM number or the title that has the same digits.
        is_other_number = space not in (None, OMIM) and name.isdigit()
        if is_other_number and (f"{OMIM}:{name}" in other_ids or f"{OMIM}:{name}" in entities):
            return name
        for spelt in _spellings(name):
            if spelt in other_ids and spelt not in entities:
                return entities.resolve(other_ids[spelt]) or other_ids[spelt]
            if is_other_number and name in entities.titles(entities.rows(entities.named(name))):
                return name
            match entities.named(spelt, loosely=True):
                case [id_]:
                    return id_
                case [one, other, *_]:
                    raise UsageError(f"{name[:80]!r} is the title of {one} and {other}; give an id")
        return canonical(name)

    return {name: [_renamed(one, identify) for one in split] for name, split in splits.items()}


def _renamed(document: AnnotatedDocument, identify: _Identify) -> AnnotatedDocument:
    def renamed(gold: Gold, space: str | None = None) -> Gold:
        return gold and tuple(dict.fromkeys(identify(name, space) for name in gold))

    def relabelled(label: Label) -> Label:
        return replace(label, gold=renamed(label.gold), parts=tuple(map(relabelled, label.parts)))

    annotations = []
    for one in document.annotations:
        listed: dict[str, Listed] = {}  # two names for one entity keep the first's place and prior
        for name, prior in one.candidates or ():
            listed.setdefault(id_ := identify(name, None), Listed(id_, prior))
        candidates = one.candidates and tuple(listed.values())
        annotations.append(
            replace(one, gold=renamed(one.gold, one.id_space), candidates=candidates)
        )
    extras = replace(document.extras, labels=tuple(map(relabelled, document.extras.labels)))
    return replace(document, annotations=tuple(annotations), extras=extras)


def with_candidates(splits: Splits, entities: EntityStore, scratch: Path, progress: bool) -> Splits:
    """Look up the candidates of the mentions that have no list."""
    mentions = (mention for split in splits.values() for mention in _annotations(split))
    if all(mention.candidates is not None for mention in mentions):
        return splits
    known = NameTable(entities.files.index / NAMES_FOLDER)
    write_training_names(scratch, splits.get("train", []), entities, known)
    index = NameIndex(entities, known, scratch)

    def attached(name: str, split: Sequence[AnnotatedDocument]) -> list[AnnotatedDocument]:
        documents = tqdm(split, name, leave=False, disable=None if progress else True)
        return [index.attach(one, leave_out=name == "train") for one in documents]

    return {name: attached(name, split) for name, split in splits.items()}
