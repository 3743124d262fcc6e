"""The backends: local scores and mention vectors, then one of the two forms of propagation."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dcabench.linking.api import Model
from dcabench.linking.nn.attention import ABOVE_KTH
from dcabench.linking.nn.gpu.backend import BatchedBackend, Sizes
from dcabench.linking.nn.gpu.tensors import Batch, joined, upload
from dcabench_baselines.lbp.gpu import eager
from dcabench_baselines.lbp.gpu.graph import EXTRA, Graph, Propagation

_BELIEF, _LOG_PRIOR, _LOCAL = range(3)  # the scorer reads the first two


class _Propagating(BatchedBackend):
    features = 3
    terms: ClassVar = {"local_scores": _LOCAL, "beliefs": _BELIEF}
    over_relations: ClassVar[bool] = False

    def setup(self, model: Model) -> None:
        self._extra = self.resident.extra_row if "pad_entity_vector" in model.weights else None
        diagonals, select = self._relations(self.resident.weights)
        self._propagation = Propagation(
            diagonals=diagonals,
            select=select,
            over_relations=self.over_relations,
            cavity=select is not None,
            echo=self.over_relations,
            iterations=self.settings.iterations,
            damping=self.settings.damping,
            probabilities=self.settings.beliefs == "probability",
        )

    def use_triton(self) -> None:
        from dcabench_baselines.lbp.gpu import fused

        super().use_triton()
        self._propagate, self._bytes = fused.propagate, fused.working_bytes

    def use_torch(self) -> None:
        super().use_torch()
        self._propagate, self._bytes = eager.propagate, eager.working_bytes

    @abstractmethod
    def _relations(self, weights: dict[str, Tensor]) -> tuple[Tensor, Tensor | None]:
        """`Propagation.diagonals` and `select`."""

    def _encode(self, batch: Batch, graph: Graph) -> Tensor | None:
        """One vector per node, for a model with relations: [nodes, d]."""
        return None

    def working_bytes(self, mentions: Sizes, slots: Sizes) -> Sizes:
        return self._bytes(mentions, slots, *self._propagation.diagonals.shape)

    def forward(self, batch: Batch) -> None:
        self.local_scores(batch, _LOCAL)
        graph = Graph(batch, self._extra)
        if self._propagation.shares_lists:
            graph.share_lists()
        local, beliefs = batch.features[_LOCAL], batch.features[_BELIEF]
        mentions = self._encode(batch, graph)
        self._propagate(self.resident, self._propagation, graph, mentions, local, beliefs)
        batch.put_log_priors(_LOG_PRIOR)
        self.score(batch)


class DeepEdBatched(_Propagating):
    rule = ABOVE_KTH

    def _relations(self, weights: dict[str, Tensor]) -> tuple[Tensor, None]:
        return weights["w_pair"][None], None


class MentNormBatched(_Propagating):
    def setup(self, model: Model) -> None:
        super().setup(model)
        kb, self._windows = self.kb, self.resident.words
        if kb.window_vectors is not kb.word_vectors:
            self._windows = torch.as_tensor(kb.window_vectors, device=self.device)

    def _relations(self, weights: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        return weights["w_relation_pair"], weights["w_relation_select"] / math.sqrt(self.kb.width)

    def _encode(self, batch: Batch, graph: Graph) -> Tensor:
        sides = zip(*((one.left, one.inside, one.right) for one in batch.pieces), strict=True)
        windows = joined([window for side in sides for window in side])  # 3 n lists
        shares = np.repeat(1 / (windows.lengths + 1e-5), windows.lengths).astype(np.float32)
        arrays = (windows.offsets[:-1].astype(np.int32), windows.ids, shares)
        offsets, ids, scales, real = upload(
            self.device, *arrays, np.flatnonzero(graph.origins != EXTRA)
        )
        means = functional.embedding_bag(
            ids, self._windows, offsets, mode="sum", per_sample_weights=scales
        )
        means = means.view(3, batch.mentions, -1).transpose(0, 1).flatten(1)  # [n, 3 d]
        w = self.resident.weights
        encoded = functional.linear(means, w["encoder_w"], w["encoder_b"]).tanh_()
        if self._extra is None:
            return encoded
        return w["pad_mention_vector"].repeat(graph.nodes, 1).index_copy_(0, real, encoded)


class RelNormBatched(MentNormBatched):
    over_relations = True
