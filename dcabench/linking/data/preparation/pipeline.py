"""The steps of `prepare`, in order, and its report."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from dcabench.core.errors import UsageError
from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.audit import LabelCounts, describe_split, make_audit
from dcabench.linking.data.formats.jsonl import NOTES_FILE
from dcabench.linking.data.names import canonical
from dcabench.linking.data.preparation import folder
from dcabench.linking.data.preparation.embedding import Embedding, embed, extend
from dcabench.linking.data.preparation.extension import RECORD_FILE, BaseWorkload, Provenance
from dcabench.linking.data.preparation.knowledge import join
from dcabench.linking.data.preparation.readers import Splits, find_input, read_corpora
from dcabench.linking.data.preparation.word_sources import DEFAULT_MODEL, WordSource, open_words
from dcabench.linking.data.text import Entity
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.features.encoding import Vocabulary, codes_in_order
from dcabench.linking.features.tokens import word_pattern
from dcabench.linking.kb.jsonl import OTHER_IDS_FILE, JsonlKnowledge


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """What `prepare` reports: irregularities in the files, and the audit of each split."""

    entities: int
    words: int
    width: int  # 0 without vectors
    splits: Mapping[str, LabelCounts]
    irregularities: Irregularities
    notes: Sequence[str]

    def lines(self) -> list[str]:
        vectors = f"{self.words:,} words, {self.width} columns" if self.width else "no vectors"
        return [
            *(
                f"{len(places):,} {kind}; the first: {places[0]}"
                for kind, places in self.irregularities.places.items()
            ),
            *(
                line
                for name, counts in self.splits.items()
                for line in describe_split(name, counts)
            ),
            *(f"note: {note}" for note in self.notes),
            f"{self.entities:,} entities, {vectors}",
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "entities": self.entities,
            "words": self.words,
            "width": self.width,
            "splits": {name: _split_as_json(counts) for name, counts in self.splits.items()},
            "irregularities": [
                {"kind": kind, "count": len(places), "first": places[0]}
                for kind, places in self.irregularities.places.items()
            ],
            "notes": list(self.notes),
        }


def _split_as_json(counts: LabelCounts) -> dict[str, Any]:
    audit = make_audit(counts, None)
    return {
        "documents": counts.documents,
        "mentions": counts.mentions,
        "scored": counts.scored,
        **audit.figures,
        **{f"gold_recall_at_{cap}": counts.recall(cap) for cap in (1, 8, 35) if counts.scored},
        "warnings": list(audit.warnings),
    }


def prepare(
    corpora: Sequence[str], kbs: Sequence[str], vectors: str | None, out: Path, progress: bool
) -> Summary:
    def begin(step: str) -> None:
        if progress:
            print(f"prepare: {step}", file=sys.stderr)

    corpus_inputs = [find_input("corpus", argument) for argument in corpora]
    kb_inputs = [find_input("kb", argument) for argument in kbs]
    folder.check_free(out)
    irregularities = Irregularities()

    begin("reading documents and entities")
    splits, notes = read_corpora(corpus_inputs, irregularities, progress)
    sources: list[KnowledgeFile] = [given.reader(given.path, irregularities) for given in kb_inputs]
    own_format = [kb for kb in sources if isinstance(kb, JsonlKnowledge)]
    bases = [BaseWorkload(kb.folder, kb.entities) for kb in own_format if kb.folder]
    base, words = _choose_vectors(vectors, bases)
    _report_overlap(splits, irregularities)
    notes += [note for kb in sources for note in kb.notes]
    notes += [note for workload in bases for note in workload.notes(splits)]
    notes = list(dict.fromkeys(map(canonical, notes + irregularities.doubts())))

    begin("finding candidates")
    splits, entities = join(splits, sources, irregularities, progress)
    texts = [document.text for split in splits.values() for document in split]
    embedding = None
    if base is not None:
        begin("adding vectors")
        entities = {id_: entities[id_] for id_ in base.ids} | entities
        embedding = extend(base.embedding(), texts, list(entities.values()), words)
    elif words is not None:
        begin("building vectors")
        embedding = embed(texts, list(entities.values()), words)

    begin("writing")
    record = Provenance(
        model=base.record.model if base else words.model if words else None,
        digest=words.digest if words else None,
        graph_columns=embedding.graph_columns if embedding else 0,
        # A source that brings lists has notes about them, and so about these documents.
        entity_notes=[note for kb in sources if kb.attach is None for note in kb.notes]
        + [note for workload in bases for note in workload.record.entity_notes],
    )
    with folder.drafted(out) as draft:
        folder.write_splits(draft, splits, entities)
        neighbours = {
            id_: linked for kb in own_format[::-1] for id_, linked in kb.neighbours.items()
        }
        folder.write_entities(draft, entities.values(), neighbours)
        if embedding is not None:
            folder.write_vectors(draft, embedding)
        if other_ids := {name: id_ for kb in sources[::-1] for name, id_ in kb.other_ids.items()}:
            (draft / OTHER_IDS_FILE).write_bytes(msgspec.json.encode(other_ids, order="sorted"))
        if notes:
            folder.write_lines(draft / NOTES_FILE, notes)
        (draft / RECORD_FILE).write_bytes(msgspec.json.encode(record) + b"\n")
        return Summary(
            entities=len(entities),
            words=len(embedding.words) if embedding else 0,
            width=embedding.word_vectors.shape[1] if embedding else 0,
            splits=_audit(splits, entities, embedding),
            irregularities=irregularities,
            notes=notes,
        )


def _audit(
    splits: Splits, entities: Mapping[str, Entity], embedding: Embedding | None
) -> dict[str, LabelCounts]:
    """Audit the splits as the workload will, but with lists still in their source's order."""
    words = {word: row for row, word in enumerate(embedding.words if embedding else (), 1)}
    vectors = embedding.entity_vectors if embedding else np.zeros((len(entities), 0), np.float32)
    vectors = np.pad(vectors, ((1, 0), (0, 0)))  # the unknown entity's row
    vocabulary = Vocabulary(
        words=words, entities=codes_in_order(entities.values()), pattern=word_pattern(words)
    )
    source = Source(splits=splits, entities=entities, vocabulary=vocabulary)
    return {split: source.label(split, vectors) for split in splits}


def _choose_vectors(
    asked: str | None, bases: Sequence[BaseWorkload]
) -> tuple[BaseWorkload | None, WordSource | None]:
    """The folder whose vectors are kept, and the source of new words."""
    if asked is not None and asked.lower() == "none":
        return None, None
    match [workload for workload in bases if workload.has_vectors]:
        case []:
            return None, open_words(asked or DEFAULT_MODEL)
        case [base]:
            return base, base.word_source(asked)
    raise UsageError(
        "several --kb folders have vectors, and only one can be extended; "
        "valid: jsonl:DIR/entities.jsonl for the others"
    )


def _report_overlap(splits: Splits, irregularities: Irregularities) -> None:
    trained_on = {document.text for document in splits.get("train", ())}
    for name, split in splits.items():
        for document in split:
            if name != "train" and document.text in trained_on:
                kind = f"documents of {name} have the text of a training document"
                irregularities.add(kind, f"document {document.id}")
