# mypy: disallow-untyped-decorators=False
"""Triton kernels for the weights of the relations, and for the pair table."""

import triton
import triton.language as tl

from dcabench.linking.nn.gpu.triton_products import GROUP, LANES, products
from dcabench_baselines.lbp.gpu.triton_layout import (
    COUNT,
    FIRST_NODE,
    FIRST_SLOT,
    MIXTURE,
    NODES,
    SLOT,
    STRIP,
    TILE,
    number,
    own_tile,
    place,
)

_ABSENT = tl.constexpr(-1e30)
_BLOCK = tl.constexpr(128)


@triton.jit
def weigh_relations(
    rows: tl.tensor,
    mentions: tl.tensor,
    select: tl.tensor,
    mixture: tl.tensor,
    WIDTH: tl.constexpr,
    RELATIONS: tl.constexpr,
    OVER_RELATIONS: tl.constexpr,
    DIMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Node i's part [j, k] of the mixture. A pair's weight is the sum of its two nodes' parts."""
    node = tl.program_id(0)
    first, size = number(rows, node, FIRST_NODE), number(rows, node, NODES)
    mixture += place(rows, node, MIXTURE) * RELATIONS
    dims = tl.arange(0, DIMS)[None, :]
    own = tl.load(mentions + node.to(tl.int64) * WIDTH + dims, dims < WIDTH, 0)
    for start in range(0, size, ROWS):
        some = start + tl.arange(0, ROWS)
        vectors = mentions + (first + tl.minimum(some, size - 1)).to(tl.int64) * WIDTH
        pairs = own * tl.load(vectors[:, None] + dims, dims < WIDTH, 0)  # [j, d]
        for r in range(RELATIONS):
            logits = tl.sum(pairs * tl.load(select + r * WIDTH + dims, dims < WIDTH, 0), 1)
            logits = tl.where(first + some == node, 0.0 if OVER_RELATIONS else _ABSENT, logits)
            tl.store(mixture + some * RELATIONS + r, logits, some < size)
    tl.debug_barrier()
    if OVER_RELATIONS:
        for start in range(0, size, _BLOCK):
            others = start + tl.arange(0, _BLOCK)
            _softmax_each(mixture + others * RELATIONS, others < size, RELATIONS)
    else:
        for r in range(RELATIONS):
            _softmax_along(mixture + r, size, RELATIONS)


@triton.jit
def _softmax_each(values: tl.tensor, real: tl.tensor, RELATIONS: tl.constexpr) -> None:
    """Half the softmax over the relations that follow each pointer, in place."""
    top, total = tl.full((_BLOCK,), _ABSENT, tl.float32), tl.full((_BLOCK,), 0, tl.float32)
    for r in range(RELATIONS):
        top = tl.maximum(top, tl.load(values + r, real, 0))
    for r in range(RELATIONS):
        total += tl.exp(tl.load(values + r, real, 0) - top)
    for r in range(RELATIONS):
        shares = tl.exp(tl.load(values + r, real, 0) - top) / (2 * total)
        tl.debug_barrier()  # several threads may hold one value
        tl.store(values + r, shares, real)


@triton.jit
def _softmax_along(values: tl.tensor, size: tl.tensor, RELATIONS: tl.constexpr) -> None:
    """The softmax over one relation's `size` values, divided by RELATIONS, in place."""
    lanes = tl.arange(0, _BLOCK)
    tops, totals = tl.full((_BLOCK,), _ABSENT, tl.float32), tl.full((_BLOCK,), 0, tl.float32)
    for start in range(0, size, _BLOCK):
        some = start + lanes
        tops = tl.maximum(tops, tl.load(values + some * RELATIONS, some < size, _ABSENT))
    top = tl.max(tops)
    for start in range(0, size, _BLOCK):
        some = start + lanes
        totals += tl.exp(tl.load(values + some * RELATIONS, some < size, _ABSENT) - top)
    total = tl.sum(totals) * RELATIONS
    for start in range(0, size, _BLOCK):
        some = start + lanes
        shares = tl.exp(tl.load(values + some * RELATIONS, some < size, _ABSENT) - top) / total
        tl.debug_barrier()  # several threads may hold one value
        tl.store(values + some * RELATIONS, shares, some < size)


@triton.jit(do_not_specialize=["first_tile", "shift"])
def fill_table(
    rows: tl.tensor,
    owners: tl.tensor,
    tile_nodes: tl.tensor,
    first_tiles: tl.tensor,
    first_tile: tl.int64,
    shift: tl.int64,
    table: tl.tensor,
    entities: tl.tensor,
    ids: tl.tensor,
    diagonals: tl.tensor,
    mixture: tl.tensor,
    WIDTH: tl.constexpr,
    RELATIONS: tl.constexpr,
    ECHO: tl.constexpr,
) -> None:
    """One tile of a strip. The relations fold into one diagonal per pair before the product."""
    node, tile, height = own_tile(rows, tile_nodes, first_tiles, first_tile, ECHO)
    count, lines = number(rows, node, COUNT), tile * TILE + tl.arange(0, TILE)
    slots = number(rows, node, FIRST_SLOT) + tl.minimum(lines, height - 1)
    vectors = entities + tl.load(ids + slots).to(tl.int64) * WIDTH
    if RELATIONS == 0:
        weights, scale = None, 2.0 / number(rows, node, NODES).to(tl.float32)
    else:
        others, first = tl.load(owners + slots), number(rows, node, FIRST_NODE)
        ours = mixture + (place(rows, node, MIXTURE) + others - first) * RELATIONS
        theirs = mixture + (place(rows, others, MIXTURE) + node - first) * RELATIONS
        weights, scale = (ours, theirs), 1.0
    ids += place(rows, node, SLOT)
    table += place(rows, node, STRIP) + shift + tile.to(tl.int64) * TILE * count
    for at in range(0, count, GROUP):
        scores = products(
            vectors, entities, ids + at, count - at, diagonals, weights, WIDTH, RELATIONS
        )
        for part in tl.static_range(3):
            columns = at + part * LANES + tl.arange(0, LANES)[None, :]
            places = tl.arange(0, TILE)[:, None] * count + columns
            real = (lines[:, None] < height) & (columns < count)
            tl.store(table + places, scores[part] * scale, real)
