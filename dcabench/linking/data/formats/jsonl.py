"""The lines of a `jsonl:PATH` folder, and what makes one valid."""

import re
from collections import Counter
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from dcabench.linking.data.formats.lines import BadLineError, canonical
from dcabench.linking.features.documents import TYPES, UNKNOWN_TYPE
from dcabench.linking.features.encoding import MAX_CANDIDATES, MAX_MENTIONS

MAX_LINE_BYTES = 64 << 20
MAX_MENTION_TOKENS = 100
MAX_ID_CHARACTERS = 200

_Title = Annotated[str, Meta(pattern=r"\S")]


class _Object(Struct, forbid_unknown_fields=True, kw_only=True):
    """Other keys are refused: a misspelt `gold` or `type` must not pass for an absent one."""

    meta: msgspec.Raw = msgspec.Raw()  # the user's own; never parsed


class CandidateObject(_Object):
    title: _Title
    prior: Annotated[float, Meta(ge=0, le=1)]

    def __post_init__(self) -> None:
        self.title = canonical(self.title)


class MentionObject(_Object):
    start: int
    end: int
    candidates: Annotated[list[CandidateObject], Meta(max_length=MAX_CANDIDATES)]
    gold: _Title | None = None
    type: str | None = None

    def __post_init__(self) -> None:
        self.gold = self.gold and canonical(self.gold)


class DocumentLine(_Object):
    id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARACTERS)] | int
    tokens: list[str]
    mentions: Annotated[list[MentionObject], Meta(max_length=MAX_MENTIONS)]


class EntityLine(_Object):
    title: _Title
    type: str | None = None
    neighbours: list[str] | None = None
    description: list[str] | None = None

    def __post_init__(self) -> None:
        self.title = canonical(self.title)


_Line = TypeVar("_Line", bound=_Object)
# Not strict, so that "0.5" and 3.0, which data-frame exports write, are the numbers they look like.
_DOCUMENTS = msgspec.json.Decoder(DocumentLine, strict=False)
_ENTITIES = msgspec.json.Decoder(EntityLine, strict=False)


def parse_document(line: str) -> DocumentLine:
    document = _decode(line, _DOCUMENTS)
    for place, mention in enumerate(document.mentions):
        try:
            _check_mention(mention, len(document.tokens))
        except BadLineError as error:
            raise BadLineError(f"{error} - at `$.mentions[{place}]`") from None
    return document


def parse_entity(line: str) -> EntityLine:
    entity = _decode(line, _ENTITIES)
    type_number(entity.type)
    return entity


def type_number(name: str | None) -> int:
    if not name:
        return UNKNOWN_TYPE
    if name.strip().upper() not in TYPES:
        raise BadLineError(f"unknown type {name[:40]!r}; valid: {', '.join(TYPES)}")
    return TYPES.index(name.strip().upper())


def _check_mention(mention: MentionObject, tokens: int) -> None:
    start, end = mention.start, mention.end
    if not 0 <= start < end <= tokens:
        raise BadLineError(
            f"start {start} and end {end} count tokens, and need 0 <= start < end <= {tokens}"
        )
    if end - start > MAX_MENTION_TOKENS:
        raise BadLineError(f"a mention is longer than the limit of {MAX_MENTION_TOKENS} tokens")
    for title, count in Counter(one.title for one in mention.candidates).items():
        if count > 1:
            raise BadLineError(f"candidate {title[:80]!r} is listed twice")
    type_number(mention.type)


def _decode(line: str, decoder: "msgspec.json.Decoder[_Line]") -> _Line:
    try:
        return decoder.decode(line)
    except msgspec.ValidationError as error:
        problem = re.sub(r"\s", " ", str(error))[:300]  # it may quote one of the user's keys
        if "unknown field" in problem:
            problem += f"; valid: {_keys(problem, decoder.type)}, and meta for anything of your own"
        raise BadLineError(problem) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadLineError(f"{error}; each line must be one whole JSON object") from None


def _keys(problem: str, line: Any) -> str:
    """The keys of the object that msgspec's message points at."""
    kind = MentionObject if "$.mentions[" in problem else line
    kind = CandidateObject if "].candidates[" in problem else kind
    return ", ".join(name for name in kind.__struct_fields__ if name != "meta")
