"""Settings that several linkers share."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.features.ragged import Offsets


@dataclass(frozen=True, slots=True, kw_only=True)
class LinkerSettings:
    """How a document is arranged before a model sees it. The default changes nothing."""

    prune: Count | None = None  # keep this many candidates of a mention,
    prune_by_context: CountFromZero = 4  # this many of them for their fit to the context
    piece_length: Count | None = None  # link this many mentions at a time, each piece alone

    def decision_order(self, counts: Offsets) -> Offsets:
        """The order in which to present mentions that have these candidate counts."""
        return np.arange(len(counts))

    @property
    def rearranges(self) -> bool:
        return self.prune is not None or self.piece_length is not None


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalModelSettings(LinkerSettings):
    local_model: Literal["attention", "cnn"] = "attention"
    context_top_k: Count = 50
