"""The record that `prepare` leaves in a folder, and the parts that workloads share."""

from pathlib import Path

import msgspec

from dcabench.core.errors import InputError
from dcabench.core.settings import CountFromZero
from dcabench.linking.data.formats.files import file_digest, find_file, read_whole, require_file
from dcabench.linking.data.formats.jsonl import ENTITIES_FILE
from dcabench.linking.kb.jsonl import MAX_ENTITIES_BYTES
from dcabench.linking.kb.store import LAYOUT, StoreFiles

FORMAT_VERSION = 2  # version 1 has no compact vectors
RECORD_FILE = "prepared.json"
INDEX_FOLDER, NAMES_FOLDER, VECTORS_FOLDER = "index", "names", "vectors"  # names lie in the index
WORDS_FILE, WORD_VECTORS_FILE, ENTITY_VECTORS_FILE = "words.txt", "words.npy", "entities.npy"
NAME_WORDS_FILE = "name_words.txt"  # a compact word table's further rows, which are never context


class Indexed(msgspec.Struct, kw_only=True):
    layout: int
    entities_digest: str  # of the `entities.jsonl` that the index and any compact vectors are for


class CompactVectors(msgspec.Struct, kw_only=True):
    digest: str
    fingerprint: list[float]


class Record(msgspec.Struct, kw_only=True):
    """What made a folder's vectors, index and notes."""

    format_version: int = 1
    model: str | None = None  # the words' source, if it is on the Hub
    digest: str | None = None  # of that source; None if `prepare` did not make the vectors
    graph_columns: CountFromZero = 0
    entity_notes: list[str] = []  # the notes that hold for any documents
    counted: list[str] = []  # origins whose links were counted; see preparation/provenance.py
    index: Indexed | None = None
    vectors: CompactVectors | None = None


def read_record(folder: Path) -> Record:
    if (file := find_file(folder / RECORD_FILE)) is None:
        return Record()
    try:
        record = msgspec.json.decode(read_whole(file, 1 << 20), type=Record)
    except msgspec.DecodeError as error:
        raise InputError(file, f"damaged: {error}") from None
    if record.format_version > FORMAT_VERSION:
        raise InputError(file, f"has the newer format {record.format_version}; upgrade dcabench")
    return record


def own_store(folder: Path, record: Record) -> StoreFiles | None:
    """The folder's index, unless it has none that fits its entities."""
    lines = require_file(folder / ENTITIES_FILE)
    if record.index is None:
        return None
    unchanged = file_digest(lines, MAX_ENTITIES_BYTES) == record.index.entities_digest
    if record.vectors is not None and not unchanged:
        problem = "was changed, so its vectors no longer fit"
        raise InputError(lines, f"{problem}; give it to prepare as --kb jsonl:{lines}")
    usable = unchanged and record.index.layout == LAYOUT and lines.name == ENTITIES_FILE
    return (
        StoreFiles(lines, index) if usable and (index := folder / INDEX_FOLDER).is_dir() else None
    )
