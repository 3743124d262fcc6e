"""Gives spaCy a prepared workload: its entities as a knowledge base, and its splits as examples."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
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

sys.path.append(str(Path(__file__).parent))  # `spacy train --code` does not
from knowledge import Knowledge

LABEL = "ORG"  # for every mention: the pretrained recogniser has it, and types are not scored
Json = dict[str, Any]


class Candidate(NamedTuple):
    """What the linker reads of spaCy's own Candidate, which would copy each vector to a list."""

    entity_: str
    prior_prob: float
    entity_vector: np.ndarray


class WorkloadKB(KnowledgeBase):
    """A mention's candidates are those that came with it, or else are looked up."""

    def __init__(self, vocab: Vocab, width: int, workload: Path | None = None) -> None:
        super().__init__(vocab, width)
        self._workload = workload

    @cached_property
    def _knowledge(self) -> Knowledge:
        return Knowledge(self._workload)

    def get_vector(self, entity: str) -> np.ndarray:
        return self._knowledge.vectors([entity])[0]

    def get_candidates(self, mention: Span) -> list[Candidate]:
        doc, offsets = mention.doc, (mention.start_char, mention.end_char)
        if offsets not in doc.user_data:  # all at once, since a short name draws on the longer
            spans = [(one.start_char, one.end_char) for one in doc.ents]
            for span, found in zip(spans, self._knowledge.look_up(doc.text, spans), strict=True):
                doc.user_data.setdefault(span, found)
        listed = doc.user_data[offsets]
        vectors = self._knowledge.vectors([id_ for id_, _ in listed])
        return [Candidate(*pair, vector) for pair, vector in zip(listed, vectors, strict=True)]

    def to_disk(self, path: Path, exclude: Any = ()) -> None:
        path.write_text(json.dumps(str(self._workload)))

    def from_disk(self, path: Path, exclude: Any = ()) -> None:
        self._workload = Path(json.loads(path.read_text()))


@spacy.registry.misc("workload_kb.empty")
def empty_kb() -> Callable[[Vocab, int], WorkloadKB]:
    return WorkloadKB


@spacy.registry.misc("workload_kb")
def read_kb(workload: Path) -> Callable[[Vocab], WorkloadKB]:
    return lambda vocab: WorkloadKB(vocab, Knowledge(workload).width, Path(workload).resolve())


@spacy.registry.readers("workload_split")
def read_split(
    workload: Path, split: str, every: int = 1
) -> Callable[[Language], Iterator[Example]]:
    def read(nlp: Language) -> Iterator[Example]:
        for document in islice(_lines(Path(workload, "splits", f"{split}.jsonl")), 0, None, every):
            doc, spans = make_doc(nlp, document["text"], document["mentions"])
            nlp.get_pipe("sentencizer")(doc)
            gold = Doc(doc.vocab).from_bytes(doc.to_bytes(exclude=["user_data"]))
            gold.ents = filter_spans(
                Span(gold, span.start, span.end, LABEL, kb_id=_gold(mention))
                for span, mention in zip(spans, document["mentions"], strict=True)
                if _can_be_found(span)
            )
            yield Example(doc, gold)

    return read


def _can_be_found(span: Span) -> bool:
    """The recogniser's entities lie within a sentence, and have no white space at their ends."""
    one_sentence = not any(token.is_sent_start for token in span[1:])
    return one_sentence and not (span[0].is_space or span[-1].is_space)


def _gold(mention: Json) -> str:
    gold = mention.get("gold") or ""  # a mention without an entity still teaches the recogniser
    return gold if isinstance(gold, str) else gold[0]


def make_doc(nlp: Language, text: str, mentions: list[Json]) -> tuple[Doc, list[Span]]:
    """Tokenise a text so that no mention cuts a token; return it and the mentions' spans."""
    doc = nlp.make_doc(text)
    offsets = [(one["start"], one["end"]) for one in mentions]
    if any(doc.char_span(*pair) is None for pair in offsets):
        doc = _cut(doc, {at for pair in offsets for at in pair})
    for pair, mention in zip(offsets, mentions, strict=True):
        listed = mention.get("candidates", [])
        doc.user_data[pair] = [(one["id"], one["prior"]) for one in listed]
    return doc, [doc.char_span(*pair, label=LABEL) for pair in offsets]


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
