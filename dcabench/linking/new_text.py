"""Linking documents that are in no workload. Nothing about them is stored."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import RAW, SPANS, TEXT
from dcabench.linking.answers import Links, UnknownAnswers, as_ids, plain, with_candidates
from dcabench.linking.backend import PRUNED
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import AnnotatedDocument, separate_gold
from dcabench.linking.data.formats.files import BadLineError
from dcabench.linking.data.formats.link_input import (
    NewDocumentParser,
    Passage,
    read_new_documents,
    read_text,
)
from dcabench.linking.data.pieces import capped
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.ragged import Ragged
from dcabench.linking.pipeline.stages import Pipeline

Row = dict[str, Any]  # one mention's answer, as `link` prints it


class Linked(NamedTuple):
    text: str  # a document, or a passage of one
    spans: list[list[int]]  # in that text
    rows: list[Row]


class LoadedLinker:
    """A loaded linker. Call it with a text, or with a `jsonl` document's dict.

    It finds the mentions, unless the text marks them in [[double brackets]] or the dict lists them.
    """

    def __init__(
        self, pipeline: Callable[[str], Pipeline], kinds: tuple[str, ...], data: Corpus, top: int
    ) -> None:
        """`pipeline` is called once, with the kind of the first document's input."""
        self._open_pipeline, self._kinds, self._top = pipeline, kinds, top
        self._pipeline: Pipeline | None = None
        self._entities, self._limit = data.text.entities, data.selection.candidates
        self._parse = NewDocumentParser(self._entities)
        self._unknown = UnknownAnswers(self._entities)

    @property
    def warning(self) -> str:
        """Says how many answers so far are no ids of the knowledge base. Empty if none is."""
        return self._unknown.sentence()

    def __call__(self, document: str | Mapping[str, Any] | TextDocument) -> list[Row]:
        if isinstance(document, TextDocument):  # from a plug-in, with its candidates
            return self._answer(document, TEXT).rows
        if isinstance(document, str):
            parts = read_text(document, "1", "the text")
        else:
            try:
                parts = self._parse(msgspec.json.encode({"id": 1, **document}).decode())
            except (BadLineError, TypeError, UnicodeError) as error:
                raise UsageError(f"bad document: {error}") from None
        return [row for part in parts for row in self._link(part).rows]

    def link_file(self, path: Path) -> Iterator[Linked]:
        """Link each document of a file, or each passage of a long text, as it arrives."""
        return map(self._link, read_new_documents(path, self._entities))

    def _link(self, source: AnnotatedDocument | Passage) -> Linked:
        if isinstance(source, Passage):
            return self._answer(TextDocument(source.id, source.text, ()), RAW, source.start)
        source = replace(
            source, annotations=tuple(sorted(source.annotations, key=lambda a: (a.start, a.end)))
        )
        document = capped(separate_gold(source, self._entities), self._limit).document
        unlisted = [one.candidates is None for one in source.annotations]
        if all(unlisted):
            return self._answer(document, SPANS)
        if any(unlisted):
            spans = np.array([(one.start, one.end) for one in document.mentions], np.int64)
            lists = self._entities.names.look_up(document.text, spans.tolist(), self._limit)
            found = with_candidates(document, spans, lists, self._entities).mentions
            mentions = zip(unlisted, found, document.mentions, strict=True)
            document = replace(
                document, mentions=tuple(new if empty else old for empty, new, old in mentions)
            )
        return self._answer(document, TEXT)

    def _answer(self, document: TextDocument, start: str, shift: int = 0) -> Linked:
        if start not in self._kinds:
            raise UsageError(
                "this linker finds no mentions; valid: each in [[double brackets]]"
                if start == RAW
                else "this linker finds its own mentions; valid: a text with none marked"
            )
        self._pipeline = self._pipeline or self._open_pipeline(start)
        links = as_ids(self._pipeline.link([document], start, checked=True)[0], self._entities)
        spans = (
            [[mention.start, mention.end] for mention in document.mentions]
            if links.spans is None
            else links.spans.tolist()
        )
        if links.scores is None:  # any other linker chooses among the candidates
            self._unknown.count_new(document, links)
        confidences = [None] * len(spans) if links.confidences is None else plain(links.confidences)
        parts = zip(spans, links.entities, confidences, self._best(document, links), strict=True)
        rows = [
            {
                "document": document.id,
                **_offsets(first + shift, last + shift, document),
                "text": document.text[first:last],
                "entity": entity,
                "confidence": confidence,
                "top": top,
            }
            for (first, last), entity, confidence, top in parts
        ]
        return Linked(document.text, spans, rows)

    def _best(self, document: TextDocument, links: Links) -> list[list[Row]]:
        """Each mention's best candidates. No other candidate becomes an object."""
        if links.scores is None or not self._top:
            return [[] for _ in links.entities]
        listed = [one for mention in document.mentions for one in mention.candidates]
        lengths = [len(mention.candidates) for mention in document.mentions]
        lists = links.lists.rows if links.lists else Ragged.from_lengths(lengths, [])
        owners, scores = lists.owners(), np.asarray(links.scores)
        order = np.lexsort((-scores.astype(np.float64), owners))  # [s]
        ranks = np.arange(len(order)) - lists.offsets[owners]
        slots = order[(ranks < self._top) & (scores[order] != PRUNED)]
        if links.lists:
            ids, titles = (
                self._entities.ids(lists.ids[slots]),
                self._entities.titles(lists.ids[slots]),
            )
        else:
            ids, titles = [listed[at].id for at in slots], [listed[at].title for at in slots]
        best: list[list[Row]] = [[] for _ in links.entities]
        rows = zip(owners[slots].tolist(), ids, titles, plain(scores[slots]), strict=True)
        for owner, id_, title, score in rows:
            best[owner].append({"id": id_, "title": title, "score": score})
        return best


def _offsets(start: int, end: int, document: TextDocument) -> dict[str, int]:
    """A mention's start and end: in tokens if the document came as tokens, else in characters."""
    if document.tokens is not None:
        start = bisect_left(document.tokens, start, key=lambda span: span[0])
        end = bisect_right(document.tokens, end, key=lambda span: span[1])
    return {"start": start, "end": end}
