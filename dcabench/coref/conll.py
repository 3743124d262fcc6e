"""The CoNLL-2012 format: one word a line, with coreference in the last column."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.coref.documents import Span, Text, in_order

MAX_LINE_BYTES, MAX_MENTION_WORDS = 1 << 16, 1000

_MARKER = re.compile(r"#\s*(begin|end)\s+document\b(.*)", re.IGNORECASE)
_HEADER = re.compile(r"\(?(.*?)\)?\s*;?\s*(?:(?<![^\s;)])part\s+(\d+))?", re.IGNORECASE)
_BRACKET = re.compile(r"(\(?)([0-9]+)(\)?)")
_BRACKETS = re.compile(r"(?:(?:\([0-9]{1,18}+\)?|[0-9]{1,18}+\))\|?)++")
_NO_MENTION = ("-", "_")
_WORD = 3  # after the document, the part and the word's number


def read_conll(path: Path) -> Iterator[tuple[int, Text]]:
    """Each document, with the line on which it begins."""
    draft: _Draft | None = None
    for number, line in _lines(path):
        content = line.strip()
        marker = _MARKER.match(content) if content.startswith("#") else None
        if marker and marker[1].lower() == "begin":
            if draft:
                problem = f"'#begin document' inside the document that began on line {draft.line}"
                raise InputError(path, f"{problem}; end that with '#end document'", number)
            draft = _Draft(path, number, marker[2].strip())
        elif not draft:
            if marker or (content and not content.startswith("#")):
                problem = "expected '#begin document (NAME); part 000' before this line"
                raise InputError(path, problem, number)
        elif marker:
            yield draft.line, draft.finish()
            draft = None
        elif not content:
            draft.sentence += bool(draft.sentences) and draft.sentences[-1] == draft.sentence
        elif not content.startswith("#") or _is_label(content.split()[-1]):  # not a comment
            draft.add(line, number)
    if draft:
        raise InputError(path, "this document has no '#end document'; is it cut short?", draft.line)


def write_conll(text: Text, entities: Sequence[int]) -> str:
    """The document with these entities for its spans. Other columns stay as they were read."""
    brackets = defaultdict(list)
    for (start, stop, _), entity in zip(text.spans, entities, strict=True):
        if stop - start == 1:
            brackets[start].append(f"({entity})")
        else:
            brackets[start].append(f"({entity}")
            brackets[stop - 1].insert(0, f"{entity})")  # inner first, and before any that opens
    lines, number = [f"#begin document ({text.name}); part {text.part}"], 0
    for at, word in enumerate(text.words):
        if at and text.sentences[at] != text.sentences[at - 1]:
            lines.append("")
            number = 0
        row = text.rows[at] if text.rows else f"{text.name}\t{int(text.part)}\t{number}\t{word}\t-"
        if at in brackets or _BRACKETS.fullmatch(_cells(row)[1] or ""):
            row = row.rstrip()
            row = row.removesuffix(row.split()[-1]) + ("|".join(brackets.get(at, "-")))
        lines.append(row)
        number += 1
    return "\n".join([*lines, "", "#end document", ""])


@dataclass(slots=True)
class _Draft:
    path: Path
    line: int
    header: str
    sentence: int = 0
    words: list[str] = field(default_factory=list)
    sentences: list[int] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    # By entity, in order of appearance: the word and the line of each unclosed bracket.
    opened: dict[int, list[tuple[int, int]]] = field(default_factory=dict)

    def add(self, line: str, number: int) -> None:
        word, label = _cells(line)
        if label is None:
            problem = "expected document, part, number, word, any other columns, and coreference"
            raise InputError(self.path, f"{problem}, with tabs or spaces between them", number)
        if label not in _NO_MENTION:
            self._bracket(label, number)
        self.words.append(word)
        self.sentences.append(self.sentence)
        self.rows.append(line)

    def _bracket(self, label: str, number: int) -> None:
        if not _is_label(label):
            problem = f"bad coreference column {label[:40]!r}; valid: -, (7), (7, 7) or (7|(8)"
            raise InputError(self.path, problem, number)
        here = len(self.words)
        for opens, digits, closes in _BRACKET.findall(label):
            stack = self.opened.setdefault(int(digits), [])
            if opens:
                stack.append((here, number))
            if closes and not stack:
                raise InputError(self.path, f"'{digits})' closes no open mention", number)
            if closes:
                start, line = stack.pop()
                if here - start >= MAX_MENTION_WORDS:
                    problem = f"'({digits}' opens a mention of over {MAX_MENTION_WORDS:,} words"
                    raise InputError(self.path, f"{problem}, which is the limit", line)
                self.spans.append(Span(start, here + 1, int(digits)))

    def finish(self) -> Text:
        if left := [(line, entity) for entity, stack in self.opened.items() for _, line in stack]:
            line, entity = min(left)
            raise InputError(self.path, f"'({entity}' opens a mention that never closes", line)
        # Like the official scorer, keep a repeated span in the entity that appears first.
        ranks = {entity: rank for rank, entity in enumerate(self.opened)}
        spans = {span[:2]: span for span in sorted(self.spans, key=lambda s: -ranks[s.entity])}
        header = _HEADER.fullmatch(" ".join(self.header.split()))
        assert header  # every part of the pattern is optional
        return Text(
            name=header[1] or self.path.stem,
            part=header[2] or "000",
            words=self.words,
            sentences=self.sentences,
            spans=in_order(spans.values()),
            rows=self.rows,
        )


def _is_label(cell: str) -> bool:
    return cell in _NO_MENTION or bool(_BRACKETS.fullmatch(cell))


def _has_brackets(cell: str) -> bool:
    """Those of parses and named entities come with a star."""
    return ("(" in cell or ")" in cell) and "*" not in cell


def _cells(line: str) -> tuple[str, str | None]:
    """The word, and the coreference column if there is one."""
    cells = line.strip().split("\t") if "\t" in line else line.split()
    word, last = cells[_WORD if len(cells) > _WORD else 0].strip(), cells[-1].strip()
    follows_word = len(cells) == 2 or len(cells) > _WORD + 1
    # LitBank leaves the column empty, so the line ends in a tab. Other files have a spare one.
    if line.rstrip(" ").endswith("\t") and not (follows_word and _has_brackets(last)):
        return word, "-"
    return word, last if follows_word and word else None


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as file:
            for number, raw in enumerate(iter(partial(file.readline, MAX_LINE_BYTES + 1), b""), 1):
                if b"\r" in raw.rstrip(b"\r\n"):
                    raise InputError(path, "lines end in CR alone; save with LF or CRLF", number)
                if len(raw) > MAX_LINE_BYTES:
                    problem = f"line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                    raise InputError(path, problem, number)
                try:
                    yield number, raw.decode("utf-8-sig").rstrip("\r\n")
                except UnicodeDecodeError:
                    raise InputError(path, "not UTF-8; save the file as UTF-8", number) from None
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from None
