"""What the reference linkers share, in eager PyTorch: padding, attention and the scorer."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.linking.backend import LinkerBackend, Prediction
from dcabench.linking.features.documents import Document, EncodedDocument, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Mask, Ragged
from dcabench.linking.nn.attention import ABOVE_KTH, AVERAGE, PER_ID, TIE, TOP_K
from dcabench.linking.nn.convolution import SPAN, gather_texts
from dcabench.linking.nn.encoder.head import queries

ABSENT = -1e30  # the logit of padding; finite, so that a row of nothing but padding is not NaN
Terms = dict[str, Tensor]


def reserve_blas_workspace(device: torch.device) -> None:
    """Make cuBLAS allocate the current stream's workspace (32 MiB on Hopper) while loading.

    It otherwise does so in the first product, where it would pass for the method's working memory.
    """
    square = torch.ones(2, 2, device=device)
    torch.addmm(square[0], square @ square, square)  # with a bias, it goes through cuBLASLt


class ReferenceBackend(LinkerBackend):
    gathers = True

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        torch.set_num_threads(runtime.threads)
        # TF32 would trade two digits for speed, on some GPUs only.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self.device = torch.device(runtime.device)
        self.dropout, self.generator = 0.0, torch.Generator(self.device)  # a learner sets these
        self.weights = {name: self.tensor(value) for name, value in model.weights.items()}
        self._entities: tuple[Floats | None, Tensor] = None, torch.zeros(0)
        if model.weights:  # a method without any reads no vectors, unless it prunes
            _ = self.words, self.entities
            reserve_blas_workspace(self.device)

    @cached_property
    def words(self) -> Tensor:
        return self.tensor(self.kb.word_vectors)

    @property
    def entities(self) -> Tensor:
        if self._entities[0] is not (table := self.kb.entity_vectors):  # gathered anew
            self._entities = table, self.tensor(table)
        return self._entities[1]

    @abstractmethod
    def forward(self, document: Document) -> Terms:
        """The "scores" [n, c] and the terms behind them. Padded slots hold any finite value."""

    @torch.inference_mode()
    def infer(self, document: Document) -> Prediction:
        return self.prediction(document, self.forward(document))

    def prediction(self, document: Document, terms: Terms, bias: Floats | float = 0) -> Prediction:
        mask = document.candidates.mask()
        scores = terms.pop("scores").cpu().numpy()[mask]  # [s]
        ranked = np.full(mask.shape, -np.inf, np.float32)
        ranked[mask] = scores + bias
        return Prediction(ranked.argmax(axis=1).astype(np.int32), scores, _OnDemand(terms, mask))

    def affinity(self, document: Document, words: Ragged) -> Floats:
        sums = self.embed(words, self.words)[0].sum(dim=1, dtype=torch.float64)  # [n, d]
        candidates = self.embed(document.candidates, self.entities)[0].double()  # [n, c, d]
        fit = (candidates @ sums[..., None])[..., 0].float()
        return fit.cpu().numpy()[document.candidates.mask()]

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
        """The local model, for all mentions at once: [n, c]."""
        if isinstance(document, EncodedDocument):
            return self.encoder_scores(document)
        if "conv_w" in self.weights:
            scores = self._convolution_scores(document)
        else:
            mask, k = document.context.mask(), self.settings.context_top_k
            ids, present = self.padded(document.context.ids, mask), self.tensor(mask)  # [n, l]
            scores = self.attend(candidates, real, self.words, ids, present, "local", k, rule)
        lap("local scores")
        return scores

    def attend(
        self,
        candidates: Tensor,
        real: Tensor,
        table: Tensor,
        ids: Tensor,
        present: Tensor,
        name: str,
        k: int,
        rule: int,
    ) -> Tensor:
        """Score each mention's candidates [n, c, d] against the best of its items, ids [n, l]."""
        items = functional.embedding(ids, table)  # [n, l, d]
        pairs = (candidates * self.weights[f"w_{name}_select"]) @ items.mT  # [n, c, l]
        relevance = pairs.masked_fill(~real[:, :, None], ABSENT).amax(dim=1)  # [n, l]
        logits = _kept_logits(relevance.masked_fill(~present, ABSENT), ids, k, rule)
        pooled = logits.softmax(dim=1)[:, None, :] @ items  # [n, 1, d]; padding is zero vectors
        return row_products(candidates, pooled * self.weights[f"w_{name}_score"])

    def score(self, features: Tensor, dropout: bool = True) -> Tensor:
        """The two-layer scorer: [..., f] -> [...]."""
        w = self.weights
        hidden = functional.linear(features, w["mlp_w1"], w["mlp_b1"]).relu()
        return row_products(self.drop(hidden) if dropout else hidden, w["mlp_w2"]) + w["mlp_b2"]

    def drop(self, values: Tensor) -> Tensor:
        if not self.dropout:
            return values
        draws = torch.rand(values.shape, generator=self.generator, device=self.device)
        return values * (draws >= self.dropout) / (1 - self.dropout)

    def encoder_scores(self, document: EncodedDocument) -> Tensor:
        rows = self.padded(document.rows, document.candidates.mask())  # [n, c]
        asked: Tensor = queries(self.weights, self.drop(self.tensor(document.views)))  # [n, e]
        candidates = functional.embedding(rows, self.tensor(document.table))  # [n, c, e]
        scores = (candidates @ asked[:, :, None])[..., 0]
        lap("local scores")
        return scores

    def _convolution_scores(self, document: Document) -> Tensor:
        """Berkeley-CNN: the cosine between the encodings of a context and a description."""
        texts = gather_texts(document, self.kb)
        words = functional.embedding(self.tensor(texts.words), self.words)  # [u, d]
        responses = words @ self.weights["conv_w"].permute(2, 1, 0)  # [span, u, filters]
        tokens = self.padded(texts.tokens.ids, texts.tokens.mask()).long()
        tokens = functional.pad(tokens, (0, max(0, SPAN - tokens.shape[1])))  # [texts, l]
        last = self.tensor(texts.tokens.lengths - SPAN).clamp(min=0)  # each text's last window
        starts = torch.arange(tokens.shape[1] - SPAN + 1, device=self.device).minimum(last[:, None])
        windows = [tokens.gather(1, starts + shift) for shift in range(SPAN)]  # [texts, windows]
        with torch.no_grad():  # only the best window gets a gradient
            sums = functional.embedding(windows[0], responses[0])  # [texts, windows, filters]
            for shift in range(1, SPAN):
                sums += functional.embedding(windows[shift], responses[shift])
            best = functional.adaptive_max_pool1d(sums.mT, 1, return_indices=True)[1][..., 0]
        chosen = torch.stack([window.gather(1, best) for window in windows])  # [span, texts, f]
        codes = responses.gather(1, chosen).sum(dim=0) + self.weights["conv_b"]  # [texts, filters]
        codes = functional.normalize(codes, eps=1e-8)
        described = self.padded(texts.described, document.candidates.mask())  # [n, c]
        return row_products(
            functional.embedding(described, codes), codes[: document.mentions, None]
        )


def row_products(rows: Tensor, vector: Tensor) -> Tensor:
    """Dot products, [..., d] -> [...]. Unlike BLAS, it gives equal rows exactly equal results."""
    return (rows * vector).sum(dim=-1)


def most_relevant(relevance: Tensor, ids: Tensor, k: int) -> Tensor:
    """The indices of the k largest values on the last axis. In a tie the lowest ids win."""
    values = relevance.detach().add(ids, alpha=PER_ID).double()
    keys = values.addcmul(values.abs(), ids, value=-(2**-52))  # in bits that float32 lacks
    return keys.topk(min(k, keys.shape[-1]), sorted=False).indices


def _kept_logits(relevance: Tensor, ids: Tensor, k: int, rule: int) -> Tensor:
    """The attention logits [n, l], with ABSENT for the items that `rule` drops."""
    flat = torch.where(relevance > ABSENT, 0.0, ABSENT)
    if rule == ABOVE_KTH and relevance.shape[1] >= k:
        above = relevance > relevance.topk(k).values[:, -1:] + TIE
        return relevance.masked_fill(~above, ABSENT).where(above.any(dim=1, keepdim=True), flat)
    logits = flat if rule == AVERAGE else relevance
    if relevance.shape[1] <= k:
        return logits
    kept = most_relevant(relevance, ids, k)
    return torch.full_like(logits, ABSENT).scatter(1, kept, logits.gather(1, kept))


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
