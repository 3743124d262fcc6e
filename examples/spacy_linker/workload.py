"""Gives spaCy a prepared workload: its entities as a knowledge base, and its splits as examples."""

import json
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import spacy
from spacy.kb import KnowledgeBase
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import filter_spans
from spacy.vocab import Vocab

CANDIDATES = 35  # for the development score; `link.py` uses all that it is sent
Json = dict[str, Any]


class Candidate(NamedTuple):
    """What the linker reads of spaCy's own Candidate, which would copy each vector to a list."""

    entity_: str
    prior_prob: float
    entity_vector: np.ndarray


class WorkloadKB(KnowledgeBase):
    """The workload's entity vectors. Candidates come with each mention, not from an alias table."""

    def __init__(self, vocab: Vocab, ids: list[str], vectors: np.ndarray) -> None:
        super().__init__(vocab, vectors.shape[1])
        self._fill(ids, vectors)

    def _fill(self, ids: list[str], vectors: np.ndarray) -> None:
        # An entity that is unknown, or has no vector, gets the mean: a cosine needs a direction.
        self._mean, self._vectors = vectors.mean(axis=0), vectors
        self._ids, present = ids, vectors.any(axis=1)
        self._rows = {id_: row for row, id_ in enumerate(ids) if present[row]}

    def get_vector(self, entity: str) -> np.ndarray:
        return self._vectors[self._rows[entity]] if entity in self._rows else self._mean

    def get_candidates(self, mention: Span) -> list[Candidate]:
        listed = mention.doc.user_data[mention.start_char, mention.end_char]
        return [Candidate(id_, prior, self.get_vector(id_)) for id_, prior in listed]

    def to_disk(self, path: Path, exclude: Any = ()) -> None:
        path.mkdir(exist_ok=True)
        (path / "ids.json").write_text(json.dumps(self._ids))
        np.save(path / "vectors.npy", self._vectors)

    def from_disk(self, path: Path, exclude: Any = ()) -> None:
        self._fill(json.loads((path / "ids.json").read_text()), np.load(path / "vectors.npy"))


@spacy.registry.misc("workload_kb.empty")
def empty_kb() -> Callable[[Vocab, int], WorkloadKB]:
    return lambda vocab, width: WorkloadKB(vocab, [], np.ones((1, width), np.float32))


@spacy.registry.misc("workload_kb")
def read_kb(workload: Path) -> Callable[[Vocab], WorkloadKB]:
    def read(vocab: Vocab) -> WorkloadKB:
        ids = [one.get("id", one["title"]) for one in _lines(Path(workload, "entities.jsonl"))]
        return WorkloadKB(vocab, ids, np.load(Path(workload, "entities.npy")))

    return read


@spacy.registry.readers("workload_split")
def read_split(
    workload: Path, split: str, every: int = 1
) -> Callable[[Language], Iterator[Example]]:
    def read(nlp: Language) -> Iterator[Example]:
        for document in islice(_lines(Path(workload, "splits", f"{split}.jsonl")), 0, None, every):
            mentions = [one for one in document["mentions"] if one.get("gold")]
            if not mentions:
                continue
            doc, spans = make_doc(nlp, document["text"], mentions, CANDIDATES)
            gold = Doc(doc.vocab).from_bytes(doc.to_bytes(exclude=["user_data"]))
            labels = (
                one["gold"] if isinstance(one["gold"], str) else one["gold"][0] for one in mentions
            )
            gold.ents = filter_spans(
                Span(gold, span.start, span.end, span.label, kb_id=label)
                for span, label in zip(spans, labels, strict=True)
            )
            yield Example(doc, gold)

    return read


def make_doc(
    nlp: Language, text: str, mentions: list[Json], most: int | None = None
) -> tuple[Doc, list[Span]]:
    """Tokenise a text so that no mention cuts a token; return it and the mentions' spans."""
    doc = nlp.make_doc(text)
    offsets = [(one["start"], one["end"]) for one in mentions]
    if any(doc.char_span(*pair) is None for pair in offsets):
        doc = _cut(doc, {at for pair in offsets for at in pair})
    for pair, mention in zip(offsets, mentions, strict=True):
        listed = mention.get("candidates", [])[:most]
        doc.user_data[pair] = [(one["id"], one["prior"]) for one in listed]
    return doc, [doc.char_span(*pair, label="MENTION") for pair in offsets]


def _cut(doc: Doc, cuts: set[int]) -> Doc:
    """Split tokens at these offsets, as "U.S.-led" must be for the mention "U.S."."""
    text, words, spaces = doc.text, [], []
    for token in doc:
        start, end = token.idx, token.idx + len(token)
        inner = [at for at in range(start + 1, end) if at in cuts]
        words += [text[a:b] for a, b in pairwise([start, *inner, end])]
        spaces += [False] * len(inner) + [bool(token.whitespace_)]
    return Doc(doc.vocab, words, spaces)


def _lines(path: Path) -> Iterator[Json]:
    with path.open("rb") as file:
        yield from map(json.loads, file)
