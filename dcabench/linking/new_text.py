"""Linking documents that are in no workload. Nothing about them is stored."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from dcabench.core.errors import UsageError
from dcabench.linking.answers import Links, UnknownAnswers, check_links, scores_by_mention
from dcabench.linking.backend import PRUNED
from dcabench.linking.corpus import Text
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    Labelled,
    Listed,
    separate_gold,
)
from dcabench.linking.data.formats.files import BadLineError
from dcabench.linking.data.formats.jsonl import DocumentParser
from dcabench.linking.data.formats.link_input import read_brackets, read_new_documents
from dcabench.linking.data.pieces import capped
from dcabench.linking.data.text import Mention, TextDocument
from dcabench.linking.kb.name_index import AliasIndex

Row = dict[str, Any]  # one mention's answer, as `link` prints it


class LoadedLinker:
    """A loaded linker. Call it with a text that has [[mentions]], or a `jsonl` document's dict."""

    def __init__(
        self,
        answer: Callable[[Sequence[TextDocument]], Any],
        text: Text,
        candidates: int,
        top: int,
    ) -> None:
        self._answer, self._text, self._candidates, self._top = answer, text, candidates, top
        self._parse = DocumentParser(text.entities)
        self._unknown = UnknownAnswers(text.entities)

    @property
    def warning(self) -> str:
        """Says how many answers so far are no ids of the knowledge base. Empty if none is."""
        return self._unknown.sentence()

    def __call__(self, document: str | Mapping[str, Any]) -> list[Row]:
        if isinstance(document, str):
            return self._link(read_brackets(document, "1", "the text"))
        try:
            line = msgspec.json.encode({"id": 1, **document}).decode()
            annotated = self._parse(line)
        except (BadLineError, TypeError, UnicodeError) as error:
            raise UsageError(f"bad document: {error}") from None
        return self._link(annotated)

    def link_file(self, path: Path) -> Iterator[list[Row]]:
        """Link each document of a file, as it arrives."""
        return map(self._link, read_new_documents(path, self._text.entities))

    @cached_property
    def _aliases(self) -> AliasIndex:
        return AliasIndex(self._text.entities.values(), map(_annotated, self._text.training))

    def _link(self, source: AnnotatedDocument) -> list[Row]:
        if any(one.candidates is None for one in source.annotations):
            source = self._aliases.attach(source, max(self._candidates, 50))
        labelled = capped(separate_gold(source, self._text.entities), self._candidates)
        document = labelled.document
        links: Links = self._answer([document])[0]
        check_links(links, document)
        self._unknown.count(labelled, links)
        scores = scores_by_mention(links, document)
        return [
            {
                "document": document.id,
                **_offsets(mention, document),
                "text": mention.text,
                "entity": entity,
                "top": _best(mention, own, self._top),
            }
            for mention, entity, own in zip(document.mentions, links.entities, scores, strict=True)
        ]


def _offsets(mention: Mention, document: TextDocument) -> dict[str, int]:
    """A mention's start and end: in tokens if the document came as tokens, else in characters."""
    start, end = mention.start, mention.end
    if document.tokens is not None:
        start = bisect_left(document.tokens, start, key=lambda span: span[0])
        end = bisect_right(document.tokens, end, key=lambda span: span[1])
    return {"start": start, "end": end}


def _best(mention: Mention, scores: list[float] | None, count: int) -> list[Row]:
    if scores is None:
        return []
    ranked = sorted(zip(mention.candidates, scores, strict=True), key=lambda pair: -pair[1])
    kept = [pair for pair in ranked if pair[1] != PRUNED][:count]
    return [{"id": one.id, "title": one.title, "score": score} for one, score in kept]


def _annotated(labelled: Labelled) -> AnnotatedDocument:
    document, annotations = labelled.document, []
    for mention, gold in zip(document.mentions, labelled.gold, strict=True):
        listed = tuple(Listed(one.id, one.prior) for one in mention.candidates)
        annotations.append(Annotation(mention.start, mention.end, gold, listed or None))
    return AnnotatedDocument(document.id, document.text, tuple(annotations))
