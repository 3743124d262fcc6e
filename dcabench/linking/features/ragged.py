"""Lists of different lengths, stored end to end."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
Offsets = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Ragged(NamedTuple):
    """Lists of ids of different lengths. List i is `ids[offsets[i]:offsets[i + 1]]`."""

    offsets: Offsets  # [lists + 1], from 0
    ids: Ids

    @classmethod
    def from_lengths(cls, lengths: ArrayLike, ids: ArrayLike) -> "Ragged":
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        return cls(offsets, np.ascontiguousarray(ids, dtype=np.int32))

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int] | Ids]) -> "Ragged":
        ids = np.concatenate([np.zeros(0, np.int32), *lists])
        return cls.from_lengths([len(one) for one in lists], ids)

    @classmethod
    def from_padded(cls, ids: Ids, mask: Mask | None = None) -> "Ragged":
        mask = np.ones(ids.shape, bool) if mask is None else mask
        return cls.from_lengths(mask.sum(axis=1), ids[mask])

    @property
    def lengths(self) -> Offsets:
        return self.offsets[1:] - self.offsets[:-1]

    def row(self, index: int) -> Ids:
        return self.ids[self.offsets[index] : self.offsets[index + 1]]

    def owners(self) -> Offsets:
        """The list that each id is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)

    def mask(self) -> Mask:
        """Which slots of the padded form are real: [lists, longest], at least one slot wide."""
        lengths = self.lengths
        return np.arange(lengths.max(initial=1)) < lengths[:, None]

    def select(
        self, rows: NDArray[np.integer], limit: int | None = None
    ) -> tuple["Ragged", Offsets]:
        """The first `limit` ids of each given list, and where in `ids` they came from."""
        lengths, places = runs(self.offsets, rows, limit)
        return Ragged.from_lengths(lengths, self.ids[places]), places


def runs(
    offsets: Offsets, rows: NDArray[np.integer], limit: int | None = None
) -> tuple[Offsets, Offsets]:
    """The lengths of the given lists, cut to `limit`, and the places of their items."""
    lengths = offsets[rows + 1] - offsets[rows]
    if limit is not None:
        lengths = np.minimum(lengths, limit)
    shifts = offsets[rows] - (np.cumsum(lengths) - lengths)
    return lengths, np.repeat(shifts, lengths) + np.arange(lengths.sum())
