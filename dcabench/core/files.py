"""Atomic writes, and digests of code."""

import hashlib
import importlib.util
import os
from importlib.machinery import ModuleSpec
from pathlib import Path

DRAFTS = ".*.tmp"  # what a killed `write_atomically` leaves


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


def package_files(spec: ModuleSpec) -> list[Path]:
    places = spec.submodule_search_locations
    files = [file for place in places or [] for file in sorted(Path(place).rglob("*.py"))]
    return files or [Path(spec.origin or "")]


def code_digest(package: str) -> str:
    """Hash the Python files of a top-level package or module, except `dcabench.analysis`."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        return "absent"
    presenting = Path(__file__).parents[1] / "analysis"
    digest = hashlib.sha256()
    for file in package_files(spec):
        if file.is_file() and not file.is_relative_to(presenting):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
