"""A folder that `--kb jsonl:DIR` names, which a new workload shares or extends."""

import os
from contextlib import suppress
from pathlib import Path

from dcabench.core.errors import UsageError
from dcabench.linking.data.formats import jsonl
from dcabench.linking.data.formats.files import find_file, require_file
from dcabench.linking.data.preparation.embedding import Embedding
from dcabench.linking.data.preparation.readers import Splits
from dcabench.linking.data.preparation.word_sources import WordSource, open_words
from dcabench.linking.features.entity_vectors import EntityVectors
from dcabench.linking.features.vectors import Tokens, Vectors, check_widths
from dcabench.linking.kb.prepared import (
    ENTITY_VECTORS_FILE,
    NAME_WORDS_FILE,
    RECORD_FILE,
    VECTORS_FOLDER,
    WORD_VECTORS_FILE,
    WORDS_FILE,
    own_store,
    read_record,
)


class BaseWorkload:
    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, read_record(folder)
        self.store = own_store(folder, self.record)
        self.is_compact = self.record.vectors is not None
        self.has_vectors = self.is_compact or find_file(folder / WORDS_FILE) is not None
        self.has_documents = bool(jsonl.find_splits(folder))

    def check_vectors(self) -> None:
        """Refuse compact vectors that lack a file, before any work is done."""
        if self.is_compact:
            EntityVectors(folder := self.folder / VECTORS_FOLDER)
            require_file(folder / WORDS_FILE)
            require_file(folder / NAME_WORDS_FILE)

    def word_source(self, asked: str | None) -> WordSource | None:
        """Open the source that made the folder's vectors. No other is in the same space."""
        entities = self.folder / jsonl.ENTITIES_FILE
        if self.record.digest is None or self.is_compact:  # which gain no words
            if asked is None:
                return None
            if not self.is_compact:
                raise UsageError(
                    f"prepare did not make the vectors in {self.folder}, so --vectors cannot add "
                    f"to them; valid: no --vectors, or --kb jsonl:{entities}"
                )
        if (name := asked or self.record.model) is None:
            raise UsageError(f"--vectors must name the file or folder that made {self.folder}")
        if (source := open_words(name)).digest != self.record.digest:
            raise UsageError(
                f"--vectors {name} is not what made the vectors in {self.folder}; valid: that "
                f"source, or --kb jsonl:{entities} for all new vectors"
            )
        return source

    def embedding(self, entities: int) -> Embedding:
        """The vectors of a folder that is not compact, and lists this many entities."""
        listing = require_file(self.folder / WORDS_FILE)
        words = Vectors(require_file(self.folder / WORD_VECTORS_FILE))
        vectors = Vectors(require_file(self.folder / ENTITY_VECTORS_FILE))
        check_widths([words, vectors])
        tokens = Tokens(listing, unique=True)
        words.check_rows(listing, tokens.count)
        vectors.check_rows(self.folder / jsonl.ENTITIES_FILE, entities)
        by_row = {row: word for word, row in reversed(tokens.ids.items())}  # as first spelt
        return Embedding(
            words=[by_row[row] for row in range(1, tokens.count + 1)],
            word_vectors=words.table(unit=False)[1:],
            entity_vectors=vectors.table(unit=False)[1:],
            graph_columns=self.record.graph_columns,
        )

    def notes(self, splits: Splits) -> list[str]:
        """The workload's notes. Those on its documents apply only if `splits` has some of them."""
        file = find_file(self.folder / jsonl.NOTES_FILE)
        if file is None or not self.folder.joinpath(RECORD_FILE).exists():
            return jsonl.read_notes(file) if file else []
        texts = {document.text for split in splits.values() for document in split}
        own = map(jsonl.read_documents, jsonl.find_splits(self.folder).values())
        if any(document.text in texts for split in own for document in split):
            return jsonl.read_notes(file)
        return self.record.entity_notes


def share(source: Path, target: Path) -> None:
    """Give a file, or a folder's files, a second name, so that no byte is stored twice."""
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for path in source.iterdir():
            share(path, target / path.name)
        return
    with suppress(OSError):  # an edit in place would change every workload that shares it
        source.chmod(source.stat().st_mode & ~0o222)
    try:
        os.link(source.resolve(), target)
    except OSError:  # as on another file system, or for another user's file
        target.symlink_to(source.resolve())
