"""Starting weights: seeded, and already a reasonable linker."""

import numpy as np
from numpy.typing import NDArray

from dcabench.core.interfaces import Weights
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.convolution import FILTERS, SPAN
from dcabench.linking.nn.encoder.head import head_weights
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.settings import LocalModelSettings

HIDDEN = 100
PRIOR_SLOPE = 0.3  # log priors spread far wider than products of unit vectors


def near(rng: np.random.Generator, centre: float | NDArray[np.floating], *shape: int) -> Floats:
    return (centre + 0.02 * rng.standard_normal(shape)).astype(np.float32)


def attention_weights(rng: np.random.Generator, name: str, width: int) -> Weights:
    """Diagonals near 1, so that attention starts from plain cosines."""
    return {f"w_{name}_select": near(rng, 1, width), f"w_{name}_score": near(rng, 1, width)}


def local_weights(rng: np.random.Generator, settings: LocalModelSettings, width: int) -> Weights:
    if settings.local_model == "encoder":
        pretrained = Pretrained.find(settings)
        return head_weights(rng, pretrained.shape.width, settings.descriptions) | pretrained.stamp()
    if settings.local_model == "attention":
        return attention_weights(rng, "local", width)
    return {"conv_w": near(rng, 0, FILTERS, width, SPAN), "conv_b": near(rng, 0, FILTERS)}


def scorer_weights(rng: np.random.Generator, slopes: list[float]) -> Weights:
    """A scorer close to the weighted sum of its inputs, with `slopes` as the weights."""
    # relu(x) - relu(-x) = x, so half of the units take each sign.
    signs = np.where(np.arange(HIDDEN) % 2, -1.0, 1.0)
    gain = np.sqrt(2 / HIDDEN)
    return {
        "mlp_w1": near(rng, gain * np.outer(signs, slopes), HIDDEN, len(slopes)),
        "mlp_b1": (0.1 * rng.standard_normal(HIDDEN)).astype(np.float32),
        "mlp_w2": near(rng, gain * signs, HIDDEN),
        "mlp_b2": np.zeros((), np.float32),
    }
