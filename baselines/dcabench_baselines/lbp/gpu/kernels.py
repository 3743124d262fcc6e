# mypy: disallow-untyped-decorators=False
"""Triton kernels for belief propagation: the pair table, then damped max-product on it."""

import triton
import triton.language as tl

from dcabench.linking.nn.gpu.fused import GROUP, LANES, products
from dcabench_baselines.lbp.gpu import layout

TILE, _COLUMNS = tl.constexpr(layout.TILE), tl.constexpr(layout.COLUMNS)
SLOT, COUNT, ORIGIN, FIRST_NODE, NODES, FIRST_SLOT, STRIP, INBOX, MIXTURE, LINE = map(
    tl.constexpr, range(layout.COLUMNS)
)
_ABSENT = tl.constexpr(-1e30)
_DEPTH = tl.constexpr(8)  # a sender's candidates at a time: one 32-byte sector
_SENDERS, _SLOTS = tl.constexpr(16), tl.constexpr(64)  # the tile of an inbox
_BLOCK = tl.constexpr(128)  # nodes in one step of a softmax


# Reading a `Layout`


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


# The weights of the relations, and the pair table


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


# Messages. A node's field is its unary score plus its messages.


@triton.jit
def start_fields(rows: tl.tensor, local: tl.tensor, fields: tl.tensor) -> None:
    node = tl.program_id(0)
    count, origin = number(rows, node, COUNT), place(rows, node, ORIGIN)
    for at in range(0, count, _SLOTS):
        a = at + tl.arange(0, _SLOTS)
        unary = tl.load(local + origin + a, a < tl.where(origin >= 0, count, 0), 0)
        tl.store(fields + place(rows, node, SLOT) + a, unary, a < count)


@triton.jit(do_not_specialize=["first_tile", "shift"])
def maximise(
    rows: tl.tensor,
    owners: tl.tensor,
    tile_nodes: tl.tensor,
    first_tiles: tl.tensor,
    first_tile: tl.int64,
    shift: tl.int64,
    table: tl.tensor,
    fields: tl.tensor,
    messages: tl.tensor,
    raw: tl.tensor,
    CAVITY: tl.constexpr,
    ECHO: tl.constexpr,
) -> None:
    """Unnormalised messages between a strip's node j and the earlier nodes i, both ways.

    The second direction reads much the same entries as the first, and so finds them in the cache.
    """
    node, tile, height = own_tile(rows, tile_nodes, first_tiles, first_tile, ECHO)
    count, first = number(rows, node, COUNT), number(rows, node, FIRST_NODE)
    first_slot, inbox = number(rows, node, FIRST_SLOT), place(rows, node, INBOX)
    strip, rank = table + place(rows, node, STRIP) + shift, (node - first).to(tl.int64)
    lanes, depth = tl.arange(0, TILE), tl.arange(0, _DEPTH)

    # From j: one number for each row (i, a) of the tile.
    lines = tl.minimum(tile * TILE + lanes, height - 1)
    receivers = tl.load(owners + first_slot + lines)
    own = first_slot + lines - number(rows, receivers, SLOT)  # a
    scores = strip + (place(rows, receivers, LINE) + own)[:, None] * count
    field = fields + place(rows, node, SLOT)
    returning = messages + inbox + (receivers - first).to(tl.int64)[:, None] * count
    best = tl.full((TILE, _DEPTH), _ABSENT, tl.float32)
    for at in range(0, count, _DEPTH):
        b = at + depth[None, :]
        heard = tl.load(field + b, b < count, _ABSENT)
        if CAVITY:
            heard -= tl.load(returning + b, b < count, 0)
        best = tl.maximum(best, tl.load(scores + b, b < count, 0) + heard)
    boxes = place(rows, receivers, INBOX) + rank * number(rows, receivers, COUNT) + own
    tl.store(raw + boxes, tl.max(best, 1), tile * TILE + lanes < height)

    # To j: one number for each (i, b), which the strip's programs share out.
    total = (node - first) * count
    for at in range(tile * TILE, total, (height + TILE - 1) // TILE * TILE):
        outputs = tl.minimum(at + lanes, total - 1)
        senders = first + outputs // count
        counts, slots = number(rows, senders, COUNT), number(rows, senders, SLOT)
        column = strip + place(rows, senders, LINE) * count + outputs % count
        sent = messages + place(rows, senders, INBOX) + rank * counts
        top = tl.full((TILE,), _ABSENT, tl.float32)
        for deep in range(0, tl.max(counts), _DEPTH):
            for step in tl.static_range(_DEPTH):  # unrolled, for loads in flight
                a = deep + step
                incoming = tl.load(fields + slots + a, a < counts, _ABSENT)
                if CAVITY:
                    incoming -= tl.load(sent + a, a < counts, 0)
                top = tl.maximum(top, tl.load(column + a * count, a < counts, 0) + incoming)
        tl.store(raw + inbox + at + lanes, top, at + lanes < total)


@triton.jit(do_not_specialize=["echoing"])
def collect(
    rows: tl.tensor,
    local: tl.tensor,
    raw: tl.tensor,
    messages: tl.tensor,
    fields: tl.tensor,
    log_new: tl.tensor,
    log_old: tl.tensor,
    faded: tl.tensor,
    echoing: tl.tensor,
) -> None:
    """Normalise and damp a node's inbox, and add it up. `faded` is what is left of the first 1s."""
    node = tl.program_id(0)
    count, size = number(rows, node, COUNT), number(rows, node, NODES)
    rank, origin = node - number(rows, node, FIRST_NODE), place(rows, node, ORIGIN)
    # The mean of exp(message). Taking it out cancels, and a small sum loses fewer digits.
    centre = tl.log(faded + (1 - faded) / count.to(tl.float32))
    lanes = tl.arange(0, _SLOTS)
    for at in range(0, count, _SLOTS):
        a = at + lanes
        sums = tl.full((_SENDERS, _SLOTS), 0, tl.float32)
        for first in range(0, size, _SENDERS):
            senders = first + tl.arange(0, _SENDERS)[:, None]
            heard = (senders < size) & (senders != tl.where(echoing != 0, -1, rank))
            boxes = place(rows, node, INBOX) + senders.to(tl.int64) * count
            top = tl.full((_SENDERS, 1), _ABSENT, tl.float32)
            total = tl.full((_SENDERS, 1), 0, tl.float32)
            for other in range(0, count, _SLOTS):
                every = other + lanes[None, :]
                values = tl.load(raw + boxes + every, heard & (every < count), _ABSENT)
                higher = tl.maximum(top, tl.max(values, 1)[:, None])
                total = total * tl.exp(top - higher) + tl.sum(tl.exp(values - higher), 1)[:, None]
                top = higher
            real, places = heard & (a[None, :] < count), boxes + a[None, :]
            new = (tl.load(raw + places, real, _ABSENT) - top) - tl.log(total) + log_new
            old = tl.load(messages + places, real, 0) + log_old
            mixed = tl.maximum(new, old) + tl.log(1 + tl.exp(-tl.abs(new - old)))
            tl.debug_barrier()  # in place, and several threads may read one value
            tl.store(messages + places, mixed, real)
            sums += tl.where(real, mixed - centre, 0.0)
        unary = tl.load(local + origin + a, a < tl.where(origin >= 0, count, 0), 0)
        tl.store(fields + place(rows, node, SLOT) + a, unary + tl.sum(sums, 0), a < count)


@triton.jit
def finish(
    rows: tl.tensor,
    fields: tl.tensor,
    out: tl.tensor,
    PROBABILITIES: tl.constexpr,
    SKIP_LONE: tl.constexpr,
) -> None:
    """A node's beliefs, written to its mention's slots."""
    node, lanes = tl.program_id(0), tl.arange(0, _SLOTS)
    count, origin = number(rows, node, COUNT), place(rows, node, ORIGIN)
    fields += place(rows, node, SLOT)
    tops, totals = tl.full((_SLOTS,), _ABSENT, tl.float32), tl.full((_SLOTS,), 0, tl.float32)
    for at in range(0, count, _SLOTS):
        tops = tl.maximum(tops, tl.load(fields + at + lanes, at + lanes < count, _ABSENT))
    top = tl.max(tops)
    for at in range(0, count, _SLOTS):
        totals += tl.exp(tl.load(fields + at + lanes, at + lanes < count, _ABSENT) - top)
    log_total = tl.log(tl.sum(totals))
    for at in range(0, count, _SLOTS):
        a = at + lanes
        field = tl.load(fields + a, a < count, _ABSENT)
        beliefs = (field - top) - log_total
        if PROBABILITIES:
            beliefs = tl.exp(beliefs)
        if SKIP_LONE:
            beliefs = tl.where(number(rows, node, NODES) == 1, field, beliefs)
        tl.store(out + origin + a, beliefs, a < tl.where(origin >= 0, count, 0))
