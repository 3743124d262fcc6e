"""The baselines in eager PyTorch. Mention i receives, j sends; a and b are their candidates."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dcabench.linking.api import Document, KnowledgeBase, Model, Runtime, lap
from dcabench.linking.nn.attention import ABOVE_KTH
from dcabench.linking.nn.reference import ABSENT, ReferenceBackend, Terms


def max_product(
    unary: Tensor,
    pairs: Tensor,
    real: Tensor,
    iterations: int,
    damping: float,
    *,
    cavity: bool,
    echo: bool = False,
) -> Tensor:
    """Unnormalised log beliefs [n, c], from unary scores [n, c] and pair scores [j, b, i, a].

    With `cavity`, a message leaves out the one that its receiver sent, as textbook belief
    propagation does. Deep-ED keeps it in. With `echo`, as in Rel-Norm, a mention also sends a
    message to itself, which reaches its belief only by way of the others.
    """
    lap("pair table")
    n, c = unary.shape
    unary = unary.masked_fill(~real, ABSENT)
    padding = torch.where(real, 0.0, ABSENT)  # [i, a]
    own = torch.eye(n, dtype=torch.bool, device=unary.device)[:, :, None]
    silent = ~real if echo else own | ~real  # [j, i, a]
    messages = unary.new_zeros(n, n, c)  # [j, i, a]
    for _ in range(iterations):
        field = (unary + _received(messages))[:, :, None]  # [j, b, 1]
        if cavity:
            field = field - messages.permute(1, 2, 0)  # [j, b, i]
        fresh = ((pairs + field[..., None]).amax(dim=1) + padding).log_softmax(dim=-1)  # [j, i, a]
        if damping < 1:
            fresh = torch.logaddexp(fresh + math.log(damping), messages + math.log1p(-damping))
        messages = fresh.masked_fill(silent, 0)
    lap("messages")
    return unary + _received(messages.masked_fill(own, 0))


def _received(messages: Tensor) -> Tensor:
    # Relative to the first candidate: the shift cancels, and a small sum loses fewer digits.
    return (messages - messages[:, :, :1]).sum(dim=0)  # [j, i, a] -> [i, a]


class _Propagating(ReferenceBackend):
    def _terms(self, document: Document, local: Tensor, logits: Tensor, real: Tensor) -> Terms:
        log = self.settings.beliefs == "log"
        return self._scored(
            document, local, logits.log_softmax(1) if log else logits.softmax(1), real
        )

    def _scored(self, document: Document, local: Tensor, beliefs: Tensor, real: Tensor) -> Terms:
        beliefs = beliefs.masked_fill(~real, 0)
        scores = self.score(torch.stack([beliefs, self.log_priors(document)], dim=-1))
        lap("scorer")
        return {"scores": scores, "local_scores": local, "beliefs": beliefs}


class DeepEdReference(_Propagating):
    def forward(self, document: Document) -> Terms:
        candidates, real = self.embed(document.candidates, self.entities)  # [n, c, d]
        local = self.local_scores(document, candidates, real, ABOVE_KTH)
        n, c = local.shape
        flat = candidates.flatten(0, 1)  # [n c, d]
        pairs = ((flat * (self.weights["w_pair"] * 2 / n)) @ flat.T).view(n, c, n, c)
        rounds, damping = self.settings.iterations, self.settings.damping
        logits = max_product(local, pairs, real, rounds, damping, cavity=False)
        return self._terms(document, local, logits, real)


class MentNormReference(_Propagating):
    echo = False

    def __init__(self, model: Model, kb: KnowledgeBase, runtime: Runtime) -> None:
        super().__init__(model, kb, runtime)
        shared = kb.window_vectors is kb.word_vectors
        self._windows = self.words if shared else self.tensor(kb.window_vectors)

    def forward(self, document: Document) -> Terms:
        candidates, real = self.embed(document.candidates, self.entities)  # [n, c, d]
        local = self.local_scores(document, candidates, real)
        n, c = local.shape
        mentions, unary, nodes = self._encode(document), local, real
        if self.settings.pad_entity:  # one more node, with a single candidate
            mentions = torch.cat([mentions, self.weights["pad_mention_vector"][None]])
            extra = self.weights["pad_entity_vector"].expand(1, c, -1)
            candidates, unary = torch.cat([candidates, extra]), functional.pad(local, (0, 0, 0, 1))
            nodes = torch.cat([real, torch.arange(c, device=self.device)[None] == 0])
        if len(unary) == 1 and self.settings.beliefs == "probability":  # as released: no softmax
            return self._scored(document, local, local, real)
        pairs = self._pair_scores(candidates, self._relation_weights(mentions))
        rounds, damping = self.settings.iterations, self.settings.damping
        logits = max_product(unary, pairs, nodes, rounds, damping, cavity=True, echo=self.echo)
        return self._terms(document, local, logits[:n], real)

    def _encode(self, document: Document) -> Tensor:
        """One vector per mention, from the words before, in and after it: [n, d]."""
        means = []
        for window in (document.left, document.inside, document.right):
            words, real = self.embed(window, self._windows)  # [n, l, d]
            means.append((words * real[..., None]).sum(dim=1) / (real.sum(1, keepdim=True) + 1e-5))
        w = self.weights
        encoded = functional.linear(torch.cat(means, dim=1), w["encoder_w"], w["encoder_b"])
        return self.drop(encoded.tanh())

    def score(self, features: Tensor, dropout: bool = False) -> Tensor:
        return super().score(features, dropout)  # these models drop from the mention vectors

    def _relation_weights(self, mentions: Tensor) -> Tensor:
        """How much each relation counts between each two mentions: [k, n, n], symmetric."""
        n, d = mentions.shape
        logits = (mentions * self.weights["w_relation_select"][:, None]) @ mentions.T / math.sqrt(d)
        own = torch.eye(n, dtype=torch.bool, device=self.device)
        return self._normalise(logits, own)

    def _normalise(self, logits: Tensor, own: Tensor) -> Tensor:
        attention = logits.masked_fill(own, ABSENT).softmax(dim=2)
        return (attention + attention.mT) / len(attention)

    def _pair_scores(self, candidates: Tensor, mixture: Tensor) -> Tensor:
        n, c, _ = candidates.shape
        flat = candidates.flatten(0, 1)  # [n c, d]
        pairs = flat.new_zeros(n, c, n, c)
        for diagonal, weight in zip(self.weights["w_relation_pair"], mixture, strict=True):
            pairs.addcmul_(((flat * diagonal) @ flat.T).view(n, c, n, c), weight[:, None, :, None])
        return pairs


class RelNormReference(MentNormReference):
    echo = True

    def _normalise(self, logits: Tensor, own: Tensor) -> Tensor:
        return logits.masked_fill(own, 0).softmax(dim=0)
