"""What the reference linkers share, in eager PyTorch: padding, attention and the scorer."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dcabench.core.interfaces import Runtime
from dcabench.linking.attention import ABOVE_KTH, AVERAGE, TIE, TOP_K
from dcabench.linking.documents import Document, KnowledgeBase
from dcabench.linking.linker import LinkerBackend, Model, Prediction
from dcabench.linking.ragged import Floats, Mask, Ragged

ABSENT = -1e30  # the logit of padding; finite, so that a row of nothing but padding is not NaN
Terms = dict[str, Tensor]


class ReferenceBackend(LinkerBackend):
    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        torch.set_num_threads(runtime.threads)
        # TF32 would trade two digits for speed, on some GPUs only.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self.device = torch.device(runtime.device)
        self.kb = kb
        self.weights = {name: self.tensor(value) for name, value in model.weights.items()}
        self.words = self.tensor(kb.word_vectors)
        self.entities = self.tensor(kb.entity_vectors)

    @abstractmethod
    def forward(self, document: Document) -> Terms:
        """The "scores" [n, c] and the terms behind them. Padded slots hold any finite value."""

    @torch.inference_mode()
    def infer(self, document: Document) -> Prediction:
        terms = self.forward(document)
        mask = document.candidates.mask()
        scores = terms.pop("scores").cpu().numpy()
        choices = np.where(mask, scores, -np.inf).argmax(axis=1).astype(np.int32)
        return Prediction(choices, scores[mask], _OnDemand(terms, mask))

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def padded(self, values: NDArray[Any], mask: Mask) -> Tensor:
        """Spread `values` over the real slots of `mask`, with zeros in the others."""
        dense = np.zeros(mask.shape, values.dtype)
        dense[mask] = values
        return self.tensor(dense)

    def embed(self, lists: Ragged, table: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors [n, longest, d], and which of them are real [n, longest]."""
        mask = lists.mask()
        return functional.embedding(self.padded(lists.ids, mask), table), self.tensor(mask)

    def log_priors(self, document: Document) -> Tensor:
        return self.padded(np.log(document.priors), document.candidates.mask())  # [n, c]

    def local_scores(
        self, document: Document, candidates: Tensor, real: Tensor, rule: int = TOP_K
    ) -> Tensor:
        """ETHZ-Attn, for all mentions at once: [n, c]."""
        words, present = self.embed(document.context, self.words)  # [n, l, d]
        pairs = (candidates * self.weights["w_local_select"]) @ words.mT  # [n, c, l]
        relevance = pairs.masked_fill(~real[:, :, None], ABSENT).amax(dim=1)  # [n, l]
        relevance = relevance.masked_fill(~present, ABSENT)
        top = relevance.topk(min(self.settings.context_top_k, relevance.shape[1]))
        if rule != ABOVE_KTH:
            logits = torch.full_like(relevance, ABSENT).scatter(1, top.indices, top.values)
        elif relevance.shape[1] < self.settings.context_top_k:
            logits = relevance
        else:
            above = relevance > top.values[:, -1:] + TIE
            flat = torch.where(present, 0.0, ABSENT)
            logits = relevance.masked_fill(~above, ABSENT).where(above.any(1, keepdim=True), flat)
        pooled = logits.softmax(dim=1)[:, None, :] @ words  # [n, 1, d]; padding is zero vectors
        return (candidates @ (pooled * self.weights["w_local_score"]).mT)[:, :, 0]

    def attend(self, candidates: Tensor, items: Tensor, name: str, k: int, rule: int) -> Tensor:
        """Score one mention's real candidates [c, d] against items [m, d]: [c]."""
        relevance = ((candidates * self.weights[f"w_{name}_select"]) @ items.T).amax(dim=0)  # [m]
        logits, kept = relevance.topk(min(k, len(items)))
        pooled = items[kept].mean(dim=0) if rule == AVERAGE else logits.softmax(0) @ items[kept]
        return candidates @ (pooled * self.weights[f"w_{name}_score"])

    def score(self, features: Tensor) -> Tensor:
        """The two-layer scorer: [..., f] -> [...]."""
        w = self.weights
        hidden = functional.linear(features, w["mlp_w1"], w["mlp_b1"]).relu()
        return hidden @ w["mlp_w2"] + w["mlp_b2"]


class _OnDemand(Mapping[str, Floats]):
    """Terms stay on the device until asked for, so that timed calls do not pay for the copies."""

    def __init__(self, terms: Terms, mask: Mask) -> None:
        self._terms, self._mask = terms, mask

    def __getitem__(self, name: str) -> Floats:
        return self._terms[name].cpu().numpy()[self._mask]

    def __iter__(self) -> Iterator[str]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)
