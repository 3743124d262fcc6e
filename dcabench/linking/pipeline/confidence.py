"""The chance that an answer is right, and the threshold below which the pipeline abstains.

Both are fitted on the development split. Axes: `n` mentions, `s` candidates, `f` features.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from dcabench.core.digests import method_digests
from dcabench.core.interfaces import Method, Model
from dcabench.core.settings import stored_settings
from dcabench.kernels.jit import kernel
from dcabench.linking.answers import Links, as_ids
from dcabench.linking.data.annotations import Labelled
from dcabench.linking.data.text import Mention
from dcabench.linking.features.ragged import Floats, Mask, Offsets
from dcabench.linking.pipeline.network import Network, best_threshold, fit_network, sigmoid
from dcabench.linking.pipeline.scoring import match_links
from dcabench.linking.pipeline.stages import Draft

RECIPE = 1  # change it with any change to what is fitted here
_FILE = "confidence.npz"
_MOST_MENTIONS = 6000  # of the development split
_HIDDEN, _PENALTY, _EPOCHS = 16, 10.0, 60
# F1 is flat near its peak, and on text that is harder than `dev` the peak lies lower.
_SLACK = 0.0025
# Columns of the features. `_describe_lists` fills those before `_REPEATS`.
_GUESS, _MARGIN, _REPEATS, _DETECTED, _EVIDENCE = 0, 1, 10, 12, 14


@dataclass(frozen=True, slots=True, kw_only=True)
class Confidence:
    network: Network | None  # corrects a first guess; None without a development split
    scale: float = 1.0  # makes the linker's typical margin 1
    threshold: float = 0.0
    # False for a linker that was not calibrated itself. Its confidence is then the chance that the
    # span is a mention whose entity is among the candidates.
    own_scores: bool

    @classmethod
    def unfitted(cls, *, own_scores: bool) -> "Confidence":
        return cls(network=None, own_scores=own_scores)

    @classmethod
    def load(cls, folder: Path) -> "Confidence":
        with np.load(folder / _FILE) as stored:
            scale, threshold, own_scores = stored["numbers"].tolist()
            parts = [stored[name] for name in Network._fields if name in stored]
        network = Network(*parts) if parts else None
        return cls(network=network, scale=scale, threshold=threshold, own_scores=bool(own_scores))

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = self.network._asdict() if self.network else {}
        np.savez(folder / _FILE, numbers=[self.scale, self.threshold, self.own_scores], **arrays)

    def apply(self, draft: Draft) -> Links:
        """Give each answer its confidence, and take the entity from those below the threshold."""
        links = draft.links
        features = _features(draft, self.scale, own_scores=self.own_scores)
        chances = self.chances(features)
        if None in links.entities:
            chances[[entity is None for entity in links.entities]] = 0
        pairs = zip(links.entities, chances.tolist(), strict=True)
        entities = [entity if chance >= self.threshold else None for entity, chance in pairs]
        return links._replace(entities=entities, confidences=chances)

    def chances(self, features: Floats) -> Floats:
        log_odds = features[:, _GUESS]
        return sigmoid(log_odds + self.network(features)[:, 0] if self.network else log_odds)


def fit(documents: Sequence[Labelled], drafts: Sequence[Draft], *, own_scores: bool) -> Confidence:
    """Fit on these documents' answers. There is a threshold only if a detector found the spans."""
    verdicts = [_verdicts(*pair) for pair in zip(documents, drafts, strict=True)]
    counted, right, reachable = (np.concatenate(part) for part in zip(*verdicts, strict=True))
    if not right.any():
        return Confidence.unfitted(own_scores=own_scores)

    def described(scale: float) -> Floats:
        features = [_features(one, scale, own_scores=own_scores) for one in drafts]
        return np.vstack(features).compress(counted, axis=0)

    margins = np.expm1(described(1.0)[:, _MARGIN].astype(np.float64))
    scale = 1 / float(np.median(margins[margins > 0])) if margins.any() else 1.0
    features, targets = described(scale), (right if own_scores else reachable)[counted]
    network = fit_network(
        features,
        targets[:, None].astype(np.float32),
        features[:, [_GUESS]],
        hidden=_HIDDEN,
        penalty=_PENALTY,
        epochs=_EPOCHS,
    )
    threshold = 0.0
    if drafts[0].found is not None:
        chances = Confidence(network=network, own_scores=own_scores).chances(features)
        wanted = sum(len(match_links(one, [], None).misses) for one in documents)
        threshold = best_threshold(chances, right[counted], wanted, _SLACK)
    return Confidence(network=network, scale=scale, threshold=threshold, own_scores=own_scores)


def sample(documents: Sequence[Labelled], most: int) -> list[Labelled]:
    """Enough of a split to fit on, spread evenly over it."""
    mentions = sum(len(one.gold) for one in documents)
    step = math.ceil(max(mentions / _MOST_MENTIONS, len(documents) / most))
    return list(documents[::step])


def with_nil_mentions(labelled: Labelled) -> Labelled:
    """The document with every labelled span as a mention, as a user would mark them."""
    text, own = labelled.document.text, labelled.document.mentions
    known = {(mention.start, mention.end): mention for mention in own}
    labels = labelled.labels
    mentions = tuple(
        known.get((one.start, one.end)) or Mention(one.start, one.end, text[one.start : one.end])
        for one in labels
    )
    document = replace(labelled.document, mentions=mentions)
    return replace(labelled, document=document, gold=tuple(one.gold for one in labels))


def model_key(method: Method[Any], model: Model) -> str:
    """A digest of all that a linker's answers depend on: code, settings and weights."""
    described = (
        type(method),
        method_digests(method, model.settings),
        stored_settings(model.settings),
    )
    digest = hashlib.sha256(repr(described).encode())
    for name in sorted(model.weights):
        digest.update(model.weights[name].tobytes())
    return digest.hexdigest()


def _verdicts(labelled: Labelled, draft: Draft) -> tuple[Mask, Mask, Mask]:
    """Which answers count, which are right, and which had a right candidate: [n] each."""
    draft.check()
    spans = [(start, end) for start, end in draft.spans.tolist()]
    ids = as_ids(draft.links, draft.entities).entities
    links = [(start, end, id_) for (start, end), id_ in zip(spans, ids, strict=True)]
    wrong = set(match_links(labelled, links, None).false_positives)
    gold = {(label.start, label.end): label.gold or () for label in labelled.labels}
    right = [link[2] in gold.get(link[:2], ()) for link in links]
    counted = [is_right or link in wrong for link, is_right in zip(links, right, strict=True)]
    reachable = [
        any(candidate.id in gold.get(span, ()) for candidate in mention.candidates)
        for span, mention in zip(spans, draft.document.mentions, strict=True)
    ]
    return np.array(counted, bool), np.array(right, bool), np.array(reachable, bool)


def _features(draft: Draft, scale: float, *, own_scores: bool) -> Floats:
    """Describe each answer by its candidates, its name and its document: [n, f]."""
    text, links, (offsets, priors) = draft.given.text, draft.links, _priors(draft)
    names = [text[start:end] for start, end in draft.spans.tolist()]
    evidence = draft.found and draft.found.evidence  # [n, k]
    if evidence is None:
        evidence = draft.entities.names.evidence(names)
    scores = links.scores if own_scores and links.scores is not None else np.log(priors)
    if np.shape(scores) != priors.shape or len(links.entities) != len(names):
        draft.check()  # names the fault, which the kernels would not survive
    features = np.zeros((len(names), _EVIDENCE + evidence.shape[1]), np.float32)
    if draft.found:
        features[:, _DETECTED : _DETECTED + 2] = draft.found.log_odds
    np.log1p(evidence, out=features[:, _EVIDENCE:])
    _describe_lists(offsets, priors, np.ascontiguousarray(scores, np.float32), scale, features)
    entities = links.entities if own_scores else names
    hashes = np.fromiter(map(hash, [*names, *entities]), np.int64, 2 * len(names))
    _describe_names(hashes.reshape(2, -1), draft.found is not None, features)
    return features


def _priors(draft: Draft) -> tuple[Offsets, Floats]:
    if draft.lists is not None:
        return draft.lists.rows.offsets, draft.lists.priors
    lists = [mention.candidates for mention in draft.given.mentions]
    priors = np.array([one.prior for candidates in lists for one in candidates], np.float32)
    return np.cumsum([0, *map(len, lists)]), priors


@kernel("void(i8[::1], f4[::1], f4[::1], f8, f4[:, ::1])")
def _describe_lists(
    offsets: Offsets, priors: Floats, scores: Floats, scale: float, out: Floats
) -> None:
    """Describe each mention's priors and scores. Its `_GUESS` is the best candidate's share."""
    for mention in range(len(offsets) - 1):
        first, last = offsets[mention], offsets[mention + 1]
        if first == last:
            continue
        best = first + scores[first:last].argmax()
        margin, soft, sharp = np.inf, 0.0, 0.0
        for slot in range(first, last):
            gap = (scores[best] - scores[slot]) * scale
            if slot != best and gap < 1e3:  # not pruned
                margin = min(margin, gap)
                soft += np.exp(-gap)
                sharp += np.exp(-4 * gap)
        row = out[mention]
        row[_GUESS] = min(1.0, (priors[best] + 1 / (1 + sharp)) / 2)
        row[_MARGIN] = np.log1p(margin) if margin < np.inf else 0.0
        row[2] = margin == np.inf
        row[3] = np.log1p(soft)
        row[4] = np.log1p(sharp)
        row[5] = np.arcsinh(max(scores[best] * scale, -1e3))
        row[6] = np.log(priors[best])
        row[7] = np.log(1.001 - min(priors[first], 1.0))
        row[8] = best == first
        row[9] = np.log(last - first)


@kernel("void(i8[:, ::1], b1, f4[:, ::1])")
def _describe_names(hashes: Offsets, is_detected: bool, out: Floats) -> None:
    """Count the repeats of each name and answer, [2, n], and turn `_GUESS` into log odds."""
    for side in range(2):
        rising = np.sort(hashes[side])
        for mention, own in enumerate(hashes[side]):
            count = np.searchsorted(rising, own, "right") - np.searchsorted(rising, own)
            out[mention, _REPEATS + side] = np.log(count)
    for row in out:
        guess = row[_GUESS] * (0.9 if row[_EVIDENCE:].any() else 0.3)  # less for a near match
        if is_detected:
            guess /= 1 + np.exp(-row[_DETECTED + 1])
        row[_GUESS] = np.log(max(guess, 0.01) / (1 - guess))
