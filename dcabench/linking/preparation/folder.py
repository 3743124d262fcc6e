"""Writes a workload's folder atomically."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from dcabench.core.errors import UsageError
from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, by_hash, with_priors
from dcabench.linking.data.formats import jsonl
from dcabench.linking.data.formats.files import MAX_TEXT_BYTES
from dcabench.linking.data.formats.lines import BadLineError
from dcabench.linking.data.text import UNTYPED, Entity
from dcabench.linking.preparation.embedding import Embedding
from dcabench.linking.preparation.readers import Splits

WORDS_FILE, WORD_VECTORS_FILE, ENTITY_VECTORS_FILE = "words.txt", "words.npy", "entities.npy"


def check_free(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UsageError(f"--out {out} exists; valid: a new or empty folder")
    parent = next(one for one in out.resolve().parents if one.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise UsageError(f"--out {out} cannot be made: {parent} is not a folder that you can write")


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """Yield a temporary folder that becomes `out` if the block succeeds."""
    target = out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".preparing-") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        check_free(out)
        draft.rename(target)  # which fails, if files have appeared there since


def write_splits(folder: Path, splits: Splits, entities: Mapping[str, Entity]) -> None:
    (folder / jsonl.SPLITS_FOLDER).mkdir()
    parse = jsonl.document_parser(entities)
    for split, documents in splits.items():
        with (folder / jsonl.SPLITS_FOLDER / f"{split}.jsonl").open("wb") as file:
            for document in documents:
                try:  # what the workload's reader would refuse is better refused now
                    parse((line := _document_line(document)).decode())
                except (BadLineError, UnicodeError) as error:
                    raise UsageError(f"document {document.id[:80]!r} of {split}: {error}") from None
                file.write(line)
                if file.tell() > MAX_TEXT_BYTES:
                    raise UsageError(f"split {split} is larger than the limit of 1 GiB; divide it")


def write_entities(
    folder: Path, entities: Iterable[Entity], neighbours: Mapping[str, list[str]]
) -> None:
    with (folder / jsonl.ENTITIES_FILE).open("wb") as file:
        for one in entities:
            line = jsonl.EntityLine(
                id=one.id,
                title=one.title,
                type=None if one.type == UNTYPED else one.type,
                popularity=one.popularity,
                aliases=list(one.aliases) or None,
                description=one.description or None,
                links=list(one.links) or None,
                neighbours=neighbours.get(one.id),
            )
            file.write(msgspec.json.encode(line) + b"\n")


def write_vectors(folder: Path, embedding: Embedding) -> None:
    write_lines(folder / WORDS_FILE, embedding.words)
    np.save(folder / WORD_VECTORS_FILE, embedding.word_vectors)
    np.save(folder / ENTITY_VECTORS_FILE, embedding.entity_vectors)


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def _document_line(document: AnnotatedDocument) -> bytes:
    annotations = sorted(document.annotations, key=lambda one: (one.start, one.end))
    mentions = [_mention(one, document.text) for one in annotations]
    line = jsonl.DocumentLine(id=document.id, text=document.text, mentions=mentions)
    if len(encoded := msgspec.json.encode(line) + b"\n") > jsonl.MAX_LINE_BYTES:
        raise BadLineError(f"with its candidates it exceeds {jsonl.MAX_LINE_BYTES >> 20} MiB")
    return encoded


def _mention(one: Annotation, text: str) -> jsonl.MentionObject:
    """Make a mention's object, with candidates by prior and hash: files may list gold first."""
    pairs = with_priors(one.candidates or ())
    pairs.sort(key=lambda pair: (-pair[1], by_hash(pair[0])))
    candidates = [jsonl.CandidateObject(id=id_, prior=float(prior)) for id_, prior in pairs]
    return jsonl.MentionObject(
        start=one.start,
        end=one.end,
        text=text[one.start : one.end],
        gold=None if one.gold is None else one.gold[0] if len(one.gold) == 1 else [*one.gold],
        type=None if one.type == UNTYPED else one.type,
        long_form=one.long_form,
        candidates=None if one.candidates is None else candidates,
    )
