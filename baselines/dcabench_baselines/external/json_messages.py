"""The JSON that `command` and `http` send and read."""

from codecs import BOM_UTF8

import msgspec

from dcabench.core.counters import count
from dcabench.core.errors import WrongAnswerError
from dcabench.linking.api import TextDocument
from dcabench_baselines.external.base import MalformedError

FORM = '{"entities": [ID or null, ...]}'


class _Answer(msgspec.Struct):
    entities: list[str | None]
    counts: dict[str, float] | None = None


write_request = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Answer).decode


def read_response(body: bytes, document: TextDocument) -> list[str | None]:
    try:
        answer = _decode(body.removeprefix(BOM_UTF8))
        for name, amount in (answer.counts or {}).items():
            count(name, amount)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, WrongAnswerError) as error:
        raise MalformedError(str(error)) from None
    entities = answer.entities
    if len(entities) != (wanted := len(document.mentions)):
        raise MalformedError(f"{len(entities)} entities for the {wanted} mentions")
    return entities
