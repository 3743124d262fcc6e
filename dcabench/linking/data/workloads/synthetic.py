"""The built-in workload: a made-up knowledge base, and documents with planted topics.

Every word and entity belongs to a topic and lies near its centre. A document's gold entities come
from a few topics. A context has only a few words of the gold's topic, so it often misleads, and
the other mentions are what settles the matter.
"""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Selection
from dcabench.core.records import Audit
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import TYPES
from dcabench.linking.features.array_store import LAYOUT, load_kb, save_kb
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.features.made_up_text import MadeUpText
from dcabench.linking.features.ragged import Floats, Ids, Ragged

_RECIPE = "recipe-1"  # change it with any change to what this file generates
WIDTH, WORDS, ENTITIES, TOPICS = 300, 50_000, 20_000, 100
CONTEXT, NEIGHBOURS = 100, 100
_SPLITS = {"train": 200, "dev": 50, "test": 10}  # documents, unless the user says otherwise
_NOTE = (
    "Synthetic documents and their text are made up, so accuracy on them says nothing about real "
    "text. Their gold is always a candidate: fewer candidates make an easier task."
)
_MENTIONS_PER_TOPIC = 25
REPEATS = 0.39  # in AIDA-B, the share of mentions whose entity was already mentioned
_TOPICAL_CONTEXT = 0.03
# Percentiles of the mentions per document in AIDA-B, whose mean is 19.4.
_LENGTHS = {0: 1, 5: 3, 10: 4, 20: 5, 30: 7, 40: 11, 50: 14, 60: 18, 70: 23, 80: 30, 90: 41,
            95: 52, 99: 80, 100: 114}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Synthetic:
    """The synthetic workload. The seed chooses the documents, but not the knowledge base."""

    folder: Path
    name: str = "synthetic"
    content_hash: str = _RECIPE
    splits: tuple[str, ...] = tuple(_SPLITS)
    repeats: float = REPEATS  # the chance that a mention has an earlier one's entity and candidates

    def validate(self, selection: Selection) -> None:
        if selection.split.lower() not in _SPLITS:
            raise unknown("split", selection.split, _SPLITS)

    def load(self, selection: Selection) -> Corpus:
        self.validate(selection)
        split = selection.split.lower()
        count = selection.documents or _SPLITS[split]
        if selection.mentions is None:
            lengths = aida_b_lengths(count)
        else:
            if selection.documents is None:  # about as many mentions in all as without --mentions
                count = min(count, max(2, 20 * count // selection.mentions))
            lengths = [selection.mentions] * count
        seed = [selection.seed, list(_SPLITS).index(split)]
        documents = [
            _document(f"{split}-{i + 1}", [*seed, i], length, selection.candidates, self.repeats)
            for i, length in enumerate(lengths)
        ]
        types = _type_of(np.arange(ENTITIES + 1)).astype(np.int32)
        text = partial(MadeUpText, entity_types=types)
        return Corpus(load_kb(self.folder), documents, text, workload=self, selection=selection)

    def for_new_text(self, candidates: int) -> Corpus:
        """The knowledge base, for linking new text. Its only names are those of `test`."""
        return self.load(Selection(candidates=candidates))

    def audit(self, selection: Selection) -> Audit:
        return Audit(figures={"gold_recall": 1.0}, warnings=[_NOTE])


def open_synthetic(repeats: float = REPEATS) -> Synthetic:
    folder = cached_folder(f"synthetic-{_RECIPE}-{LAYOUT}", lambda new: save_kb(new, _kb()))
    if repeats == REPEATS:
        return Synthetic(folder)
    suffix = f"-repeats-{float(repeats)}"
    return Synthetic(folder, f"synthetic{suffix}", _RECIPE + suffix, repeats=repeats)


def parse_repeats(parameter: str) -> float:
    """The share in what follows `synthetic:`, such as `repeats=0.2`."""
    found = re.fullmatch(r"repeats\s*=\s*(\d+\.?\d*|\.\d+)", parameter, re.IGNORECASE)
    if not found or float(found[1]) > 1:
        raise UsageError(
            f"unknown parameter {parameter!r} of the synthetic workload; "
            "valid: a share from 0 to 1, as in synthetic:repeats=0.2"
        )
    return float(found[1])


def aida_b_lengths(count: int) -> list[int]:
    """`count` document lengths like AIDA-B's: the means of equally likely slices of that split."""
    percentiles = (np.arange(count * 64) + 0.5) * 100 / (count * 64)
    lengths = np.interp(percentiles, list(_LENGTHS), list(_LENGTHS.values()))
    means = lengths.reshape(count, 64).mean(axis=1).round().astype(int)
    return [int(length) for length in np.random.default_rng(0).permutation(means)]


def _topic_of(ids: NDArray[np.integer]) -> NDArray[np.integer]:
    return (ids - 1) % TOPICS


def _zipf(rng: Generator, size: int, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """Ranks below `size`, with probability about proportional to 1 / (rank + 10)."""
    return (10 * (1 + size / 10) ** rng.random(shape) - 10).astype(np.int64)


def _words(rng: Generator, topics: NDArray[np.integer], count: int, topical: float) -> Ids:
    """`count` words for each topic, the share `topical` of them from that topic: [n, count]."""
    shape = (len(topics), count)
    own = _zipf(rng, WORDS // TOPICS, shape) * TOPICS + topics[:, None]
    return (1 + np.where(rng.random(shape) < topical, own, _zipf(rng, WORDS, shape))).astype("i4")


def _vectors(rng: Generator, centres: Floats, count: int) -> Floats:
    vectors = rng.standard_normal((count + 1, WIDTH), np.float32)
    vectors += 0.7 * centres[_topic_of(np.arange(count + 1))]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[0] = 0
    return vectors


def _kb() -> KnowledgeBase:
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((TOPICS, WIDTH), np.float32)
    words = _vectors(rng, centres, WORDS)
    drawn = _words(rng, _topic_of(np.arange(1, ENTITIES + 1)), 2 * NEIGHBOURS, 0.3)
    lists = [list(dict.fromkeys(row))[:NEIGHBOURS] for row in drawn.tolist()]
    neighbours = Ragged.from_lists([[], *lists])
    return KnowledgeBase(
        word_vectors=words,
        entity_vectors=_vectors(rng, centres, ENTITIES),
        window_vectors=words,
        neighbours=neighbours,
        descriptions=neighbours,
    )


def _document(name: str, seed: list[int], n: int, c: int, repeats: float) -> Document:
    # Candidates draw last, so that the text and its entities are the same for every `c`.
    rng = np.random.default_rng(seed)
    themes = rng.integers(TOPICS, size=1 + n // _MENTIONS_PER_TOPIC)
    topics = rng.choice(themes, size=n)
    entities = 1 + rng.integers(ENTITIES // TOPICS, size=n) * TOPICS + topics
    first = np.arange(n)  # a recurring mention copies an earlier one's entity and candidates
    for t in np.flatnonzero(rng.random(n - 1) < repeats) + 1:
        first[t] = first[rng.integers(t)]
    entities, topics = entities[first], topics[first]
    context = _words(rng, topics, CONTEXT, _TOPICAL_CONTEXT)
    inside = _words(rng, topics, 2, 0.5)[first]
    types = np.where(rng.random(n) < 0.3, _type_of(entities), rng.integers(len(TYPES), size=n))
    candidates, priors, gold = _candidates(rng, entities, c)
    candidates, priors, gold = candidates[first], priors[first], gold[first]
    middle = CONTEXT // 2
    return Document(
        name=name,
        candidates=Ragged.from_padded(candidates),
        priors=priors.ravel().astype(np.float32),
        candidate_types=_type_of(candidates).ravel().astype(np.int32),
        mention_types=types.astype(np.int32),
        context=Ragged.from_padded(context),
        left=Ragged.from_padded(context[:, middle - 3 : middle]),
        inside=Ragged.from_padded(inside),
        right=Ragged.from_padded(context[:, middle : middle + 3]),
        gold=gold.astype(np.int32),
    )


def _type_of(entities: NDArray[np.integer]) -> NDArray[np.integer]:
    return np.asarray((entities - 1) // TOPICS % len(TYPES))


def _candidates(
    rng: Generator, entities: NDArray[np.integer], c: int
) -> tuple[Ids, NDArray[np.floating], NDArray[np.integer]]:
    """Distinct candidates [n, c], falling priors [n, c], and a gold slot [n] drawn by prior."""
    n = len(entities)
    priors = -np.sort(-rng.exponential(size=(n, c)) / np.arange(1, c + 1) ** 1.5)
    priors /= priors.sum(axis=1, keepdims=True)
    gold = (priors.cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
    shifts = np.array([1 + rng.choice(ENTITIES - 1, c, replace=False) for _ in range(n)])
    shifts[np.arange(n), gold] = 0
    candidates = 1 + (entities[:, None] - 1 + shifts) % ENTITIES
    return candidates.astype(np.int32), priors.clip(0.001, 1), gold
