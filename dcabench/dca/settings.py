"""DCA's settings. The defaults are those of the authors' code."""

from dataclasses import dataclass
from typing import Literal

from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.attention import AVERAGE, TOP_K

_SOFT_TOP_K = 100  # even "soft" and "average" attention keep only this many items


@dataclass(frozen=True, slots=True, kw_only=True)
class DcaSettings:
    hops: Literal[0, 1, 2] = 2
    attention: Literal["hard", "soft", "average"] = "hard"
    context_top_k: Count = 50
    history_top_k: Count = 7
    neighbour_top_k: Count = 50
    neighbours_per_entity: CountFromZero = 100

    @property
    def top_ks(self) -> tuple[int, int]:
        """How many linked entities, and how many of their neighbours, attention keeps."""
        if self.attention == "hard":
            return self.history_top_k, self.neighbour_top_k
        return _SOFT_TOP_K, _SOFT_TOP_K

    @property
    def rule(self) -> int:
        return AVERAGE if self.attention == "average" else TOP_K
