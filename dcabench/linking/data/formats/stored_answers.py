"""Files of answers that some linker gave earlier, for `evaluate --answers`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType

from dcabench.core.errors import InputError, UsageError
from dcabench.linking.data.formats import elevant
from dcabench.linking.data.formats.entity_ids import is_nil
from dcabench.linking.data.formats.files import BadLineError, decode_line, parse_lines
from dcabench.linking.data.formats.jsonl import MAX_LINE_BYTES
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import Link, Span, TextDocument


class _Answer(NamedTuple):
    start: int
    end: int
    entity: str | None
    text: str | None = None


class _Line(NamedTuple):
    document: str
    answers: list[_Answer]
    length: int | None = None  # of the text that was linked, if the line has that


class _Mention(Struct):
    start: int | None = None
    end: int | None = None
    text: str | None = None
    entity: str | int | UnsetType | None = UNSET
    predicted: str | int | UnsetType | None = UNSET  # as `evaluate --predictions` calls it

    def answer(self) -> _Answer:
        entity = self.predicted if self.entity is UNSET else self.entity
        if self.start is None or self.end is None or entity is UNSET:
            raise BadLineError("an answer needs `start`, `end` and `entity`, which may be null")
        name = "" if entity is None else canonical(str(entity))
        return _Answer(self.start, self.end, name if name and not is_nil(name) else None, self.text)


class _JsonlLine(_Mention):
    """One mention, with its `document`; or one document, with its `id` and `mentions`."""

    document: str | int | None = None
    id: str | int | None = None
    mentions: list[_Mention] | None = None


class _ElevantMention(Struct):
    span: Span
    id: str | None = None


class _ElevantLine(Struct):
    id: str | int
    text: str
    entity_mentions: list[_ElevantMention] = []


_JSONL = msgspec.json.Decoder(_JsonlLine, strict=False)
_ELEVANT = msgspec.json.Decoder(_ElevantLine, strict=False)


def _parse_jsonl(text: str) -> _Line:
    line = decode_line(text, _JSONL)
    if line.id is not None and line.mentions is not None:
        return _Line(str(line.id), [mention.answer() for mention in line.mentions])
    if line.document is None:
        raise BadLineError("a line needs `id` and `mentions`, or `document` as `link` writes it")
    return _Line(str(line.document), [line.answer()])


def _parse_elevant(text: str) -> _Line:
    line = decode_line(text, _ELEVANT)
    answers = [_Answer(*one.span, elevant.entity_id(one.id)) for one in line.entity_mentions]
    return _Line(str(line.id), answers, len(line.text))


_FORMATS: Mapping[str, Callable[[str], _Line]] = {"elevant": _parse_elevant, "jsonl": _parse_jsonl}


def find_answers(argument: str) -> tuple[str, Path]:
    """The format and the file that a value of `--answers` names."""
    name, _, file = (part.strip() for part in argument.partition(":"))
    if name.lower() not in _FORMATS or not file:
        valid = " or ".join(f"{name}:FILE" for name in _FORMATS)
        raise UsageError(f"bad --answers {argument!r}; valid: {valid}")
    if not (path := Path(file).expanduser()).exists():
        raise InputError(path, "does not exist")
    return name.lower(), path


def read_answers(
    argument: str, documents: Sequence[TextDocument], whole_split: bool
) -> list[list[Link] | None]:
    """Each document's answers, or None if the file has no line for it.

    A line for another document is refused if `documents` are the whole split.
    """
    format_, path = find_answers(argument)
    by_id = {document.id: document for document in documents}
    found: dict[str, dict[Link, int]] = {}  # with the line of each answer
    for number, line in parse_lines(path, _FORMATS[format_], MAX_LINE_BYTES):
        try:
            if document := by_id.get(line.document):
                own = found.setdefault(document.id, {})
                for link in _links(line, document):
                    if (first := own.setdefault(link, number)) != number:
                        raise BadLineError(f"repeats an answer of line {first}")
            elif whole_split:
                raise BadLineError(
                    f"document {line.document[:80]!r} is not in this split, "
                    f"whose ids look like {documents[0].id!r}"
                )
        except BadLineError as error:
            raise InputError(path, str(error), number) from None
    # An ELEVANT benchmark reads as answers too, with none in any article.
    if not (any(found.values()) if format_ == "elevant" else found):
        raise InputError(path, f"holds no answers for these documents, in the format {format_}")
    return [list(found[one.id]) if one.id in found else None for one in documents]


def _links(line: _Line, document: TextDocument) -> list[Link]:
    if line.length not in (None, len(document.text)):
        raise BadLineError(
            f"its text has {line.length:,} characters, and that of the workload's document "
            f"{document.id!r} has {len(document.text):,}"
        )
    return [(*_span(answer, document), answer.entity) for answer in line.answers]


def _span(answer: _Answer, document: TextDocument) -> Span:
    """Offsets count characters, unless `text` shows that they count tokens, as `link`'s may."""
    start, end, text, tokens = answer.start, answer.end, document.text, document.tokens or ()
    if not 0 <= start < end <= len(text):
        raise BadLineError(f"start {start} and end {end} need 0 <= start < end <= {len(text)}")
    spans = [(start, end)]
    if end <= len(tokens):
        spans.append((tokens[start][0], tokens[end - 1][1]))
    for first, last in spans:
        if answer.text is None or canonical(answer.text) == canonical(text[first:last]):
            return first, last
    raise BadLineError(
        f"start and end hold {text[start:end][:60]!r} in the workload, not {answer.text!r:.62}"
    )
