"""The backend: the features that no decision changes, then one of the two mention loops."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from dcabench.core.interfaces import Model
from dcabench.core.stages import lap
from dcabench.dca.gpu.eager import EagerLoop
from dcabench.dca.gpu.history import FEATURES, LOCAL, LOG_PRIOR, TYPE, HistorySpec
from dcabench.linking.backend import Prediction
from dcabench.linking.data.text import TYPES
from dcabench.linking.features.documents import Document
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.gpu.backend import BatchedBackend, Sizes
from dcabench.linking.nn.gpu.tensors import Batch

if TYPE_CHECKING:
    from dcabench.dca.gpu.fused import FusedLoop


class DcaBatched(BatchedBackend):
    features = FEATURES
    terms: ClassVar = {"local_scores": LOCAL, "features": slice(None)}

    _loop: "FusedLoop | EagerLoop"

    def setup(self, model: Model) -> None:
        self._history = HistorySpec(self.resident)
        types = model.weights["w_type"]
        self._type_scores = self.upload((types @ types.T).ravel())

    def use_triton(self) -> None:
        from dcabench.dca.gpu import fused

        super().use_triton()
        self._loop = fused.FusedLoop(self.resident, self._history)

    def use_torch(self) -> None:
        super().use_torch()
        self._loop = EagerLoop(self.resident, self._history)
        if self._history.hops and self._loop.repeat.captures:
            self.implementation += " + CUDA graphs"

    def working_bytes(self, mentions: Sizes, slots: Sizes) -> Sizes:
        members = sum(self._history.capacity(hop, mentions) for hop in range(self._history.hops))
        return self._loop.working_bytes(members, -(-slots // mentions))

    def forward(self, batch: Batch, bias: Tensor | None = None) -> None:
        self.local_scores(batch, LOCAL)
        batch.put_log_priors(LOG_PRIOR)
        mention_types = np.concatenate([piece.mention_types for piece in batch.pieces])
        pairs = np.concatenate([piece.candidate_types for piece in batch.pieces])
        pairs += np.repeat(len(TYPES) * mention_types, batch.candidates.lengths)
        out = batch.features[TYPE, : batch.slots]
        torch.index_select(self._type_scores, 0, self.upload(pairs), out=out)
        lap("scorer")
        if self._history.hops:
            self._loop(batch, bias)
            lap("history")
        else:  # no decision depends on another
            self.score(batch, bias)

    @torch.inference_mode()
    def steer(self, document: Document, bias: Floats) -> Prediction:
        """As `infer`, but `bias` [s] is added to the scores for choosing."""
        with self.on_device():
            batch = Batch([document], self.features, self.device)
            self.forward(batch, self.upload(bias))
            return batch.predictions(self.terms)[0]
