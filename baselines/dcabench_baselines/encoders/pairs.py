"""The cross-encoder's input and output layer, for inference and training alike.

A pair reads `opening ; before [ mention ] after` and then the candidate's `title ; description`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Weights
from dcabench.linking.api import Candidate, Entity, Model, TextDocument
from dcabench.linking.data.text import TYPES, UNTYPED
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.tokenizer import Tokenizer
from dcabench.linking.nn.encoder.transformer import Passage, Variant
from dcabench_baselines.encoders.settings import CrossEncoderSettings

LAYERS = "layers."  # before the names of the transformer's weights
_NAME_PIECES = 12  # the most of a mention, and of a title


class Context(NamedTuple):
    ids: list[int]
    mention: range  # its places


class Pair(NamedTuple):
    passage: Passage
    pooling: Floats  # [3, r]: the first piece, the mention's mean and the title's mean
    type: int  # the entity's
    prior: float


def variant_of(model: Model) -> Variant:
    pretrained, settings = Pretrained.of(model), model.settings
    tuned = {k.removeprefix(LAYERS): v for k, v in model.weights.items() if k.startswith(LAYERS)}
    layers = min(settings.layers, pretrained.shape.layers)
    return Variant(pretrained, settings.precision, layers, tuned)


class PairMaker:
    def __init__(
        self, settings: CrossEncoderSettings, pretrained: Pretrained, kb: Mapping[str, Entity]
    ) -> None:
        self._settings, self._kb, self._tokenizer = settings, kb, Tokenizer(pretrained)
        self._marks = [self._tokenizer.split(mark)[0] for mark in ";[]"]
        fixed = 2 * _NAME_PIECES + len(self._marks) + self._tokenizer.specials(2)
        room = pretrained.shape.longest - fixed
        spare = room - 2 * settings.context_pieces - settings.opening_pieces
        self._description_pieces = min(settings.description_pieces, spare - 1)  # after a mark
        if spare < 0:
            raise UsageError(
                f"the context is too long for {pretrained.label}; "
                f"valid: 2 × context_pieces + opening_pieces of at most {room}"
            )

    def contexts(self, document: TextDocument) -> list[Context]:
        ids, starts, ends = self._tokenizer.split_document(document)
        reach, (gap, opens, closes) = self._settings.context_pieces, self._marks
        contexts = []
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            first = max(0, start - reach)
            opening = ids[: min(first, self._settings.opening_pieces)]
            before = [*opening, *[gap] * (len(opening) < first), *ids[first:start], opens]
            name = ids[start:end][:_NAME_PIECES]
            places = range(len(before), len(before) + len(name))
            contexts.append(Context([*before, *name, closes, *ids[end : end + reach]], places))
        return contexts

    def pair(self, context: Context, candidate: Candidate) -> Pair:
        title = self._tokenizer.split(candidate.title.replace("_", " "))[:_NAME_PIECES]
        entity, after = self._kb.get(candidate.id), []
        if entity is not None and entity.description and self._description_pieces > 0:
            description = self._tokenizer.opening(entity.description, self._description_pieces)
            after = [self._marks[0], *description]
        ids, types, (first, second) = self._tokenizer.framed(context.ids, title + after)
        read = [0, *(first + at for at in context.mention), *range(second, second + len(title))]
        sizes = np.array([1, len(context.mention), len(title)])
        pooling = np.diag(1 / sizes).repeat(sizes, axis=1).astype(np.float32)
        type_ = TYPES.index(UNTYPED if entity is None else entity.type)
        return Pair(Passage(ids, read, types), pooling, type_, candidate.prior)


def output_weights(rng: np.random.Generator, h: int) -> Weights:
    """Initial output weights: the score is the log prior plus the mention-title product."""
    return {
        "w_pooled": (0.002 * rng.standard_normal((3, h))).astype(np.float32),
        "w_match": np.full(h, 2 / h, np.float32),
        "w_type": np.zeros((len(TYPES), h), np.float32),
        "w_prior": np.array(1, np.float32),
    }


def pair_scores(weights: Mapping[str, Any], pooled: Any, types: Any, log_priors: Any) -> Any:
    """Score p pairs, in NumPy or PyTorch: [p, 3, h], [p] and [p] -> [p]."""
    mentions, titles = pooled[:, 1], pooled[:, 2]
    fit = mentions * (titles * weights["w_match"] + weights["w_type"][types])
    return (fit + (pooled * weights["w_pooled"]).sum(1)).sum(1) + weights["w_prior"] * log_priors


def types_and_log_priors(pairs: Sequence[Pair]) -> tuple[Any, Floats]:
    priors = np.array([one.prior for one in pairs], np.float32)
    return np.array([one.type for one in pairs]), np.log(priors)
