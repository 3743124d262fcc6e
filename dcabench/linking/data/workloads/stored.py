"""A workload of real data: converts its documents to arrays once, and reads them from the cache."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import msgspec

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Selection
from dcabench.core.records import Audit
from dcabench.core.scoring import dropped_mentions
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import DOUBTS, Labelled, is_doubt
from dcabench.linking.data.audit import LabelCounts, describe_split, make_audit
from dcabench.linking.data.text import Entity
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.data.workloads.text_store import StoredText, save_documents, save_tables
from dcabench.linking.features.array_store import LAYOUT, Split, load_kb, save_kb, save_split
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import gold_slots

AUDIT_FILE = "audit.json"


class StoredAudit(msgspec.Struct):
    splits: dict[str, LabelCounts]
    notes: list[str]
    doubts: list[str] = []  # printed at every use


def _read_audit(folder: Path) -> StoredAudit:
    return msgspec.json.decode((folder / AUDIT_FILE).read_bytes(), type=StoredAudit)


def _store(source: Source, vectors: KnowledgeBase, folder: Path) -> None:
    """Fill `folder` with a source's arrays and text, and print the audit."""
    entities = dict(source.entities)
    audit = StoredAudit({}, [note for note in source.notes if not is_doubt(note)])
    for split in source.splits:
        counts = _store_split(source, vectors, split, folder / "splits" / split, entities)
        if counts.documents:
            audit.splits[split] = counts
            print(*describe_split(split, counts), sep="\n", file=sys.stderr)
    audit.doubts = [*filter(is_doubt, source.notes), *source.irregularities.doubts()]
    for kind, places in source.irregularities.places.items():
        if kind not in DOUBTS:
            print(f"warning: {len(places):,} {kind}; the first: {places[0]}", file=sys.stderr)
    for note in audit.notes:
        print(f"note: {note}", file=sys.stderr)
    save_kb(folder / "kb", vectors)
    save_tables(folder, entities.values(), source.vocabulary)
    (folder / AUDIT_FILE).write_bytes(msgspec.json.encode(audit))


def _store_split(
    source: Source, vectors: KnowledgeBase, split: str, folder: Path, entities: dict[str, Entity]
) -> LabelCounts:
    """Store a split, unless it is empty. Adds the candidates that `entities` lacks."""
    arrays, texts = [], []

    def keep(labelled: Labelled) -> None:
        document = labelled.document
        gold = gold_slots(document, labelled.gold)
        arrays.append(replace(source.vocabulary.encode(document), gold=gold))
        texts.append(msgspec.msgpack.encode(labelled))
        for mention in document.mentions:
            for id_ in (
                candidate.id for candidate in mention.candidates if candidate.id not in entities
            ):
                entities[id_] = Entity(id_, id_)

    counts = source.label(split, vectors.entity_vectors, keep)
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

    @classmethod
    def cached(
        cls,
        name: str,
        content_hash: str,
        read: Callable[[], tuple[Source, KnowledgeBase]],
        aliases: Mapping[str, str],
    ) -> "StoredWorkload":
        """Open a cached workload, or build it with `read`. The hash must cover the recipe."""
        key = f"{name}-{content_hash}-{LAYOUT}"
        folder = cached_folder(key, lambda draft: _store(*read(), draft))
        for doubt in _read_audit(folder).doubts:
            print(f"warning: {doubt}", file=sys.stderr)
        return cls(name=name, content_hash=content_hash, folder=folder, aliases=aliases)

    @property
    def splits(self) -> list[str]:
        return sorted(path.name for path in (self.folder / "splits").iterdir())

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
        text = StoredText(self.folder, self._folder(selection.split), selection)
        dropped = dropped_mentions(selection, sum(split.lengths))
        return Corpus(
            load_kb(self.folder / "kb"), documents, lambda *_: text, dropped, self, selection
        )

    def audit(self, selection: Selection) -> Audit:
        stored = _read_audit(self.folder)
        counts = stored.splits[self._folder(selection.split).name]
        audit = make_audit(counts, selection.candidates, stored.notes)
        return replace(audit, warnings=audit.warnings + stored.doubts)

    def _folder(self, name: str) -> Path:
        folders = {split: self.folder / "splits" / split for split in self.splits}
        folders |= {own: folders[ours] for own, ours in self.aliases.items() if ours in folders}
        if name.lower() not in folders:
            raise unknown("split", name, folders)
        return folders[name.lower()]
