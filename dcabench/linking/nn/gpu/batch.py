"""A batch of concatenated pieces, and its transfers to and from the device."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import Document
from dcabench.linking.features.ragged import Floats, Offsets, Ragged

_ALIGNMENT = 16  # bytes; Triton would compile a kernel again for a pointer that is aligned less
_TYPES = {"int32": torch.int32, "int64": torch.int64, "float32": torch.float32}
_TYPES_BY_DTYPE = {np.dtype(name): kind for name, kind in _TYPES.items()}

Rows = Mapping[str, int | slice]  # which rows of the features make up each term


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
