"""The `aida:PATH` workload: AIDA CoNLL-YAGO with PPRforNED's candidates. See docs/data.md."""

import hashlib
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from tqdm import tqdm

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation
from dcabench.linking.data.formats.aida import SPLITS
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.data.workloads.stored import StoredWorkload
from dcabench.linking.data.workloads.text_store import save_entities
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.ragged import Ragged
from dcabench.linking.features.tokens import FOLDED_WORDS, folded_words
from dcabench.linking.kb.pprforned import (
    DOCUMENTS,
    NOTES,
    Collection,
    find_documents,
    hash_documents,
    missing_documents,
    read_collection,
)

RECIPE = 4  # raise it with any change to the stored arrays, or users keep their old ones
ALIASES = {
    "aida-train": "train",
    **dict.fromkeys(("a", "aida-a", "testa"), "dev"),
    **dict.fromkeys(("b", "aida-b", "testb"), "test"),
}
CONTEXT_MENTIONS = 20  # on each side of a mention
_NO_TEXT = "PPRforNED has no running text: each document's mentions, one a line, stand in for it."


def open_aida(path: Path) -> StoredWorkload:
    """The workload in a copy of PPRforNED. Builds its cache the first time."""
    path = path.expanduser()
    files = find_documents(path)
    if missing := missing_documents(files):
        print(
            f"warning: aida:{path} is a partial copy: {len(missing):,} of {DOCUMENTS:,} documents "
            f"are missing or empty (the first is {missing[0]}), so its results are not AIDA's",
            file=sys.stderr,
        )
    return StoredWorkload.cached(
        "aida", hash_documents(files, RECIPE), partial(_read, files), ALIASES
    )


def _read(files: Mapping[int, Path], folder: Path) -> tuple[Source, KnowledgeBase]:
    # Imported here, because SciPy would nearly double the time of a cached open.
    from dcabench.linking.features.graph_vectors import build_kb, link_graph

    print(
        f"aida: reading {len(files):,} documents and building vectors; later runs use the cache",
        file=sys.stderr,
    )
    with tqdm(files.items(), unit="file", leave=False, disable=None) as progress:
        collection = read_collection(progress)
    # Rows follow a hash, so that "by row" breaks ties with no trace of the files' order.
    pages = sorted(collection.entities, key=_stable_hash)
    entities = [collection.entity(page) for page in pages]
    rows = {entity.id: row for row, entity in enumerate(entities, 1)}
    titles = [folded_words(entity.id) for entity in entities]
    words = {word: row for row, word in enumerate(sorted({w for t in titles for w in t}), 1)}
    source = Source(
        splits={
            split: [_document(number, collection) for number in numbers if number in files]
            for split, numbers in SPLITS.items()
        },
        vocabulary=Vocabulary(
            words=words,
            entities=save_entities(folder, entities),
            pattern=FOLDED_WORDS,
            spelling="folded",
            context_lines=CONTEXT_MENTIONS,
            windows_skip_unknown=True,
        ),
        tie_break=rows.__getitem__,
        notes=[*NOTES, _NO_TEXT],
    )
    links, popularity = link_graph(entities)
    title_words = Ragged.from_lists([[], *([words[word] for word in title] for title in titles)])
    return source, build_kb(links, title_words, popularity)


def _document(number: int, collection: Collection) -> AnnotatedDocument:
    """Make a document from its mentions. NIL mentions are part of the text, but are not linked."""
    annotations, start = [], 0
    for mention in collection.documents[number]:
        end = start + len(mention.text)
        if mention.gold is not None:
            listed = collection.listed(mention)
            annotations.append(Annotation(start, end, (mention.gold,), listed, mention.type))
        start = end + 1
    text = "\n".join(mention.text for mention in collection.documents[number])
    return AnnotatedDocument(str(number), text, tuple(annotations))


def _stable_hash(page: int) -> bytes:
    # Not the page's number itself, which tells its age and so hints at the answer.
    return hashlib.sha256(str(page).encode()).digest()
