"""Run folders: `run.json`, and one record per point under `points/`."""

import hashlib
from pathlib import Path
from typing import TypeVar

import msgspec

from dcabench.core.errors import InputError
from dcabench.core.files import write_atomically
from dcabench.core.records import FORMAT_VERSION, Manifest, Point, Record, Run

_MANIFEST = "run.json"
_POINTS = "points"
_Stored = TypeVar("_Stored", Manifest, Record)


class _Header(msgspec.Struct):
    format_version: int


def save_manifest(folder: Path, manifest: Manifest) -> None:
    write_atomically(folder / _MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def save_record(folder: Path, record: Record) -> None:
    write_atomically(
        folder / _POINTS / _file_name(record.point), msgspec.json.encode(record) + b"\n"
    )


def load_run(folder: Path) -> Run:
    if not (folder / _MANIFEST).is_file():
        raise InputError(folder, f"not a run folder; expected one that holds {_MANIFEST}")
    manifest = _read(folder / _MANIFEST, Manifest)
    stored = [_read(path, Record) for path in (folder / _POINTS).glob("[!.]*.json")]
    by_point = {record.point: record for record in stored}
    records = [by_point[point] for point in manifest.points if point in by_point]
    return Run(name=folder.resolve().name, manifest=manifest, records=records)


def _file_name(point: Point) -> str:
    # Plug-ins choose their own names, so only the hash has to tell points apart.
    words = f"{point.method}-{point.backend}-c{point.candidates}-m{point.mentions or 'own'}"
    safe = "".join(letter if letter.isalnum() else "-" for letter in words)
    return f"{safe}-{hashlib.sha256(msgspec.json.encode(point)).hexdigest()[:8]}.json"


def _read(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        text = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Header).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                path, f"format {version} is newer than this dcabench's {FORMAT_VERSION}; upgrade"
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(path, f"damaged: {error}") from None
