"""The cross-encoder's settings. The defaults let it train on a CPU in a quarter of an hour."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from dcabench.core.settings import Count, CountFromZero
from dcabench.linking.api import Schedule
from dcabench.linking.nn.training import Positive
from dcabench.linking.settings import EncoderSettings


@dataclass(frozen=True, slots=True, kw_only=True)
class CrossEncoderSettings(EncoderSettings):
    layers: Count = 3  # keep at most this many of the model's layers, from the first
    rerank: Count = 6  # this many candidates of a mention, by prior; the others are pruned
    context_pieces: CountFromZero = 8  # subword tokens on each side of a mention
    opening_pieces: CountFromZero = 6  # from the document's start, which often names its topic
    description_pieces: CountFromZero = 24  # from the start of a candidate's description


@dataclass(frozen=True, slots=True, kw_only=True)
class CrossEncoderTraining(Schedule):
    epochs: Count = 1
    checks_per_epoch: Count = 1  # a check costs a tenth of an epoch
    rate: Positive = 2e-3  # of the output layer,
    encoder_rate: Positive = 1.5e-4  # and of the transformer's layers
    mentions_per_document: Count = 24  # a step samples this many, and for each of them
    negatives: Annotated[int, msgspec.Meta(ge=1, le=10**4)] = 3  # this many wrong candidates
