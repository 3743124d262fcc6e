"""Each mention's evidence about m properties of k values."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcabench.coref.documents import Document, Floats
from dcabench.coref.settings import CentralizedSettings

_LINGUISTIC = np.array([[0.5, 0.5], [0.875, 0.125], [0.125, 0.875]], np.float32)  # by trait value
_ORACLE_PEAK = 3.5


def evidence(settings: CentralizedSettings, document: Document, traits: NDArray[Any]) -> Floats:
    """Each mention's distribution over each property's values: [n, m, k]."""
    if settings.evidence == "oracle":
        return _oracle(document, settings.properties, settings.k)
    return _LINGUISTIC.take(traits[:, : settings.properties], axis=0)


def likeliest(
    settings: CentralizedSettings, document: Document, traits: NDArray[Any]
) -> NDArray[np.int8]:
    """The value with the most evidence, or -1 where there is none: [n, m]."""
    if settings.evidence == "oracle":
        return np.asarray(evidence(settings, document, traits).argmax(axis=2), np.int8)
    return traits[:, : settings.properties].astype(np.int8) - np.int8(1)


def _oracle(document: Document, m: int, k: int) -> Floats:
    """Draw evidence from the gold labels: each entity gets values, seen by mentions with noise."""
    n, rng = document.mentions, np.random.default_rng(zlib.crc32(document.name.encode()))
    values = rng.integers(k, size=(n, m))[document.gold]
    draws = rng.standard_exponential((n, m, k), np.float32)  # normalised gammas are a Dirichlet
    peaks = rng.standard_gamma(_ORACLE_PEAK, (n, m, 1), np.float32)
    np.put_along_axis(draws, values[..., None], peaks, axis=2)
    return np.asarray(draws / np.einsum("nmk->nm", draws)[..., None])
