"""Vectors for millions of entities, of which a document gathers its few hundred rows.

An entity with links has a stored row of 8-bit numbers. Any other is the sum of its words, which is
computed when it is asked for. Neighbours are popular entities, which lie in the word table.

Axes: `e` entities, `k` those with links, `w` rows of the word table, `d` embedding width.
"""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcabench.core.errors import UsageError
from dcabench.kernels.jit import kernel, uncounted
from dcabench.linking.features.array_store import LazyKnowledgeBase
from dcabench.linking.features.mapped import damaged, map_array, map_lists
from dcabench.linking.features.ragged import Floats, Ids, Mask, Offsets, Ragged

MOST_NEIGHBOURS = 100
WHOLE_TABLE_BYTES = 1 << 30  # the most that is computed for a backend that cannot gather


@uncounted
def _add_unit(vector: Floats, out: Floats) -> None:
    squares = np.float32(0)
    for column in range(len(vector)):
        squares += vector[column] * vector[column]
    scale = np.float32(1 / np.sqrt(squares) if squares else 0)
    for column in range(len(vector)):
        out[column] += scale * vector[column]


@uncounted
def _add_words(table: Floats, words: Ids, scratch: Floats, out: Floats) -> None:
    if len(words):
        scratch[:] = 0
        for word in words:
            row = table[word]
            for column in range(len(row)):
                scratch[column] += row[column]
        _add_unit(scratch, out)


@kernel("f4[:, ::1](i4[::1], i4[::1], i1[:, ::1], f4[:, ::1], i8[::1], i4[::1], u1[::1])")
def _gather(
    rows: Ids,
    slots: Ids,
    codes: NDArray[np.int8],
    table: Floats,
    offsets: Offsets,
    words: Ids,
    title_lengths: NDArray[np.uint8],
) -> Floats:
    out = np.zeros((len(rows), table.shape[1]), np.float32)
    vector, scratch = np.empty(table.shape[1], np.float32), np.empty(table.shape[1], np.float32)
    for at, row in enumerate(rows):
        if slots[row]:
            code = codes[slots[row] - 1]
            for column in range(len(vector)):
                vector[column] = code[column]
        else:
            vector[:] = 0
            middle = offsets[row] + title_lengths[row]
            _add_words(table, words[offsets[row] : middle], scratch, vector)
            _add_words(table, words[middle : offsets[row + 1]], scratch, vector)
        _add_unit(vector, out[at])
    return out


class EntityVectors:
    """The table [e, d], as far as indexing by rows goes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.word_table: Floats = map_array(folder, "table")  # [w, d]
        self._codes = map_array(folder, "codes")  # [k, d]
        self._slots = map_array(folder, "slots")  # [e]: each entity's row of codes, from 1
        self.words = map_lists(folder, "words")  # each entity's title and then its description
        self._title_lengths = map_array(folder, "title_lengths")
        self.neighbours = map_lists(folder, "neighbours")
        self.shape: tuple[int, int] = len(self._slots), self.word_table.shape[1]
        sizes = (
            len(self._title_lengths),
            len(self.words.offsets) - 1,
            len(self.neighbours.offsets) - 1,
        )
        if self._codes.shape[1] != self.shape[1] or set(sizes) != {self.shape[0]}:
            raise damaged(folder)

    @property
    def has_vector(self) -> Mask:
        found: Mask = (self._slots > 0) | (self.words.lengths > 0)
        return found

    @property
    def fits_whole(self) -> bool:
        return 4 * self.shape[0] * self.shape[1] <= WHOLE_TABLE_BYTES

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Floats:
        rows = np.arange(*key.indices(len(self))) if isinstance(key, slice) else np.asarray(key)
        if isinstance(key, tuple) or rows.dtype.kind not in "iu":
            raise too_large()
        if rows.size and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"entity rows run from 0 to {len(self) - 1}")
        tables = self._slots, self._codes, self.word_table, *self.words, self._title_lengths
        found = _gather(rows.astype(np.int32).ravel(), *tables)
        return found.reshape(*rows.shape, self.shape[1])

    def __array__(self, *_: object, **__: object) -> Floats:
        raise too_large()


def too_large() -> UsageError:
    return UsageError(
        "this knowledge base is too large for one table of entity vectors; valid: --input ids, "
        "or a CPU backend that only takes rows, as in kb.entity_vectors[ids]"
    )


class Gathered(LazyKnowledgeBase):
    """A knowledge base of some of the entities, whose ids are their places in `rows`."""

    _vectors: EntityVectors
    _rows: Ids | None

    @classmethod
    def of(cls, vectors: EntityVectors, rows: Ids | None) -> "Gathered":
        """`rows` rise from 0. None: all the entities."""
        kb = object.__new__(cls)
        object.__setattr__(kb, "_vectors", vectors)
        kb.hold(rows)
        return kb

    def hold(self, rows: Ids | None) -> None:
        """Change to other entities."""
        object.__setattr__(self, "_rows", rows)
        self._forget("entity_vectors", "neighbours", "descriptions")

    @cached_property
    def _word_table(self) -> Floats:
        return self._vectors.word_table

    @property
    def most_neighbours(self) -> int:
        return MOST_NEIGHBOURS

    def _read(self, name: str) -> Any:
        vectors, rows = self._vectors, self._rows
        if name in ("word_vectors", "window_vectors"):
            return self._word_table
        if name == "entity_vectors":
            if rows is None:
                return vectors[:] if vectors.fits_whole else vectors
            return vectors[rows]
        lists: Ragged = vectors.neighbours if name == "neighbours" else vectors.words
        return lists if rows is None else lists.select(rows)[0]
