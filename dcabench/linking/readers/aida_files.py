"""Finding and hashing the documents of a copy of PPRforNED."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from dcabench.core.errors import InputError, UsageError

DOCUMENTS = 1393
EMPTY_DOCUMENT = 1308  # the only file that is empty at the source
MAX_FILE_BYTES = 16 << 20  # the largest real file has 1.2 MB

_NUMBERS = {str(number): number for number in range(1, DOCUMENTS + 1)}


def find_documents(path: Path) -> dict[int, Path]:
    """The files under `path`, by rising document number. There is at least one."""
    try:
        if not path.is_dir():
            packed = "is a file; if it is an archive, unpack it"
            raise _wrong_path(path, packed if path.exists() else "does not exist")
        folder = path / "AIDA_candidates"
        files = _numbered_files(folder if folder.is_dir() else path)
    except OSError as error:
        raise InputError(error.filename or path, error.strerror or str(error)) from None
    if not files:
        raise _wrong_path(path, f"holds no documents named PART_*/1 to PART_*/{DOCUMENTS}")
    return dict(sorted(files.items()))


def missing_documents(files: Mapping[int, Path]) -> list[int]:
    """The numbers that have no file, or an empty one such as a failed copy leaves."""
    return [
        number
        for number in _NUMBERS.values()
        if number not in files or (number != EMPTY_DOCUMENT and not files[number].stat().st_size)
    ]


def hash_documents(files: Mapping[int, Path], recipe: int) -> str:
    """16 hex digits that depend on the recipe and on the files' numbers and bytes alone."""
    digest = hashlib.sha256(f"recipe {recipe}\n".encode())
    for number, path in files.items():
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(path, error.strerror or str(error)) from None
        if len(content) > MAX_FILE_BYTES:
            raise InputError(path, f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB a file")
        digest.update(f"{number} {len(content)}\n".encode())
        digest.update(content)
    return digest.hexdigest()[:16]


def _numbered_files(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for part in sorted(folder.glob("PART_*/")):
        for file in part.iterdir():
            if file.name in _NUMBERS and file.is_file():
                first = files.setdefault(_NUMBERS[file.name], file)
                if first != file:
                    raise InputError(file, f"the same document number as {first}; remove one")
    return files


def _wrong_path(path: Path, problem: str) -> UsageError:
    return UsageError(
        f"aida:{path} {problem}; valid: a clone or unpacked archive of "
        "https://github.com/masha-p/PPRforNED, or its AIDA_candidates folder"
    )
