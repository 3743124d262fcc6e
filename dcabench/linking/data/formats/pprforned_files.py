"""Finding and hashing the documents of a copy of PPRforNED."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import read_whole, wrong_folder

DOCUMENTS = 1393
EMPTY_DOCUMENT = 1308  # the only file that is empty at the source
MAX_FILE_BYTES = 16 << 20  # the largest real file has 1.2 MB

_NUMBERS = {str(number): number for number in range(1, DOCUMENTS + 1)}
_VALID = (
    "a clone or unpacked archive of https://github.com/masha-p/PPRforNED, "
    "or its AIDA_candidates folder"
)


def find_documents(path: Path, kind: str = "aida") -> dict[int, Path]:
    """The files under `path`, by rising document number. There is at least one."""
    try:
        folder = path / "AIDA_candidates"
        files = _numbered_files(folder if folder.is_dir() else path)
    except OSError as error:
        raise InputError(error.filename or path, error.strerror or str(error)) from None
    if not files:
        lacks = f"holds no documents named PART_*/1 to PART_*/{DOCUMENTS}"
        raise wrong_folder(kind, path, _VALID, lacks)
    return dict(sorted(files.items()))


def missing_documents(files: Mapping[int, Path]) -> list[int]:
    """The numbers that have no file, or an empty one such as a failed copy leaves."""
    return [
        number
        for number in _NUMBERS.values()
        if number not in files or (number != EMPTY_DOCUMENT and not files[number].stat().st_size)
    ]


def hash_documents(files: Mapping[int, Path], recipe: int) -> str:
    """Hash the recipe and the files' numbers and bytes to 16 hex digits."""
    digest = hashlib.sha256(f"recipe {recipe}\n".encode())
    for number, path in files.items():
        content = read_whole(path, MAX_FILE_BYTES)
        digest.update(f"{number} {len(content)}\n".encode())
        digest.update(content)
    return digest.hexdigest()[:16]


def _numbered_files(folder: Path) -> dict[int, Path]:
    files: dict[int, Path] = {}
    for part in sorted(folder.glob("PART_*/")):
        for file in part.iterdir():
            if (number := _NUMBERS.get(file.name.removesuffix(".gz"))) and file.is_file():
                first = files.setdefault(number, file)
                if first != file:
                    raise InputError(file, f"the same document number as {first}; remove one")
    return files
