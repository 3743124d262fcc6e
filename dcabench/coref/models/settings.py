"""The coreference methods' settings, which `--set` changes."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Schedule
from dcabench.core.settings import Count, CountFromZero
from dcabench.coref.data.lexicon import TRAITS

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


@dataclass(frozen=True, slots=True, kw_only=True)
class PairwiseSettings:
    window: Count = 50  # the first pass keeps this many previous mentions, or --candidates if more
    same_head: CountFromZero = 20  # and this many before those that have a non-pronoun's head
    gamma: Amount = 4.0  # the second pass drops links this far below a mention's best score
    vocabulary: Annotated[int, msgspec.Meta(ge=1, le=50_000)] = 2048  # at most
    least_count: Count = 20  # rarer words share their weights


@dataclass(frozen=True, slots=True, kw_only=True)
class CentralizedSettings(PairwiseSettings):
    evidence: Literal["linguistic", "oracle"] = "linguistic"  # oracle sees the gold labels
    properties: Annotated[int, msgspec.Meta(ge=1, le=32)] = 3
    values: Annotated[int, msgspec.Meta(ge=2, le=64)] | None = None  # None: 2, or 5 for oracle

    def __post_init__(self) -> None:
        if self.evidence == "linguistic" and (self.properties > TRAITS or self.k != 2):
            raise UsageError(
                f"there are {TRAITS} linguistic properties of 2 values each; valid: up to those, "
                "or more with evidence=oracle (a diagnostic that sees gold labels)"
            )

    @property
    def k(self) -> int:
        return self.values or (5 if self.evidence == "oracle" else 2)


@dataclass(frozen=True, slots=True, kw_only=True)
class DecentralizedSettings(CentralizedSettings):
    rounds: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 5
    damped: bool = False  # average the old and the new log messages


@dataclass(frozen=True, slots=True, kw_only=True)
class Training(Schedule):
    epochs: Count = 10  # of both passes together
    checks_per_epoch: Count = 1
    # The share of the updates, at the start, that train the pruner.
    pruner_share: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.5
    rate: Annotated[float, msgspec.Meta(gt=0, le=1e3)] = 0.1
    l1: Amount = 0.001
    false_link_cost: Amount = 1.0  # for linking a mention that should be NEW
    false_new_cost: Amount = 1.0
    wrong_link_cost: Amount = 1.0
