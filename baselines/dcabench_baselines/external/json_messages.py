"""The JSON that `command` and `http` send and read."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import TypeVar

import msgspec

from dcabench.core.counters import count
from dcabench.core.errors import WrongAnswerError
from dcabench.linking.data.text import Link
from dcabench_baselines.external.base import MalformedError, RawText, Sent, is_probe


class _Answer(msgspec.Struct, kw_only=True):
    counts: dict[str, float] | None = None


class _Entities(_Answer):
    entities: list[str | None]


class _Mention(msgspec.Struct):
    start: int
    end: int
    entity: str | None


class _Mentions(_Answer):
    mentions: list[_Mention]


_Kind = TypeVar("_Kind", bound=_Answer)

write_request = msgspec.json.Encoder().encode
_decode_entities = msgspec.json.Decoder(_Entities).decode
_decode_mentions = msgspec.json.Decoder(_Mentions).decode


def form(document: Sent) -> str:
    if isinstance(document, RawText):
        return '{"mentions": [{"start": N, "end": N, "entity": ID or null}, ...]}'
    return '{"entities": [ID or null, ...]}'


def read_response(body: bytes, document: Sent) -> list[str | None] | list[Link]:
    body = body.removeprefix(BOM_UTF8)
    # `link` starts a program before it knows whether its documents will have mentions.
    if isinstance(document, RawText) or (is_probe(document) and _only_annotates(body)):
        return [(one.start, one.end, one.entity) for one in _read(_decode_mentions, body).mentions]
    entities = _read(_decode_entities, body).entities
    if len(entities) != (wanted := len(document.mentions)):
        raise MalformedError(f"{len(entities)} entities for the {wanted} mentions")
    return entities


def _read(decode: Callable[[bytes], _Kind], body: bytes) -> _Kind:
    try:
        answer = decode(body)
        for name, amount in (answer.counts or {}).items():
            count(name, amount)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, WrongAnswerError) as error:
        raise MalformedError(str(error)) from None
    return answer


def _only_annotates(body: bytes) -> bool:
    return b'"mentions"' in body and b'"entities"' not in body
