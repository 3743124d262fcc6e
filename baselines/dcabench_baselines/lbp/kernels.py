"""Compiled max-product belief propagation over ragged candidate lists.

Each SIMD lane holds a different partner node, not a different candidate. The messages in both
directions and their softmaxes then need no operation across lanes, half of the symmetric table
serves both, and speed does not depend on the candidate count being a multiple of LANES.

Nodes are sorted by rising candidate count, and each LANES of them form a group. A group has one
*line* (a vector) per candidate rank, as many as its widest node needs. Node i owns its pairs with
the nodes before it: its *strip* of the table is [lines of those nodes, i's candidates, lanes].
"""

import numpy as np

from dcabench.kernels.jit import helper, kernel, uncounted, wide
from dcabench.kernels.products import COLUMNS, chunk, prefetch_row, products, scale_row, scratch
from dcabench.kernels.simd import (
    EXP_FLOOR,
    LANES,
    exp,
    first_lanes,
    load,
    log,
    maximum,
    prefetch,
    splat,
    store,
    total,
)
from dcabench.linking.features.ragged import Floats, Ids, Offsets

ABSENT = -1e30
_AHEAD = 1024  # prefetch distance in floats; the hardware misses two interleaved streams

# Rows of the plan [6, nodes + 1]. All but the first two are running totals, in vectors.
COUNT, LINE, SLOT, STRIP, INBOX, OUTBOX = range(6)
Plan = Offsets


@helper
def make_plan(counts: Offsets) -> Plan:
    """The offsets of each node's data in every buffer, for these rising candidate counts."""
    n = len(counts)
    plan = np.zeros((6, n + 1), np.int64)
    for i in range(n):
        closes_group = (i + 1) % LANES == 0 or i + 1 == n
        lines = plan[LINE, i - 1] + counts[i - 1] if i else 0
        plan[COUNT, i] = counts[i]
        plan[LINE, i + 1] = plan[LINE, i] + (counts[i] if closes_group else 0)
        plan[SLOT, i + 1] = plan[SLOT, i] + counts[i]
        plan[STRIP, i + 1] = plan[STRIP, i] + lines * counts[i]
        plan[INBOX, i + 1] = plan[INBOX, i] + (i + LANES - 1) // LANES * counts[i]
        plan[OUTBOX, i + 1] = plan[OUTBOX, i] + lines
    return plan


@kernel("Tuple((i8[:, ::1], i8[::1], f4[:, ::1]))(i8[::1], i4[::1], i8[::1], i8, f4[:, ::1])")
def arrange(
    offsets: Offsets, ids: Ids, order: Offsets, extra: int, entities: Floats
) -> tuple[Plan, Offsets, Floats]:
    """Sort nodes by `order`, after `extra` blank ones. Returns the plan, slots and vectors."""
    counts, places = np.empty(extra + len(order), np.int64), np.empty(len(ids), np.int64)
    vectors, slot = np.empty((extra + len(ids), entities.shape[1]), np.float32), 0
    for i in range(extra):
        counts[i] = 1
    for place in range(len(ids)):
        prefetch_row(entities, wide(ids[place]))
    for i in range(len(order)):
        counts[extra + i] = offsets[order[i] + 1] - offsets[order[i]]
        for place in range(offsets[order[i]], offsets[order[i] + 1]):
            source, target = entities[ids[place]], vectors[extra + slot]
            for k in range(len(source)):
                target[k] = source[k]
            places[slot] = place
            slot += 1
    return make_plan(counts), places, vectors


@kernel("f4[::1](i8[:, ::1], i8[::1], f4[::1])")
def restore(plan: Plan, places: Offsets, beliefs: Floats) -> Floats:
    """Normalise each node's log beliefs, whose best is 0, and put them in the document's order."""
    out, extra = np.empty(len(places), np.float32), len(beliefs) - len(places)
    for i in range(extra, plan.shape[1] - 1):
        mass = np.float32(0)
        for slot in range(plan[SLOT, i], plan[SLOT, i + 1]):
            mass += np.exp(beliefs[slot])
        shift = np.log(mass)
        for slot in range(plan[SLOT, i], plan[SLOT, i + 1]):
            out[places[slot - extra]] = beliefs[slot] - shift
    return out


@uncounted
def fold(mixture: Floats, i: int, j: int, diagonals: Floats, out: Floats) -> None:
    """Mix the relations' diagonals into the one that holds between nodes i and j."""
    stride = out.shape[1]
    for k in range(0, stride, LANES):
        mixed = splat(0)
        for r in range(len(diagonals)):
            mixed += splat(mixture[i, j, r]) * load(diagonals, r * stride + k)
        store(out, k, mixed)


@helper
def _fill_strip(
    plan: Plan, i: int, vectors: Floats, diagonals: Floats, mixture: Floats, strip: Floats
) -> None:
    """Node i's pair scores. Without a mixture, the one diagonal holds between all nodes."""
    count, columns, width = plan[COUNT, i], plan[SLOT, i], vectors.shape[1]
    zero = wide(0)
    rows, scaled, folded = (
        scratch(count, width),
        scratch(COLUMNS + zero, width),
        scratch(1 + zero, width),
    )
    pairs, places = np.empty((count, COLUMNS), np.float32), np.empty(COLUMNS, np.int64)
    mixed = len(mixture) > 0
    for a in range(count):
        if mixed:
            for k in range(0, rows.shape[1], LANES):
                store(rows, a * rows.shape[1] + k, chunk(vectors, columns + a, k))
        else:
            scale_row(vectors, columns + a, diagonals, zero, rows, a)
    j = -1
    for first in range(0, columns, COLUMNS):
        last = min(COLUMNS, columns - first) - 1
        for q in range(last + 1):
            if first + q == plan[SLOT, j + 1]:
                j += 1
                if mixed:
                    fold(mixture, i, j, diagonals, folded)
            places[q] = (plan[LINE, j] + first + q - plan[SLOT, j]) * count * LANES + j % LANES
            if mixed:
                scale_row(vectors, first + q, folded, zero, scaled, q)
        base = 0 if mixed else first
        picks = (base, base + min(1, last), base + min(2, last), base + last)
        products(rows, zero, count, scaled if mixed else vectors, picks, pairs)
        for q in range(last + 1):
            at = np.uint64(places[q])
            for a in range(np.uint64(count)):
                strip[at + a * np.uint64(LANES)] = pairs[a, q]


@uncounted
def _maximise(
    strip: Floats,
    at: int,
    count: int,
    lines: int,
    own: Floats,
    theirs: Floats,
    x: Floats,
    y: Floats,
) -> None:
    """In one pass over a block, x[a] = max_b (pair + theirs[b]), y[b] = max_a (pair + own[a])."""
    for a in range(count):
        store(x, a * LANES, splat(ABSENT))
    for b in range(0, lines, 2):  # two lines share each load and store of x; the last may repeat
        c = min(b + 1, lines - 1)
        field_b, field_c = load(theirs, b * LANES), load(theirs, c * LANES)
        best_b = best_c = splat(ABSENT)
        for a in range(count):
            prefetch(strip, (at + b * count + 2 * a) * LANES + _AHEAD)
            pair_b = load(strip, (at + b * count + a) * LANES)
            pair_c = load(strip, (at + c * count + a) * LANES)
            field = load(own, a * LANES)
            best_b, best_c = maximum(best_b, pair_b + field), maximum(best_c, pair_c + field)
            best = maximum(pair_b + field_b, pair_c + field_c)
            store(x, a * LANES, maximum(load(x, a * LANES), best))
        store(y, b * LANES, best_b)
        store(y, c * LANES, best_c)


@uncounted
def send(
    fresh: Floats, size: int, damping: float, box: Floats, at: int, live: int, sums: Floats, to: int
) -> None:
    """Damp softmax(fresh) into the stored messages, and add their logs to `sums`, in live lanes."""
    top, mass = splat(ABSENT), splat(0)
    for a in range(size):
        top = maximum(top, load(fresh, a * LANES))
    for a in range(size):
        weight = exp(load(fresh, a * LANES) - top)
        store(fresh, a * LANES, weight)
        mass += weight
    new, old, counted = splat(damping) / mass, splat(1 - damping), first_lanes(live)
    # Logs relative to the first candidate's: their sum stays small, and so does its rounding.
    unit = splat(1) / (new * load(fresh, 0) + old * load(box, at * LANES))
    for a in range(size):
        message = new * load(fresh, a * LANES) + old * load(box, (at + a) * LANES)
        store(box, (at + a) * LANES, message)
        store(sums, (to + a) * LANES, load(sums, (to + a) * LANES) + counted * log(message * unit))


@kernel("void(i8[:, ::1], f4[::1], f4[:, :, ::1], f4[:, :, ::1], f4[::1])")
def collect(plan: Plan, unary: Floats, incoming: Floats, fields: Floats, beliefs: Floats) -> None:
    """Turn unary scores [s] and a round's messages into log beliefs [s] and the next `fields`."""
    for i in range(plan.shape[1] - 1):
        slot, line, lane, count = plan[SLOT, i], plan[LINE, i], i % LANES, plan[COUNT, i]
        top = np.float32(ABSENT)
        for a in range(count):
            belief = np.float32(0)
            for part in range(len(incoming)):
                belief += incoming[part, line + a, lane]
                incoming[part, line + a, lane] = 0
            beliefs[slot + a] = belief + unary[slot + a]
            top = max(top, beliefs[slot + a])
        for a in range(count):
            beliefs[slot + a] -= top  # small numbers round less in the next round
            fields[0, line + a, lane], fields[1, line + a, lane] = beliefs[slot + a], 0


@kernel(
    "void(i8, i8, i8[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1], f4[::1], i8, b1, f4, b1,"
    " f4[:, :, ::1], f4[::1], f4[::1], f4[:, :, ::1], i8, f4[::1], f4[::1])"
)
def exchange(
    part: int,
    parts: int,
    plan: Plan,
    vectors: Floats,
    diagonals: Floats,
    mixture: Floats,
    table: Floats,
    stored: int,
    first_round: bool,
    damping: float,
    cavity: bool,
    fields: Floats,
    inbox: Floats,
    outbox: Floats,
    incoming: Floats,
    rounds: int,
    unary: Floats,
    beliefs: Floats,
) -> None:
    """Update the messages, stored as probabilities, for the pairs of every `parts`-th node.

    `table` holds the strips of the first `stored` nodes; the others are computed every round.
    `fields` [2, lines, lanes] has each candidate's belief so far, then 0 where a candidate exists.
    The new log messages are added to `incoming[part]` [lines, lanes]. A single part may run several
    `rounds` after the first, with `collect` between them.
    """
    n = plan.shape[1] - 1
    field, padding, sums = fields[0], fields[1], incoming[part]
    widest = plan[COUNT, n - 1]
    lanes = wide(LANES)
    own, theirs = scratch(widest, lanes), scratch(widest, lanes)
    x, y, received = scratch(widest, lanes), scratch(widest, lanes), scratch(widest, lanes)
    largest = plan[STRIP, n] - plan[STRIP, n - 1]
    spare = np.zeros(largest * LANES if stored < n else 0, np.float32)
    for done in range(rounds):
        if done:
            collect(plan, unary, incoming, fields, beliefs)
        for i in range(1 + part, n, parts):
            count, home, lane = plan[COUNT, i], plan[LINE, i], i % LANES
            strip = table[plan[STRIP, i] * LANES :] if i < stored else spare
            if first_round or i >= stored:
                _fill_strip(plan, i, vectors, diagonals, mixture, strip)
            for a in range(count):
                store(received, a * LANES, splat(0))
            for j in range(0, i, LANES):
                live = min(LANES, i - j)
                line, lines = plan[LINE, j], plan[COUNT, j + live - 1]
                mail, sent = plan[INBOX, i] + j // LANES * count, plan[OUTBOX, i] + line
                for a in range(count):
                    value = splat(field[home + a, lane])
                    if cavity:
                        value -= log(load(inbox, (mail + a) * LANES))
                    store(own, a * LANES, value)
                for b in range(lines):
                    value = load(field, (line + b) * LANES)
                    if cavity:
                        value -= log(load(outbox, (sent + b) * LANES))
                    store(theirs, b * LANES, value)
                _maximise(strip, line * count, count, lines, own, theirs, x, y)
                for b in range(lines):
                    store(y, b * LANES, load(y, b * LANES) + load(padding, (line + b) * LANES))
                send(x, count, damping, inbox, mail, live, received, wide(0))
                send(y, lines, damping, outbox, sent, live, sums, line)
            for a in range(count):
                sums[home + a, lane] += total(load(received, a * LANES))


@kernel("f4[:, ::1](i8[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1])")
def own_pairs(plan: Plan, vectors: Floats, diagonals: Floats, mixture: Floats) -> Floats:
    """The pair scores of each slot with the candidates of its own node: [s, widest]."""
    n, width, zero = plan.shape[1] - 1, vectors.shape[1], wide(0)
    widest = plan[COUNT, n - 1]
    rows, folded = scratch(widest, width), scratch(1 + zero, width)
    pairs = np.empty((widest, COLUMNS), np.float32)
    out = np.empty((plan[SLOT, n], widest), np.float32)
    for i in range(n):
        first, end = plan[SLOT, i], plan[SLOT, i + 1] - 1
        fold(mixture, i, i, diagonals, folded)
        for a in range(plan[COUNT, i]):
            scale_row(vectors, first + a, folded, zero, rows, a)
        for b in range(first, end + 1, COLUMNS):
            picks = (b, min(b + 1, end), min(b + 2, end), min(b + 3, end))
            products(rows, zero, plan[COUNT, i], vectors, picks, pairs)
            for q in range(COLUMNS):
                for a in range(plan[COUNT, i]):
                    out[picks[q], a] = pairs[a, q]
    return out


@kernel("void(i8[:, ::1], f4[:, ::1], f4[::1], f4, f4[::1])")
def echo(plan: Plan, pairs: Floats, beliefs: Floats, damping: float, echoes: Floats) -> None:
    """Update the message [s] that each node sends to itself. `beliefs` includes the last one."""
    x = np.empty(pairs.shape[1], np.float32)
    for i in range(plan.shape[1] - 1):
        first, count = plan[SLOT, i], plan[COUNT, i]
        x[:] = ABSENT
        for b in range(first, first + count):
            field = beliefs[b] - np.log(echoes[b])
            for a in range(count):
                x[a] = max(x[a], pairs[b, a] + field)
        top, mass = np.float32(ABSENT), np.float32(0)
        for a in range(count):
            top = max(top, x[a])
        for a in range(count):
            x[a] = np.exp(max(x[a] - top, np.float32(EXP_FLOOR)))
            mass += x[a]
        for a in range(count):
            echoes[first + a] = damping * x[a] / mass + (1 - damping) * echoes[first + a]
