"""Berkeley-CNN for a batch. Its cost is one dense product, so it has no Triton form."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dcabench.linking.features.ragged import Offsets, Ragged
from dcabench.linking.nn.convolution import SPAN, descriptions
from dcabench.linking.nn.gpu.batch import Batch, upload
from dcabench.linking.nn.gpu.eager import parts, spread
from dcabench.linking.nn.gpu.resident import Resident


def convolution_scores(model: Resident, batch: Batch, context: Ragged, out: Tensor) -> None:
    """Write the cosine between each slot's context and its description to `out` [s]."""
    entities, which = np.unique(batch.candidates.ids, return_inverse=True)
    words, described, owners = upload(model.device, context.ids, which, batch.candidates.owners())
    offsets = descriptions(model.kb).offsets
    mentions = _encode(model, words, context.offsets[:-1], context.offsets[1:])
    candidates = _encode(model, model.descriptions, offsets[entities], offsets[entities + 1])
    for some in parts(batch.slots, 12 * mentions.shape[1], model.scratch_bytes):
        torch.sum(mentions[owners[some]] * candidates[described[some]], dim=1, out=out[some])


def _encode(model: Resident, ids: Tensor, starts: Offsets, ends: Offsets) -> Tensor:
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
