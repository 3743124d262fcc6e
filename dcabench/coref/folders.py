"""Finds the coreference files under a folder, and names those that it passes over."""

import logging
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.coref.lines import uncompressed

_DOCUMENT_START = re.compile(rb"#\s*(begin\s+document|newdoc)\b", re.IGNORECASE)
_NAMES_SHOWN = 3


def warn(path: Path, problem: str, names: Sequence[object]) -> None:
    """Log one warning that lists the first few `names`, unless there are none."""
    if names:
        shown = ", ".join(map(str, names[:_NAMES_SHOWN]))
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        logging.getLogger(__name__).warning("%s: %s: %s%s", path, problem, shown, more)


def visible_files(root: Path) -> list[Path]:
    """List the files under `root` that are not hidden, following symbolic links.

    Each folder is entered once, by its real name if it has one under `root`.
    """
    files, broken, repeated = [], [], []
    waiting, seen = deque([root]), set(root.resolve().parents)
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            repeated.append(folder.relative_to(root))
            continue
        seen.add(real)
        try:
            for one in sorted(folder.iterdir()):
                if one.name.startswith("."):
                    continue
                if one.is_dir():
                    (waiting.append if one.is_symlink() else waiting.appendleft)(one)
                elif one.is_file():
                    files.append(one)
                elif one.is_symlink():
                    broken.append(one.relative_to(root))
        except OSError as error:
            raise InputError(error.filename or folder, error.strerror or str(error)) from None
    warn(root, "skipped links that lead nowhere", broken)
    warn(root, "skipped links to folders that are read already, or lie above", repeated)
    return sorted(files)


def coreference_files(root: Path, files: Sequence[Path]) -> list[Path]:
    chosen = {one for one in files if _is_named_conll(one)}
    chosen = chosen or set(filter(_begins_a_document, files))  # such as *.coref or *.txt
    others = [one.relative_to(root) for one in files if one not in chosen and _may_be_conll(one)]
    warn(root, "skipped files not named *conll or *conllu, plain or .gz, .bz2 or .xz", others)
    packed = sorted(one for one in chosen if one != uncompressed(one) in chosen)
    warn(root, "skipped files that are also there unpacked", [p.relative_to(root) for p in packed])
    # OntoNotes has each document twice, with corrected parses and with automatic ones.
    gold = [one for one in chosen if uncompressed(one).name.endswith("_gold_conll")]
    automatic = {one.with_name(one.name.replace("_gold_", "_auto_")) for one in gold}
    return sorted(chosen - automatic - set(packed))


def _is_named_conll(file: Path) -> bool:
    return uncompressed(file).suffix.lower().endswith(("conll", "conllu"))


def _may_be_conll(file: Path) -> bool:
    return "conll" in "".join(file.suffixes).lower() or _begins_a_document(file)


def _begins_a_document(file: Path) -> bool:
    try:
        with file.open("rb") as opened:
            return bool(_DOCUMENT_START.search(opened.read(64)))
    except OSError:  # so that it is named, not passed over
        return True
