"""DCA's settings. The defaults are those of the authors' code."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.features.ragged import Offsets
from dcabench.linking.nn.attention import AVERAGE, TOP_K
from dcabench.linking.nn.training import Share, Training
from dcabench.linking.settings import LocalModelSettings

_SOFT_TOP_K = 100  # even "soft" and "average" attention keep only this many items


@dataclass(frozen=True, slots=True, kw_only=True)
class DcaSettings(LocalModelSettings):
    hops: Literal[0, 1, 2] = 2
    attention: Literal["hard", "soft", "average"] = "hard"
    history_top_k: Count = 7
    neighbour_top_k: Count = 50
    neighbours_per_entity: CountFromZero = 100
    history_limit: CountFromZero | None = None  # remember only this many of the latest decisions
    order: Literal["offset", "size", "random"] = "offset"  # size: fewest candidates first
    order_seed: CountFromZero = 0

    def decision_order(self, counts: Offsets) -> Offsets:
        if self.order == "random":
            return np.random.default_rng([self.order_seed, len(counts)]).permutation(len(counts))
        return np.argsort(counts, kind="stable") if self.order == "size" else np.arange(len(counts))

    @property
    def rearranges(self) -> bool:
        return self.order != "offset" or super(DcaSettings, self).rearranges

    @property
    def top_ks(self) -> tuple[int, int]:
        """How many linked entities, and how many of their neighbours, attention keeps."""
        if self.attention == "hard":
            return self.history_top_k, self.neighbour_top_k
        return _SOFT_TOP_K, _SOFT_TOP_K

    @property
    def rule(self) -> int:
        return AVERAGE if self.attention == "average" else TOP_K


@dataclass(frozen=True, slots=True, kw_only=True)
class DcaTraining(Training):
    # The first two are DCA-SL, and the last is DCA-RL.
    loss: Literal["cross-entropy", "margin", "reinforce"] = "cross-entropy"  # type: ignore[assignment]
    discount: Share = 0.9
    baseline: bool = True  # subtract the greedy episode's reward: same gradient, less noise
