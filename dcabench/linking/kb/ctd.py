"""Vocabularies of the Comparative Toxicogenomics Database: diseases (MEDIC) or chemicals."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.formats.files import numbered_lines
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import Entity

MAX_ENTITIES = 2_000_000

_HEADER = re.compile(r"(?i)\b(disease|chemical)[ _]?name\b")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPEN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+$')


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    entities: dict[str, Entity] = {}
    owners: dict[str, set[str]] = defaultdict(set)  # by alternative id
    for number, row in _rows(path):
        id_, title = row["id"], row["name"]
        if not (id_ and title):
            raise InputError(path, "an entity needs a name and an id", number)
        if len(entities) == MAX_ENTITIES:
            raise InputError(path, f"more than the limit of {MAX_ENTITIES:,} entities", number)
        aliases, parents = _items(row.get("synonyms")), _items(row.get("parentids"))
        entity = Entity(id_, title, row.get("definition", ""), aliases, parents)
        if entities.setdefault(id_, entity) != entity:
            raise InputError(path, f"{id_[:80]!r} is listed twice, and differently", number)
        for other in _items(row.get("altids")):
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


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and cells, by lower-case column name without its prefix."""
    columns, separator = list[str](), "\t"
    lines = numbered_lines(path)
    for number, line in lines:
        try:
            if not columns:  # CTD has the header among the comments
                if _HEADER.search(line):
                    separator = max("\t,;|", key=line.count)
                    names = _fields(line.lstrip("# "), separator, iter(()))
                    columns = [re.sub(r"disease|chemical|[\W_]", "", one.lower()) for one in names]
                    columns = columns if {"name", "id"} <= set(columns) else []
                continue
            if line.lstrip('" ').startswith("#"):
                continue
            if not any(fields := _fields(line, separator, lines)):
                continue
        except csv.Error as error:
            raise InputError(path, f"bad quoting: {error}", number) from None
        if any(fields[len(columns) :]) or len(fields) <= max(map(columns.index, ("name", "id"))):
            problem = f"has {len(fields)} fields, and the header {len(columns)}"
            raise InputError(path, problem, number)
        yield number, dict(zip(columns, fields, strict=False))
    if not columns:
        raise InputError(path, "has no header with DiseaseName and DiseaseID, as CTD's files do")


def _fields(line: str, separator: str, following: Iterator[tuple[int, str]]) -> list[str]:
    """Split the row that begins with `line`. A quoted cell may go on in the `following` lines."""
    if separator != "\t" or _OPEN_QUOTE.search(line):
        lines = (f"{text}\n" for _, text in chain([(0, line)], following))
        fields = next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        return list(map(canonical, fields))
    # CTD's own TSV quotes nothing, and a field may start with a quote; a spreadsheet's does.
    return [
        canonical(quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(one)) else one)
        for one in line.split("\t")
    ]


def _items(field: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, (field or "").split("|")))))
