"""ELEVANT's JSON Lines (Bast et al., 2022): an article a line, with its labels or its answers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_LABEL_DEPTH,
    RAGGED,
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    Extras,
    Irregularities,
    Label,
)
from dcabench.linking.data.formats.files import BadLineError, decode_line, parse_lines
from dcabench.linking.data.formats.jsonl import MAX_LINE_BYTES
from dcabench.linking.data.formats.repairs import LEFT_OUT, is_ragged, within_limits
from dcabench.linking.data.text import Span

NO_PARENT = "labels lie outside the parent that they name, or it is missing; they are optional"
MASKED = "Many words of this corpus are masked by asterisks, so it suits only stored answers."

_MASKED_SHARE = 0.05  # of the characters
_VALUES = {"QUANTITY", "DATETIME"}  # types of label that need no link
_NIL = re.compile(r"<.*>|Unknown(?:\d*|NoMapping)|QUANTITY|DATETIME|")


class _Label(msgspec.Struct):
    id: int
    span: Span
    entity_id: str | None
    type: str | None = None  # several are joined by |
    parent: int | None = None
    optional: bool = False
    desc: bool = False  # it describes its entity, and does not name it


class _Article(msgspec.Struct):
    id: int | str
    text: str
    labels: list[_Label] = []
    evaluation_span: Span | None = None


_ARTICLES = msgspec.json.Decoder(_Article, strict=False)


def entity_id(name: str | None) -> str | None:
    """None for each of ELEVANT's ways to say that there is no entity."""
    return None if name is None or _NIL.fullmatch(name.strip()) else name.strip()


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    documents = list(within_limits(path, _documents(path, irregularities), irregularities))
    masked = sum(document.text.count("*") for document in documents)
    is_masked = masked > _MASKED_SHARE * sum(len(document.text) for document in documents)
    return CorpusFile(documents=documents, notes=[MASKED] if is_masked else [])


def _documents(path: Path, irregularities: Irregularities) -> Iterator[AnnotatedDocument]:
    has_labels = None
    for number, article in parse_lines(path, _parse, MAX_LINE_BYTES):
        text, place = article.text, f"{path}:{number}"
        has_labels = has_labels or bool(article.labels)
        try:
            labels = _label_trees(article, irregularities, place)
        except BadLineError as error:
            raise InputError(path, str(error), number) from None
        annotations, others = _mentions_and_others(labels)
        start, end = article.evaluation_span or (0, len(text))
        unlabelled = tuple((a, b) for a, b in ((0, start), (end, len(text))) if a < b)
        extras = Extras(others, unlabelled, whole_words=True)
        yield AnnotatedDocument(str(article.id), text, annotations, extras=extras)
    if has_labels is False:
        raise InputError(path, "no article has `labels`; valid: a NAME.benchmark.jsonl of ELEVANT")


def _parse(line: str) -> _Article:
    article = decode_line(line, _ARTICLES)
    if len({label.id for label in article.labels}) < len(article.labels):
        raise BadLineError("two labels have the same `id`")
    start, end = article.evaluation_span or (0, 0)
    if not 0 <= start <= min(end, len(article.text)):
        raise BadLineError(f"`evaluation_span` is not within the {len(article.text)} characters")
    return article


def _label_trees(article: _Article, irregularities: Irregularities, place: str) -> list[Label]:
    """The labels that have no parent, each with its children as parts."""
    by_id: dict[int | None, _Label] = {}
    for label in article.labels:
        if 0 <= label.span[0] < label.span[1] <= len(article.text):
            by_id[label.id] = label
            if is_ragged(article.text, *label.span):
                irregularities.add(RAGGED, place)
        else:
            irregularities.add(LEFT_OUT, place)
    children: dict[int | None, list[_Label]] = defaultdict(list)
    for label in by_id.values():
        parent = by_id.get(label.parent)
        if parent and parent.span[0] <= label.span[0] and label.span[1] <= parent.span[1]:
            children[parent.id].append(label)
        else:
            children[None].append(label)
            if label.parent is not None:
                irregularities.add(NO_PARENT, place)
                label.optional = True

    def tree(label: _Label, depth: int) -> Label:
        if depth > MAX_LABEL_DEPTH:
            raise BadLineError(f"labels are nested deeper than the limit of {MAX_LABEL_DEPTH}")
        entity, is_value = entity_id(label.entity_id), _VALUES & {*(label.type or "").split("|")}
        optional = label.optional or label.desc or bool(is_value)
        parts = tuple(tree(child, depth + 1) for child in children.pop(label.id, ()))
        return Label(*label.span, (entity,) if entity else None, optional, parts)

    trees = [tree(label, 0) for label in children.pop(None, ())]
    if children:
        raise BadLineError(f"label {next(iter(children))} is in or under a circle of parents")
    return trees


def _mentions_and_others(
    labels: Sequence[Label],
) -> tuple[tuple[Annotation, ...], tuple[Label, ...]]:
    """A mention for each span that must be linked, and the labels that no mention can express."""
    by_span: dict[Span, list[Label]] = defaultdict(list)
    for label in labels:
        by_span[label.start, label.end].append(label)
    annotations, others = [], []
    for span, own in sorted(by_span.items()):
        if required := [label for label in own if not label.optional]:
            gold = dict.fromkeys(id_ for label in required for id_ in _gold_at(label, span))
            annotations.append(Annotation(*span, tuple(gold) or None))
        if len(own) > 1 or own[0].optional or own[0].parts:
            others += own
    return tuple(annotations), tuple(others)


def _gold_at(label: Label, span: Span) -> Iterator[str]:
    if (label.start, label.end) == span:
        yield from label.gold or ()
        for part in label.parts:
            yield from _gold_at(part, span)
