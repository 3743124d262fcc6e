"""Vocabularies of the Comparative Toxicogenomics Database: diseases (MEDIC) or chemicals."""

import re
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.tables import Table, items

MAX_ENTITIES = 2_000_000

_KEYS = ("name", "id", "altids", "definition", "parentids", "synonyms")


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    entities: dict[str, Entity] = {}
    owners: dict[str, set[str]] = defaultdict(set)  # by alternative id
    wanted = "DiseaseName and DiseaseID, as CTD's files do"
    for number, row in Table(path, _key, ("name", "id"), wanted, has_comments=True).rows():
        id_, title = row["id"], row["name"]
        if not (id_ and title):
            raise InputError(path, "an entity needs a name and an id", number)
        if len(entities) == MAX_ENTITIES:
            raise InputError(path, f"more than the limit of {MAX_ENTITIES:,} entities", number)
        aliases, parents = items(row.get("synonyms", "")), items(row.get("parentids", ""))
        entity = Entity(id_, title, row.get("definition", ""), aliases, parents)
        if entities.setdefault(id_, entity) != entity:
            raise InputError(path, f"{id_[:80]!r} is listed twice, and differently", number)
        for other in items(row.get("altids", "")):
            owners[other].add(id_)
    if not entities:
        raise InputError(path, "holds no entities")
    # An id that several entities claim names none; the audit counts a gold that uses one.
    other_ids = {other: ids.pop() for other, ids in owners.items() if len(ids) == 1}
    other_ids |= {id_: id_ for id_ in entities}  # an entity's own id is no other's alternative
    for other, id_ in list(other_ids.items()):
        if other.startswith(("MESH:", "OMIM:")):  # corpora often leave the prefix out
            other_ids.setdefault(other.partition(":")[2], id_)
    return KnowledgeFile(
        entities=[
            replace(one, links=tuple(link for link in one.links if link in entities))
            for one in entities.values()
        ],
        other_ids={other: id_ for other, id_ in other_ids.items() if other not in entities},
    )


def _key(column: str) -> str | None:
    name = re.sub("disease|chemical", "", column)
    return name if name in _KEYS and column != "name" else None
