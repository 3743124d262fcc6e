"""PPRforNED as a knowledge base, which also gives AIDA's mentions their candidates and gold."""

from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from dcabench.linking.data.annotations import AnnotatedDocument, Listed
from dcabench.linking.data.formats.aida import document_number
from dcabench.linking.data.formats.entity_ids import wikipedia_id
from dcabench.linking.data.formats.files import check_size
from dcabench.linking.data.formats.pprforned import NOTES, Collection, read_collection
from dcabench.linking.data.formats.pprforned_files import (
    MAX_FILE_BYTES,
    find_documents,
    missing_documents,
)
from dcabench.linking.data.names import letters
from dcabench.linking.data.sources import Irregularities, KnowledgeFile


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    files = find_documents(path, "pprforned")
    for file in files.values():
        check_size(file, MAX_FILE_BYTES)
    for number in missing_documents(files):
        irregularities.add("documents of PPRforNED are missing or empty", f"{path}: {number}")
    with tqdm(files.items(), desc="pprforned", unit="file", leave=False, disable=None) as progress:
        collection = read_collection(progress)
    ids = {page.title: wikipedia_id(page.title) for page in collection.entities.values()}
    entities = [
        replace(
            one,
            id=ids[one.id],
            title=ids[one.id].replace("_", " "),
            links=tuple(ids[to] for to in one.links),
        )
        for one in map(collection.entity, sorted(collection.entities))
    ]
    attach = partial(_join, collection, ids, irregularities)
    return KnowledgeFile(entities=entities, attach=attach, notes=NOTES)


def _join(
    collection: Collection,
    ids: dict[str, str],
    irregularities: Irregularities,
    document: AnnotatedDocument,
) -> AnnotatedDocument:
    """Give an AIDA document PPRforNED's candidates, keeping the in-KB mentions that both have.

    The gold is PPRforNED's too, since some pages were renamed.
    """
    if (number := document_number(document.id)) is None:
        return document
    theirs = [one for one in collection.documents.get(number, ()) if one.gold is not None]
    ours = [one for one in document.annotations if one.gold is not None]
    matcher = SequenceMatcher(
        a=[letters(document.text[one.start : one.end]) for one in ours],
        b=[letters(one.original_text) for one in theirs],
        autojunk=False,
    )
    joined = []
    for here, there, size in matcher.get_matching_blocks():
        for one, mention in zip(ours[here : here + size], theirs[there:], strict=False):
            listed = tuple(Listed(ids[id_], prior) for id_, prior in collection.listed(mention))
            gold = (wikipedia_id(mention.gold or ""),)
            joined.append(replace(one, gold=gold, candidates=listed, type=mention.type))
    for kind, count in (
        ("NIL mentions were left out of the join", len(document.annotations) - len(ours)),
        ("in-KB mentions are not in PPRforNED, and were left out", len(ours) - len(joined)),
        ("in-KB mentions of PPRforNED are not in the text", len(theirs) - len(joined)),
    ):
        for _ in range(count):
            irregularities.add(kind, f"document {document.id}")
    return replace(document, annotations=tuple(joined))
