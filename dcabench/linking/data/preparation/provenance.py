"""Keeps a corpus's labels out of its knowledge base's counts, also over several steps.

A dump's links are both. So a folder records the origins whose links it counted, and which of
their documents it held out; see `KnowledgeFile.origin`.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

import msgspec

from dcabench.core.errors import InputError, UsageError
from dcabench.linking.data.annotations import KnowledgeFile
from dcabench.linking.data.formats.files import MAX_TEXT_BYTES, find_file, read_whole
from dcabench.linking.data.formats.jsonl import ENTITIES_FILE, SPLITS_FOLDER
from dcabench.linking.data.preparation.readers import Input, Splits
from dcabench.linking.kb.jsonl import JsonlKnowledge
from dcabench.linking.kb.prepared import read_record

_HELD_OUT_FILE = "held_out.json"

Documents = Mapping[str, Set[str]]  # ids, by origin


class Provenance:
    def __init__(self, corpora: Sequence[Input], splits: Splits, read: Documents) -> None:
        """`read` are the documents that came straight from their origins."""
        self._read, self._documents = read, dict(read)
        self._uncounted: dict[str, Set[str]] = {}  # of each origin that is counted
        ids = {document.id for split in splits.values() for document in split}
        for folder in (given.path.resolve().parent for given in corpora):
            if folder.name == SPLITS_FOLDER:
                for origin, held_out in _read_held_out(folder.parent).items():
                    self._documents[origin] = (ids & held_out).union(
                        self._documents.get(origin, ())
                    )

    @property
    def counted(self) -> list[str]:
        return sorted(self._uncounted)

    def add(self, path: Path, source: KnowledgeFile) -> None:
        """Add a knowledge base, unless it counts the documents' own links."""
        for origin, uncounted in self._counts(path, source):
            if not self._documents.get(origin, set()) <= uncounted:
                raise UsageError(
                    f"--kb {path} counts the links of {origin}, which are the corpus's labels; "
                    "valid: the dump itself in both --corpus and --kb"
                )
            self._uncounted[origin] = self._uncounted.get(origin, uncounted) & uncounted

    def _counts(self, path: Path, source: KnowledgeFile) -> Iterator[tuple[str, Set[str]]]:
        """Each origin that a source counts, and the documents that it leaves out."""
        if source.origin is not None:
            yield (
                source.origin,
                self._read.get(source.origin, set()) if source.leaving_out else set(),
            )
        elif isinstance(source, JsonlKnowledge):
            file = path.resolve()
            is_own = file.name.startswith(ENTITIES_FILE)
            if folder := source.folder or (file.parent if is_own else None):
                held_out = _read_held_out(folder)
                for origin in read_record(folder).counted:
                    yield origin, held_out.get(origin, set())

    def write(self, folder: Path) -> None:
        held_out = {name: ids for name, ids in (self._documents | self._uncounted).items() if ids}
        if held_out:
            (folder / _HELD_OUT_FILE).write_bytes(msgspec.json.encode(held_out, order="sorted"))


def _read_held_out(folder: Path) -> dict[str, set[str]]:
    if (file := find_file(folder / _HELD_OUT_FILE)) is None:
        return {}
    try:
        return msgspec.json.decode(read_whole(file, MAX_TEXT_BYTES), type=dict[str, set[str]])
    except msgspec.DecodeError as error:
        raise InputError(file, f"damaged: {error}") from None
