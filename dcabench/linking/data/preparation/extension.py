"""A workload that `--kb jsonl:DIR` extends, and the record that lets a later `prepare` do so."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from dcabench.core.errors import InputError, UsageError
from dcabench.core.settings import CountFromZero
from dcabench.linking.data.formats import jsonl
from dcabench.linking.data.formats.files import find_file, read_whole, require_file
from dcabench.linking.data.preparation.embedding import Embedding
from dcabench.linking.data.preparation.folder import (
    ENTITY_VECTORS_FILE,
    WORD_VECTORS_FILE,
    WORDS_FILE,
)
from dcabench.linking.data.preparation.readers import Splits
from dcabench.linking.data.preparation.word_sources import WordSource, open_words
from dcabench.linking.data.text import Entity
from dcabench.linking.features.vectors import Tokens, Vectors, check_widths

RECORD_FILE = "prepared.json"


class Provenance(msgspec.Struct, kw_only=True):
    """What made a workload's vectors and notes."""

    model: str | None = None  # the words' source, if it is on the Hub
    digest: str | None = None  # of that source; None if `prepare` did not make the vectors
    graph_columns: CountFromZero = 0
    entity_notes: list[str] = []  # the notes that hold for any documents


class BaseWorkload:
    """The workload in a `--kb` folder, whose vectors the new workload keeps."""

    def __init__(self, folder: Path, entities: Sequence[Entity]) -> None:
        self.folder, self.ids = folder, [entity.id for entity in entities]
        self.record = Provenance()
        if file := find_file(folder / RECORD_FILE):
            try:
                self.record = msgspec.json.decode(read_whole(file, 1 << 20), type=Provenance)
            except msgspec.DecodeError as error:
                raise InputError(file, f"damaged: {error}") from None
        self.has_vectors = find_file(folder / WORDS_FILE) is not None

    def word_source(self, asked: str | None) -> WordSource | None:
        """Open the source that made the folder's vectors. No other is in the same space."""
        if self.record.digest is None:
            if asked is None:
                return None
            raise UsageError(
                f"prepare did not make the vectors in {self.folder}, so --vectors cannot add to "
                f"them; valid: no --vectors, or --kb jsonl:{self.folder / jsonl.ENTITIES_FILE}"
            )
        if (name := asked or self.record.model) is None:
            raise UsageError(f"--vectors must name the file or folder that made {self.folder}")
        if (source := open_words(name)).digest != self.record.digest:
            raise UsageError(
                f"--vectors {name} is not what made the vectors in {self.folder}; valid: that "
                f"source, or --kb jsonl:{self.folder / jsonl.ENTITIES_FILE} for all new vectors"
            )
        return source

    def embedding(self) -> Embedding:
        listing = require_file(self.folder / WORDS_FILE)
        words = Vectors(require_file(self.folder / WORD_VECTORS_FILE))
        entities = Vectors(require_file(self.folder / ENTITY_VECTORS_FILE))
        check_widths([words, entities])
        tokens = Tokens(listing, unique=True)
        words.check_rows(listing, tokens.count)
        entities.check_rows(self.folder / jsonl.ENTITIES_FILE, len(self.ids))
        by_row = {row: word for word, row in reversed(tokens.ids.items())}  # as first spelt
        return Embedding(
            words=[by_row[row] for row in range(1, tokens.count + 1)],
            word_vectors=words.table(unit=False)[1:],
            entity_vectors=entities.table(unit=False)[1:],
            graph_columns=self.record.graph_columns,
        )

    def notes(self, splits: Splits) -> list[str]:
        """The workload's notes. Those on its documents apply only if `splits` has some of them."""
        file = find_file(self.folder / jsonl.NOTES_FILE)
        if file is None or not self.folder.joinpath(RECORD_FILE).exists():
            return jsonl.read_notes(file) if file else []
        texts = {document.text for split in splits.values() for document in split}
        own = (
            jsonl.read_documents(split_file, {})
            for split_file in jsonl.find_splits(self.folder).values()
        )
        if any(document.text in texts for split in own for document in split):
            return jsonl.read_notes(file)
        return self.record.entity_notes
