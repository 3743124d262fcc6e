"""A saved table of names: what each one means, and an inverted index of their grams.

A knowledge base has one, and a training split's labels another. Folded names are found by their
sorted hashes. Axes: `m` names, `e` entries, `b` buckets of grams.
"""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcabench.linking.data.annotations import by_hash
from dcabench.linking.data.names import canonical, folded, spelling
from dcabench.linking.data.text import Entity
from dcabench.linking.features.mapped import (
    Strings,
    array_writer,
    map_array,
    map_lists,
    save_arrays,
)
from dcabench.linking.features.ragged import Floats, Ids, Offsets, runs
from dcabench.linking.features.tokens import is_content_word
from dcabench.linking.kb import gram_kernels
from dcabench.linking.kb import name_kernels as kernels
from dcabench.linking.kb.gram_kernels import POSTINGS_READ, Grams
from dcabench.linking.kb.name_kernels import (
    ALIAS,
    APART,
    COUNT,
    FOLDED,
    FORM_END,
    KIND,
    NAME_END,
    PART,
    POPULARITY,
    REDIRECT,
    SPELLED,
    TITLE,
    UNQUALIFIED,
    WRITTEN,
    Bytes,
    Doubles,
    Table,
)

# As written, row, kind, count and the entity's popularity.
Entry = tuple[str, int, int, float, float]

MANY_NAMES = 1_000_000  # beyond this, grams have four characters, since no triple is rare
_MOST_ENTRIES, _MOST_PARTS = 250, 50  # of one name
_MOST_BUCKETS = {3: 1 << 18, 4: 1 << 22}
_POSTINGS_AT_ONCE, _NAMES_AT_ONCE = 1 << 25, 1 << 14
_UNSORTED = "unsorted.utf8"
_QUALIFIER = re.compile(r" \([^()]*\)$")  # as in "Arno (singer)"


class Queries(NamedTuple):
    hashes: Offsets  # [q, 4]
    content: Bytes  # each name, folded and between spaces
    offsets: Offsets

    def folded(self, number: int) -> Bytes:
        return self.content[self.offsets[number] : self.offsets[number + 1]]


def _ascii_table(respell: Callable[[str], str]) -> list[int]:
    """What a way of spelling makes of each ASCII character, between two letters."""
    forms = (respell(f"a{chr(code)}a")[1:-1] for code in range(128))
    return [ord(form) if len(form) == 1 else ord(form[1]) | APART for form in forms]


_FORMS = folded, canonical, spelling
_ASCII_TABLES = np.array(list(map(_ascii_table, _FORMS)), np.uint8)


def as_queries(names: Sequence[str]) -> Queries:
    encoded = [name.encode() if name.isascii() else _in_all_forms(name) for name in names]
    content = np.frombuffer(bytearray([NAME_END]).join([*encoded, b""]), np.uint8)
    return Queries(*kernels.hash_names(content, len(names), _ASCII_TABLES))


def _in_all_forms(name: str) -> bytes:
    return b"".join(form(name).encode(errors="replace") + bytes([FORM_END]) for form in _FORMS)


def write_known_names(folder: Path, entities: Iterable[Entity]) -> None:
    """Index entities, given in the order of their rows."""
    ties = array("i", [0])

    def entries() -> Iterator[Entry]:
        for row, entity in enumerate(entities, 1):
            ties.append(int.from_bytes(by_hash(entity.id)[:4]) >> 1)
            yield from _entity_entries(entity, row)

    write_table(folder, entries(), ties)
    save_arrays(folder, ties=ties)


def _entity_entries(entity: Entity, row: int) -> Iterator[Entry]:
    title, popularity = entity.title, entity.popularity or 0.0
    yield title, row, TITLE, 0, popularity
    if title.endswith(")") and (plain := _QUALIFIER.sub("", title)) != title:
        yield (title := plain), row, UNQUALIFIED, 0, popularity
    if entity.aliases:
        counts = entity.alias_counts or (0,) * len(entity.aliases)
        for alias, count in zip(entity.aliases, counts, strict=True):
            yield alias, row, ALIAS, count, popularity
    for other in entity.redirects:
        yield _QUALIFIER.sub("", other.replace("_", " ")), row, REDIRECT, 0, popularity
    if popularity:  # a text may call a well-known entity by its first or last words
        words = title.replace(",", "").split()
        ends = (
            end for size in (1, 2) if size < len(words) for end in (words[:size], words[-size:])
        )
        for part in dict.fromkeys(" ".join(end) for end in ends if all(map(is_content_word, end))):
            yield part, row, PART, 0, popularity


def write_table(folder: Path, given: Iterable[Entry], ties: "array[int] | None" = None) -> None:
    """Write a table. With `ties`, a sort key for each row, a name keeps only its best entries."""
    keys, numbers, amounts = array("q"), array("i"), array("f")
    lengths, given = array("i"), iter(given)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _UNSORTED).open("wb") as unsorted:
        while some := list(islice(given, _NAMES_AT_ONCE)):
            names, rows, kinds, counts, popularity = zip(*some, strict=True)
            hashes, content, offsets = as_queries(names)
            sizes = np.diff(offsets)
            real = sizes > len("  ")
            columns = rows, hashes[:, WRITTEN], hashes[:, SPELLED], kinds
            keys.frombytes(hashes[real, FOLDED].tobytes())
            numbers.frombytes(np.array(columns, np.int32).T[real].tobytes())
            amounts.frombytes(np.array([counts, popularity], np.float32).T[real].tobytes())
            searched = real & (np.array(kinds) != PART) if ties else real  # by near matches
            lengths.frombytes((sizes * searched)[real].astype(np.int32).tobytes())
            unsorted.write(content[searched.repeat(sizes)].data)
    entries, weights = np.asarray(numbers).reshape(-1, 4), np.asarray(amounts).reshape(-1, 2)
    order = np.argsort(keys, kind="stable")
    hashes = np.take(keys, order)
    del keys
    if ties:
        order, hashes = _best_entries(order, hashes, entries, weights, np.asarray(ties))
    starts = _run_starts(hashes)
    if ties and len(order) and not weights[:, COUNT].any():
        _rescale_parts(order, starts, entries, weights)
    save_arrays(folder, hashes=hashes[starts], offsets=np.append(starts, len(order)))
    del hashes
    save_arrays(folder, amounts=weights[order])
    del weights, amounts
    save_arrays(folder, entries=entries[order])
    del entries, numbers
    _write_strings(folder, np.asarray(lengths), order[starts])
    del order, starts
    _write_postings(folder)


def _run_starts(values: Offsets) -> Offsets:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])


def _best_entries(
    order: Offsets, hashes: Offsets, entries: Ids, weights: Floats, ties: Ids
) -> tuple[Offsets, Offsets]:
    """Sort each name's entries by falling weight, with parts of titles last, and cap both kinds."""
    same = hashes[1:] == hashes[:-1]
    shared = np.flatnonzero(np.append(same, False) | np.insert(same, 0, False))  # few names are
    own, keys = order[shared], hashes[shared]
    is_part = entries[own, KIND] == PART
    by = (ties[entries[own, 0]], -weights[own, POPULARITY], -weights[own, COUNT], is_part, keys)
    ranked = np.lexsort(by)
    order[shared], is_part = own[ranked], is_part[ranked]
    starts = _run_starts(keys ^ is_part)
    ranks = np.arange(len(keys)) - starts.repeat(np.diff(starts, append=len(keys)))
    dropped = shared[ranks >= np.where(is_part, _MOST_PARTS, _MOST_ENTRIES)]
    return np.delete(order, dropped), np.delete(hashes, dropped)


def _rescale_parts(order: Offsets, starts: Offsets, entries: Ids, weights: Floats) -> None:
    """Keep parts of titles behind a whole name, by making their popularity relative to its best.

    Beside counted aliases, popularity is a count of links too. Without them it has any unit.
    """
    is_part, popularity = entries[order, KIND] == PART, weights[order, POPULARITY]
    sizes = np.diff(starts, append=len(order))
    rivals = is_part & ~is_part[starts].repeat(sizes)  # parts come last
    most = np.maximum.reduceat(popularity, starts).repeat(sizes)
    weights[order[rivals], POPULARITY] /= np.maximum(most[rivals], 1)


def _write_strings(folder: Path, lengths: Ids, firsts: Offsets) -> None:
    """Keep the folded name of each name's first entry."""
    offsets = np.insert(lengths.cumsum(dtype=np.int64), 0, 0)
    content = np.frombuffer(Strings(folder / _UNSORTED, offsets).content, np.uint8)
    with (folder / "names.utf8").open("wb") as file:
        for start in range(0, len(firsts), _NAMES_AT_ONCE):
            file.write(content[runs(offsets, firsts[start : start + _NAMES_AT_ONCE])[1]].data)
    save_arrays(
        folder, **{"names.offsets": np.insert(lengths[firsts].cumsum(dtype=np.int64), 0, 0)}
    )
    (folder / _UNSORTED).unlink()


def _write_postings(folder: Path) -> None:
    names = Strings.open(folder, "names")
    content, length = np.frombuffer(names.content, np.uint8), 3 + (len(names) > MANY_NAMES)
    counts = np.zeros(min(_MOST_BUCKETS[length], 256 << len(names).bit_length()), np.int32)
    gram_kernels.count_grams(content, names.offsets, length, counts)
    offsets = np.concatenate([[0], np.where(counts > POSTINGS_READ, 0, counts).cumsum()])
    cursors, total = offsets[:-1].copy(), int(offsets[-1])
    with array_writer(folder / "postings.npy", "<i4", total) as file:
        for first in range(0, total, _POSTINGS_AT_ONCE):
            some = np.empty(min(_POSTINGS_AT_ONCE, total - first), np.int32)
            gram_kernels.fill_postings(
                content, names.offsets, length, cursors, offsets[1:], first, some
            )
            file.write(some)
    # A gram that no name has weighs as much as one that a single name has.
    idf = 1 + np.log((2 + len(names)) / (1 + counts.clip(1)))
    arrays = {"postings.offsets": offsets, "gram_length": np.array([length])}
    save_arrays(folder, gram_weights=(idf**2).astype(np.float32), **arrays)


class NameTable:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        hashes, self.offsets, self.entries, amounts = (
            map_array(folder, name) for name in ("hashes", "offsets", "entries", "amounts")
        )
        self.amounts: Floats = amounts
        self.arrays = hashes, self.offsets, self.entries, amounts
        self.names = Strings.open(folder, "names")

    @cached_property
    def _searched(self) -> tuple[Table, tuple[Bytes, Offsets], Grams, int]:
        strings = np.frombuffer(self.names.content, np.uint8), self.names.offsets
        grams = map_array(self.folder, "gram_weights"), *map_lists(self.folder, "postings")
        return self.arrays, strings, grams, int(map_array(self.folder, "gram_length")[0])

    def check(self) -> None:
        """Open every file of a knowledge base's table, so that a damaged one is named."""
        _ = self._searched, map_array(self.folder, "ties")

    def nearest(
        self, asked: Bytes, count: int, skipped_kind: int, least: float, only_good: bool
    ) -> tuple[Ids, Doubles, bool]:
        """The rows of the names that are most like a folded one; see `near_matches`."""
        return gram_kernels.near_matches(
            *self._searched, asked, count, skipped_kind, least, only_good
        )
