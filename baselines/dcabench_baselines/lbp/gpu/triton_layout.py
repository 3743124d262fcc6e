# mypy: disallow-untyped-decorators=False
"""How kernels read a `Layout`."""

import triton
import triton.language as tl

from dcabench_baselines.lbp.gpu import layout

TILE, _COLUMNS = tl.constexpr(layout.TILE), tl.constexpr(layout.COLUMNS)
SLOT, COUNT, ORIGIN, FIRST_NODE, NODES, FIRST_SLOT, STRIP, INBOX, MIXTURE, LINE = map(
    tl.constexpr, range(layout.COLUMNS)
)


@triton.jit
def place(rows: tl.tensor, node: tl.tensor, COLUMN: tl.constexpr) -> tl.tensor:
    """A 64-bit offset from the layout, since a table can have more than 2**31 entries."""
    return tl.load(rows + node * _COLUMNS + COLUMN)


@triton.jit
def number(rows: tl.tensor, node: tl.tensor, COLUMN: tl.constexpr) -> tl.tensor:
    return tl.load(rows + node * _COLUMNS + COLUMN).to(tl.int32)


@triton.jit
def own_tile(
    rows: tl.tensor,
    tile_nodes: tl.tensor,
    first_tiles: tl.tensor,
    first_tile: tl.tensor,
    ECHO: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This program's node, which of its strip's tiles it has, and the strip's height."""
    tile = first_tile + tl.program_id(0)
    node = tl.load(tile_nodes + tile)
    height = number(rows, node, SLOT) - number(rows, node, FIRST_SLOT)
    if ECHO:
        height += number(rows, node, COUNT)
    return node, (tile - tl.load(first_tiles + node)).to(tl.int32), height
