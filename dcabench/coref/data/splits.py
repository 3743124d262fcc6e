"""Finds the coreference files under a folder, and sorts their documents into splits."""

import json
import logging
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from dcabench.core.errors import InputError
from dcabench.coref.data.reading import read_lines, uncompressed

_DOCUMENT_START = re.compile(rb"#\s*(begin\s+document|newdoc)\b", re.IGNORECASE)
_NAMES_SHOWN = 3

_DEV_NAMES = ("dev", "development", "val", "valid", "validation")
_SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(_DEV_NAMES, "dev")
_DEV_EVERY = 10  # where nothing names the splits
_LEVELS_UP = 3  # from GUM's coref/gum/conll to its splits.md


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
            for path in sorted(folder.iterdir()):
                if path.name.startswith("."):
                    continue
                if path.is_dir():
                    (waiting.append if path.is_symlink() else waiting.appendleft)(path)
                elif path.is_file():
                    files.append(path)
                elif path.is_symlink():
                    broken.append(path.relative_to(root))
        except OSError as error:
            raise InputError(error.filename or folder, error.strerror or str(error)) from None
    warn(root, "skipped links that lead nowhere", broken)
    warn(root, "skipped links to folders that are read already, or lie above", repeated)
    return sorted(files)


def coreference_files(root: Path, files: Sequence[Path]) -> list[Path]:
    chosen = {file for file in files if _is_named_conll(file)}
    chosen = chosen or set(filter(_begins_a_document, files))  # such as *.coref or *.txt
    others = [
        file.relative_to(root) for file in files if file not in chosen and _may_be_conll(file)
    ]
    warn(root, "skipped files not named *conll or *conllu, plain or .gz, .bz2 or .xz", others)
    packed = sorted(file for file in chosen if file != uncompressed(file) in chosen)
    warn(root, "skipped files that are also there unpacked", [p.relative_to(root) for p in packed])
    # OntoNotes has each document twice, with corrected parses and with automatic ones.
    gold = [file for file in chosen if uncompressed(file).name.endswith("_gold_conll")]
    automatic = {file.with_name(file.name.replace("_gold_", "_auto_")) for file in gold}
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


class Entry(NamedTuple):
    file: Path
    line: int
    name: str
    mentions: int


def split_name(given: str) -> str:
    return _SPLITS.get(name := given.strip().lower(), name)


def find_splits(path: Path, files: Sequence[Path], entries: list[Entry]) -> dict[str, list[Entry]]:
    """Assign the documents to splits. `files` is everything under `path`, if that is a folder."""
    listings = [file for file in files if file.name.lower() == "split.json"]
    if len(listings := [file for file in listings if file.parent == path] or listings) > 1:
        raise InputError(path, f"holds {len(listings)} files named split.json; name one's folder")
    placed: dict[Entry, str] = {}
    if listings:
        placed = _place(listings[0], _read_json(listings[0]), entries)
        omitted = f"{listings[0].name} omits"
    elif path.is_dir() and (placed := _by_path(path, entries)):
        omitted = "no file or folder named train, dev or test holds"
    elif path.is_dir():
        placed, omitted = _by_markdown(path, entries), "splits.md omits"
    if not placed:
        dev = entries[::-_DEV_EVERY][::-1]
        train = sorted(set(entries) - set(dev)) or dev
        logging.getLogger(__name__).warning(
            "%s has no split.json, so 'test' is every document, 'train' and 'dev' included", path
        )
        return {"all": entries, "train": train, "dev": dev, "test": entries}
    left = dict.fromkeys(entry.name for entry in entries if entry not in placed)
    warn(path, f"only split 'all' has the documents that {omitted}", list(left))
    return {"all": entries} | {
        split: [entry for entry in entries if placed.get(entry) == split]
        for split in dict.fromkeys(placed.values())
    }


def _by_path(root: Path, entries: list[Entry]) -> dict[Entry, str]:
    """Assign splits by paths like `train/` and `train.conll`, or else like `en_train.conll`."""
    whole, partly = {}, {}
    for entry in entries:
        *folders, file = parts = entry.file.relative_to(root.absolute()).parts
        words = (_splits_among(re.split(r"[\W_]+", part)) for part in reversed(parts))
        names = (_splits_among([part]) for part in (*folders, file.partition(".")[0]))
        if found := next(filter(None, names), None):
            whole[entry] = found.pop()
        elif found := next((splits for splits in words if len(splits) == 1), None):
            partly[entry] = found.pop()
    # A title such as the_night_train.conll names no split: the pattern must be the corpus's.
    both = whole | partly
    covers = 2 * len({entry.file for entry in both}) > len({entry.file for entry in entries})
    return both if covers and len(set(both.values())) > 1 else whole


def _splits_among(words: Iterable[str]) -> set[str]:
    return {name for name in map(split_name, words) if name in _SPLITS}


def _by_markdown(root: Path, entries: list[Entry]) -> dict[Entry, str]:
    """Assign splits by GUM's splits.md, which lists each split's documents under a heading."""
    present = {_composed(entry.name) for entry in entries}
    for folder in [root, *root.resolve().parents[:_LEVELS_UP]]:
        if not (listing := folder / "splits.md").is_file():
            continue
        listed: dict[str, list[str]] = {}
        heading = ""
        for _, line in read_lines(listing):
            if found := re.fullmatch(r"#+\s*(\S.*)", line.strip()):
                heading = found[1]
            elif heading and (found := re.fullmatch(r"[-*+]\s+(\S.*)", line.strip())):
                listed.setdefault(heading, []).append(_composed(found[1]))
        here = {key: [name for name in names if name in present] for key, names in listed.items()}
        if any(here.values()):  # otherwise it is about other data
            absent = [name for names in listed.values() for name in names if name not in present]
            warn(listing, f"lists documents that are not under {root}", absent)
            return _place(listing, here, entries)
    return {}


def _read_json(listing: Path) -> dict[str, list[str]]:
    try:
        return msgspec.convert(json.loads(listing.read_bytes()), dict[str, list[str]])
    except json.JSONDecodeError as error:
        raise InputError(listing, f"not JSON: {error.msg}", error.lineno) from None
    except (ValueError, RecursionError, msgspec.ValidationError):
        example = '{"train": [NAMES], "dev": [NAMES], "test": [NAMES]}'
        raise InputError(listing, f"expected UTF-8 text like {example}") from None


def _place(
    listing: Path, listed: Mapping[str, list[str]], entries: list[Entry]
) -> dict[Entry, str]:
    """Assign splits by lists of names. A name is a document's (all its parts), or else a file's."""
    documents: dict[str, list[Entry]] = {}
    files: dict[str, list[Entry]] = {}
    for entry in entries:
        documents.setdefault(_composed(entry.name), []).append(entry)
        for name in {entry.file.name, entry.file.stem, uncompressed(entry.file).stem}:
            files.setdefault(_composed(name), []).append(entry)
    named = files | documents
    placed: dict[Entry, str] = {}
    for key, names in listed.items():
        split = split_name(key)
        for name in map(_composed, names):
            if name not in named:
                problem = f"{key} lists {name!r}, which is no document's name and no file's"
                raise InputError(listing, problem, _last_line(listing, name))
            for entry in named[name]:
                if placed.setdefault(entry, split) != split:
                    problem = f"{name!r} is in both {placed[entry]} and {split}"
                    raise InputError(listing, problem, _last_line(listing, name))
    if not placed:
        raise InputError(listing, "lists no document")
    return placed


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def _last_line(listing: Path, name: str) -> int | None:
    pattern, lines = (
        rb'"\s*%b\s*"|\s%b\s*$' % ((re.escape(name.encode()),) * 2),
        listing.read_bytes().splitlines(),
    )
    return max((at for at, line in enumerate(lines, 1) if re.search(pattern, line)), default=None)
