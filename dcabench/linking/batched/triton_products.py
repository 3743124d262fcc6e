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
        dims = start + lanes
        across, down, inside = dims[None, :], dims[:, None], dims[:, None] < WIDTH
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
        a = tl.dot(left, tl.load(first[None, :] + down, inside, 0), a, input_precision="ieee")
        if PARTS > 1:
            b = tl.dot(left, tl.load(second[None, :] + down, inside, 0), b, input_precision="ieee")
        if PARTS > 2:
            c = tl.dot(left, tl.load(third[None, :] + down, inside, 0), c, input_precision="ieee")
    return a, b if PARTS > 1 else a, c if PARTS > 2 else a
