"""Coreference after Durrett, Hall and Klein (2013): pairwise, left to right, or by messages."""

from dcabench.coref.models.methods import Centralized, Decentralized, Pairwise

__all__ = ["Centralized", "Decentralized", "Pairwise"]
