"""The steps of `prepare`, in order, and its report."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
from tqdm import tqdm

from dcabench.core.errors import UsageError
from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.audit import LabelCounts, describe_split, make_audit
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    file_digest,
    hash_files,
    read_text,
    remember_digest,
    require_file,
)
from dcabench.linking.data.formats.jsonl import ENTITIES_FILE, NOTES_FILE
from dcabench.linking.data.names import canonical
from dcabench.linking.data.preparation import folder
from dcabench.linking.data.preparation.embedding import Embedding, embed, extend, extend_compact
from dcabench.linking.data.preparation.extension import BaseWorkload, share
from dcabench.linking.data.preparation.knowledge import (
    identified,
    with_candidates,
    with_named_entities,
    with_page_ids,
)
from dcabench.linking.data.preparation.provenance import Provenance
from dcabench.linking.data.preparation.readers import (
    Splits,
    find_input,
    read_corpora,
    read_knowledge,
)
from dcabench.linking.data.preparation.word_sources import DEFAULT_MODEL, WordSource, open_words
from dcabench.linking.data.text import Entity
from dcabench.linking.data.workloads.source import Source
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.features.entity_vectors import EntityVectors
from dcabench.linking.features.ragged import Mask
from dcabench.linking.features.tokens import word_pattern
from dcabench.linking.fingerprint import fingerprint
from dcabench.linking.kb import prepared
from dcabench.linking.kb.jsonl import MAX_ENTITIES_BYTES, OTHER_IDS_FILE, JsonlKnowledge
from dcabench.linking.kb.merge import Merger
from dcabench.linking.kb.name_table import NameTable, write_known_names
from dcabench.linking.kb.prepared import (
    NAME_WORDS_FILE,
    VECTORS_FOLDER,
    WORDS_FILE,
    CompactVectors,
    Record,
)
from dcabench.linking.kb.store import LAYOUT, EntityStore, StoreFiles, write_store

SMALL = 100_000  # entities; a workload with no more gets a plain table of their vectors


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
    corpus_inputs = [find_input("corpus", argument) for argument in corpora]
    kb_inputs = [find_input("kb", argument) for argument in kbs]
    folder.check_free(out)
    irregularities, report = Irregularities(), _Progress(progress)

    report.begin("reading documents")
    splits, notes, held_out = read_corpora(corpus_inputs, irregularities, progress)
    sources = [read_knowledge(given, irregularities) for given in kb_inputs]
    bases = {
        at: BaseWorkload(kb.folder)
        for at, kb in enumerate(sources)
        if isinstance(kb, JsonlKnowledge) and kb.folder
    }
    provenance = Provenance(corpus_inputs, splits, held_out)
    for given, source in zip(kb_inputs, sources, strict=True):
        provenance.add(given.path, source)
    record = Record(entity_notes=_entity_notes(sources, bases.values()), counted=provenance.counted)
    base, words = _choose_vectors(vectors, list(bases.values()))
    _report_overlap(splits, irregularities)
    notes += [note for kb in sources for note in kb.notes]
    notes += [note for workload in bases.values() for note in workload.notes(splits)]
    notes = list(dict.fromkeys(map(canonical, notes + irregularities.doubts())))
    for attach in filter(None, (kb.attach for kb in sources)):
        splits = {name: list(map(attach, split)) for name, split in splits.items()}
    splits = with_page_ids(splits, provenance.counted)
    other_ids = {name: id_ for kb in sources[::-1] for name, id_ in kb.other_ids.items()}

    with _naming_a_full_disk(out), folder.drafted(out) as path:
        draft = _Draft(path, record, report)
        if len(sources) == 1 and bases and _is_shared(bases[0]):
            draft.share_entities(bases[0])
        else:
            fixed = next((sources[at] for at, one in bases.items() if one is base), None)
            with TemporaryDirectory(dir=path) as scratch:
                merged = draft.merge(Path(scratch), sources, fixed, held_out)
                reported = irregularities if sources else None
                draft.write_entities(with_named_entities(merged, splits, other_ids, reported))
        splits = identified(splits, draft.entities, other_ids)
        if sources or "train" in splits:
            report.begin("finding candidates")
            with TemporaryDirectory(dir=path) as scratch:
                splits = with_candidates(splits, draft.entities, Path(scratch), progress)
        texts = [document.text for split in splits.values() for document in split]
        if base is not None:
            draft.extend_vectors(base, texts, words)
        elif words is not None:
            draft.write_vectors(texts, words)

        report.begin("writing")
        folder.write_splits(path, splits, draft.entities)
        provenance.write(path)
        if other_ids:
            (path / OTHER_IDS_FILE).write_bytes(msgspec.json.encode(other_ids, order="sorted"))
        if notes:
            folder.write_lines(path / NOTES_FILE, notes)
        (path / prepared.RECORD_FILE).write_bytes(msgspec.json.encode(record) + b"\n")
        summary = Summary(
            entities=len(draft.entities),
            words=len(draft.words),
            width=draft.width,
            splits=draft.audit(splits),
            irregularities=irregularities,
            notes=notes,
        )
    assert record.index is not None
    remember_digest(out / ENTITIES_FILE, record.index.entities_digest)
    return summary


class _Progress:
    def __init__(self, shown: bool) -> None:
        self._shown = shown

    def begin(self, step: str) -> None:
        if self._shown:
            print(f"prepare: {step}", file=sys.stderr)

    def counted(self, entities: Iterable[Entity], total: int | None = None) -> Iterable[Entity]:
        """Show a bar. Where stderr is a log, it is redrawn only twice a minute."""
        seconds = 0.5 if sys.stderr.isatty() else 30
        shown: dict[str, Any] = {
            "mininterval": seconds,
            "maxinterval": 2 * seconds,
            "delay": seconds,
        }
        counting = tqdm(
            entities, total=total, unit=" entities", unit_scale=True, leave=False, **shown
        )
        return counting if self._shown else entities


class _Draft:
    """The knowledge base of a folder that is being written. Its steps fill in `record`."""

    def __init__(self, path: Path, record: Record, report: _Progress) -> None:
        self._path, self._record, self._report = path, record, report
        self._files = StoreFiles(path / folder.UNFINISHED_ENTITIES, path / prepared.INDEX_FOLDER)
        self.entities = EntityStore(self._files)
        self._is_shared, self._fixed = False, 0
        self.words: Sequence[str] = ()  # those that may be context
        self.width = 0
        self._has_vector: Mask | None = None

    def merge(
        self,
        scratch: Path,
        sources: Sequence[KnowledgeFile],
        fixed: KnowledgeFile | None,
        held_out: Mapping[str, Set[str]],
    ) -> Iterator[Entity]:
        """Merge the sources' entities. Those of `fixed` keep their rows."""
        merger = Merger(scratch)
        for number, source in enumerate(sources, 1):
            self._report.begin(f"reading knowledge base {number} of {len(sources)}")
            entities = source.entities
            if source.leaving_out and source.origin and source.origin in held_out:
                entities = source.leaving_out(held_out[source.origin])
            count = merger.add(self._report.counted(entities), fixed=source is fixed)
            self._fixed += count if source is fixed else 0
        return merger.merged()

    def write_entities(self, entities: Iterable[Entity]) -> None:
        self._report.begin("merging entities")
        write_store(self._files, self._report.counted(entities))
        self._report.begin("indexing names")
        names = self._files.index / prepared.NAMES_FOLDER
        write_known_names(names, self._counted(self.entities.in_order()))
        digest = file_digest(self._files.lines, MAX_ENTITIES_BYTES)
        self._record.index = prepared.Indexed(layout=LAYOUT, entities_digest=digest)

    def share_entities(self, base: BaseWorkload) -> None:
        assert base.store is not None
        assert base.record.index is not None
        EntityStore(base.store).check()
        NameTable(base.store.index / prepared.NAMES_FOLDER).check()
        share(base.store.index, self._files.index)
        share(base.store.lines, self._files.lines)
        remember_digest(base.store.lines, base.record.index.entities_digest)
        self._record.index, self._is_shared = base.record.index, True

    def write_vectors(self, texts: Sequence[str], source: WordSource) -> None:
        self._report.begin("building vectors")
        record = self._record
        record.model, record.digest = source.model, source.digest
        if texts and len(self.entities) <= SMALL:
            with TemporaryDirectory(dir=self._path) as scratch:
                words, columns = embed(Path(scratch), self.entities, source, texts, self._counted)
                vectors = EntityVectors(Path(scratch))
                embedding = Embedding(
                    words=words.spellings[: words.context],
                    word_vectors=vectors.word_table[1 : 1 + words.context],
                    entity_vectors=vectors[1:],
                    graph_columns=columns,
                )
                self._write_tables(embedding)
            return
        (path := self._path / VECTORS_FOLDER).mkdir()
        words, record.graph_columns = embed(path, self.entities, source, None, self._counted)
        folder.write_lines(path / WORDS_FILE, words.spellings[: words.context])
        folder.write_lines(path / NAME_WORDS_FILE, words.spellings[words.context :])
        self._record_compact(None)

    def extend_vectors(
        self, base: BaseWorkload, texts: Sequence[str], source: WordSource | None
    ) -> None:
        record, old, path = self._record, base.folder / VECTORS_FOLDER, self._path / VECTORS_FOLDER
        record.model, record.digest = base.record.model, base.record.digest
        record.graph_columns = base.record.graph_columns
        if base.record.vectors is None:
            self._report.begin("adding vectors")
            self._write_tables(extend(base.embedding(self._fixed), texts, self.entities, source))
        elif self._is_shared:
            share(old, path)
            self._record_compact(base.record.vectors)
        else:
            self._report.begin("adding vectors")
            path.mkdir()
            for name in ("table.npy", "codes.npy", WORDS_FILE, NAME_WORDS_FILE):
                share(file := require_file(old / name), path / file.name)
            words = [*_lines(old / WORDS_FILE), *_lines(old / NAME_WORDS_FILE)]
            extend_compact(path, old, self.entities, words, self._counted)
            self._record_compact(None)

    def audit(self, splits: Splits) -> dict[str, LabelCounts]:
        """Audit the splits as the workload will, but with lists still in their source's order."""
        words = {word: row for row, word in enumerate(self.words, 1)}
        vocabulary = Vocabulary(words=words, entities=self.entities, pattern=word_pattern(words))
        source = Source(splits=splits, vocabulary=vocabulary)
        return {split: source.label(split, self._has_vector) for split in splits}

    def _counted(self, entities: Iterable[Entity]) -> Iterable[Entity]:
        return self._report.counted(entities, len(self.entities))

    def _write_tables(self, embedding: Embedding) -> None:
        folder.write_vectors(self._path, embedding)
        self._record.graph_columns = embedding.graph_columns
        self.words, self.width = embedding.words, embedding.word_vectors.shape[1]
        self._has_vector = np.insert(embedding.entity_vectors.any(axis=1), 0, False)

    def _record_compact(self, known: CompactVectors | None) -> None:
        vectors = EntityVectors(path := self._path / VECTORS_FOLDER)
        if known is None:
            files = {file.name: (file, MAX_ENTITIES_BYTES) for file in path.iterdir()}
            table, nobody = vectors.word_table, vectors.neighbours
            space = KnowledgeBase(
                word_vectors=table, entity_vectors=table, window_vectors=table, neighbours=nobody
            )
            known = CompactVectors(digest=hash_files(files, 1), fingerprint=fingerprint(space))
        self._record.vectors, self._record.format_version = known, prepared.FORMAT_VERSION
        self.words, self.width = _lines(path / WORDS_FILE), vectors.shape[1]
        self._has_vector = vectors.has_vector


def _lines(path: Path) -> list[str]:
    return read_text(require_file(path), MAX_TEXT_BYTES).split("\n")[:-1]


def _is_shared(base: BaseWorkload) -> bool:
    """Whether a folder's knowledge base is taken as it is. A small workload's is extended."""
    if base.store is None or (base.has_vectors and not base.is_compact):
        return False
    return base.is_compact or not base.has_documents or len(EntityStore(base.store)) > SMALL


def _entity_notes(sources: Sequence[KnowledgeFile], bases: Iterable[BaseWorkload]) -> list[str]:
    # A source that brings lists has notes about them, and so about these documents.
    notes = [note for kb in sources if kb.attach is None for note in kb.notes]
    return notes + [note for base in bases for note in base.record.entity_notes]


@contextmanager
def _naming_a_full_disk(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        short = error.errno is None and "written" in str(error)  # NumPy's words for a full disk
        if not (short or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            raise
        cause = os.strerror(error.errno or errno.ENOSPC)
        raise OSError(error.errno, f"{cause}; nothing was kept", str(out)) from None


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
            base.check_vectors()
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
