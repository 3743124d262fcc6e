"""What lives on the device: the model, which stays between calls, and a batch of pieces."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dcabench.core.interfaces import Model, Runtime
from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Offsets, Ragged
from dcabench.linking.nn.convolution import descriptions

_BATCH_BYTES = 2**30  # enough work to fill a large GPU
_SCRATCH_SHARE = 8
_ALIGNMENT = 16  # bytes; Triton would compile a kernel again for a pointer that is aligned less
_TYPES = {"int32": torch.int32, "int64": torch.int64, "float32": torch.float32}
_TYPES_BY_DTYPE = {np.dtype(name): kind for name, kind in _TYPES.items()}

Rows = Mapping[str, int | slice]  # which rows of the features make up each term


class Resident:
    """The weights and the knowledge base on the device, and the memory left for batches."""

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        self.settings, self.kb, self.width = model.settings, kb, kb.width
        self.device = torch.device(runtime.device)
        self.weights = {
            name: torch.as_tensor(np.array(value, order="C"), device=self.device)
            for name, value in model.weights.items()
        }
        # One table, so that a kernel can pick its part by an offset: the entities, the baselines'
        # extra entity, then the words.
        self.extra_row = len(kb.entity_vectors)
        self.word_row = self.extra_row + 1
        self.table = torch.zeros(self.word_row + len(kb.word_vectors), kb.width, device=self.device)
        self.words = self.table[self.word_row :]
        self.table[: self.extra_row] = torch.as_tensor(kb.entity_vectors)
        self.table[self.extra_row] = self.weights.get("pad_entity_vector", 0)
        self.words.copy_(torch.as_tensor(kb.word_vectors))
        if "conv_w" in self.weights:
            self.descriptions = torch.as_tensor(descriptions(kb).ids, device=self.device)
        self.hidden = len(self.weights.get("mlp_b1", ()))  # 0: the first feature is the score
        self.inputs = self.weights["mlp_w1"].shape[1] if self.hidden else 1
        self.scorer = self._packed_scorer()

        self.budget_bytes = runtime.memory_budget_bytes or self._spare_bytes()
        self.batch_bytes = min(self.budget_bytes, _BATCH_BYTES)
        self.scratch_bytes = self.batch_bytes // _SCRATCH_SHARE  # for a stage that works in parts

    def diagonals(self, *attentions: str) -> Tensor:
        """The selecting and the scoring diagonal of each: [attentions, 2, d]."""
        names = [f"w_{name}_{use}" for name in attentions for use in ("select", "score")]
        return torch.stack([self.weights[name] for name in names]).view(-1, 2, self.width)

    def _packed_scorer(self) -> Tensor:
        """Rows of `hidden` numbers: the first layer by input, its bias, the second; its bias."""
        if not self.hidden:
            return torch.zeros(1, device=self.device)
        w = self.weights
        layers = [w["mlp_w1"].T, w["mlp_b1"], w["mlp_w2"], w["mlp_b2"]]
        return torch.cat([layer.flatten() for layer in layers])

    def _spare_bytes(self) -> int:
        if self.device.type != "cuda":
            return _BATCH_BYTES
        return max(1, torch.cuda.mem_get_info(self.table.device)[0] // 2)


def upload(device: torch.device, *arrays: NDArray[Any]) -> list[Tensor]:
    """Copy flat arrays in a single transfer, which the host does not wait for."""
    starts = [0]
    for array in arrays:
        starts.append(starts[-1] + _aligned(array.nbytes))
    staged = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    raw = staged.numpy()
    for start, array in zip(starts, arrays, strict=False):
        raw[start : start + array.nbytes].view(array.dtype)[:] = array
    sent = staged.to(device, non_blocking=True)
    return [
        sent[start : start + array.nbytes].view(_TYPES_BY_DTYPE[array.dtype])
        for start, array in zip(starts, arrays, strict=False)
    ]


def joined(lists: Sequence[Ragged]) -> Ragged:
    return Ragged.from_lengths(joined_lengths(lists), np.concatenate([one.ids for one in lists]))


def joined_lengths(lists: Sequence[Ragged]) -> Offsets:
    # The device idles until this is done, so avoid one array operation per piece.
    offsets = [one.offsets for one in lists]
    seams = np.cumsum([len(one) for one in offsets])[:-1] - 1
    ends = np.concatenate(offsets)
    real = np.ones(len(ends) - 1, bool)
    real[seams] = False
    return (ends[1:] - ends[:-1])[real]


def running_total(sizes: NDArray[np.integer]) -> Offsets:
    """Where each of these sizes starts, and then where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


class Batch:
    """The candidates of some pieces, and room for their features and answers.

    Features and scores have a spare slot after the last, where padded code writes its padding.
    """

    def __init__(self, pieces: Sequence[Document], features: int, device: torch.device) -> None:
        self.pieces, self.device = pieces, device
        self.lengths = np.array([piece.mentions for piece in pieces])  # [p], falling
        self.starts = running_total(self.lengths)  # [p + 1]: each piece's first mention
        self.candidates = joined([piece.candidates for piece in pieces])
        self.mentions, self.slots = int(self.starts[-1]), len(self.candidates.ids)
        priors = np.concatenate([piece.priors for piece in pieces])
        self.offsets, self.ids, self.priors = upload(device, *self.candidates, priors)
        self.stride = _aligned(4 * self.slots + 4) // 4
        self.features = torch.zeros(features, self.stride, device=device)
        self._answers = torch.empty(self.stride + self.mentions + 1, device=device)
        self.scores = self._answers[: self.stride]
        self.choices = self._answers[self.stride :].view(torch.int32)  # [n + 1]

    def put_log_priors(self, row: int) -> None:
        torch.log(self.priors, out=self.features[row, : self.slots])

    def predictions(self, rows: Rows) -> list[Prediction]:
        """The prediction for each piece. Only here does the host wait for the device."""
        scores = self._answers.cpu().numpy()
        choices = scores[self.stride :].view(np.int32)
        mentions, slots = self.starts.tolist(), self.candidates.offsets[self.starts].tolist()
        return [
            Prediction(choices[a:b], scores[c:d], _Terms(self.features, rows, slice(c, d)))
            for a, b, c, d in zip(mentions, mentions[1:], slots, slots[1:], strict=False)
        ]


class _Terms(Mapping[str, Floats]):
    """A prediction's intermediate terms, copied from the device only when asked for."""

    def __init__(self, features: Tensor, rows: Rows, slots: slice) -> None:
        self._features, self._rows, self._slots = features, rows, slots

    def __getitem__(self, name: str) -> Floats:
        return self._features[self._rows[name], self._slots].cpu().numpy().T

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
