"""Compiled max-product that computes only the pair scores which can change a message.

A message is x(a) = max_b (pair(a, b) + field(b)). Let b* be the sender's best candidate. By
Cauchy-Schwarz, pair(a, b) - pair(a, b*) is at most |e_a| |w * (e_b - e_b*)|, the *reach* of b.
A candidate that trails b* by more than its reach wins no maximum, so leaving it out changes
nothing. The others form the round's *shortlist*, and only they get a *row* of the pair table.

A row holds one candidate's scores against all *receivers*, as [lines, lanes]; see `kernels`.
Each node is a receiver. But in Deep-ED a message depends only on its receiver's candidates, so
nodes with the same list are one receiver, and share their rows too.
"""

import numpy as np

from dcabench.kernels.jit import helper, kernel, uncounted, wide
from dcabench.kernels.products import COLUMNS, chunk, products, scale_row, scratch
from dcabench.kernels.simd import LANES, load, log, maximum, splat, store, total
from dcabench.linking.features.ragged import Floats, Ids, Offsets
from dcabench_baselines.lbp.kernels import ABSENT, COUNT, LINE, SLOT, Plan, fold, make_plan, send

# Rows of the index [4, s]. For each slot: its node, the same slot of the first node with its
# list, its place within a row, and its row if it has one.
NODE, TWIN, PLACE, ROW = range(4)
Index = Offsets
_NO_ROW, _WANTED = -1, -2


@uncounted
def _same_list(plan: Plan, ids: Ids, i: int, j: int) -> bool:
    if plan[COUNT, i] != plan[COUNT, j]:
        return False
    a = 0
    while a < plan[COUNT, i] and ids[plan[SLOT, i] + a] == ids[plan[SLOT, j] + a]:
        a += 1
    return bool(a == plan[COUNT, i])


@kernel("Tuple((i8[:, ::1], i8[::1], i8[:, ::1], f4[::1]))(i8[:, ::1], i4[::1])")
def find_receivers(plan: Plan, ids: Ids) -> tuple[Plan, Offsets, Index, Floats]:
    """Return the receivers' plan, each one's first node, the index, and a padding mask.

    Nodes with the same entities in `ids` [s] are one receiver. With no `ids`, none are.
    """
    n, found = plan.shape[1] - 1, 0
    firsts, counts, receiver = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    for j in range(n):
        i = 0 if len(ids) else found
        while i < found and not _same_list(plan, ids, firsts[i], j):
            i += 1
        if i == found:
            firsts[i], counts[i] = j, plan[COUNT, j]
            found += 1
        receiver[j] = i
    receivers, index = make_plan(counts[:found]), np.empty((4, plan[SLOT, n]), np.int64)
    padding = np.full(receivers[LINE, found] * LANES, ABSENT, np.float32)
    for j in range(n):
        i = receiver[j]
        for a in range(plan[COUNT, j]):
            slot, place = plan[SLOT, j] + a, (receivers[LINE, i] + a) * LANES + i % LANES
            index[NODE, slot], index[TWIN, slot] = j, plan[SLOT, firsts[i]] + a
            index[PLACE, slot], index[ROW, slot], padding[place] = place, _NO_ROW, 0
    return receivers, firsts[:found], index, padding


@uncounted
def _measure_reach(
    plan: Plan, j: int, best: int, vectors: Floats, envelope: Floats, reach: Floats
) -> None:
    for slot in range(plan[SLOT, j], plan[SLOT, j + 1]):
        squares = splat(0)
        for k in range(0, envelope.shape[1], LANES):
            gap = (chunk(vectors, slot, k) - chunk(vectors, best, k)) * load(envelope, k)
            squares += gap * gap
        reach[slot] = np.sqrt(total(squares))


@helper
def _extremes(messages: Floats) -> Floats:
    """Over all senders, the highest message at each place, and minus the lowest: [2, places]."""
    size = messages.shape[1]
    out = np.empty((2, size), np.float32)
    out[:] = ABSENT
    for j in range(0, len(messages), 2):  # two at a time; the last may repeat
        other = min(j + 1, len(messages) - 1)
        for at in range(0, size, LANES):
            one, two = load(messages, j * size + at), load(messages, other * size + at)
            store(out, at, maximum(load(out, at), maximum(one, two)))
            negated = maximum(splat(0) - one, splat(0) - two)
            store(out, size + at, maximum(load(out, size + at), negated))
    return out


@kernel(
    "Tuple((i8[::1], i8[::1], i8[::1]))(i8[:, ::1], i8[:, ::1], f4[:, ::1], f4[:, :, ::1],"
    " f4[:, ::1], f4[::1], f4[:, ::1], i8[::1], f4[::1], i8)"
)
def shortlist(
    plan: Plan,
    index: Index,
    vectors: Floats,
    peaks: Floats,
    magnitudes: Floats,
    beliefs: Floats,
    returning: Floats,
    anchors: Offsets,
    reach: Floats,
    rows: int,
) -> tuple[Offsets, Offsets, Offsets]:
    """Each node's shortlist, as offsets and slots, and the slots that get rows from `rows` on.

    `peaks[0, j] @ magnitudes` bounds node j's diagonals, times the longest vector's length.
    `reach` [s] is kept between rounds, and measured from the slots in `anchors` [n]. `returning`
    has the messages if each is left out of the reply to it, and is otherwise empty.
    """
    n, size = plan.shape[1] - 1, len(beliefs)
    starts, listed, count = np.zeros(n + 1, np.int64), np.empty(size, np.int64), 0
    envelope, extremes = scratch(wide(1), vectors.shape[1]), _extremes(returning)
    for j in range(n):
        best = plan[SLOT, j]
        for slot in range(best, plan[SLOT, j + 1]):
            best = slot if beliefs[slot] > beliefs[best] else best
        if anchors[j] != best:
            anchors[j] = best
            fold(peaks, wide(0), j, magnitudes, envelope)
            _measure_reach(plan, j, best, vectors, envelope, reach)
        for slot in range(plan[SLOT, j], plan[SLOT, j + 1]):
            lead = beliefs[best] - beliefs[slot]
            if len(returning):  # bound the lead lost by leaving one message out: log(x) <= x - 1
                lead -= extremes[0, index[PLACE, best]] / -extremes[1, index[PLACE, slot]] - 1
            if not lead > reach[slot]:  # a NaN stays on the shortlist
                listed[count] = slot
                count += 1
                if index[ROW, index[TWIN, slot]] == _NO_ROW:
                    index[ROW, index[TWIN, slot]] = _WANTED
        starts[j + 1] = count
    new, added = np.empty(count, np.int64), 0
    for slot in range(size):
        if index[ROW, slot] == _WANTED:
            index[ROW, slot], new[added] = rows + added, slot
            added += 1
    return starts, listed[:count], new[:added]


@kernel(
    "void(i8, i8, i8[:, ::1], i8[::1], i8[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1], i8[::1],"
    " f4[:, ::1])"
)
def fill_rows(
    part: int,
    parts: int,
    plan: Plan,
    firsts: Offsets,
    index: Index,
    vectors: Floats,
    diagonals: Floats,
    mixture: Floats,
    new: Offsets,
    table: Floats,
) -> None:
    """Compute the table's last rows, for the sorted slots `new`, at every `parts`-th receiver.

    Two new rows have one score in common, which the later of their nodes computes for both.
    """
    widest, width, zero = plan[COUNT, -2], vectors.shape[1], wide(0)
    own, scaled = scratch(widest, width), scratch(wide(COLUMNS), width)
    folded, pairs = scratch(wide(1), width), np.empty((widest, COLUMNS), np.float32)
    places, mirrors = np.empty(widest, np.uint64), np.empty(widest, np.uint64)
    mixed, old = len(mixture) > 0, len(table) - len(new)
    common = np.ones_like(diagonals) if mixed else diagonals  # a mixture scales the senders
    for i in firsts[part::parts]:
        count = plan[COUNT, i]
        plain, back = 0, count  # candidates with a new row go to the back
        for slot in range(plan[SLOT, i], plan[SLOT, i + 1]):
            if index[ROW, slot] < old:
                a, plain = plain, plain + 1
            else:
                a = back = back - 1
            places[a], mirrors[a] = index[PLACE, slot], index[ROW, slot]
            scale_row(vectors, slot, common, zero, own, a)
        j = -1
        for first in range(0, len(new), COLUMNS):
            last = min(COLUMNS, len(new) - first) - 1
            height = count if index[NODE, new[first]] <= i else plain
            if not height:
                break
            picks = (zero, min(1, last), min(2, last), last)
            if mixed:
                for q in range(last + 1):
                    if j != index[NODE, new[first + q]]:
                        j = index[NODE, new[first + q]]
                        fold(mixture, i, j, diagonals, folded)
                    scale_row(vectors, new[first + q], folded, zero, scaled, q)
                products(own, zero, height, scaled, picks, pairs)
            else:
                slots = (
                    new[first],
                    new[first + picks[1]],
                    new[first + picks[2]],
                    new[first + last],
                )
                products(own, zero, height, vectors, slots, pairs)
            for q in range(last + 1):
                row, slot = np.uint64(old + first + q), new[first + q]
                for r in range(np.uint64(plain)):
                    table[row, places[r]] = pairs[r, q]
                if index[NODE, slot] <= i:
                    place = np.uint64(index[PLACE, slot])
                    for r in range(np.uint64(plain), np.uint64(count)):
                        table[row, places[r]] = table[mirrors[r], place] = pairs[r, q]


@kernel("f4[:, ::1](i8[:, ::1], i8[::1], f4[::1], f4[:, ::1], i8)")
def fields_of(
    index: Index, listed: Offsets, beliefs: Floats, returning: Floats, receivers: int
) -> Floats:
    """Each listed slot's belief, less the message that each receiver sent it, if any."""
    fields = scratch(len(listed), receivers)
    size = fields.shape[1]
    for entry, slot in enumerate(listed):
        place = np.uint64(index[PLACE, slot])
        for i in range(size):
            fields[entry, i] = returning[i, place] if i < len(returning) else 1
        for at in range(entry * size, (entry + 1) * size, LANES):
            store(fields, at, splat(beliefs[slot]) - log(load(fields, at)))
    return fields


@kernel(
    "void(i8, i8, i8[:, ::1], i8[:, ::1], f4[::1], f4[:, ::1], i8[::1], i8[::1], f4[:, ::1], f4,"
    " f4[:, ::1], f4[:, :, ::1])"
)
def broadcast(
    part: int,
    parts: int,
    receivers: Plan,
    index: Index,
    padding: Floats,
    table: Floats,
    starts: Offsets,
    listed: Offsets,
    fields: Floats,
    damping: float,
    messages: Floats,
    incoming: Floats,
) -> None:
    """Update the `messages` [n, places], stored as probabilities, of every `parts`-th sender.

    Their logs are added to `incoming[part]` [lines, lanes].
    """
    count, size, sums = receivers.shape[1] - 1, len(padding), incoming[part]
    x = scratch(receivers[COUNT, count - 1], wide(LANES))
    for j in range(part, len(messages), parts):
        box, end = messages[j], starts[j + 1] - 1
        for i in range(0, count, LANES):
            line, lines = receivers[LINE, i], receivers[COUNT, min(i + LANES, count) - 1]
            for a in range(lines):
                store(x, a * LANES, splat(ABSENT))
            for b in range(starts[j], end + 1, 2):  # two rows at a time; the last may repeat
                c = min(b + 1, end)
                row_b = index[ROW, index[TWIN, listed[b]]] * size + line * LANES
                row_c = index[ROW, index[TWIN, listed[c]]] * size + line * LANES
                field_b = load(fields, b * fields.shape[1] + i)
                field_c = load(fields, c * fields.shape[1] + i)
                for at in range(0, lines * LANES, LANES):
                    pair_b, pair_c = load(table, row_b + at), load(table, row_c + at)
                    store(x, at, maximum(load(x, at), maximum(pair_b + field_b, pair_c + field_c)))
            for a in range(lines):
                store(x, a * LANES, load(x, a * LANES) + load(padding, (line + a) * LANES))
            send(x, lines, damping, box, line, wide(LANES), sums, line)


@kernel("void(i8[:, ::1], i8[:, ::1], f4[::1], f4[:, ::1], f4[:, :, ::1], f4[::1])")
def collect(
    plan: Plan, index: Index, unary: Floats, messages: Floats, incoming: Floats, beliefs: Floats
) -> None:
    """Sum the messages from other nodes into log beliefs [s], with each node's best at 0."""
    for j in range(len(messages)):
        top, unit = np.float32(ABSENT), np.float32(1) / messages[j, index[PLACE, plan[SLOT, j]]]
        for slot in range(plan[SLOT, j], plan[SLOT, j + 1]):
            place = index[PLACE, slot]
            heard = -np.log(messages[j, place] * unit)
            for part in range(len(incoming)):
                heard += incoming[part, place // LANES, place % LANES]
            beliefs[slot] = heard + unary[slot]
            top = max(top, beliefs[slot])
        for slot in range(plan[SLOT, j], plan[SLOT, j + 1]):
            beliefs[slot] -= top
    incoming[:] = 0
