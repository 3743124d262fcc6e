"""The built-in detector, learned from the training split and the knowledge base's names.

A CRF over words and their shapes proposes spans. A small network then judges each one by the
CRF's chance, its link probability in training, the rest of its document, and the knowledge base.
"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcabench.linking.data.annotations import Labelled
from dcabench.linking.features.entities import EVIDENCE, Names
from dcabench.linking.features.ragged import Floats, Ids, Mask, Offsets
from dcabench.linking.pipeline import tagger_kernels as kernels
from dcabench.linking.pipeline.dictionary import WHOLE_NAME, Found
from dcabench.linking.pipeline.network import Network, best_threshold, fit_network, sigmoid
from dcabench.linking.pipeline.words import Hashes, Tokens, split_text

RECIPE = 2  # change it with any change to what is learned here
_LEAST_MENTIONS = 1000  # of a training split that is worth learning from
_MOST_CHARACTERS = 4_000_000  # of the training split that are used
_FOLDS, _CRF_EPOCHS, _ENTITY_EPOCHS, _RUN_TOKENS = 4, 5, 3, 64
_LEAST_CHANCE = 0.005  # of a proposed span
_HIDDEN, _PENALTY, _EPOCHS = 32, 5.0, 30
_LENIENCE = 0.8  # times the best threshold for spans alone, since a later stage can still abstain
_IS_WHOLE_NAME = np.isin(range(len(EVIDENCE)), WHOLE_NAME).astype(np.float32)
_FILE = "tagger.npz"


class _Proposals(NamedTuple):
    runs: Offsets  # [p, 2]: first and last tokens
    spans: Offsets  # [p, 2]: the same in characters
    evidence: Floats  # [p, EVIDENCE]
    features: Floats  # [p, f]


class _Proposer(NamedTuple):
    """All that is learned from words."""

    weights: Floats  # [buckets, tags]
    entity_weights: Floats  # [buckets, 2]
    names: Hashes  # of the training split's mentions, sorted
    counts: Floats  # [names, 3]; see `kernels.describe`

    def __call__(self, text: str, tokens: Tokens, index: Names) -> _Proposals:
        buckets, usage = kernels.token_features(*tokens[1:])
        runs, chances = kernels.propose(buckets, self.weights, _LEAST_CHANCE)
        spans = tokens.spans[runs, (0, 1)]
        numbers: dict[str, int] = {}
        places = [
            numbers.setdefault(text[start:end], len(numbers)) for start, end in spans.tolist()
        ]
        evidence = index.evidence(list(numbers)).take(places, axis=0)
        features = np.zeros((len(runs), kernels.SPAN_FEATURES + len(EVIDENCE) + 1), np.float32)
        logs = np.log1p(evidence, out=features[:, kernels.SPAN_FEATURES : -1])
        kernels.score_entities(buckets, runs, self.entity_weights, features[:, -1])
        known = logs @ _IS_WHOLE_NAME
        kernels.describe(
            *tokens[1:], usage, runs, chances, self.names, self.counts, known, features
        )
        return _Proposals(runs, spans, evidence, features)


class Tagger:
    implementation = ""

    def __init__(self, folder: Path, index: Names) -> None:
        with np.load(folder / _FILE) as stored:
            self._propose = _Proposer(*(stored[name] for name in _Proposer._fields))
            self._judge = Network(*(stored[name] for name in Network._fields))
            self._least = float(stored["least"])
        self._index = index

    def __call__(self, text: str) -> Found:
        runs, spans, evidence, features = self._propose(text, split_text(text), self._index)
        log_odds = self._judge(features)
        kept = kernels.select(runs, log_odds[:, 0], self._least)
        return Found(spans, log_odds, evidence).take(kept)


class _Example(NamedTuple):
    text: str
    tokens: Tokens
    buckets: Ids  # [t, f]
    tags: Ids  # [t]
    runs: Offsets  # [n, 2]: the mentions' first and last tokens
    has_entity: Mask  # [n]


def train_tagger(training: Sequence[Labelled], index: Names, folder: Path) -> bool:
    """Learn a tagger into `folder`, deterministically. False: the documents teach too little."""
    if len(training) < _FOLDS or sum(len(one.labels) for one in training) < _LEAST_MENTIONS:
        return False
    size = sum(len(one.document.text) for one in training)
    examples = list(map(_example, training[:: math.ceil(size / _MOST_CHARACTERS)]))
    print(f"Learning to find mentions from {len(examples):,} documents, once.", file=sys.stderr)
    features, targets = [], []
    # The network learns from proposals for documents that the CRF and the counts have not seen.
    for fold in np.array_split(np.arange(len(examples)), min(_FOLDS, len(examples))):
        propose = _fit_proposer(examples[: fold[0]] + examples[fold[-1] + 1 :])
        for example in examples[fold[0] : fold[-1] + 1]:
            runs, _, _, described = propose(example.text, example.tokens, index)
            gold = dict(zip(map(tuple, example.runs.tolist()), example.has_entity, strict=True))
            features.append(described)
            targets += [(run in gold, gold.get(run, False)) for run in map(tuple, runs.tolist())]
    inputs, wanted = np.vstack(features), np.array(targets, np.float32)
    if not wanted.any():
        return False
    offsets = np.zeros_like(wanted)
    judge = fit_network(inputs, wanted, offsets, hidden=_HIDDEN, penalty=_PENALTY, epochs=_EPOCHS)
    mentions = sum(len(example.runs) for example in examples)
    least = _LENIENCE * best_threshold(sigmoid(judge(inputs)[:, 0]), wanted[:, 0] > 0, mentions)
    least = min(max(least, 0.05), 0.4)
    parts = _fit_proposer(examples)._asdict() | judge._asdict()
    np.savez(folder / _FILE, least=math.log(least / (1 - least)), **parts)
    return True


def _example(labelled: Labelled) -> _Example:
    text = labelled.document.text
    for start, end in labelled.extras.unlabelled:
        text = text[:start] + " " * (end - start) + text[end:]
    tokens = split_text(text)
    firsts, lasts = (
        {at: token for token, at in enumerate(side)} for side in tokens.spans.T.tolist()
    )
    tags, runs, has_entity = np.full(len(tokens.cases), kernels.OUTSIDE, np.int32), [], []
    for label in sorted(labelled.labels, key=lambda label: label.start - label.end):
        first, last = firsts.get(label.start), lasts.get(label.end)
        if first is None or last is None or tags[first : last + 1].any():
            continue  # it splits a word, or overlaps a longer mention
        tags[first:last], tags[last] = kernels.INSIDE, kernels.LAST
        tags[first] = kernels.FIRST if first < last else kernels.ALONE
        runs.append((first, last))
        has_entity.append(label.gold is not None)
    buckets, _ = kernels.token_features(*tokens[1:])
    found = np.array(runs, np.int64).reshape(-1, 2)
    return _Example(text, tokens, buckets, tags, found, np.array(has_entity, bool))


def _fit_proposer(examples: Sequence[_Example]) -> _Proposer:
    weights, squares = np.zeros((2, kernels.BUCKETS, kernels.TAGS - 1), np.float32)
    pieces = [piece for example in examples for piece in _pieces(example)]
    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(pieces)) for _ in range(_CRF_EPOCHS)])
    for step, at in enumerate(order.tolist()):
        buckets, tags = pieces[at]
        kernels.learn(buckets, tags, weights, squares, step)
    entity_weights, squares = np.zeros((2, kernels.BUCKETS, 2), np.float32)
    for at in rng.permutation(len(examples) * _ENTITY_EPOCHS) % len(examples):
        one = examples[at]
        kernels.learn_entities(one.buckets, one.runs, one.has_entity, entity_weights, squares)
    mentions = [kernels.name_hashes(*one.tokens[1:3], one.runs) for one in examples]
    names, places = np.unique(
        np.concatenate([np.zeros(0, np.uint64), *mentions]), return_inverse=True
    )
    counts = np.zeros((len(names), 3), np.float32)
    for example in examples:
        kernels.count_names(*example.tokens[1:3], names, counts[:, 0])
    np.add.at(counts[:, 1], places, 1)
    np.add.at(counts[:, 2], places, [linked for one in examples for linked in one.has_entity])
    return _Proposer(weights, entity_weights, names, counts)


def _pieces(example: _Example) -> list[tuple[Ids, Ids]]:
    """Cut a document, between mentions, into the runs of tokens of one update each."""
    outside = np.flatnonzero(example.tags == kernels.OUTSIDE)[_RUN_TOKENS::_RUN_TOKENS]
    return list(
        zip(np.split(example.buckets, outside), np.split(example.tags, outside), strict=True)
    )
