"""Compiled parts of Ment-Norm's mention encoder and relations.

BLAS would pack the encoder's megabyte of weights again for every document, which on a few mentions
costs more than multiplying.
"""

import numpy as np

from dcabench.kernels.jit import kernel, wide
from dcabench.kernels.products import COLUMNS, chunk, products, scratch
from dcabench.kernels.simd import LANES, store
from dcabench.linking.features.ragged import Floats, Ids, Offsets

_BLOCK = 24  # rows of the left matrix for each pass over the right one


@kernel("void(f4[:, ::1], i8[::1], i4[::1], i8, f4[:, :, ::1])")
def window_means(table: Floats, offsets: Offsets, ids: Ids, window: int, out: Floats) -> None:
    """Add each mention's mean word vector to out[:, window], [n, 3, d]."""
    for t in range(len(offsets) - 1):
        share = np.float32(1 / (offsets[t + 1] - offsets[t] + 1e-5))
        for at in range(offsets[t], offsets[t + 1]):
            word, mean = table[ids[at]], out[t, window]
            for k in range(len(word)):
                mean[k] += share * word[k]


@kernel("f4[:, ::1](f4[:, ::1], f4[:, ::1])")
def multiply(left: Floats, right: Floats) -> Floats:
    """left @ right.T."""
    out = np.empty((len(left), len(right)), np.float32)
    rows, pairs = scratch(wide(_BLOCK), left.shape[1]), np.empty((_BLOCK, COLUMNS), np.float32)
    stride, end = rows.shape[1], len(right) - 1
    for first in range(0, len(left), _BLOCK):
        count = min(_BLOCK, len(left) - first)
        for r in range(count):
            for k in range(0, stride, LANES):
                store(rows, r * stride + k, chunk(left, first + r, k))
        for j in range(0, len(right), COLUMNS):
            picks = (j, min(j + 1, end), min(j + 2, end), min(j + 3, end))  # the last may repeat
            products(rows, wide(0), count, right, picks, pairs)
            for r in range(count):
                for q in range(COLUMNS):
                    out[first + r, picks[q]] = pairs[r, q]
    return out
