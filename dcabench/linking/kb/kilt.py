"""`--kb kilt`: the candidates in GENRE's files, as entities and as a list for each name."""

from collections import Counter, defaultdict
from pathlib import Path

from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Irregularities,
    KnowledgeFile,
    Listed,
)
from dcabench.linking.data.formats.entity_ids import wikipedia_title
from dcabench.linking.data.formats.files import parse_lines
from dcabench.linking.data.formats.jsonl import MAX_LINE_BYTES
from dcabench.linking.data.formats.kilt import UNMARKED, parse_line
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import Entity

_List = tuple[Listed, ...]


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    """Read a file's candidates as a knowledge base, with lists by mention text. Ignores answers."""
    exact: dict[str, Counter[_List]] = defaultdict(Counter)
    folded: dict[str, Counter[_List]] = defaultdict(Counter)
    ids: dict[str, None] = {}
    for number, document in parse_lines(path, parse_line, MAX_LINE_BYTES):
        if document is None:
            irregularities.add(UNMARKED, f"{path}:{number}")
            continue
        (one,) = document.annotations
        if one.candidates is not None:
            name = canonical(document.text[one.start : one.end])
            if len(exact[name]) == 1 and one.candidates not in exact[name]:
                kind = "names have several lists of candidates, and get their commonest"
                irregularities.add(kind, f"{path}:{number}")
            exact[name][one.candidates] += 1
            folded[name.casefold()][one.candidates] += 1
            ids.update(dict.fromkeys(listed.id for listed in one.candidates))
    if not ids:
        raise InputError(path, "no line has `candidates`, which GENRE's files do")

    def attach(document: AnnotatedDocument) -> AnnotatedDocument:
        annotations = []
        for one in document.annotations:
            name = canonical(document.text[one.start : one.end])
            # GENRE's files have "New York" where the documents have "NEW YORK".
            lists = exact.get(name) or folded.get(name.casefold())
            if one.candidates is None and lists:
                one = replace(one, candidates=lists.most_common(1)[0][0])
            annotations.append(one)
        return replace(document, annotations=tuple(annotations))

    entities = [Entity(id_, wikipedia_title(id_)) for id_ in sorted(ids)]
    return KnowledgeFile(entities=entities, attach=attach)
