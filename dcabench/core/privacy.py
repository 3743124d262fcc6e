"""Keeps users' paths and credentials out of runs and checkpoints, which get shared.

A private value is stored as what is safe to show, then "…" and a short digest of the whole, as in
`PATH/minilm…3fa2c1`. Different values thus stay different.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath
from urllib.parse import unquote

_WITHHELD = re.compile(r"…[0-9a-f]{6}")
_SECRET_NAME = re.compile(
    r"secret|pass(word|wd|phrase)|pwd|bearer|credential|token$|(api|access|private)keys?$"
    r"|(^|[_-])(keys?|auth\w*n|auth|cookie|headers?|env)$",
    re.IGNORECASE,
)
_COMMAND_NAME = re.compile(r"(^|_)(run|command|cmd|args|arguments|argv)$")
_URL = re.compile(
    r"(?P<scheme>\b[a-z][a-z0-9+.-]*://)(?P<user>\S*@(?=[^@\s]*(?:\s|$)))?"
    r"(?P<host>[^\s/?#'\"]*)(?P<path>[^\s?#'\"]*)(?P<query>[?#][^\s'\"]*)?",
    re.IGNORECASE,
)
# Its leading words. A token is longer, or has digits or inner capitals.
_URL_PATH = re.compile(rf"(/[A-Z]?[a-z._-]{{0,20}}\d?)*({_WITHHELD.pattern})?(?=/|$)")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.@-]+")
_FOLDERS = re.compile(
    r"""(?<=['"])/[^'"\n]*/"""  # in quotes, it may hold spaces
    r"""|(?<![^\s(=\[,`<:])~?/(?!/)(?:(?![,:]~?/(?!/))[^\s'"])+/"""  # up to a list's next path
)


def is_withheld(stored: object) -> bool:
    return isinstance(stored, str) and bool(_WITHHELD.search(stored))


def public_text(name: str, value: str | PurePath) -> str:
    """Return the value of the setting `name` with its paths and credentials withheld."""
    text = str(value)
    shown = _safe_part(name, text, isinstance(value, PurePath))
    return text if shown == text or is_withheld(text) else f"{shown}…{_digest(text)}"


def scrub(message: str, name: str, value: str | PurePath) -> str:
    """Remove from `message` the private parts of the value of the setting `name`."""
    text, public = str(value), public_text(name, value)
    if public == text:
        return message
    parts = {part for part in _parts(text) if len(part) > 2 and part not in public} | {text}
    pattern = "|".join(map(re.escape, sorted(parts, key=len, reverse=True)))
    return re.sub(
        rf"(?<![^\W_])(?:{pattern})(?![^\W_])",
        lambda found: public if found[0] == text else "…",
        message,
    )


def without_folders(text: str) -> str:
    """Cut each absolute path in `text` to its last part, and each URL's user and query out."""
    return _FOLDERS.sub("", _URL.sub(_safe_url, text))


def _safe_part(name: str, text: str, is_path: bool) -> str:
    if not text.strip():
        return text
    if _SECRET_NAME.search(name):
        return ""
    if is_path or os.path.exists(text):  # noqa: PTH110 (Path.exists raises on long text)
        return _safe_path(text)
    if url := _URL.fullmatch(text):
        return _safe_url(url)
    first, *rest = text.split()
    if rest and (_COMMAND_NAME.search(name) or re.search(r"(^|\s)-|[=/\\@]", text)):
        program = PurePath(first.strip("'\"")).name
        return program if re.fullmatch(r"[\w.+-]+", program) and "=" not in first else ""
    if "=" in text or re.search(r":.*@", text):  # an option, or a login
        return ""
    return text if _HUB_NAME.fullmatch(text) else _safe_path(text)


def _safe_path(text: str) -> str:
    *folders, last = re.split(r"[/\\]", text.rstrip("/\\"))
    if not folders:
        return text
    at_home = Path(text) == Path.home()
    return "PATH" if at_home else f"PATH/{last}"


def _safe_url(url: re.Match[str]) -> str:
    if url["scheme"].lower() == "file://":
        return _safe_path(url["path"])
    path = _URL_PATH.match(url["path"])
    # An "@" may also lie in the query, and then what follows it is no host.
    host = "" if re.search(r"[?#]", url["user"] or "") else url["host"]
    return f"{url['scheme']}{host}{path[0] if path and host else ''}"


def _parts(text: str) -> Iterator[str]:
    """Yield the fragments of a value that a program might repeat in a message."""
    for spelling in (text, unquote(text)):
        for separators in (r"\s'\"", r"\s'\"=&?#", r"\s'\"=&?#:@/,"):
            words = re.split(f"[{separators}]+", spelling)
            yield from (word for word in words if not re.fullmatch(r"--?[a-z-]+", word))


@cache
def _digest(text: str) -> str:
    # Slow and short, so that it is of little help in guessing a password.
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(text), b"dcabench", 50_000).hex()[:6]
