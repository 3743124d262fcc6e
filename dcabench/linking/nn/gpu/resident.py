"""What stays on the device between calls: the model and the knowledge base."""

import numpy as np
import torch
from torch import Tensor

from dcabench.core.interfaces import Model, Runtime
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.nn.convolution import descriptions

_BATCH_BYTES = 2**30  # enough work to fill a large GPU
_SCRATCH_SHARE = 8


class Resident:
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
        self.titles: Tensor | None = None  # the encoder's entity vectors, from the first call on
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
