"""Each item's largest product with a few rows, estimated in 8 bits with a strict error bound.

A vector x is stored as x' = step * codes, with |x - x'| <= error and |x|, |x'| <= norm. By
Cauchy-Schwarz, |x.y - x'.y'| <= error(x) norm(y) + norm(x) error(y). That rules out most items of
a top k, and most rows of an item's maximum, so few products are left to do in float32.

Items are stored in *panels* of PANEL items, one per lane, so no sum or maximum crosses lanes.
"""

from itertools import chain
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from dcabench.kernels import int8, simd
from dcabench.kernels.jit import helper, uncounted, wide
from dcabench.kernels.products import Floats, chunk, scratch
from dcabench.kernels.simd import LANES, load, maximum, operation, splat, store, total

PANEL = 2 * LANES  # items
_RUN = 4 * LANES  # dimensions whose codes fill one SIMD vector
_STEP, _NORM, _ERROR = -3, -2, -1  # positions of these three, after a vector's codes
_TALLEST = 5  # rows whose sums and operands fit in 16 registers
_SHORT_SUMS = int8.INSTRUCTION == "vpmaddubsw"
# Two vectors of codes share a 16-bit sum, which fits if their norm is at most sqrt(2^15).
_LONGEST = np.float32(181 - (2 * LANES) ** 0.5 / 2)  # rounding adds up to 1/2 to each code
_TINY = np.float32(1e-15)  # the square of anything much smaller underflows
_ROUNDING, _UNBOUNDED = np.float32(2**-23), np.float32(np.inf)


def empty_panels(items: int, width: int) -> Floats:
    """Allocate the codes of `items` vectors: [panels, words + 3, PANEL], on a cache line."""
    shape = (-(-items // PANEL), -(-width // _RUN) * LANES + 3, PANEL)
    memory = np.empty(shape[0] * shape[1] * PANEL + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip - 16].reshape(shape)


@helper
def screening_scratch(rows: int, width: int) -> tuple[Floats, Floats]:
    """Allocate the codes of `rows` vectors, and their products with one panel."""
    words = (width + _RUN - 1) // _RUN * (LANES + 1)
    return np.empty((rows, words + 3), np.float32), scratch(rows, PANEL)


@uncounted
def _step(table: Floats, row: int) -> tuple[np.float32, np.float32]:
    """The smallest step at which no code or sum overflows, and the vector's norm."""
    zero, peaks, most, squares = splat(0), splat(_TINY), np.float32(0), np.float32(0)
    for k in range(0, table.shape[1], 2 * LANES):
        a, b = chunk(table, row, k), chunk(table, row, k + LANES)
        square = total(a * a + b * b)
        most, squares = max(most, square), squares + square
        a, b = maximum(a, zero - a), maximum(b, zero - b)
        peaks = maximum(peaks, a + b if _SHORT_SUMS else maximum(a, b))  # a pair could saturate
    step = int8.largest(peaks) / np.float32(126.9)
    return max(step, np.sqrt(most) / _LONGEST) if _SHORT_SUMS else step, np.sqrt(squares)


@uncounted
def _quantise(
    table: Floats, row: int, out: Floats, at: int, stride: int
) -> tuple[np.float32, np.float32, np.float32]:
    """Write the codes of `table[row]` from `at` on: as a row if `stride` is 1, else as a column.

    Returns their step, norm and error.
    """
    step, norm = _step(table, row)
    scale, lost = splat(np.float32(1) / step), splat(0)
    for k in range(0, table.shape[1], _RUN):
        a, b = chunk(table, row, k) * scale, chunk(table, row, k + LANES) * scale
        c, d = chunk(table, row, k + 2 * LANES) * scale, chunk(table, row, k + 3 * LANES) * scale
        p, q, r, s = int8.rounded(a), int8.rounded(b), int8.rounded(c), int8.rounded(d)
        a, b, c, d = a - p, b - q, c - r, d - s
        lost += a * a + b * b + c * c + d * d
        if stride == 1:
            int8.store_row(out, at, int8.pack(p, q, r, s))
            at += LANES + 1
        else:
            int8.store_column(out, at, stride, int8.pack(p, q, r, s))
            at += LANES * stride
    # The margins cover float32's own rounding, here and in the products that are estimated.
    margin = np.float32(table.shape[1] + 16) * _ROUNDING
    error = step * np.sqrt(total(lost)) * (np.float32(1) + margin) + margin * norm + _TINY
    if not error < _UNBOUNDED:  # a square overflowed; `max` would ignore a NaN bound
        return step, _UNBOUNDED, _UNBOUNDED
    return step, norm + error, error


@uncounted
def quantise_item(table: Floats, row: int, panels: Floats, item: int) -> None:
    """Store `table[row]` as item number `item`. Items must be stored in order."""
    panel, lane = panels[item // PANEL], item % PANEL
    step, norm, error = _quantise(table, row, panel, lane, wide(PANEL))
    # Fill every lane of a new panel: uninitialised lanes might hold denormals, which are slow.
    for i in range(lane, lane + 1 if lane else PANEL):
        panel[_STEP, i], panel[_NORM, i], panel[_ERROR, i] = step, norm, error


def _emit_tile(builder: Any, height: int, rows: Any, first: Any, panel: Any, out: Any) -> None:
    index, instruction, sides = first.type, int8.INSTRUCTION, range(PANEL // LANES)
    stride = builder.extract_value(rows.shape, 1)
    starts = [builder.mul(builder.add(first, index(r)), stride) for r in range(height)]

    def variables() -> list[list[Any]]:
        return [
            [cgutils.alloca_once_value(builder, simd.INTS(None)) for _ in sides] for _ in starts
        ]

    def word(start: Any, at: Any) -> Any:
        value = builder.load(int8.word_at(builder, rows, builder.add(start, at)))
        return simd._broadcast(builder, value)

    totals, sums = variables(), variables()
    with cgutils.for_range(builder, builder.udiv(stride, index(LANES + 1))) as run:
        at = builder.mul(run.index, index(LANES + 1))
        for start, row in zip(starts, sums, strict=True):
            for one in row:
                builder.store(word(start, builder.add(at, index(LANES))), one)
        for offset in map(index, range(LANES)):
            line = builder.add(builder.mul(run.index, index(LANES)), offset)
            places = [builder.add(builder.mul(line, index(PANEL)), index(s * LANES)) for s in sides]
            items = [builder.bitcast(simd.emit_load(builder, panel, p), simd.INTS) for p in places]
            for start, row in zip(starts, sums, strict=True):
                codes = word(start, builder.add(at, offset))
                for stored, one in zip(items, row, strict=True):
                    so_far = builder.load(one)
                    builder.store(int8.emit_dot(builder, instruction, so_far, stored, codes), one)
        for whole, one in zip(chain(*totals), chain(*sums), strict=True):
            widened = int8.emit_widen(builder, instruction, builder.load(one))
            builder.store(builder.add(builder.load(whole), widened), whole)
    for r, (start, row) in enumerate(zip(starts, totals, strict=True)):
        step = builder.bitcast(word(start, builder.add(stride, index(_STEP))), simd.FLOATS)
        for side, whole in zip(sides, row, strict=True):
            at = builder.add(builder.mul(first, index(PANEL)), index(r * PANEL + side * LANES))
            value = builder.fmul(builder.sitofp(builder.load(whole), simd.FLOATS), step)
            builder.store(value, simd._pointer(builder, out, at), align=4)


@operation(types.void, types.intp, None, types.intp, None, None)
def _tile(builder: Any, height: Any, rows: Any, first: Any, panel: Any, out: Any) -> None:
    """out[r, i] = the product of row r with the codes of item i, for `height` rows from `first`."""
    done = builder.append_basic_block()
    cases = builder.switch(height, done)
    for known in range(1, _TALLEST + 1):
        cases.add_case(known, block := builder.append_basic_block())
        builder.position_at_end(block)
        _emit_tile(builder, known, rows, first, panel, out)
        builder.branch(done)
    builder.position_at_end(done)


@uncounted
def screen(
    rows: Floats, panels: Floats, start: int, stop: int, work: tuple[Floats, Floats], out: Floats
) -> None:
    """Estimate the largest product of items [start, stop), and of the rest of their panels.

    `out` is [3, items]: the estimate; a ceiling (upper bound) on the true value; and a bit mask of
    the rows that could attain the maximum, where bit b stands for rows b, b + 32 and so on.
    """
    count, tail, stride = len(rows), panels.shape[1] * PANEL, out.shape[1]
    codes, pairs = work
    norm = error = np.float32(0)
    for r in range(count):
        codes[r, _STEP], own_norm, own_error = _quantise(
            rows, r, codes, r * codes.shape[1], wide(1)
        )
        norm, error = max(norm, own_norm), max(error, own_error)
    for p in range(start // PANEL, (stop + PANEL - 1) // PANEL):
        panel, first = panels[p], 0
        while first < count:
            left = count - first  # the last two tiles share their rows evenly
            height = left if left <= _TALLEST else min(_TALLEST, (left + 1) // 2)
            _tile(height, codes, first, panel, pairs)
            first += height
        for side in range(0, PANEL, LANES):
            step = load(panel, tail + _STEP * PANEL + side)
            slack = splat(error) * load(panel, tail + _NORM * PANEL + side)
            slack += splat(norm) * load(panel, tail + _ERROR * PANEL + side)
            best, flags = load(pairs, side), splat(0)
            for r in range(1, count):
                best = maximum(best, load(pairs, r * PANEL + side))
            best = best * step
            bar = best - slack - slack
            for r in range(count):
                flags = int8.flag_unless_below(flags, load(pairs, r * PANEL + side) * step, bar, r)
            store(out, p * PANEL + side, best)
            store(out, stride + p * PANEL + side, best + slack)
            store(out, 2 * stride + p * PANEL + side, flags)
