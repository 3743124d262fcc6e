# mypy: disallow-untyped-decorators=False
"""The product behind both attention and the pair table: some vectors against one mention's."""

import triton
import triton.language as tl

LANES = tl.constexpr(16)  # candidates in one `tl.dot`, and its depth
GROUP = tl.constexpr(48)  # candidates that share one reading of the other vectors


@triton.jit
def products(
    rows: tl.tensor,
    entities: tl.tensor,
    ids: tl.tensor,
    count: tl.tensor,
    diagonals: tl.tensor,
    mixture: tl.tensor,
    WIDTH: tl.constexpr,
    RELATIONS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The vectors at `rows` [r] against the first GROUP of `count` candidates: 3 x [r, LANES].

    Columns past `count` repeat real ones. With RELATIONS 0 there is one diagonal. Otherwise
    `mixture` is two pointers for each row, to weights of the diagonals that are added up.
    """
    # Choosing here, not on the host, suits ragged lists and leaves one kernel to compile.
    if count <= LANES:
        a, b, c = _products(rows, entities, ids, count, diagonals, mixture, WIDTH, RELATIONS, 1)
    elif count <= 2 * LANES:
        a, b, c = _products(rows, entities, ids, count, diagonals, mixture, WIDTH, RELATIONS, 2)
    else:
        a, b, c = _products(rows, entities, ids, count, diagonals, mixture, WIDTH, RELATIONS, 3)
    return a, b, c


@triton.jit
def _products(
    rows: tl.tensor,
    entities: tl.tensor,
    ids: tl.tensor,
    count: tl.tensor,
    diagonals: tl.tensor,
    mixture: tl.tensor,
    WIDTH: tl.constexpr,
    RELATIONS: tl.constexpr,
    PARTS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    lanes = tl.arange(0, LANES)
    first = entities + tl.load(ids + tl.minimum(lanes, count - 1)).to(tl.int64) * WIDTH
    if PARTS > 1:
        second = entities + tl.load(ids + tl.minimum(lanes + LANES, count - 1)).to(tl.int64) * WIDTH
    if PARTS > 2:
        places = tl.minimum(lanes + 2 * LANES, count - 1)
        third = entities + tl.load(ids + places).to(tl.int64) * WIDTH
    a = tl.full((rows.shape[0], LANES), 0, tl.float32)
    b, c = a, a
    for start in range(0, WIDTH, LANES):
        across = start + lanes[None, :]
        if RELATIONS == 0:
            scale = tl.load(diagonals + across, across < WIDTH, 0)
        else:
            scale = tl.full((rows.shape[0], LANES), 0, tl.float32)
            for r in tl.range(RELATIONS, loop_unroll_factor=min(RELATIONS, 5)):
                weight = tl.load(mixture[0] + r) + tl.load(mixture[1] + r)
                scale += weight[:, None] * tl.load(
                    diagonals + r * WIDTH + across, across < WIDTH, 0
                )
        left = tl.load(rows[:, None] + across, across < WIDTH, 0) * scale  # [r, LANES]
        a = tl.dot(left, _columns(first, start, WIDTH), a, input_precision="ieee")
        if PARTS > 1:
            b = tl.dot(left, _columns(second, start, WIDTH), b, input_precision="ieee")
        if PARTS > 2:
            c = tl.dot(left, _columns(third, start, WIDTH), c, input_precision="ieee")
    return a, b if PARTS > 1 else a, c if PARTS > 2 else a


@triton.jit
def _columns(vectors: tl.tensor, start: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """LANES numbers of each vector, from `start`: [LANES, vectors]."""
    # Shared memory takes the order in which a tile was read, and `tl.dot` meets bank conflicts
    # unless the vectors are its fast axis. So hide that each vector is contiguous.
    dims = tl.max_contiguous(start + tl.arange(0, LANES)[None, :], [1, 1])
    return tl.trans(tl.load(vectors[:, None] + dims, dims < WIDTH, 0))
