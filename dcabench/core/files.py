"""Writing files atomically, and without harming a user's own."""

import hashlib
import itertools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dcabench.core.cache import cache_root
from dcabench.core.errors import UsageError


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that readers see its old content or its new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # a full disk names no file, and other faults name the draft
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(folder: Path, pattern: str) -> list[Path]:
    """What a killed `write_atomically` left of the files in `folder` that match `pattern`."""
    written = Path(pattern)
    found = (folder / written.parent).glob(f".{written.name}.*.tmp")
    return [draft for draft in found if draft.suffixes[-2][1:].isdigit()]


def write_remembered(path: Path, content: bytes) -> None:
    """Write to a place that a user chose, and note in the cache that the content is ours."""
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        path.write_bytes(content)
    else:
        write_atomically(path, content)
    with suppress(OSError):  # the file then passes for a user's own, which is safe
        write_atomically(_receipt(hashlib.sha256(content).hexdigest()), b"")


def is_replaceable(path: Path, content: bytes) -> bool:
    """Whether writing `content` there would lose nothing but what `write_remembered` wrote."""
    if not path.is_file() or not path.stat().st_size:
        return not path.is_dir()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return _receipt(digest).exists() or digest == hashlib.sha256(content).hexdigest()


def refuse_among_inputs(file: Path, flag: str, inputs: Sequence[str | Path]) -> None:
    """Refuse a file that would replace an input, or later be read as one."""
    target = file.resolve()
    for given in (Path(one).expanduser().resolve() for one in inputs if one):
        # By the start of each suffix: one reader takes x.conll, x.conllu and x.conll.gz alike.
        alike = (one for one in given.rglob("*") if _kinds(one) & _kinds(target))
        if target.is_relative_to(given) and (target.exists() or any(alike)):
            raise UsageError(f"{flag} {file} is among the inputs; valid: outside {given}")
    if file.is_dir():
        raise UsageError(f"{flag} {file} is a folder; valid: a file")


def write_unless_edited(file: Path, flag: str, content: bytes) -> None:
    """Write a file, unless that would lose a user's own file or edits. Then lose neither."""
    others = (file.with_stem(f"{file.stem}_{number}") for number in itertools.count(2))
    free = (one for one in itertools.chain([file], others) if is_replaceable(one, content))
    write_remembered(chosen := next(free), content)
    if chosen != file:
        raise UsageError(
            f"{flag} {file} was edited, or not written by evaluate on this machine, so it "
            f"was kept and the {flag.lstrip('-')} are in {chosen}; valid: another name"
        )


def _kinds(path: Path) -> set[str]:
    return {suffix.lower()[:6] for suffix in path.suffixes} or {""}


def _receipt(digest: str) -> Path:
    return cache_root() / "written" / digest[:32]
