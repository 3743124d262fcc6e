"""A workload of real data: converts its documents to arrays once, and reads them from the cache."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from pathlib import Path

import msgspec
import numpy as np

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Selection
from dcabench.core.records import Audit
from dcabench.core.scoring import dropped_mentions
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import DOUBTS, Labelled, is_doubt
from dcabench.linking.data.audit import LabelCounts, describe_split, make_audit
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.data.workloads.text_store import (
    Shared,
    StoredText,
    save_documents,
    save_vocabulary,
)
from dcabench.linking.features.array_store import LAYOUT, Split, load_kb, save_kb, save_split
from dcabench.linking.features.documents import Document, KnowledgeBase, renumbered
from dcabench.linking.features.encoding import gold_slots
from dcabench.linking.features.entities import Lists
from dcabench.linking.features.ragged import Mask
from dcabench.linking.fingerprint import fingerprint
from dcabench.linking.kb import store

AUDIT_FILE = "audit.json"

# Tables to store, or else, of compact vectors, which entities have one and their fingerprint.
Vectors = KnowledgeBase | tuple[Mask, list[float]]


class StoredAudit(msgspec.Struct):
    splits: dict[str, LabelCounts]
    notes: list[str]
    doubts: list[str] = []  # printed at every use
    fingerprint: list[float] = []


def _read_audit(folder: Path) -> StoredAudit:
    return msgspec.json.decode((folder / AUDIT_FILE).read_bytes(), type=StoredAudit)


def _store(source: Source, vectors: Vectors, folder: Path) -> None:
    """Fill `folder` with a source's arrays and text, and print the audit."""
    audit = StoredAudit({}, [note for note in source.notes if not is_doubt(note)])
    if isinstance(vectors, KnowledgeBase):
        has_vector = np.asarray(vectors.entity_vectors.any(axis=1)) if vectors.width else None
        audit.fingerprint = fingerprint(vectors) if vectors.width else []
        save_kb(folder / "kb", vectors)
    else:
        has_vector, audit.fingerprint = vectors
    unlisted: dict[str, None] = {}
    for split in source.splits:
        counts = _store_split(source, has_vector, split, folder / "splits" / split, unlisted)
        if counts.documents:
            audit.splits[split] = counts
            print(*describe_split(split, counts), sep="\n", file=sys.stderr)
    audit.doubts = [*filter(is_doubt, source.notes), *source.irregularities.doubts()]
    for kind, places in source.irregularities.places.items():
        if kind not in DOUBTS:
            print(f"warning: {len(places):,} {kind}; the first: {places[0]}", file=sys.stderr)
    for note in audit.notes:
        print(f"note: {note}", file=sys.stderr)
    save_vocabulary(folder, source.vocabulary, unlisted)
    (folder / AUDIT_FILE).write_bytes(msgspec.json.encode(audit))


def _store_split(
    source: Source, has_vector: Mask | None, split: str, folder: Path, unlisted: dict[str, None]
) -> LabelCounts:
    """Store a split, unless it is empty. Adds to `unlisted` the candidates that are no entities."""
    arrays, texts = [], []

    def keep(labelled: Labelled, lists: Lists) -> None:
        document = labelled.document
        gold = gold_slots(document, labelled.gold)
        arrays.append(replace(source.vocabulary.encode(document, lists=lists), gold=gold))
        texts.append(msgspec.msgpack.encode(labelled))
        if not lists.rows.ids.all():
            ids = (one.id for mention in document.mentions for one in mention.candidates)
            unlisted.update(dict.fromkeys(compress(ids, lists.rows.ids == 0)))

    counts = source.label(split, has_vector, keep)
    if arrays:
        save_split(folder, arrays)
        save_documents(folder, texts)
    return counts


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredWorkload:
    name: str
    content_hash: str
    folder: Path
    aliases: Mapping[str, str]  # the data set's own split names, in lower case, to the stored ones
    shared: Shared | None = None

    @classmethod
    def cached(
        cls,
        name: str,
        content_hash: str,
        read: Callable[[Path], tuple[Source, Vectors]],
        aliases: Mapping[str, str],
        shared: Shared | None = None,
    ) -> "StoredWorkload":
        """Open a cached workload, or build it with `read`. The hash must cover the recipe.

        Unless they are `shared`, `read` saves the entities in the folder that it is given.
        """
        key = f"{name}-{content_hash}-{LAYOUT}-{store.LAYOUT}"
        folder = cached_folder(key, lambda draft: _store(*read(draft), draft))
        for doubt in _read_audit(folder).doubts:
            print(f"warning: {doubt}", file=sys.stderr)
        return cls(
            name=name, content_hash=content_hash, folder=folder, aliases=aliases, shared=shared
        )

    @property
    def splits(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("splits/*"))

    def validate(self, selection: Selection) -> None:
        total = sum(Split(self._folder(selection.split)).lengths)
        if selection.mentions is not None and selection.mentions > total:
            raise UsageError(
                f"--mentions {selection.mentions} is more than split {selection.split!r} holds; "
                f"valid: 1 to {total}"
            )

    def load(self, selection: Selection) -> Corpus:
        self.validate(selection)
        split = Split(self._folder(selection.split))
        names, lengths = split.names, split.lengths
        if selection.mentions is not None:
            # Join the documents and cut them afresh, so that every length sees the same mentions.
            lengths = [selection.mentions] * (sum(lengths) // selection.mentions)
            names = [f"piece-{number + 1}" for number in range(len(lengths))]
        pieces = list(zip(names, accumulate([0, *lengths]), lengths, strict=False))
        documents = [
            split.piece(*piece, selection.candidates) for piece in pieces[: selection.documents]
        ]
        text = StoredText(self.folder, self._folder(selection.split), selection, self.shared)
        return self._corpus(
            documents, text, selection, dropped_mentions(selection, sum(split.lengths))
        )

    def for_new_text(self, candidates: int) -> Corpus:
        """The knowledge base alone, for linking new text."""
        nothing = Selection(candidates=candidates, documents=0)
        text = StoredText(self.folder, self.folder / "splits" / "test", nothing, self.shared)
        return self._corpus([], text, nothing, 0)

    def _corpus(
        self, documents: list[Document], text: StoredText, selection: Selection, dropped: int
    ) -> Corpus:
        kb = load_kb(self.folder / "kb")
        if text.vectors is not None:
            from dcabench.linking.features.entity_vectors import Gathered

            rows, documents = renumbered(documents)
            kb = Gathered.of(text.vectors, rows)
        known = _read_audit(self.folder).fingerprint
        return Corpus(kb, documents, lambda *_: text, dropped, self, selection, known)

    def audit(self, selection: Selection) -> Audit:
        stored = _read_audit(self.folder)
        counts = stored.splits[self._folder(selection.split).name]
        audit = make_audit(counts, selection.candidates, stored.notes)
        return replace(audit, warnings=audit.warnings + stored.doubts)

    def _folder(self, name: str) -> Path:
        folders = {split: self.folder / "splits" / split for split in self.splits}
        folders |= {own: folders[ours] for own, ours in self.aliases.items() if ours in folders}
        if not folders:
            raise UsageError(
                "this workload is a knowledge base without documents; "
                "valid: one that prepare made from a --corpus, with this folder as its --kb"
            )
        if name.lower() not in folders:
            raise unknown("split", name, folders)
        return folders[name.lower()]
