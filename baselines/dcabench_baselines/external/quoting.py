"""Quotes a linker's output in an error message, without the private parts of its settings."""

import re
from base64 import b64encode
from typing import Any
from urllib.parse import unquote, urlsplit

from dcabench.core.privacy import scrub, without_folders

_START_CHARACTERS, _END_CHARACTERS = 200, 600
_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]")


def basic_credentials(url: str) -> str | None:
    """The user and password of a URL, as HTTP's Basic scheme sends them."""
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()


def quote_start(text: str | bytes, settings: Any) -> str:
    text = text[:4096]
    line = _line(text if isinstance(text, str) else text.decode(errors="replace"), settings)
    return line if len(line) <= _START_CHARACTERS else f"{line[:_START_CHARACTERS]}…"


def quote_end(text: str, settings: Any) -> str:
    line = _line(text, settings)
    return line if len(line) <= _END_CHARACTERS else f"…{line[-_END_CHARACTERS:]}"


def _line(text: str, settings: Any) -> str:
    """Reduce a linker's output to one line without secrets. A record keeps only one line.

    A usage message echoes its arguments, and an error page its request. They are taken out before
    the text is cut short, after which half a secret would not be recognised.
    """
    url = getattr(settings, "url", "")
    if credentials := basic_credentials(url):
        text = text.replace(credentials, "…")
    text = without_folders(_CONTROLS.sub("", text))
    text = scrub(scrub(text, "run", settings.run), "url", url)
    return " | ".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
