"""CoNLL-U with coreference in `Entity=`, as CorefUD and GUM write it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_id_value, parse_line, parse_pair_value

from dcabench.core.errors import InputError
from dcabench.coref.data.documents import Span, Text
from dcabench.coref.data.reading import (
    Brackets,
    Opening,
    clean_words,
    quoting_hint,
    read_lines,
    uncompressed,
)

_COLUMNS = (*DEFAULT_FIELDS, "surplus")
_PARSERS = {"id": lambda cells, at: parse_id_value(cells[at])}  # the others stay text
_NEW_DOCUMENT = re.compile(r"#\s*newdoc(?:\s+id)?\s*(?:=(.*))?", re.IGNORECASE)
_BRACKET = re.compile(r"(\(?)([^()]++)(\)?)")
_BRACKETS = re.compile(r"(?:\([^()]++\)?|[^()]++\))++")
_PIECE = re.compile(r"(.+)\[([0-9]{1,4})/([0-9]{1,4})\]")
_ID_FIELDS = ("eid", "grp")  # unique in the file, and in the document
_SPAN_FIELDS = ("head", "minspan")  # the other fields tell of the gold entity
_GOLD_LINKS = ("entity", "bridge", "splitante", "split")


class Piece(NamedTuple):
    """A mention's words, or one stretch of a discontinuous mention's."""

    start: int
    stop: int
    values: list[str]  # of the opening bracket


@dataclass(frozen=True, slots=True, kw_only=True)
class ConlluText(Text):
    lines: list[str]
    places: list[int]  # each word's place in `lines`
    fields: list[str]  # of an opening bracket, as `global.Entity` names them
    mentions: list[list[Piece]]  # one for each span


def read_conllu(path: Path) -> Iterator[tuple[int, ConlluText]]:
    """Yield each document of a CoNLL-U file, with the number of the line on which it begins."""
    draft, unnamed = _Draft(path, 1, []), 0
    for number, line in read_lines(path):
        content = line.strip()
        if not content:
            if draft.in_sentence:
                draft.lines.append("")
                draft.sentence += 1
            draft.in_sentence = False
        elif not content.startswith("#"):
            draft.add(content, number)
        elif begins := _NEW_DOCUMENT.fullmatch(content):
            if draft.words:
                yield draft.line, draft.finish(unnamed)
                unnamed += not draft.name
                draft = _Draft(path, number, draft.fields)
            elif draft.name:
                raise InputError(path, f"document {draft.name!r} has no words", draft.line)
            draft.line, draft.name = number, (begins[1] or "").strip()
        else:
            draft.comment(content, number)
    if draft.words:
        yield draft.line, draft.finish(unnamed)
    elif draft.name:
        raise InputError(path, f"document {draft.name!r} has no words", draft.line)


def write_conllu(text: ConlluText, entities: Sequence[int]) -> str:
    """Format a document as CoNLL-U with these entities, numbered uniquely within the file."""
    names = [name.lower() for name in text.fields]
    closing: dict[int, str] = {}
    opening: dict[int, str] = {}
    pieces = [
        (piece, f"{entity + 1}[{k}/{len(mention)}]" if len(mention) > 1 else f"{entity + 1}")
        for mention, entity in zip(text.mentions, entities, strict=True)
        for k, piece in enumerate(mention, 1)
    ]
    for (start, stop, values), label in sorted(pieces, key=lambda p: (p[0].start, -p[0].stop)):
        label = f"e{label}" if "eid" in names else label
        kept = (
            label if name in _ID_FIELDS else value if name in _SPAN_FIELDS else ""
            for name, value in zip(names, values, strict=False)
        )
        opening[start] = f"{opening.get(start, '')}({'-'.join(kept).rstrip('-')}"
        if stop - start == 1:
            opening[start] += ")"
        else:
            closing[stop - 1] = f"{label}){closing.get(stop - 1, '')}"
    lines = text.lines.copy()
    for word, place in enumerate(text.places):
        misc = parse_line(lines[place], _COLUMNS, _PARSERS)["misc"]
        others = [
            attribute for attribute in misc.split("|") if _key(attribute) not in (*_GOLD_LINKS, "_")
        ]
        if brackets := closing.get(word, "") + opening.get(word, ""):
            others.insert(
                sum(_key(attribute) < "entity" for attribute in others), f"Entity={brackets}"
            )
        lines[place] = lines[place].removesuffix(misc) + ("|".join(others) or "_")
    name = text.name if text.part == "000" else f"{text.name}-{text.part}"
    declaration = [f"# global.Entity = {'-'.join(text.fields)}"] if text.fields else []
    return "\n".join([f"# newdoc id = {name}", *declaration, *lines]).rstrip("\n") + "\n\n"


@dataclass(slots=True)
class _Mention:
    entity: str
    opening: Opening
    count: int  # of its pieces, once whole
    pieces: list[Piece] = field(default_factory=list)


class _Draft:
    def __init__(self, path: Path, line: int, fields: list[str]) -> None:
        self.path, self.line, self.fields, self.name = path, line, fields, ""
        self.sentence, self.in_sentence = 0, False
        self.next_id = 0  # of the word that would continue the sentence
        self.lines: list[str] = []
        self.places: list[int] = []
        self.words: list[str] = []
        self.sentences: list[int] = []
        self.brackets = Brackets[str](path)
        self.mentions: list[_Mention] = []
        self.unclosed: dict[str, list[tuple[_Mention, list[str]]]] = {}  # by label
        self.awaiting: dict[tuple[str, int, int], list[_Mention]] = {}  # by the piece they need

    def comment(self, content: str, number: int) -> None:
        key, value = parse_pair_value(content[1:])
        if key.lower() != "global.entity":
            self.lines.append(content)
            return
        fields = (value or "").split("-")
        if not any(name.lower() in _ID_FIELDS for name in fields):
            raise InputError(self.path, "global.Entity names neither eid nor GRP", number)
        if self.mentions and fields != self.fields:
            problem = "global.Entity changes inside a document; is '# newdoc' missing?"
            raise InputError(self.path, problem, number)
        self.fields = fields

    def add(self, content: str, number: int) -> None:
        try:
            token = parse_line(content, _COLUMNS, _PARSERS)
        except (ParseException, ValueError):
            token = None
        if not token or len(token) != len(DEFAULT_FIELDS) or token["id"] is None:
            problem = "expected CoNLL-U: a word's number and nine more columns, with tabs between"
            cells = content.split("\t")
            seen = f"; found {len(cells)} in all, the first {cells[0][:20]!r}"
            raise InputError(self.path, problem + (quoting_hint(content) or seen), number)
        if self.lines[-1:] == [""] and token["id"] == self.next_id:  # a stray blank row
            self.lines.pop()
            self.sentence -= 1
        if isinstance(token["id"], int):
            self.next_id = token["id"] + 1
        self.lines.append(content)
        self.in_sentence = True
        misc = token["misc"].split("|") if "entity" in token["misc"].lower() else []
        found = [
            parse_pair_value(attribute)[1] or ""
            for attribute in misc
            if _key(attribute) == "entity"
        ]
        if isinstance(token["id"], tuple):  # 1-2 joins two words, and 1.1 is an empty node
            if not found:
                return
            if token["id"][1] == "-":
                problem = "Entity= is on a multiword token; valid: on the words that follow"
                raise InputError(self.path, problem, number)
        for value in found:
            self._entity(value, number)
        self.places.append(len(self.lines) - 1)
        self.words.append(token["form"])
        self.sentences.append(self.sentence)

    def _entity(self, value: str, number: int) -> None:
        if not self.fields:
            problem = "no '# global.Entity = eid-etype-head-other' line says what Entity= holds"
            raise InputError(self.path, problem, number)
        at = next(at for at, name in enumerate(self.fields) if name.lower() in _ID_FIELDS)
        here = len(self.words)
        if not _BRACKETS.fullmatch(value):
            problem = f"bad Entity={value[:40]}; valid: (e7-person-1), (e7-person-1 or e7)"
            raise InputError(self.path, problem, number)
        for opens, content, closes in _BRACKET.findall(value):
            values = content.split("-")
            # A closing bracket has the id alone, but in early GUM repeats the opening one.
            label = "".join(values[at : at + 1]) if opens or len(values) > 1 else content
            if not label:
                problem = f"{content[:40]!r} has no {self.fields[at]}, which global.Entity names"
                raise InputError(self.path, problem, number)
            if opens:
                self.brackets.open(label, here, number)
                mention = self._mention(label, Opening(here, number))
                self.unclosed.setdefault(label, []).append((mention, values))
            if closes:
                label, start = self.brackets.close(label, here, number)
                mention, values = self.unclosed[label].pop()
                self.brackets.check_length(label, mention.opening, here)
                mention.pieces.append(Piece(start, here + 1, values))
                if len(mention.pieces) < mention.count:
                    needs = (mention.entity, len(mention.pieces) + 1, mention.count)
                    self.awaiting.setdefault(needs, []).append(mention)

    def _mention(self, label: str, opening: Opening) -> _Mention:
        """The mention that an opening bracket begins or, as `e7[2/3]` does, continues."""
        piece = _PIECE.fullmatch(label)
        entity, k, count = (piece[1], int(piece[2]), int(piece[3])) if piece else (label, 1, 1)
        if k == 1 <= count:
            self.mentions.append(_Mention(entity, opening, count))
            return self.mentions[-1]
        if not self.awaiting.get((entity, k, count)):
            raise InputError(self.path, f"'({label}' follows no earlier piece", opening.line)
        return self.awaiting[entity, k, count].pop()

    def finish(self, unnamed: int) -> ConlluText:
        self.brackets.check_closed()
        entities: dict[str, int] = {}
        for mention in self.mentions:
            entities.setdefault(mention.entity, len(entities))
            if (found := len(mention.pieces)) < mention.count:
                problem = f"this mention of {mention.entity} has {found} of {mention.count} pieces"
                raise InputError(self.path, problem, mention.opening.line)
        # As in CoNLL files, a repeated mention stays in the entity that appears first.
        ranked = sorted(self.mentions, key=lambda mention: -entities[mention.entity])
        distinct = {tuple(piece[:2] for piece in mention.pieces): mention for mention in ranked}
        order = sorted(distinct, key=lambda words: (words[0][0], -words[-1][1], words))
        return ConlluText(
            name=self.name or uncompressed(self.path).stem,
            part="000" if self.name else f"{unnamed:03}",
            words=clean_words(self.words),
            sentences=self.sentences,
            spans=[
                Span(extents[0][0], extents[-1][1], entities[distinct[extents].entity])
                for extents in order
            ],
            pieces={at: extents for at, extents in enumerate(order) if len(extents) > 1},
            warning=self.brackets.warning,
            lines=self.lines,
            places=self.places,
            fields=self.fields,
            mentions=[distinct[extents].pieces for extents in order],
        )


def _key(attribute: str) -> str:
    return parse_pair_value(attribute)[0].lower()
