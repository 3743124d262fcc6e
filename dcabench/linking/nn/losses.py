"""Training objectives, on padded scores [n, c]. A negative gold slot adds nothing."""

import torch
from torch import Tensor

from dcabench.linking.features.ragged import Ids
from dcabench.linking.nn.reference import ABSENT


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
