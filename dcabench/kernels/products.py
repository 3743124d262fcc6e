"""Dot products between scratch rows and rows picked from a table.

DCA and the baselines share this kernel, which does most of their float32 arithmetic. It reads the
picked rows in place. BLAS would gather and then pack them, which for a few candidates costs more
than multiplying.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from dcabench.kernels import simd
from dcabench.kernels.jit import helper
from dcabench.kernels.simd import LANES, load, load_first, operation, prefetch, store

Floats = NDArray[np.float32]
COLUMNS = 4
TALLEST = 6 if LANES == 16 else 3  # rows whose sums and operands fill the 32 or 16 registers


def _sum_each(builder: Any, vectors: list[Any]) -> Any:
    """The sums of four vectors' lanes, as one vector of four."""

    def merge(first: Any, second: Any) -> Any:  # stays within 128-bit halves, where it is cheap
        evens = [
            side + start + k for start in range(0, LANES, 4) for side in (0, LANES) for k in (0, 2)
        ]
        odds = [lane + 1 for lane in evens]
        return builder.fadd(*(simd.shuffle(builder, first, second, o) for o in (evens, odds)))

    value = merge(merge(*vectors[:2]), merge(*vectors[2:]))
    while (half := value.type.count // 2) >= COLUMNS:
        low, high = list(range(half)), list(range(half, 2 * half))
        value = builder.fadd(*(simd.shuffle(builder, value, value, o) for o in (low, high)))
    return value


def _emit_tile(
    builder: Any, height: int, rows: Any, first: Any, table: Any, picks: Any, out: Any
) -> None:
    index = first.type
    stride, width = (builder.extract_value(array.shape, 1) for array in (rows, table))
    row_starts = [builder.mul(builder.add(first, index(r)), stride) for r in range(height)]
    pick_starts = [builder.mul(pick, width) for pick in cgutils.unpack_tuple(builder, picks)]
    sums = [
        [cgutils.alloca_once_value(builder, simd.FLOATS(None)) for _ in pick_starts]
        for _ in row_starts
    ]

    def accumulate(k: Any, read: Callable[[Any], Any]) -> None:
        lefts = [simd.emit_load(builder, rows, builder.add(start, k)) for start in row_starts]
        for column, start in enumerate(pick_starts):
            right = read(builder.add(start, k))
            for left, row in zip(lefts, sums, strict=True):
                so_far = builder.load(row[column])
                builder.store(simd.emit_fma(builder, left, right, so_far), row[column])

    rest = builder.urem(width, index(LANES))
    whole = builder.sub(width, rest)
    with cgutils.for_range_slice(builder, index(0), whole, index(LANES)) as (k, _):
        accumulate(k, lambda at: simd.emit_load(builder, table, at))
    with builder.if_then(builder.icmp_signed(">", rest, index(0))):
        accumulate(whole, lambda at: simd.emit_load_first(builder, table, at, rest))
    for r, row in enumerate(sums):
        at = builder.mul(builder.add(first, index(r)), index(COLUMNS))
        quad = ir.VectorType(simd.FLOAT, COLUMNS).as_pointer()
        value = _sum_each(builder, [builder.load(one) for one in row])
        builder.store(value, builder.bitcast(builder.gep(out.data, [at]), quad), align=4)


@operation(
    types.void, types.intp, None, types.intp, None, types.UniTuple(types.intp, COLUMNS), None
)
def _tile(
    builder: Any, height: Any, rows: Any, first: Any, table: Any, picks: Any, out: Any
) -> None:
    done = builder.append_basic_block()
    cases = builder.switch(height, done)
    for known in range(1, TALLEST + 1):
        cases.add_case(known, block := builder.append_basic_block())
        builder.position_at_end(block)
        _emit_tile(builder, known, rows, first, table, picks, out)
        builder.branch(done)
    builder.position_at_end(done)


@helper
def products(
    rows: Floats, first: int, last: int, table: Floats, picks: tuple[int, ...], out: Floats
) -> None:
    """out[r, q] = rows[r] . table[picks[q]] for r in [first, last). `rows` is from `scratch`."""
    while first < last:
        left = last - first
        # Split the last two tiles evenly: a tile of one row would wait on its own sums.
        height = left if left <= TALLEST else min(TALLEST, (left + 1) // 2)
        _tile(height, rows, first, table, picks, out)
        first += height


@helper
def scratch(count: int, width: int) -> Floats:
    """Uninitialised [count, width rounded up to a multiple of LANES], starting on a cache line."""
    padded = (width + LANES - 1) // LANES * LANES
    memory = np.empty(count * padded + 16, np.float32)
    skip = (64 - np.int64(memory.ctypes.data) % 64) % 64 // 4
    return memory[skip : skip + count * padded].reshape((count, padded))


@helper
def chunk(table: Floats, row: int, k: int) -> Any:
    """Load LANES numbers of `table[row]` from `k` on, with zeros past the row's end."""
    width = table.shape[1]
    if k + LANES <= width:
        return load(table, row * width + k)
    return load_first(table, row * width + k, width - k)


@helper
def scale_row(
    table: Floats, pick: int, diagonals: Floats, which: int, out: Floats, row: int
) -> None:
    """out[row] = table[pick] * diagonals[which]. `out` and `diagonals` are padded to LANES."""
    width, stride = table.shape[1], out.shape[1]
    whole, at, diagonal = width - width % LANES, row * stride, which * stride
    for k in range(0, whole, LANES):
        store(out, at + k, load(table, pick * width + k) * load(diagonals, diagonal + k))
    for k in range(whole, stride, LANES):
        store(out, at + k, chunk(table, pick, k) * load(diagonals, diagonal + k))


@helper
def prefetch_row(table: Floats, row: int) -> None:
    width = table.shape[1]
    for k in range(0, width, 16):
        prefetch(table, row * width + k)


def whole_vectors(*rows: Floats) -> Floats:
    """Stack rows of weights, and pad their width with zeros to a multiple of LANES."""
    stacked = np.vstack(rows).astype(np.float32)
    return np.ascontiguousarray(np.pad(stacked, ((0, 0), (0, -stacked.shape[1] % LANES))))
