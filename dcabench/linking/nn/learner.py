"""Gradient descent on a linker's reference backend, and its objectives.

The losses take padded scores [n, c]. A negative gold slot adds nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcabench.core.interfaces import Model, Weights
from dcabench.core.optimiser import Adam
from dcabench.linking.features.documents import Document
from dcabench.linking.features.ragged import Ids
from dcabench.linking.nn.reference import ABSENT, ReferenceBackend
from dcabench.linking.nn.training import Training

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class AdamLearner:
    """A base `Learner` that uses Adam. `boosts` multiply the learning rates of some weights."""

    def __init__(
        self, settings: Any, weights: dict[str, Tensor], boosts: Mapping[str, float]
    ) -> None:
        self.settings, self.weights = settings, weights
        groups = [
            {"params": [value.requires_grad_()], "boost": boosts.get(name, 1)}
            for name, value in weights.items()
        ]
        self._optimizer = Adam(groups, fused=True)

    def update(self, rate: float) -> None:
        """Take one optimiser step, and clear the gradients."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["boost"] * rate
        self._optimizer.step()
        self._optimizer.zero_grad()

    def model(self) -> Model:
        return Model(self.settings, {name: _array(value) for name, value in self.weights.items()})

    def moments(self) -> Weights:
        return {
            f"{name}/{moment}": _array(self._optimizer.state[value][moment])
            for name, value in self.weights.items()
            for moment in _MOMENTS
            if self._optimizer.state.get(value)
        }

    def restore(self, moments: Weights) -> None:
        for name, value in self.weights.items():
            if f"{name}/step" in moments:
                self._optimizer.state[value] = {
                    moment: torch.as_tensor(moments[f"{name}/{moment}"], device=value.device)
                    for moment in _MOMENTS
                }


class LinkerLearner(AdamLearner):
    def __init__(self, backend: ReferenceBackend, training: Training) -> None:
        self.backend, self.training = backend, training
        backend.dropout = training.dropout
        backend.weights = {name: value.clone() for name, value in backend.weights.items()}
        boosts = dict.fromkeys(filter(_is_diagonal, backend.weights), training.diagonal_boost)
        super().__init__(backend.settings, backend.weights, boosts)

    def loss(self, document: Document, rng: np.random.Generator) -> Tensor:
        """The loss of one piece."""
        return self.supervised(self.backend.forward(document)["scores"], document)

    def supervised(self, scores: Tensor, document: Document) -> Tensor:
        real = self.backend.tensor(document.candidates.mask())
        gold = self.backend.tensor(document.gold).long()
        if self.training.loss == "margin":
            return margin_loss(scores, real, gold, self.training.margin)
        return cross_entropy(scores, real, gold)

    def step(self, documents: Sequence[Document], seed: int, progress: float, best: float) -> float:
        rng, total = np.random.default_rng(seed), 0.0
        self.backend.generator.manual_seed(seed)
        for document in documents:
            for piece, _, _ in self.backend.pieces(document):
                if (piece.gold >= 0).any():
                    loss = self.loss(piece, rng)
                    loss.backward()  # type: ignore[no-untyped-call]
                    total += loss.item()
        self.update(self.training.rate_at(progress, best))
        if (limit := self.training.norm_limit) is not None:
            with torch.no_grad():
                for name, value in self.backend.weights.items():
                    if name.startswith("mlp_"):
                        value *= (limit / value.norm()).clamp(max=1)
        return total


def _is_diagonal(name: str) -> bool:
    return name.endswith(("_select", "_score", "_pair"))


def _array(tensor: Tensor) -> "np.typing.NDArray[np.float32]":
    return tensor.detach().cpu().numpy().copy()


def margin_loss(scores: Tensor, real: Tensor, gold: Tensor, margin: float) -> Tensor:
    """The mean hinge over candidate slots, the gold's own term left out."""
    slots = gold.clamp(min=0)[:, None]  # [n, 1]
    rivals = (
        real & (gold >= 0)[:, None] & (torch.arange(real.shape[1], device=real.device) != slots)
    )
    return ((margin - scores.gather(1, slots) + scores).relu() * rivals).sum() / real.sum()


def cross_entropy(scores: Tensor, real: Tensor, gold: Tensor) -> Tensor:
    """The cross-entropy, summed so that every mention of a corpus weighs the same."""
    return -(_log_policy(scores, real, gold.clamp(min=0)) * (gold >= 0)).sum()


def reinforce_loss(
    scores: Tensor, real: Tensor, actions: Tensor, reward: float, discount: float
) -> Tensor:
    """The reward comes at the episode's end, and is discounted back to each step."""
    returns = reward * discount ** torch.arange(len(scores) - 1, -1, -1, device=scores.device)
    return -(returns * _log_policy(scores, real, actions)).sum()


def episode_reward(actions: Ids, gold: Ids) -> float:
    """Minus the share of mentions that were linked wrongly."""
    return -int(((actions != gold) & (gold >= 0)).sum()) / len(gold)


def _log_policy(scores: Tensor, real: Tensor, slots: Tensor) -> Tensor:
    return scores.masked_fill(~real, ABSENT).log_softmax(dim=1).gather(1, slots[:, None])[:, 0]
