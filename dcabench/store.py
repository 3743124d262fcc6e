"""Run folders: `run.json`, and one record per point under `points/`."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from dcabench.core.errors import InputError
from dcabench.core.files import drafts_of, write_atomically
from dcabench.core.migration import decode_record, upgrade_run
from dcabench.core.records import FORMAT_VERSION, Manifest, Point, Record, Run

_MANIFEST = "run.json"
_POINTS = "points"
_RECORDS = "[!.]*.json"
_LOCK = ".lock"
_WRITTEN = (_MANIFEST, "results.csv", "pyperf.json", "report.html", f"{_POINTS}/*", "figures/*")
_Stored = TypeVar("_Stored", Manifest, Record)


class _DamagedError(InputError):
    pass


class _Header(msgspec.Struct):
    format_version: int


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Lock a new, empty or run folder against other writers. The lock dies with its process."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    if is_run(folder):
        _read_manifest(folder)  # another program may write a run.json too
    elif not new and (folder.is_file() or any(folder.glob("[!.]*")) or _has_foreign_lock(folder)):
        raise InputError(folder, "already in use; valid for --out: a new or empty folder, or a run")
    had_lock = (folder / _LOCK).exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(folder, "another sweep is writing here; valid: another --out") from None
    try:
        _remove_drafts(folder)
        yield
    finally:
        if not (is_run(folder) or had_lock):  # refused before it began, so leave no trace
            (folder / _LOCK).unlink(missing_ok=True)
            for path in new:
                with suppress(OSError):
                    path.rmdir()
        lock.release()


def is_run(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


def save_manifest(folder: Path, manifest: Manifest) -> None:
    write_atomically(folder / _MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def save_record(folder: Path, record: Record) -> None:
    write_atomically(
        folder / _POINTS / _file_name(record.point), msgspec.json.encode(record) + b"\n"
    )


def remove_record(folder: Path, point: Point) -> None:
    (folder / _POINTS / _file_name(point)).unlink(missing_ok=True)


def count_records(folder: Path) -> int:
    return len(list((folder / _POINTS).glob(_RECORDS)))


def load_run(folder: Path) -> Run:
    if not is_run(folder):
        raise InputError(folder, f"not a run folder; expected one that holds {_MANIFEST}")
    manifest = _read_manifest(folder)
    stored = filter(None, map(_read_record, (folder / _POINTS).glob(_RECORDS)))
    by_point = {record.point: record for record in stored}
    records = [by_point[point] for point in manifest.points if point in by_point]
    return upgrade_run(Run(name=folder.resolve().name, manifest=manifest, records=records))


def _has_foreign_lock(folder: Path) -> bool:
    """Ours is an empty file. Locking would empty another program's."""
    return (folder / _LOCK).exists() and (folder / _LOCK).stat().st_size > 0


def _remove_drafts(folder: Path) -> None:
    """Remove what a killed sweep was writing, and nothing else."""
    if is_run(folder):
        for written in _WRITTEN:
            for draft in drafts_of(folder, written):
                draft.unlink()


def _read_manifest(folder: Path) -> Manifest:
    return _read(folder / _MANIFEST, msgspec.json.Decoder(Manifest).decode)


def _file_name(point: Point) -> str:
    # Plug-ins choose their own names, so only the hash has to tell points apart.
    words = f"{point.method}-{point.backend}-c{point.candidates}-m{point.mentions or 'own'}"
    if point.rate:
        words += f"-r{point.rate:g}-w{point.workers}"
    safe = "".join(letter if letter.isalnum() else "-" for letter in words[-100:])
    return f"{safe}-{hashlib.sha256(msgspec.json.encode(point)).hexdigest()[:8]}.json"


def _read_record(path: Path) -> Record | None:
    try:
        return _read(path, decode_record)
    except _DamagedError as error:
        _warn_once(f"warning: {error}; its point counts as not measured", path.stat().st_mtime_ns)
        return None


@cache
def _warn_once(message: str, written_ns: int) -> None:
    print(message, file=sys.stderr)


def _read(path: Path, decode: Callable[[str], _Stored]) -> _Stored:
    try:
        text = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Header).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                path, f"format {version} is newer than this dcabench's {FORMAT_VERSION}; upgrade"
            )
        return decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _DamagedError(path, f"damaged: {error}") from None
