"""Linkers on a pretrained transformer. Importing them imports neither torch nor transformers."""

from dcabench_baselines.encoders.bi_encoder import BiEncoder
from dcabench_baselines.encoders.cross_encoder import CrossEncoder

__all__ = ["BiEncoder", "CrossEncoder"]
