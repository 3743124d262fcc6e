# mypy: disallow-untyped-decorators=False
"""The shared stages in Triton: one program for each mention.

No kernel is specialised on a size that depends on a document, so a backend's first call compiles
all that its later calls need.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dcabench.linking.features.ragged import Ragged
from dcabench.linking.nn.gpu.batch import Batch, upload
from dcabench.linking.nn.gpu.resident import Resident
from dcabench.linking.nn.gpu.triton_attention import put_attention, put_relevance, put_scores

_WORDS = tl.constexpr(128)  # of a context at a time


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
