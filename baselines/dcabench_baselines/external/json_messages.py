"""The JSON that `command` and `http` send and read."""

from codecs import BOM_UTF8

import msgspec

from dcabench.linking.api import TextDocument
from dcabench_baselines.external.base import MalformedError

FORM = '{"entities": [ID or null, ...]}'


class _Answer(msgspec.Struct):
    entities: list[str | None]


write_request = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Answer).decode


def read_response(body: bytes, document: TextDocument) -> list[str | None]:
    try:
        entities = _decode(body.removeprefix(BOM_UTF8)).entities
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(str(error)) from None
    if len(entities) != (wanted := len(document.mentions)):
        raise MalformedError(f"{len(entities)} entities for the {wanted} mentions")
    return entities
