"""Settings that several linkers share."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.features.ragged import Offsets


@dataclass(frozen=True, slots=True, kw_only=True)
class LinkerSettings:
    """How a document is pruned and split before a model sees it. The defaults do neither."""

    prune: Count | None = None  # keep this many candidates of a mention,
    prune_by_context: CountFromZero = 4  # this many of them for their fit to the context
    piece_length: Count | None = None  # link runs of this many mentions independently

    def decision_order(self, counts: Offsets) -> Offsets:
        """The order in which to present mentions that have these candidate counts."""
        return np.arange(len(counts))

    @property
    def rearranges(self) -> bool:
        return self.prune is not None or self.piece_length is not None


@dataclass(frozen=True, kw_only=True)
class EncoderSettings:
    """Which pretrained transformer to use, and at what precision."""

    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"  # a Hugging Face name, or a folder
    revision: str | None = None  # a branch, tag or commit; a checkpoint remembers its own
    precision: Literal["float32", "bf16", "int8"] = "float32"


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalModelSettings(EncoderSettings, LinkerSettings):
    local_model: Literal["attention", "cnn", "encoder"] = "attention"
    context_top_k: Count = 50
    window: Annotated[int, msgspec.Meta(ge=8, le=10**6)] = 256  # tokens in one encoder pass
    descriptions: bool = True  # whether the encoder's entity vectors have a part for them
    entity_links: CountFromZero | None = 50  # the most linked titles in such a vector

    def __post_init__(self) -> None:
        if self.precision != "float32" and not on_encoder(self):  # its label would mislead
            raise UsageError(f"precision={self.precision} needs local_model=encoder")


def on_encoder(settings: object) -> bool:
    return isinstance(settings, LocalModelSettings) and settings.local_model == "encoder"
