"""KILT's JSON Lines for entity linking, as GENRE has them: a mention a line, with candidates."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from dcabench.linking.data.annotations import (
    MAX_CANDIDATES,
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    Gold,
    Irregularities,
    Listed,
)
from dcabench.linking.data.formats.entity_ids import wikipedia_gold, wikipedia_id
from dcabench.linking.data.formats.files import decode_line, parse_lines
from dcabench.linking.data.formats.jsonl import MAX_LINE_BYTES
from dcabench.linking.data.formats.repairs import within_limits

_START, _END = "[START_ENT]", "[END_ENT]"
UNMARKED = f"mentions were left out because `input` does not mark one with {_START} and {_END}"
_ONE_MENTION = "Each mention is a document of its own, so collective linkers have nothing to join."


class _Answer(msgspec.Struct):
    answer: str | None = None


class _Line(msgspec.Struct):
    input: str
    id: str | int | None = None
    output: list[_Answer] | None = None
    candidates: Annotated[list[str], msgspec.Meta(max_length=MAX_CANDIDATES)] | None = None


_LINES = msgspec.json.Decoder(_Line, strict=False)


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    def documents() -> Iterator[AnnotatedDocument]:
        for count, (number, one) in enumerate(parse_lines(path, parse_line, MAX_LINE_BYTES), 1):
            if one is None:
                irregularities.add(UNMARKED, f"{path}:{number}")
                continue
            if one.annotations[0].gold == ():
                kind = "mentions have an empty answer, and are a miss for every method"
                irregularities.add(kind, f"{path}:{number}")
            yield replace(one, id=one.id or str(count))

    checked = within_limits(path, documents(), irregularities)
    return CorpusFile(documents=checked, notes=[_ONE_MENTION])


def parse_line(text: str) -> AnnotatedDocument | None:
    """Parse a line, or return None if it does not mark one mention."""
    line = decode_line(text, _LINES)
    left, _, rest = line.input.partition(_START)
    mention, _, right = rest.partition(_END)
    marks_one = line.input.count(_START) == line.input.count(_END) == 1 and _END not in left
    if not (marks_one and (mention := mention.strip())):
        return None
    listed = None
    if line.candidates is not None:
        listed = tuple(one for one in dict.fromkeys(map(_listed, line.candidates)) if one.id)
    annotation = Annotation(len(left), len(left) + len(mention), _gold(line), listed)
    id_ = "" if line.id is None else str(line.id)
    return AnnotatedDocument(id_, left + mention + right, (annotation,))


@lru_cache(1 << 18)  # the same titles come line after line
def _listed(title: str) -> Listed:
    return Listed(wikipedia_id(title))


def _gold(line: _Line) -> Gold:
    answers = [one.answer for one in line.output or () if one.answer is not None]
    # The files hold only mentions that have an entity; an empty answer is one that lost its page.
    return () if answers and not "".join(answers).strip() else wikipedia_gold(answers)
