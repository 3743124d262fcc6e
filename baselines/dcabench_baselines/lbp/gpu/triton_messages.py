# mypy: disallow-untyped-decorators=False
"""Triton kernels for damped max-product. A node's field is its unary score plus its messages."""

import triton
import triton.language as tl

from dcabench_baselines.lbp.gpu.triton_layout import (
    COUNT,
    FIRST_NODE,
    FIRST_SLOT,
    INBOX,
    LINE,
    NODES,
    ORIGIN,
    SLOT,
    STRIP,
    TILE,
    number,
    own_tile,
    place,
)

_ABSENT = tl.constexpr(-1e30)
_DEPTH = tl.constexpr(8)  # a sender's candidates at a time: one 32-byte sector
_SENDERS, _SLOTS = tl.constexpr(16), tl.constexpr(64)  # the tile of an inbox


@triton.jit
def start(rows: tl.tensor, local: tl.tensor, fields: tl.tensor) -> None:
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
