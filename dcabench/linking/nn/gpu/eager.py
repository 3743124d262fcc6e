"""The shared stages in batched PyTorch. Only the CNN makes the host wait for the device."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dcabench.linking.features.documents import EncodedDocument
from dcabench.linking.features.ragged import Offsets, Ragged
from dcabench.linking.nn.attention import ABOVE_KTH, AVERAGE, TIE
from dcabench.linking.nn.convolution import SPAN, descriptions
from dcabench.linking.nn.encoder.head import queries
from dcabench.linking.nn.gpu.tensors import Batch, Resident, upload
from dcabench.linking.nn.reference import most_relevant, row_products

ABSENT = -1e30  # the logit of padding


def spread(starts: Tensor, ends: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The places from each start to its end [..., width], and which are real.

    Padding repeats the last place, or the one before an empty range, so it is safe to read.
    """
    places = starts[..., None] + torch.arange(width, device=starts.device)
    return places.minimum(ends[..., None] - 1).clamp_(min=0), places < ends[..., None]


def parts(count: int, each_bytes: int, room_bytes: int) -> Iterator[slice]:
    step = max(1, room_bytes // each_bytes)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def attend(
    candidates: Tensor,
    table: Tensor,
    ids: Tensor,
    present: Tensor,
    diagonals: Tensor,
    k: int,
    rule: int,
) -> Tensor:
    """Score candidates [n, c, d], padded with repeats, against the best of `ids` [n, l]."""
    items = functional.embedding(ids, table)  # [n, l, d]
    relevance = (items @ (candidates * diagonals[0]).mT).amax(dim=2)  # [n, l]
    places = most_relevant(relevance.masked_fill_(~present, ABSENT), ids, k)  # [n, k]
    logits = relevance.gather(1, places)
    kept = logits > ABSENT
    if rule == ABOVE_KTH and items.shape[1] >= k:
        kept = logits > logits.amin(dim=1, keepdim=True) + TIE
    shares = kept.float() if rule == AVERAGE else logits.masked_fill(~kept, ABSENT).softmax(1)
    weights = torch.zeros_like(relevance).scatter_(1, places, shares * kept)  # [n, l]
    if rule == ABOVE_KTH:
        weights = weights.where(kept.any(dim=1, keepdim=True), present.float())
    weights /= weights.sum(dim=1, keepdim=True).clamp_(min=0.5)  # 0 if there are no items
    pooled = weights[:, None] @ items  # [n, 1, d]
    return row_products(candidates, pooled * diagonals[1])


def local_attention(
    model: Resident, batch: Batch, context: Ragged, diagonals: Tensor, rule: int, out: Tensor
) -> None:
    """Write the local scores to `out` [s], which holds zeros."""
    if not len(context.ids):
        return
    offsets, words = upload(model.device, *context)
    counts, lengths = batch.candidates.lengths, context.lengths
    widest, longest = int(counts.max()), int(lengths.max())
    k = model.settings.context_top_k
    each = 4 * ((2 * widest + longest) * model.width + widest * longest)
    for some in parts(batch.mentions, each, model.scratch_bytes):
        slots, real = spread(batch.offsets[some], batch.offsets[1:][some], int(counts[some].max()))
        places, present = spread(offsets[some], offsets[1:][some], max(1, lengths[some].max()))
        candidates = functional.embedding(batch.ids[slots], model.table)  # [n, c, d]
        scores = attend(candidates, model.words, words[places], present, diagonals, k, rule)
        out[slots.masked_fill_(~real, batch.slots)] = scores


def convolution_scores(model: Resident, batch: Batch, context: Ragged, out: Tensor) -> None:
    """Write the cosine between each slot's context and its description to `out` [s].

    This is Berkeley-CNN. Its cost is one dense product, so it has no Triton form.
    """
    entities, which = np.unique(batch.candidates.ids, return_inverse=True)
    words, described, owners = upload(model.device, context.ids, which, batch.candidates.owners())
    offsets = descriptions(model.kb).offsets
    mentions = _convolve(model, words, context.offsets[:-1], context.offsets[1:])
    candidates = _convolve(model, model.descriptions, offsets[entities], offsets[entities + 1])
    for some in parts(batch.slots, 12 * mentions.shape[1], model.scratch_bytes):
        torch.sum(mentions[owners[some]] * candidates[described[some]], dim=1, out=out[some])


def _convolve(model: Resident, ids: Tensor, starts: Offsets, ends: Offsets) -> Tensor:
    """The unit-length code of each text `ids[start:end]`: [texts, filters]."""
    filters = model.weights["conv_w"].permute(2, 1, 0)  # [span, d, filters]
    codes = filters.new_empty(len(starts), filters.shape[2])
    order = np.argsort(starts - ends, kind="stable")  # longest first, so a part has little padding
    lengths = (ends - starts)[order].clip(SPAN)
    places, first, last = upload(model.device, order, starts[order], ends[order])
    token_bytes, at = 4 * (model.width + (SPAN + 2) * filters.shape[2]), 0
    while at < len(order):
        longest = int(lengths[at])
        some = slice(at, at + max(1, 4 * model.scratch_bytes // (longest * token_bytes)))
        tokens, real = spread(first[some], last[some], longest)  # [texts, l]
        tokens = ids[tokens] * real if len(ids) else tokens  # word 0 fills up a short text
        words, tokens = torch.unique(tokens, return_inverse=True)  # waits for the device
        responses = functional.embedding(words, model.words) @ filters  # [span, words, filters]
        windows = longest - SPAN + 1
        sums = functional.embedding(tokens[:, :windows], responses[0])  # [texts, windows, filters]
        for shift in range(1, SPAN):
            sums += functional.embedding(tokens[:, shift : shift + windows], responses[shift])
        sums[:, 1:].masked_fill_(~real[:, SPAN:, None], -torch.inf)
        codes[places[some]] = sums.amax(dim=1)
        at = some.stop
    return functional.normalize(codes + model.weights["conv_b"], eps=1e-8)


def encoder_scores(model: Resident, batch: Batch, out: Tensor) -> None:
    """Write the encoder's local scores to `out` [s]."""
    encoded = [piece for piece in batch.pieces if isinstance(piece, EncodedDocument)]
    tables = {id(one.table): one.table for one in encoded}  # a document's pieces share one
    starts = dict(zip(tables, accumulate(map(len, tables.values()), initial=0), strict=False))
    table, views, rows, owners = upload(
        model.device,
        np.concatenate(list(tables.values())).ravel(),
        np.concatenate([one.views for one in encoded]).ravel(),
        np.concatenate([one.rows + starts[id(one.table)] for one in encoded]),
        batch.candidates.owners(),
    )
    asked = queries(model.weights, views.view(batch.mentions, -1))  # [n, e]
    table = table.view(-1, asked.shape[1])  # [k, e]
    for some in parts(batch.slots, 12 * asked.shape[1], model.scratch_bytes):
        out[some] = (table[rows[some]] * asked[owners[some]]).sum(dim=1)


def two_layers(model: Resident, features: Tensor) -> Tensor:
    """The two-layer scorer: [..., f] -> [...]."""
    w = model.weights
    hidden = functional.linear(features, w["mlp_w1"], w["mlp_b1"]).relu_()
    return hidden.mul_(w["mlp_w2"]).sum(dim=-1) + w["mlp_b2"]  # `row_products`, in place


def score(model: Resident, batch: Batch, bias: Tensor | None) -> None:
    scores = batch.scores[: batch.slots]
    if model.hidden:
        for some in parts(batch.slots, 4 * model.hidden, model.scratch_bytes):
            scores[some] = two_layers(model, batch.features[: model.inputs, some].T)
    else:
        scores.copy_(batch.features[0, : batch.slots])
    ranked, widest = scores if bias is None else scores + bias, int(batch.candidates.lengths.max())
    for some in parts(batch.mentions, 32 * widest, model.scratch_bytes):
        slots = spread(batch.offsets[some], batch.offsets[1:][some], widest)[0]
        batch.choices[some] = ranked[slots].argmax(dim=1)  # in a tie the first wins, not padding


def affinity(model: Resident, candidates: Ragged, words: Ragged) -> Tensor:
    """Dot product of each candidate with its mention's summed context words: [s]."""
    arrays = (candidates.ids, candidates.owners(), words.ids, words.owners())
    entities, slot_owners, ids, word_owners = upload(model.device, *arrays)
    sums = model.table.new_zeros(len(candidates.lengths), model.width, dtype=torch.float64)
    for some in parts(len(ids), 12 * model.width, model.scratch_bytes):
        sums.index_add_(0, word_owners[some], model.words[ids[some]].double())
    fit = model.table.new_empty(len(entities))
    for some in parts(len(entities), 20 * model.width, model.scratch_bytes):
        fit[some] = (sums[slot_owners[some]] * model.table[entities[some]]).sum(dim=1)
    return fit
