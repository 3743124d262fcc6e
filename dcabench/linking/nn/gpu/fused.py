# mypy: disallow-untyped-decorators=False
"""The shared stages in Triton: one program for each mention.

No kernel is specialised on a size that depends on a document, so a backend's first call compiles
all that its later calls need. The threads of a program pass values to each other through global
memory, so every such write is followed by a barrier.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dcabench.linking.features.ragged import Ragged
from dcabench.linking.nn import attention
from dcabench.linking.nn.gpu.tensors import Batch, Resident, upload

LANES = tl.constexpr(16)  # candidates in one `tl.dot`, and its depth
GROUP = tl.constexpr(48)  # candidates that share one reading of the other vectors
_WORDS = tl.constexpr(128)  # of a context at a time
_AVERAGE, _ABOVE_KTH = tl.constexpr(attention.AVERAGE), tl.constexpr(attention.ABOVE_KTH)
_TIE, _PER_ID = tl.constexpr(attention.TIE), tl.constexpr(attention.PER_ID)
_NO_KEY = tl.constexpr(-(2**31) + 1)  # below the key of every number
_SCORED, _UNITS = tl.constexpr(64), tl.constexpr(32)  # the scorer's tile


def pooling_tile(width: int, numbers: int) -> dict[str, int]:
    """The shape in which `put_attention` reads about that many numbers of whole vectors."""
    dims = triton.next_power_of_2(width)
    return {"DIMS": dims, "ROWS": min(max(numbers // dims, 1), 64)}


def local_attention(
    model: Resident, batch: Batch, context: Ragged, diagonals: Tensor, rule: int, out: Tensor
) -> None:
    offsets, words = upload(model.device, *context)
    relevance, chosen = torch.empty_like(words, dtype=torch.float32), torch.empty_like(words)
    _local_attention[(batch.mentions,)](
        *(model.table, batch.offsets, batch.ids, model.words, offsets, words),
        *(diagonals, model.settings.context_top_k, relevance, chosen, out),
        RULE=rule,
        WIDTH=model.width,
        **pooling_tile(model.width, 4096),
        num_stages=2,
    )


def score(model: Resident, batch: Batch, bias: Tensor | None) -> None:
    _score[(batch.mentions,)](
        *(batch.offsets, batch.features, batch.stride, model.scorer),
        *(batch.scores if bias is None else bias, int(bias is not None)),
        *(batch.scores, batch.choices),
        INPUTS=model.inputs,
        HIDDEN=model.hidden,
    )


@triton.jit
def extent(offsets: tl.tensor, index: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Where a list starts, and its length."""
    start = tl.load(offsets + index)
    return start, (tl.load(offsets + index + 1) - start).to(tl.int32)


@triton.jit(do_not_specialize=["k"])
def _local_attention(
    entities: tl.tensor,
    slots: tl.tensor,
    ids: tl.tensor,
    vectors: tl.tensor,
    offsets: tl.tensor,
    words: tl.tensor,
    diagonals: tl.tensor,
    k: tl.tensor,
    relevance: tl.tensor,
    chosen: tl.tensor,
    out: tl.tensor,
    RULE: tl.constexpr,
    WIDTH: tl.constexpr,
    DIMS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    slot, count = extent(slots, tl.program_id(0))
    word, size = extent(offsets, tl.program_id(0))
    ids, words, relevance = ids + slot, words + word, relevance + word
    for at in range(0, size, _WORDS):
        put_relevance(
            vectors, words + at, size - at, entities, ids, count, diagonals, relevance + at,
            WIDTH, _WORDS,
        )  # fmt: skip
    tl.debug_barrier()
    put_attention(
        vectors, words, size, relevance, chosen + word, k, entities, ids, count, diagonals + WIDTH,
        out + slot, RULE, WIDTH, DIMS, _WORDS, ROWS,
    )  # fmt: skip


@triton.jit(do_not_specialize=["stride", "biased"])
def _score(
    slots: tl.tensor,
    features: tl.tensor,
    stride: tl.tensor,
    scorer: tl.tensor,
    bias: tl.tensor,
    biased: tl.tensor,
    scores: tl.tensor,
    choices: tl.tensor,
    INPUTS: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> None:
    slot, count = extent(slots, tl.program_id(0))
    choice = put_scores(
        features + slot, stride, count, scorer, bias + slot, biased, scores + slot, INPUTS, HIDDEN
    )
    tl.store(choices + tl.program_id(0), choice)


# Attention and the scorer for one mention, which DCA's kernels call too


@triton.jit
def put_relevance(
    vectors: tl.tensor,
    items: tl.tensor,
    size: tl.tensor,
    entities: tl.tensor,
    ids: tl.tensor,
    count: tl.tensor,
    select: tl.tensor,
    out: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """For the first ROWS of `size` items, the largest product with any of `count` candidates."""
    places = tl.arange(0, ROWS)
    members = tl.load(items + places, places < size, 0)
    rows = vectors + members.to(tl.int64) * WIDTH
    best = tl.full((ROWS,), float("-inf"), tl.float32)
    for first in range(0, count, GROUP):
        a, b, c = products(rows, entities, ids + first, count - first, select, None, WIDTH, 0)
        best = tl.maximum(best, tl.max(tl.maximum(tl.maximum(a, b), c), 1))
    tl.store(out + places, best + members.to(tl.float32) * _PER_ID, places < size)


@triton.jit
def put_attention(
    vectors: tl.tensor,
    items: tl.tensor,
    size: tl.tensor,
    relevance: tl.tensor,
    chosen: tl.tensor,
    k: tl.tensor,
    entities: tl.tensor,
    ids: tl.tensor,
    count: tl.tensor,
    diagonal: tl.tensor,
    out: tl.tensor,
    RULE: tl.constexpr,
    WIDTH: tl.constexpr,
    DIMS: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Score the candidates against the best k items. `chosen` [size] is scratch space."""
    kept, top, flat = _choose(relevance, items, size, k, chosen, RULE, BLOCK)
    tl.debug_barrier()
    lanes, dims = tl.arange(0, ROWS), tl.arange(0, DIMS)[None, :]
    sums, totals = tl.full((ROWS, DIMS), 0, tl.float32), tl.full((ROWS,), 0, tl.float32)
    for start in range(0, kept, ROWS):
        real = start + lanes < kept
        places = tl.load(chosen + start + lanes, real, 0)
        weights = tl.exp(tl.load(relevance + places) - top)
        weights = tl.where(real, tl.where(flat, 1.0, weights), 0.0)
        rows = vectors + tl.load(items + places).to(tl.int64) * WIDTH
        sums += weights[:, None] * tl.load(rows[:, None] + dims, dims < WIDTH, 0)
        totals += weights
    total = tl.maximum(tl.sum(totals), 0.5)  # the best item weighs 1, if there is one
    pooled = tl.sum(sums, 0)[None, :] / total * tl.load(diagonal + dims, dims < WIDTH, 0)
    for start in range(0, count, ROWS):
        slots = start + lanes
        rows = entities + tl.load(ids + slots, slots < count, 0).to(tl.int64) * WIDTH
        scores = tl.sum(tl.load(rows[:, None] + dims, dims < WIDTH, 0) * pooled, 1)
        tl.store(out + slots, scores, slots < count)


@triton.jit
def _choose(
    values: tl.tensor,
    items: tl.tensor,
    size: tl.tensor,
    k: tl.tensor,
    chosen: tl.tensor,
    RULE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """List the places that RULE keeps. Returns how many, the top value, and if all weigh alike.

    It bisects for the k-th largest value, on integers that sort as the values do.
    """
    lanes = tl.arange(0, BLOCK)
    head = _keys(values, lanes, size)  # the first block stays in registers
    tops = head
    for start in range(BLOCK, size, BLOCK):
        tops = tl.maximum(tops, _keys(values, start + lanes, size))
    top = tl.max(tops)
    low, high, reaching = tl.full((), _NO_KEY + 1, tl.int32), top, size
    enough = k - 1 if RULE == _ABOVE_KTH else k  # that rule needs the value, not just the cut
    while (low < high) & (reaching > enough):
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        counts = (head >= middle).to(tl.int32)
        for start in range(BLOCK, size, BLOCK):
            counts += (_keys(values, start + lanes, size) >= middle).to(tl.int32)
        found = tl.sum(counts)
        low, high = tl.where(found >= k, middle, low), tl.where(found >= k, high, middle - 1)
        reaching = tl.where(found >= k, found, reaching)
    surplus, flat = tl.maximum(reaching - k, 0), tl.full((), RULE == _AVERAGE, tl.int1)
    if RULE == _ABOVE_KTH:
        kth = _flip(tl.where(size >= k, low, 0)).to(tl.float32, bitcast=True)
        above = _flip((kth + _TIE).to(tl.int32, bitcast=True)) + 1
        flat = (size >= k) & (top < above)
        low, surplus = tl.where((size >= k) & (top >= above), above, _NO_KEY + 1), surplus * 0
    # Drop the `surplus` ties with the highest ids: all above `last`, and some of its `copies`.
    last, copies = tl.full((), 2**31 - 1, tl.int32), surplus * 0
    if RULE != _ABOVE_KTH:  # it has no surplus, and Triton 3.6 fails on a loop that is dead
        while (surplus > copies) & (last >= 0):
            surplus -= copies
            highest = lanes * 0 - 1
            for start in range(0, size, BLOCK):
                tied = _tied_ids(values, items, start + lanes, size, low)
                highest = tl.maximum(highest, tl.where(tied < last, tied, -1))
            last, copies = tl.max(highest), copies * 0
            for start in range(0, size, BLOCK):
                tied = _tied_ids(values, items, start + lanes, size, low)
                copies += tl.sum((tied == last).to(tl.int32))
    kept = size * 0
    for start in range(0, size, BLOCK):
        keys = _keys(values, start + lanes, size)
        tied = _tied_ids(values, items, start + lanes, size, low)
        ties = (tied == last).to(tl.int32)
        wins = (tied < last) | ((tied == last) & (tl.cumsum(ties, 0) > surplus))
        keep = (keys > low) | ((keys == low) & wins)
        tl.store(chosen + kept + tl.cumsum(keep.to(tl.int32), 0) - 1, start + lanes, keep)
        kept += tl.sum(keep.to(tl.int32))
        surplus -= tl.sum(ties)
    return kept, _flip(top).to(tl.float32, bitcast=True), flat


@triton.jit
def _tied_ids(
    values: tl.tensor, items: tl.tensor, places: tl.tensor, size: tl.tensor, key: tl.tensor
) -> tl.tensor:
    """The ids of the items whose value has this key, and -1 for the others."""
    return tl.load(items + places, _keys(values, places, size) == key, -1).to(tl.int32)


@triton.jit
def _keys(values: tl.tensor, places: tl.tensor, size: tl.tensor) -> tl.tensor:
    bits = tl.load(values + places, places < size, 0).to(tl.int32, bitcast=True)
    return tl.where(places < size, _flip(bits), _NO_KEY)


@triton.jit
def _flip(bits: tl.tensor) -> tl.tensor:
    """Map a float's bits to an integer key that sorts as the float does, or back."""
    return tl.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


@triton.jit
def put_scores(
    features: tl.tensor,
    stride: tl.tensor,
    count: tl.tensor,
    scorer: tl.tensor,
    bias: tl.tensor,
    biased: tl.tensor,
    out: tl.tensor,
    INPUTS: tl.constexpr,
    HIDDEN: tl.constexpr,
) -> tl.tensor:
    """Score `count` candidates, and return the best one after adding `bias` if `biased` is 1."""
    lanes = tl.arange(0, _SCORED)
    best, places = tl.full((_SCORED,), float("-inf"), tl.float32), lanes * 0
    for first in range(0, count, _SCORED):
        slots = first + lanes
        real = slots < count
        if HIDDEN == 0:
            scores = tl.load(features + slots, real, 0)
        else:
            sums = tl.full((_SCORED, _UNITS), 0, tl.float32)
            for start in range(0, HIDDEN, _UNITS):
                units = start + tl.arange(0, _UNITS)[None, :]
                hidden = tl.load(scorer + INPUTS * HIDDEN + units, units < HIDDEN, 0)
                for f in tl.static_range(INPUTS):
                    inputs = tl.load(features + f * stride.to(tl.int64) + slots, real, 0)[:, None]
                    hidden += inputs * tl.load(scorer + f * HIDDEN + units, units < HIDDEN, 0)
                second = tl.load(scorer + (INPUTS + 1) * HIDDEN + units, units < HIDDEN, 0)
                sums += tl.maximum(hidden, 0.0, propagate_nan=tl.PropagateNan.ALL) * second
            scores = tl.sum(sums, 1) + tl.load(scorer + (INPUTS + 2) * HIDDEN)
        tl.store(out + slots, scores, real)
        scores += tl.load(bias + slots, slots < count * biased, 0)
        better = real & (scores > best)
        best, places = tl.where(better, scores, best), tl.where(better, slots, places)
    return tl.min(tl.where(best == tl.max(best), places, count - 1))


# The product behind attention and the baselines' pair table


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
