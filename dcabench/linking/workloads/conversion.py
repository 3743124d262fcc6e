"""Converts what a workload's readers give into its folder in the cache."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from dcabench.linking.data.annotations import AnnotatedDocument, TieBreak, by_hash, separate_gold
from dcabench.linking.data.audit import LabelCounter, LabelCounts, describe_split
from dcabench.linking.data.text import Entity
from dcabench.linking.features.array_store import save_kb, save_split
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary, gold_slots
from dcabench.linking.workloads.text_store import save_documents, save_tables

AUDIT_FILE = "audit.json"


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    splits: Mapping[str, Iterable[AnnotatedDocument]]
    entities: Mapping[str, Entity]
    vocabulary: Vocabulary
    vectors: KnowledgeBase
    tie_break: TieBreak | None = by_hash
    notes: Sequence[str] = ()  # what is known of the data that no count could show


class StoredAudit(msgspec.Struct):
    splits: dict[str, LabelCounts]
    notes: list[str]


def convert(source: Source, folder: Path) -> None:
    """Fill `folder`, and print the audit."""
    unlisted: dict[str, Entity] = {}  # every candidate must be in the knowledge base
    audit = StoredAudit({}, list(source.notes))
    for split in source.splits:
        counts = _convert_split(source, split, folder / "splits" / split, unlisted)
        if counts.documents:
            audit.splits[split] = counts
            print(*describe_split(split, counts), sep="\n", file=sys.stderr)
    for note in source.notes:
        print(f"note: {note}", file=sys.stderr)
    save_kb(folder / "kb", source.vectors)
    save_tables(folder, [*source.entities.values(), *unlisted.values()], source.vocabulary)
    (folder / AUDIT_FILE).write_bytes(msgspec.json.encode(audit))


def _convert_split(
    source: Source, split: str, folder: Path, unlisted: dict[str, Entity]
) -> LabelCounts:
    counter, vocabulary = LabelCounter(split, source.entities), source.vocabulary
    arrays, texts, tokens, unknown_tokens = [], [], 0, 0
    for annotated in source.splits[split]:
        labelled = separate_gold(annotated, source.entities, source.tie_break)
        counter.add(annotated, labelled)
        document = labelled.document
        arrays.append(
            replace(vocabulary.encode(document), gold=gold_slots(document, labelled.gold))
        )
        texts.append(msgspec.msgpack.encode(labelled))
        words = vocabulary.content_words(document)
        tokens, unknown_tokens = tokens + len(words), unknown_tokens + int((words == 0).sum())
        for mention in document.mentions:
            for id_ in (one.id for one in mention.candidates if one.id not in source.entities):
                unlisted[id_] = Entity(id_, id_)
    counts = counter.counts()
    if not arrays:
        return counts
    save_split(folder, arrays)
    save_documents(folder, texts)
    counts.tokens, counts.unknown_tokens = tokens, unknown_tokens
    counts.candidates = counts.unknown_candidates = sum(one.total_candidates for one in arrays)
    if source.vectors.width:
        counts.has_vectors, filled = True, np.asarray(source.vectors.entity_vectors.any(axis=1))
        counts.unknown_candidates -= sum(int(filled[one.candidates.ids].sum()) for one in arrays)
    return counts
