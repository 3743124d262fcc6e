"""Sorts a workload's documents into train, dev and test."""

import json
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from dcabench.core.errors import InputError
from dcabench.coref.folders import warn
from dcabench.coref.lines import read_lines, uncompressed

_DEV_NAMES = ("dev", "development", "val", "valid", "validation")
_SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(_DEV_NAMES, "dev")
_DEV_EVERY = 10  # where nothing names the splits
_LEVELS_UP = 3  # from GUM's coref/gum/conll to its splits.md


class Entry(NamedTuple):
    file: Path
    line: int
    name: str
    mentions: int


def split_name(given: str) -> str:
    return _SPLITS.get(name := given.strip().lower(), name)


def find_splits(path: Path, files: Sequence[Path], entries: list[Entry]) -> dict[str, list[Entry]]:
    """Assign the documents to splits. `files` is everything under `path`, if that is a folder."""
    listings = [one for one in files if one.name.lower() == "split.json"]
    if len(listings := [one for one in listings if one.parent == path] or listings) > 1:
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
        elif found := next((one for one in words if len(one) == 1), None):
            partly[entry] = found.pop()
    # A title such as the_night_train.conll names no split: the pattern must be the corpus's.
    both = whole | partly
    covers = 2 * len({one.file for one in both}) > len({one.file for one in entries})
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
