"""A small classifier of dense features, with one hidden layer, and its best threshold for F1."""

from typing import NamedTuple

import numpy as np

from dcabench.kernels.jit import kernel
from dcabench.linking.features.ragged import Floats, Mask

_BATCH, _RATE, _LEAST_STEPS = 256, 0.01, 400


class Network(NamedTuple):
    """Axes: `f` features, `h` hidden units, `k` outputs."""

    first: Floats  # [f, h + k]: the last k go straight to the outputs
    bias: Floats  # [h + k]
    second: Floats  # [h, k]
    limits: Floats  # [2, f]: the range that it was fitted on, beyond which it does not guess

    def __call__(self, features: Floats) -> Floats:
        """The log odds of each output: [n, f] -> [n, k]."""
        return _forward(np.ascontiguousarray(features, np.float32), *self)


@kernel("f4[:, ::1](f4[:, ::1], f4[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1])")
def _forward(
    features: Floats, first: Floats, bias: Floats, second: Floats, limits: Floats
) -> Floats:
    (hidden, outputs), sums = second.shape, np.empty_like(bias)
    log_odds = np.empty((len(features), outputs), np.float32)
    for row in range(len(features)):
        for unit in range(len(sums)):
            sums[unit] = bias[unit]
        for at in range(len(first)):
            value = min(max(features[row, at], limits[0, at]), limits[1, at])
            for unit in range(len(sums)):
                sums[unit] += value * first[at, unit]
        for output in range(outputs):
            total = sums[hidden + output]
            for unit in range(hidden):
                total += max(sums[unit], np.float32(0)) * second[unit, output]
            log_odds[row, output] = total
    return log_odds


def sigmoid(log_odds: Floats) -> Floats:
    chances: Floats = 0.5 + 0.5 * np.tanh(0.5 * log_odds)  # cannot overflow
    return chances


def best_threshold(chances: Floats, right: Mask, wanted: int, slack: float = 0.0) -> float:
    """The lowest threshold whose F1, against `wanted` gold links, is within `slack` of the best."""
    order = np.argsort(-chances, kind="stable")
    falling = np.append(chances[order], -1.0)
    f1 = 2 * right[order].cumsum() / (np.arange(1, len(order) + 1) + wanted)
    f1[falling[:-1] == falling[1:]] = -1  # no threshold parts equal chances
    last = np.flatnonzero(f1 >= f1.max() - slack)[-1]
    return max(0.0, float(falling[last] + falling[last + 1]) / 2)


def fit_network(
    features: Floats, targets: Floats, offsets: Floats, *, hidden: int, penalty: float, epochs: int
) -> Network:
    """Fit log odds that are added to `offsets`, so that little data changes those little.

    Minimises the log loss, summed over the examples, plus `penalty` / 2 times the squared weights.
    """
    rng, (count, width), outputs = np.random.default_rng(0), features.shape, targets.shape[1]
    mean, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 0.1)
    scaled = (features - mean) / spread
    first = np.zeros((width, hidden + outputs), np.float32)
    first[:, :hidden] = rng.standard_normal((width, hidden)) / np.sqrt(width)
    bias, second = np.zeros(hidden + outputs, np.float32), np.zeros((hidden, outputs), np.float32)
    network = Network(first, bias, second, np.array([scaled.min(axis=0), scaled.max(axis=0)]))
    parts = first, bias, second
    moments = [(np.zeros_like(part), np.zeros_like(part)) for part in parts]
    steps = max(_LEAST_STEPS, epochs * count // _BATCH)
    for step in range(1, steps + 1):
        batch = rng.integers(count, size=_BATCH) if count > _BATCH else np.arange(count)
        gradients = _gradients(network, scaled[batch], targets[batch], offsets[batch])
        for part, gradient, (average, square) in zip(parts, gradients, moments, strict=True):
            total = gradient + penalty / count * part
            average += 0.1 * (total - average)  # Adam
            square += 0.001 * (total * total - square)
            rate = _RATE * (1 - step / steps) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            part -= rate * average / (np.sqrt(square) + 1e-8)
    limits = np.array([features.min(axis=0), features.max(axis=0)])
    return Network(first / spread[:, None], bias - (mean / spread) @ first, second, limits)


def _gradients(
    network: Network, features: Floats, targets: Floats, offsets: Floats
) -> list[Floats]:
    hidden = len(network.second)
    active = np.maximum(features @ network.first[:, :hidden] + network.bias[:hidden], 0)  # [b, h]
    errors = (sigmoid(network(features) + offsets) - targets) / len(features)  # [b, k]
    sums = np.hstack([(errors @ network.second.T) * (active > 0), errors])  # [b, h + k]
    return [features.T @ sums, sums.sum(axis=0), active.T @ errors]
