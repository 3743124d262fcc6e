"""The learned part of the encoder's local model. A candidate's score is one dot product.

The mention's side is a query, made from three unit vectors: the mention's, its window's and the
mean of the document's mentions'. The entity's side comes from `EntityEncoder`, and has width `e`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dcabench.core.interfaces import Weights
from dcabench.linking.data.text import TYPES
from dcabench.linking.features.ragged import Floats

_RANK = 64
_VIEWS = 3


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return scaled


def mention_views(pooled: Floats) -> Floats:
    """Join the mention's, window's and document's unit vectors: [n, 2, h] -> [n, 3 h]."""
    own = unit(pooled)
    whole = np.broadcast_to(unit(own[:, 0].mean(axis=0)), own[:, 0].shape)
    return np.hstack([own[:, 0], own[:, 1], whole])


def entity_width(h: int, descriptions: bool) -> int:
    return _entity_views(descriptions) * h + len(TYPES)


def _entity_views(descriptions: bool) -> int:
    return 3 if descriptions else 2


def head_weights(rng: np.random.Generator, h: int, descriptions: bool) -> Weights:
    """Initial weights, with which a query is about the views' sum and a score a sum of cosines."""
    e = entity_width(h, descriptions)
    return {
        "query_down": (0.1 * rng.standard_normal((_VIEWS * h, _RANK))).astype(np.float32),
        "query_up": np.zeros((_RANK, e), np.float32),
        "query_bias": np.zeros(e, np.float32),
        "w_query_score": np.full((_VIEWS, _entity_views(descriptions), 1), 0.3, np.float32),
    }


def queries(weights: Mapping[str, Any], views: Any) -> Any:
    """Make each mention's query, in NumPy or PyTorch: [n, 3 h] -> [n, e]."""
    n = len(views)
    direct = (views.reshape(n, _VIEWS, 1, -1) * weights["w_query_score"]).sum(1).reshape(n, -1)
    result = views @ weights["query_down"] @ weights["query_up"] + weights["query_bias"]
    result[:, : direct.shape[1]] += direct
    return result


def head_flops(weights: Weights, mentions: int, slots: int) -> int:
    down, up = weights["query_down"], weights["query_up"]
    query: int = down.size + up.size + weights["w_query_score"].shape[1] * len(down)
    return 2 * (mentions * query + slots * len(weights["query_bias"]))
