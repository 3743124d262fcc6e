"""Decodes a line of a JSON Lines file into a checked object."""

import re
from typing import TypeVar

import msgspec

from dcabench.linking.data.formats.lines import BadLineError

_Line = TypeVar("_Line")


def decode_line(line: str, decoder: "msgspec.json.Decoder[_Line]") -> _Line:
    try:
        return decoder.decode(line)
    except msgspec.ValidationError as error:
        # It may quote one of the user's keys.
        raise BadLineError(re.sub(r"\s", " ", str(error))[:300]) from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadLineError(f"{error}; each line must be one whole JSON object") from None
