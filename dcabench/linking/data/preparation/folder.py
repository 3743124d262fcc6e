"""Writes a workload's folder, so that it opens only once it is whole.

The files are written to a hidden draft inside the folder, and then moved up. The folder itself is
never replaced, since it may be a mount point or a shell's working directory. Nothing opens without
`entities.jsonl`, so that file gets its name last.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec
import numpy as np

from dcabench.core.errors import UsageError
from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, ranked
from dcabench.linking.data.formats import jsonl
from dcabench.linking.data.formats.files import MAX_TEXT_BYTES, BadLineError
from dcabench.linking.data.preparation.embedding import Embedding
from dcabench.linking.data.preparation.readers import Splits
from dcabench.linking.data.text import UNTYPED
from dcabench.linking.kb.prepared import ENTITY_VECTORS_FILE, WORD_VECTORS_FILE, WORDS_FILE

_DRAFT = ".preparing-"
# In a draft: the lock, which also marks it as ours; the new files; and their sizes and times.
_LOCK, _FILES, _MANIFEST = "dcabench-prepare.lock", "files", "manifest.json"
UNFINISHED_ENTITIES = "entities.unfinished"


def check_free(out: Path) -> None:
    """Refuse a folder that `drafted` would refuse, before any work is done."""
    with _claimed(out):
        pass


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """Yield a temporary folder whose files move to `out` if the block succeeds."""
    with _claimed(out) as draft:
        (files := draft / _FILES).mkdir()
        yield files
        _check_empty(out, but=draft)
        (draft / _MANIFEST).write_bytes(msgspec.json.encode(_stamps(files)))
        for path in sorted(files.iterdir()):
            if path.name != UNFINISHED_ENTITIES:
                path.rename(out / path.name)
        (files / UNFINISHED_ENTITIES).rename(out / jsonl.ENTITIES_FILE)


@contextmanager
def _claimed(out: Path) -> Iterator[Path]:
    """Yield a locked draft in the empty folder `out`. Folders made for it go, if left empty."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} exists; valid: a new or empty folder")
    for left in out.glob(f"{_DRAFT}*/"):
        _discard_abandoned(left)
    with ExitStack() as cleanup:
        try:
            for folder in reversed([out.resolve(), *out.resolve().parents]):
                if not folder.is_dir():
                    folder.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, folder)
            _check_empty(out)
            draft = out / Path(tempfile.mkdtemp(prefix=_DRAFT, dir=out)).name
        except OSError as error:
            problem = f"{folder} is not a folder that you can write ({error.strerror})"
            raise UsageError(f"--out {out} cannot be made: {problem}") from None
        cleanup.callback(_remove_lock, draft)
        with filelock.FileLock(draft / _LOCK):
            try:
                yield draft
            finally:
                _discard_files(draft)


def _check_empty(out: Path, but: Path | None = None) -> None:
    for path in sorted(out.iterdir()):
        if path != but and path.name != "lost+found":  # which a new volume comes with
            raise UsageError(f"--out {out} holds {path.name}; valid: a new or empty folder")


def _discard_abandoned(draft: Path) -> None:
    """Remove what a killed `prepare` left. Its lock died with it."""
    if draft.is_symlink():
        return
    if (draft / _LOCK).is_file():
        try:
            with filelock.FileLock(draft / _LOCK, blocking=False):
                _discard_files(draft)
        except filelock.Timeout:
            raise UsageError(f"another prepare is writing to --out {draft.parent}") from None
    _remove_lock(draft)


def _discard_files(draft: Path) -> None:
    """Delete a draft's files, and those of an unfinished move that nobody has changed since."""
    out, manifest = draft.parent, draft / _MANIFEST
    if (draft / _FILES / UNFINISHED_ENTITIES).exists():
        with suppress(FileNotFoundError, msgspec.DecodeError):  # then the move had not begun
            written = msgspec.json.decode(manifest.read_bytes(), type=dict[str, tuple[int, int]])
            for name, _ in _stamps(out).items() & written.items():
                (out / name).unlink()
            for folder in sorted({above for name in written for above in Path(name).parents})[
                :0:-1
            ]:
                _remove_if_empty(out / folder)
    manifest.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(draft / _FILES)


def _remove_lock(draft: Path) -> None:
    (draft / _LOCK).unlink(missing_ok=True)
    _remove_if_empty(draft)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    """The size and modification time of each file under a folder, by relative path."""
    stats = {path: path.stat() for path in folder.rglob("*") if path.is_file()}
    return {
        path.relative_to(folder).as_posix(): (stat.st_size, stat.st_mtime_ns)
        for path, stat in stats.items()
    }


def write_splits(folder: Path, splits: Splits, entities: jsonl.Named) -> None:
    if splits:
        (folder / jsonl.SPLITS_FOLDER).mkdir()
    parse = jsonl.DocumentParser(entities)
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


def write_vectors(folder: Path, embedding: Embedding) -> None:
    write_lines(folder / WORDS_FILE, embedding.words)
    np.save(folder / WORD_VECTORS_FILE, embedding.word_vectors)
    np.save(folder / ENTITY_VECTORS_FILE, embedding.entity_vectors)


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def _document_line(document: AnnotatedDocument) -> bytes:
    annotations = sorted(document.annotations, key=lambda mention: (mention.start, mention.end))
    mentions = [_mention(annotation, document.text) for annotation in annotations]
    extras = jsonl.extras_as_keys(document.extras, document.text)
    line = jsonl.DocumentLine(id=document.id, text=document.text, mentions=mentions, **extras)
    if len(encoded := msgspec.json.encode(line) + b"\n") > jsonl.MAX_LINE_BYTES:
        raise BadLineError(f"with its candidates it exceeds {jsonl.MAX_LINE_BYTES >> 20} MiB")
    return encoded


def _mention(mention: Annotation, text: str) -> jsonl.MentionObject:
    """Make a mention's object, with candidates by prior and hash: files may list gold first."""
    pairs = ranked(mention.candidates or ())
    candidates = [jsonl.CandidateObject(id=id_, prior=float(prior)) for id_, prior in pairs]
    gold = mention.gold
    return jsonl.MentionObject(
        start=mention.start,
        end=mention.end,
        text=text[mention.start : mention.end],
        gold=None if gold is None else gold[0] if len(gold) == 1 else [*gold],
        type=None if mention.type == UNTYPED else mention.type,
        long_form=mention.long_form,
        candidates=None if mention.candidates is None else candidates,
    )
