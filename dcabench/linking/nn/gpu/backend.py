"""The base class of the tuned GPU linkers: forming batches, and the stages that they share."""

import importlib.util
import os
import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.linking.backend import LinkerBackend, Prediction, assemble
from dcabench.linking.features.documents import Document, EncodedDocument, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ragged
from dcabench.linking.nn.attention import TOP_K
from dcabench.linking.nn.gpu import eager
from dcabench.linking.nn.gpu.tensors import Batch, Resident, Rows, joined, joined_lengths, upload
from dcabench.linking.nn.reference import reserve_blas_workspace

Sizes = NDArray[np.int64] | int
_OLDEST_FOR_TRITON = (8, 0)  # compute capability
_SHORT = 8  # mentions; shorter pieces are not worth a bucket of their own
_BYTES_PER_ID = 64  # a generous bound per candidate or context word


def triton_serves(device: torch.device) -> bool:
    if os.environ.get("DCABENCH_TRITON") == "0" or importlib.util.find_spec("triton") is None:
        return False
    if device.type != "cuda":
        return os.environ.get("TRITON_INTERPRET") == "1"
    return torch.cuda.get_device_capability(device) >= _OLDEST_FOR_TRITON


def _trial_document(model: Model) -> Document:
    """Two mentions of the unknown entity. Kernels do not depend on sizes, so it compiles all."""
    lists, zeros = Ragged.from_lists([[0], [0]]), np.zeros(2, np.int32)
    document = Document(
        name="trial",
        candidates=lists,
        priors=np.ones(2, np.float32),
        candidate_types=zeros,
        mention_types=zeros,
        context=lists,
        left=lists,
        inside=lists,
        right=lists,
        gold=zeros,
    )
    if "query_up" not in model.weights:
        return document
    views = np.zeros((2, len(model.weights["query_down"])), np.float32)
    table = np.zeros((1, len(model.weights["query_bias"])), np.float32)
    return EncodedDocument.of(document, views, zeros, table)


class BatchedBackend(LinkerBackend):
    """Runs in Triton where this method's kernels compile, and otherwise in batched PyTorch."""

    features: ClassVar[int]  # rows: the scorer's inputs, then any others
    terms: ClassVar[Rows] = {}
    rule: ClassVar[int] = TOP_K  # of the local attention

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        torch.set_num_threads(runtime.threads)
        torch.backends.cuda.matmul.allow_tf32 = False
        self.resident = Resident(model, kb, runtime)
        self.device = self.resident.device
        if "w_local_select" in model.weights:
            self._local = self.resident.diagonals("local")[0]
        self.setup(model)
        if triton_serves(self.device):
            try:
                self.use_triton()
                self._compile(model)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Triton, MLIR and the C compiler share no base class
                self._fall_back(error)
        else:
            self.use_torch()

    def setup(self, model: Model) -> None:
        """Put on the device whatever else the method needs, in Triton and in PyTorch alike."""

    def use_triton(self) -> None:
        """Run the stages as Triton kernels. A method with stages of its own extends this."""
        from dcabench.linking.nn.gpu import fused

        self.fused, self.implementation = True, "triton"
        self._attend, self._score = fused.local_attention, fused.score

    def use_torch(self) -> None:
        """Run the stages in batched PyTorch. A method with stages of its own extends this."""
        self.fused, self.implementation = False, "batched torch"
        self._attend, self._score = eager.local_attention, eager.score
        if self.resident.weights:
            reserve_blas_workspace(self.device)

    def _compile(self, model: Model) -> None:
        """Launch every kernel once, so that a failure comes now, and not in a timed call."""
        if os.environ.get("TRITON_INTERPRET") != "1":
            self.infer(_trial_document(model))

    def _fall_back(self, error: Exception) -> None:
        reason = str(error).strip().rpartition("\n")[2] or type(error).__name__
        name = type(self).__name__
        print(f"{name} uses batched PyTorch, since Triton failed: {reason}", file=sys.stderr)
        self.use_torch()
        self.implementation += " (Triton failed)"

    @abstractmethod
    def forward(self, batch: Batch) -> None:
        """Queue the work that fills the batch's features, scores and choices."""

    def working_bytes(self, mentions: Sizes, slots: Sizes) -> Sizes:
        """Bytes that the collective stage needs for a piece of this size."""
        return 0

    def infer(self, document: Document) -> Prediction:
        return self._infer_all([document])[0]

    def link(self, document: Document) -> Prediction:
        return self([document])[0]

    def __call__(self, documents: Sequence[Document]) -> list[Prediction]:
        whole = len(documents) > 1 and not self._arrangement.rearranges
        whole = whole and all(document.mentions for document in documents)
        if whole and joined_lengths([document.candidates for document in documents]).all():
            return self._infer_all(documents)  # each is its own only piece
        cut = [self.pieces(document) for document in documents]
        linked = iter(self._infer_all([piece.document for pieces in cut for piece in pieces]))
        return [
            assemble(document, pieces, [next(linked) for _ in pieces])
            for document, pieces in zip(documents, cut, strict=True)
        ]

    def affinity(self, document: Document, words: Ragged) -> Floats:
        with self.on_device():
            return eager.affinity(self.resident, document.candidates, words).cpu().numpy()

    def on_device(self) -> AbstractContextManager[object]:
        """Triton and CUDA graphs use the current device, wherever the tensors are."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()

    def local_scores(self, batch: Batch, row: int = 0) -> None:
        out = batch.features[row]
        if "query_up" in self.resident.weights:
            eager.encoder_scores(self.resident, batch, out)
        else:
            context = joined([piece.context for piece in batch.pieces])
            if "conv_w" in self.resident.weights:
                eager.convolution_scores(self.resident, batch, context, out)
            else:
                self._attend(self.resident, batch, context, self._local, self.rule, out)
        lap("local scores")

    def score(self, batch: Batch, bias: Tensor | None = None) -> None:
        """Scores and choices for all mentions at once. `bias` [s] counts for choosing only."""
        self._score(self.resident, batch, bias)

    def upload(self, array: NDArray[np.generic]) -> Tensor:
        return upload(self.device, array)[0]

    @torch.inference_mode()
    def _infer_all(self, pieces: Sequence[Document]) -> list[Prediction]:
        linked: dict[int, Prediction] = {}
        with self.on_device():
            for members in self._buckets(pieces):
                batch = Batch([pieces[place] for place in members], self.features, self.device)
                self.forward(batch)
                linked.update(zip(members, batch.predictions(self.terms), strict=True))
                lap("scorer")
        return [linked[place] for place in range(len(pieces))]

    def _buckets(self, pieces: Sequence[Document]) -> Iterator[list[int]]:
        """Group the pieces, longest first, into batches that fit in memory or hold one piece."""
        if len(pieces) == 1:
            yield [0]
            return
        order = sorted(range(len(pieces)), key=lambda place: -pieces[place].mentions)
        ordered = [pieces[place] for place in order]
        mentions = np.array([piece.mentions for piece in ordered])
        slots = np.array([piece.total_candidates for piece in ordered])
        plain = _BYTES_PER_ID * (slots + [len(piece.context.ids) for piece in ordered])
        widest = np.array([0 if self.fused else one.candidates.lengths.max() for one in ordered])
        at = 0
        while at < len(order):
            if self.fused:
                needed = np.cumsum(plain[at:] + self.working_bytes(mentions[at:], slots[at:]))
            else:  # padded to the first piece, so one under half as long starts a new bucket
                longest = int(mentions[at])
                alike = slice(at, np.count_nonzero(2 * mentions.clip(_SHORT) > longest))
                padded = longest * np.maximum.accumulate(widest[alike])
                each = self.working_bytes(longest, padded)
                needed = np.cumsum(plain[alike]) + each * np.arange(1, len(padded) + 1)
            count = max(1, int(np.searchsorted(needed, self.resident.batch_bytes, side="right")))
            yield order[at : at + count]
            at += count
