"""The CoNLL format: one word a line, with coreference in the last column.

The official scorer reads no other column, so files differ in where they keep the word.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, pairwise
from pathlib import Path
from statistics import median_high

from dcabench.core.errors import InputError
from dcabench.coref.data.documents import Span, Text, in_order
from dcabench.coref.data.reading import (
    Brackets,
    clean_words,
    quoting_hint,
    read_lines,
    uncompressed,
)

MARKER = re.compile(r"#\s*(begin|end)\s+document\b(.*)", re.IGNORECASE)

_HEADER = re.compile(r"\(?(.*?)\)?\s*;?\s*(?:(?<![^\s;)])part\s+(\d+))?", re.IGNORECASE)
# An entity is a number or, in GUM, TYPE-NUMBER and perhaps -NAME.
_ENTITY = r"(?:([A-Za-z]++)-([0-9]{1,18}+)(?:-[^()|\s]*+)?+|([0-9]{1,18}+))"
_BRACKET = re.compile(rf"(\(?){_ENTITY}(\)?)")
_BRACKETS = re.compile(rf"(?:(?:\({_ENTITY}\)?|{_ENTITY}\))\|?)+")
_NO_MENTION = ("-", "_")
_USUAL_WORD_COLUMN = 3  # CoNLL-2012: after the document, the part and the word's number
_SAMPLE = 200  # lines that settle a document's layout; every line is then checked against it


def read_conll(path: Path) -> Iterator[tuple[int, Text]]:
    """Yield each document of a CoNLL file, with the number of the line on which it begins."""
    draft: _Draft | None = None
    for number, line in read_lines(path):
        content = line.strip()
        marker = MARKER.match(content) if content.startswith("#") else None
        if marker and marker[1].lower() == "begin":
            if draft:
                problem = f"'#begin document' inside the document that began on line {draft.line}"
                raise InputError(path, f"{problem}; end that with '#end document'", number)
            draft = _Draft(path, number, line, marker[2])
        elif not draft:
            if marker or (content and not content.startswith("#")):
                problem = "expected '#begin document (NAME); part 000' before this line"
                raise InputError(path, problem + quoting_hint(line), number)
        elif marker:
            yield draft.line, draft.finish()
            draft = None
        elif not content:
            draft.sentence += bool(draft.sentences) and draft.sentences[-1] == draft.sentence
        elif not _is_comment(line):
            draft.rows.append(line)
            draft.numbers.append(number)
            draft.sentences.append(draft.sentence)
    if draft:
        raise InputError(path, "this document has no '#end document'; is it cut short?", draft.line)


def write_conll(text: Text, entities: Sequence[int]) -> str:
    """Format a document as CoNLL with these entities for its spans. Other columns are kept."""
    brackets = defaultdict(list)
    for (start, stop, _), entity in zip(text.spans, entities, strict=True):
        if stop - start == 1:
            brackets[start].append(f"({entity})")
        else:
            brackets[start].append(f"({entity}")
            brackets[stop - 1].insert(0, f"{entity})")  # inner first, and before any that opens
    # The scorer pairs documents by their headers, character for character.
    lines, number = [text.header or f"#begin document ({text.name}); part {text.part}"], 0
    for at, word in enumerate(text.words):
        if at and text.sentences[at] != text.sentences[at - 1]:
            lines.append("")
            number = 0
        row = text.rows[at] if text.rows else f"{text.name}\t{int(text.part)}\t{number}\t{word}\t-"
        if at in brackets:  # every word that had a bracket has one still
            row = _with_label(row, "|".join(brackets[at]))
        lines.append(row)
        number += 1
    return "\n".join([*lines, "", "#end document", ""])


@dataclass(slots=True)
class _Draft:
    path: Path
    line: int
    header: str
    title: str  # what follows '#begin document'
    sentence: int = 0
    rows: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    sentences: list[int] = field(default_factory=list)

    def finish(self) -> Text:
        column = _word_column(self.rows[:_SAMPLE], self.sentences)
        if column is None:
            raise InputError(
                self.path,
                "cannot tell which column holds the word; valid: the word right after its number "
                "in the sentence, or alone, and coreference last, with tabs or spaces between"
                + quoting_hint(self.rows[0]),
                self.numbers[0],
            )
        words, labels, places = [], [], []
        for row, number in zip(self.rows, self.numbers, strict=True):
            cells = _cells(row)
            label = _label(row, cells, column)
            fits = cells[column - 1 : column] and cells[column - 1][:1].isdigit()
            if label is None or not (fits if column else len(cells) <= 2):
                first = ("", "number, ", "document, number, ", "document, part, number, ")
                raise InputError(
                    self.path,
                    f"expected {first[min(column, 3)]}word (column {column + 1}) and, last, "
                    "coreference, as on the document's other lines",
                    number,
                )
            words.append(cells[column].strip() if column < len(cells) else "")
            labels.append(label)
            places.append(cells[column - 1].strip() if column else "")
        title = _HEADER.fullmatch(" ".join(self.title.split()))
        assert title  # every part of the pattern is optional
        brackets = Brackets[int](self.path)
        spans = self._spans(labels, brackets)
        return Text(
            name=title[1] or uncompressed(self.path).stem,
            part=title[2] or "000",
            words=clean_words(words),
            sentences=_without_stray_breaks(self.sentences, places),
            spans=spans,
            warning=brackets.warning,
            rows=self.rows,
            header=self.header if title[1] else None,
        )

    def _spans(self, labels: list[str], brackets: Brackets[int]) -> list[Span]:
        spans = []
        kinds: dict[int, str] = {}
        for here, (label, number) in enumerate(zip(labels, self.numbers, strict=True)):
            if not label or label in _NO_MENTION:
                continue
            if not _is_label(marks := self._without_inner_marks(here, label, brackets)):
                problem = f"bad coreference column {label[:40]!r}"
                if re.fullmatch(r"-[0-9]+", label):
                    problem += ", which is what a spreadsheet makes of a number in brackets"
                valid = "-, (7), (7, 7), (7|(8), (person-7), or 7 inside a mention of 7"
                raise InputError(self.path, f"{problem}; valid: {valid}", number)
            for opens, kind, typed, plain, closes in _BRACKET.findall(marks):
                entity = int(typed or plain)
                if kind and kinds.setdefault(entity, kind) != kind:
                    problem = f"are {kinds[entity]}-{entity} and {kind}-{entity} one entity or two?"
                    raise InputError(self.path, f"{problem} Give each its own number", number)
                if opens:
                    brackets.open(entity, here, number)
                if closes:
                    entity, start = brackets.close(entity, here, number)
                    spans.append(Span(start, here + 1, entity))
        brackets.check_closed()
        # Like the official scorer, keep a repeated span in the entity that appears first.
        ranks = {entity: rank for rank, entity in enumerate(brackets.opened)}
        return in_order({s[:2]: s for s in sorted(spans, key=lambda s: -ranks[s.entity])}.values())

    def _without_inner_marks(self, here: int, label: str, brackets: Brackets[int]) -> str:
        """Drop the bare 7 that some corpora put on each word between `(7` and `7)`."""
        parts = [part.strip() for part in label.split("|")]
        inner = [part for part in parts if _is_number(part) and brackets.opened.get(int(part))]
        marks = "|".join(part for part in parts if part not in inner)
        if inner and not marks:  # or predictions would keep this gold label
            self.rows[here] = _with_label(self.rows[here], "-")
            return "-"
        return marks


def _with_label(row: str, label: str) -> str:
    """Replace a row's coreference column, which must not be empty."""
    row = row.rstrip()
    return row.removesuffix(_cells(row)[-1].strip()) + label


def _without_stray_breaks(sentences: list[int], places: list[str]) -> list[int]:
    """Rejoin sentences at blank rows where the words' numbers run on, if they mostly restart."""
    breaks = [at for at in range(1, len(sentences)) if sentences[at] != sentences[at - 1]]
    restarts = [not _follows(places[at - 1], places[at]) for at in breaks]
    if all(restarts) or not _mostly(restarts):
        return sentences
    real = set(compress(breaks, restarts))
    return list(accumulate(int(at in real) for at in range(len(sentences))))


def _follows(before: str, after: str) -> bool:
    return _is_number(before) and _is_number(after) and int(after) == int(before) + 1


def _word_column(rows: list[str], sentences: list[int]) -> int | None:
    """Find the column of the words: it follows the one that numbers them. None if unclear."""
    if not rows:
        return _USUAL_WORD_COLUMN
    table = [_cells(row) for row in rows]
    width = median_high(
        len(cells) + (_ends_in_tab(row) and not _is_label(cells[-1].strip()))
        for row, cells in zip(rows, table, strict=True)
    )
    columns = [
        [cells[at].strip() if at < len(cells) else "" for cells in table] for at in range(width)
    ]
    numeric = [_mostly([_is_number(cell) for cell in column]) for column in columns]
    if width == 2:
        return None if numeric[0] else 0
    within = [sentence == other for sentence, other in pairwise(sentences[: len(rows)])]
    found = None
    for at, column in enumerate(columns[:-2]):
        steps = [pair for pair, same in zip(pairwise(column), within, strict=True) if same]
        rises = [_is_number(a) and _is_number(b) and int(a) < int(b) for a, b in steps]
        if numeric[at] and _mostly(rises):
            found = at + 1
        elif found or not _mostly([a == b for a, b in steps]):
            break
    if found and (width == 3 or not numeric[found]):
        return found
    # The numbers do not count, or the words are numbers too: only CoNLL-2012's own shape will do.
    usual = width > _USUAL_WORD_COLUMN + 1 and numeric[1] and numeric[2]
    return _USUAL_WORD_COLUMN if usual and found in (None, _USUAL_WORD_COLUMN) else None


def _mostly(votes: list[bool]) -> bool:
    """Whether half or more of the votes are true, so one bad line cannot change the layout."""
    return 2 * sum(votes) >= len(votes)


def _is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) <= 18


def _is_label(cell: str) -> bool:
    return cell in _NO_MENTION or bool(_BRACKETS.fullmatch(cell))


def _is_comment(line: str) -> bool:
    """Whether a line is a comment. A word or a document's name may begin with '#' too."""
    if not line.lstrip().startswith("#"):
        return False
    cells = [cell.strip() for cell in _cells(line)]
    numbered = len(cells) > 3 and _is_number(cells[1])
    if _ends_in_tab(line) and (numbered or cells == ["#"]):
        return False
    return not (_is_label(cells[-1]) and (numbered or len(cells) == 2))


def _cells(line: str) -> list[str]:
    return line.strip().split("\t") if "\t" in line else line.split()


def _ends_in_tab(line: str) -> bool:
    return line.rstrip(" ").endswith("\t")


def _label(line: str, cells: list[str], word_column: int) -> str | None:
    """The coreference column: "" if it is empty, and None if the line is too short for one."""
    last = cells[-1].strip() if len(cells) > word_column + 1 else None
    if not _ends_in_tab(line):
        return last
    # LitBank leaves the column empty, so the line ends in a tab. Other files have a spare one.
    # The brackets of parses and named entities come with a star.
    return last if last and ("(" in last or ")" in last) and "*" not in last else ""
