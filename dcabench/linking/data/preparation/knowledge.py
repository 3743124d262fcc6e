"""Joining documents and knowledge bases: one set of entities, and each mention's candidates.

Only the labels of `train` may shape either.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from urllib.parse import unquote

from msgspec.structs import replace
from tqdm import tqdm

from dcabench.core.errors import UsageError
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    Irregularities,
    KnowledgeFile,
    Listed,
)
from dcabench.linking.data.formats.entity_ids import OMIM, uri_id, wikipedia_id, wikipedia_title
from dcabench.linking.data.names import canonical
from dcabench.linking.data.preparation.readers import Splits
from dcabench.linking.data.text import UNTYPED, Entity
from dcabench.linking.kb.name_index import AliasIndex

_Identify = Callable[[str, str | None], str]  # from a name, and the id space of a bare number

_ADDED = "entities that lists or training labels name were added to the knowledge base"


def join(
    splits: Splits, sources: Sequence[KnowledgeFile], irregularities: Irregularities, progress: bool
) -> tuple[Splits, dict[str, Entity]]:
    """Return the documents with their candidates, and the entities sorted by id.

    A file's own order of entities may follow its labels, as PPRforNED's does.
    """
    entities: dict[str, Entity] = {}
    for source in sources:
        for entity in source.entities:
            known = entities.get(entity.id)
            entities[entity.id] = entity if known is None else _merged(known, entity)
        if source.attach is not None:
            splits = {name: list(map(source.attach, split)) for name, split in splits.items()}
    identify = _identifier(entities, sources)
    splits = {name: [_renamed(one, identify) for one in split] for name, split in splits.items()}

    training = splits.get("train", [])
    mentions = [mention for split in splits.values() for mention in _annotations(split)]
    named = {listed.id for mention in mentions for listed in mention.candidates or ()}
    named |= {id_ for mention in _annotations(training) for id_ in mention.gold or ()}
    for id_ in sorted(named - set(entities)):
        entities[id_] = Entity(id_, wikipedia_title(id_).strip() or id_)
        if sources:
            irregularities.add(_ADDED, id_)
    entities = dict(sorted(entities.items()))
    if (sources or training) and any(mention.candidates is None for mention in mentions):
        index, hidden = AliasIndex(list(entities.values()), training), None if progress else True
        splits = {
            name: [
                index.attach(one, leave_out=name == "train")
                for one in tqdm(split, name, leave=False, disable=hidden)
            ]
            for name, split in splits.items()
        }
    return splits, entities


def _annotations(documents: Iterable[AnnotatedDocument]) -> Iterable[Annotation]:
    return (one for document in documents for one in document.annotations)


def _merged(first: Entity, later: Entity) -> Entity:
    """Merge two sources' entity: the later adds aliases and links, and fills in what is missing."""
    return replace(
        first,
        description=first.description or later.description,
        aliases=tuple(dict.fromkeys(first.aliases + later.aliases)),
        links=tuple(dict.fromkeys(first.links + later.links)),
        type=later.type if first.type == UNTYPED else first.type,
        popularity=first.popularity or later.popularity,
    )


def _identifier(entities: Mapping[str, Entity], sources: Sequence[KnowledgeFile]) -> _Identify:
    """Finds the entity for an id, an alternative id, or a title that only one has.

    Corpus readers spell Wikipedia's titles and addresses one way, so those spellings count too.
    """
    owners: dict[str, list[str]] = defaultdict(list)
    for id_, entity in entities.items():
        for name in {entity.title, wikipedia_id(entity.title)}:
            owners[name].append(id_)
    ids = {name: own[0] for name, own in owners.items() if len(own) == 1}
    ids |= {unquote(uri_id(id_)): id_ for id_ in entities}
    for source in reversed(sources):
        ids |= source.other_ids
    ids |= {id_: id_ for id_ in entities}

    def identify(name: str, space: str | None) -> str:
        # A gene's number is not the OMIM number or the title that has the same digits.
        is_other_number = space not in (None, OMIM) and name.isdigit()
        if is_other_number and (name in owners or f"{OMIM}:{name}" in ids):
            return name
        if found := ids.get(name) or ids.get(name := canonical(name)) or ids.get(unquote(name)):
            return found
        if name in owners:
            one, other = owners[name][:2]
            raise UsageError(f"{name[:80]!r} is the title of {one} and {other}; give an id")
        return name

    return identify


def _renamed(document: AnnotatedDocument, identify: _Identify) -> AnnotatedDocument:
    annotations = []
    for one in document.annotations:
        listed: dict[str, Listed] = {}  # two names for one entity keep the first's place and prior
        for name, prior in one.candidates or ():
            listed.setdefault(id_ := identify(name, None), Listed(id_, prior))
        gold = one.gold and tuple(dict.fromkeys(identify(name, one.id_space) for name in one.gold))
        candidates = one.candidates and tuple(listed.values())
        annotations.append(replace(one, gold=gold, candidates=candidates))
    return replace(document, annotations=tuple(annotations))
