"""The baselines' settings. The defaults are those of the authors' code, but for `beliefs`."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.settings import LocalModelSettings

Damping = Annotated[float, msgspec.Meta(gt=0, le=1)]  # the weight of the new message


@dataclass(frozen=True, slots=True, kw_only=True)
class PropagationSettings(LocalModelSettings):
    local_model: Literal["attention", "encoder"] = "attention"
    context_top_k: Count = 25
    iterations: CountFromZero = 10
    damping: Damping = 0.5
    # What the scorer reads. Ment-Norm and Rel-Norm were released with probabilities, whose scale
    # depends on the number of candidates.
    beliefs: Literal["log", "probability"] = "log"


@dataclass(frozen=True, slots=True, kw_only=True)
class DeepEdSettings(PropagationSettings):
    prune_by_context: CountFromZero = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class MentNormSettings(PropagationSettings):
    damping: Damping = 0.3
    relations: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    pad_entity: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class RelNormSettings(MentNormSettings):
    pad_entity: bool = False
