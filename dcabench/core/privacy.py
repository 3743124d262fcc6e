"""Keeps users' paths and credentials out of runs and checkpoints, which get shared.

A private value is stored as what is safe to show, then "…" and a short digest of the whole, as in
`PATH/minilm…3fa2c1`. Different values thus stay different.

A `secret` argument is what a setting declares of itself. None leaves it to its name and value.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path, PurePath
from urllib.parse import quote, unquote

_WITHHELD = re.compile(r"…[0-9a-f]{6}")

# Names are matched in snake case. These hold a credential whatever their value.
_SECRET_NAME = re.compile(
    r"(secret|pass(word|wd|phrase)|(^|_)(pwd|bearer|credential))s?(_|$)"
    r"|(^|_)(auth|auth[a-z]*tion|cookies?|headers|pass|session_?id)$|^token$"
    r"|(^|_)(api|access|account|admin|app|auth|client|hf|licen[cs]e|master|private|refresh"
    r"|service|session|signing|subscription)_?(key|token)s?$"
)
# These do unless their value is a short, ordinary word: `key=title`, `env=prod`.
_DOUBTFUL_NAME = re.compile(r"(key|token)s?_?\d*$|(^|_)(env|header|sig|signature)$")
# A key, token or pass in another sense: `sort_key`, `pad_token`, `second_pass`.
_ORDINARY_NAME = re.compile(
    r"(^|_)(sort|cache|id|join|group|index|lookup|primary|foreign|partition|text|label|name|title"
    r"|pad|unk|bos|eos|sep|cls|mask|start|end|stop|special|max|min|num|n|first|second|last|single"
    r"|one|two|forward|backward)_(keys?|tokens?|pass)$"
)
_ORDINARY_VALUE = re.compile(r"\D*|[a-z]{0,4}\d{1,3}[a-z]?|[<\[].*[>\]]", re.IGNORECASE)
_SWITCH = re.compile(r"true|false|yes|no|on|off|none|basic", re.IGNORECASE)
_LOGIN_NAME = re.compile(r"(^|_)(login|user|account|proxy_user)$")
_DIGEST_NAME = re.compile(r"(^|_)(revision|rev|commit|sha\d*|md5|hash|digest|checksum|id|uuid)$")
_COMMAND_NAME = re.compile(r"(^|_)(run|command|cmd|args|arguments|argv)$")

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"[a-z]{1,16}(8|16|32|64)?|[a-z]{0,4}\d{1,2}|\d{1,5}", re.IGNORECASE)
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"<[/|]?[a-z_]+\d{0,2}\|?>", re.IGNORECASE)
# How well-known services begin their keys; the last is a JSON Web Token.
_ISSUED_KEY = re.compile(
    r"(?<![^\W_])(?:sk-|[sr]k_(?:live|test)_|hf_|gh[opsu]_|github_pat_|glpat-|gsk_|xox[abps]-"
    r"|AKIA|AIza|eyJ)[\w-]{6,}(?:\.[\w-]{6,})*"
)
_HEX_KEY = re.compile(r"[0-9a-f]{24,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LABELLED = re.compile(r"""\b([\w-]{3,40})['"]?(?:[=:] ?| )['"]?(?=([\w+/=-]{16,}))""")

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
_SHORTEST_SECRET = 3  # anything shorter would match words and numbers of a message by chance
_LONGEST_WORD = 8  # that is shown under a doubtful name
_UNMISTAKABLE = 12  # a secret this long is removed even from the middle of a word


def is_withheld(stored: object) -> bool:
    return isinstance(stored, str) and bool(_WITHHELD.search(stored))


def public_text(name: str, value: str | PurePath, secret: bool | None = None) -> str:
    """Return the value of the setting `name` with its paths and credentials withheld."""
    text = str(value)
    if secret is False or not text.strip() or is_withheld(text):
        return text
    shown = "" if secret or is_secret(name, text) else _safe_part(name, value)
    from_environment = any(len(one) >= 8 and one in shown for one in _environment_secrets())
    if from_environment or looks_like_key(name, shown):
        shown = "PATH" if shown.startswith("PATH/") else ""
    return text if shown == text else f"{shown}…{short_digest(text)}"


def is_secret(name: str, text: str) -> bool:
    """Whether a value is a credential as a whole, going by its name."""
    name = snake_case(name)
    if _SWITCH.fullmatch(text):
        return False
    if _ORDINARY_NAME.search(name):
        return not (_is_plain(text) or _ORDINARY_VALUE.fullmatch(text))
    if _SECRET_NAME.search(name) or (_LOGIN_NAME.search(name) and ":" in text):
        return True
    is_word = _is_plain(text) and (len(text) <= _LONGEST_WORD or _SPECIAL_TOKEN.fullmatch(text))
    return bool(_DOUBTFUL_NAME.search(name)) and not is_word


def names_secrets(name: str) -> bool:
    """Whether a mapping of this name holds credentials."""
    return is_secret(name, "") or bool(re.search(r"(^|_)(env|header)$", snake_case(name)))


def is_command(name: str) -> bool:
    return bool(_COMMAND_NAME.search(snake_case(name)))


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])|[\W_]+", "_", name).strip("_").lower()


@cache
def short_digest(text: str) -> str:
    # Slow and short, so that it is of little help in guessing a password.
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(text), b"dcabench", 50_000).hex()[:6]


def scrub(message: str, name: str, value: str | PurePath, secret: bool | None = None) -> str:
    """Remove from `message` the private parts of the value of the setting `name`."""
    text, public = str(value), public_text(name, value, secret)
    if public == text:
        return message
    if secret or is_secret(name, text):
        parts = {part for part in _fragments(text) if not _is_plain(part)}
        parts.update(_passwords(text))
    elif public.startswith("PATH…"):  # the home folder, or a last name that is a key
        parts = {*_parent_folders(text), *filter(_is_random, _fragments(text))}
    elif public.startswith("PATH/"):  # a folder's name alone gives nothing away
        parts = set(_parent_folders(text))
    else:
        parts = {part for part in _fragments(text) if not _is_plain(part) and "/" not in part}
        parts = {part for part in parts if part not in public} | set(_passwords(text))
    return _replaced(message, dict.fromkeys(parts, "…") | dict.fromkeys(_escaped(text), public))


def without_keys(message: str) -> str:
    """Remove the environment's secrets from `message`, and whatever else is plainly a key."""
    found = {one for secret in _environment_secrets() for one in _escaped(secret)}
    found |= {key for key in _ISSUED_KEY.findall(message) if not _is_plain(key)}
    found |= {
        key for name, key in _LABELLED.findall(message) if is_secret(name, key) and _is_random(key)
    }
    return _replaced(message, dict.fromkeys(found, "…"))


def without_folders(text: str) -> str:
    """Cut each absolute path in `text` to its last part, and each URL's user and query out."""
    return _FOLDERS.sub("", _URL.sub(_safe_url, text))


def _is_plain(text: str) -> bool:
    """Whether a text has only words and small numbers, such as `doc_id`, `[PAD]` or `float32`."""
    for run in re.findall(r"[A-Za-z0-9]+", text):
        words = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z]{2}|I[dD]$)", " ", run).split()  # camel case
        for word in words:
            even = word.istitle() or word in (word.lower(), word.upper())
            if not (even and _WORD.fullmatch(word)) or _UNPRONOUNCEABLE.search(word):
                return False
    return True


def _is_random(text: str) -> bool:
    """Whether a text holds a long run that keeps changing between digits, capitals and others."""
    return bool(_HEX_KEY.search(text)) or any(
        len(run) < 3.3 * len(_PIECE.findall(run))
        or len(re.findall(r"\d+", run)) >= 3
        or _UNPRONOUNCEABLE.search(run)
        for run in re.findall(r"[A-Za-z0-9+]{16,}", text)
    )


def looks_like_key(name: str, text: str) -> bool:
    if any(not _is_plain(key) for key in _ISSUED_KEY.findall(text)):
        return True
    unpinned = re.sub(r"@[0-9a-f]{7,64}$", "", text)  # a model's revision
    return not _DIGEST_NAME.search(snake_case(name)) and _is_random(unpinned)


def _environment_secrets() -> Iterator[str]:
    for name, value in os.environ.items():
        yield from _secrets_of_variable(name, value.strip())


@cache
def _secrets_of_variable(name: str, value: str) -> list[str]:
    is_switch = re.fullmatch(r"true|false|yes|off|none|\d{,4}", value, re.IGNORECASE)
    # The shell's PWD and a VIRTUAL_ENV name folders, and CONDA_DEFAULT_ENV is a mere name.
    if is_switch or name.endswith("ENV") or os.path.exists(value):  # noqa: PTH110
        return []
    if is_secret(name, value):
        return [value, *filter(_is_random, re.split(r"[\s,:]+", value))]
    if url := _URL.fullmatch(value):
        return list(_passwords(url["user"] or ""))
    return [value] if re.fullmatch(r"[\w+=-]+", value) and looks_like_key(name, value) else []


def _safe_part(name: str, value: str | PurePath) -> str:
    text = str(value)
    is_markup = _SPECIAL_TOKEN.fullmatch(text) or not re.search(r"[^\W_]", text)
    if isinstance(value, str) and is_markup:
        return text
    if isinstance(value, PurePath) or os.path.exists(text):  # noqa: PTH110 (Path's raises if long)
        return _safe_path(text)
    if url := _URL.fullmatch(text):
        return _safe_url(url)
    first, *rest = text.split()
    if rest and (is_command(name) or re.search(r"(^|\s)-|[=/\\@]", text)):
        program = PurePath(first.strip("'\"")).name
        return program if re.fullmatch(r"[\w.+-]+", program) and "=" not in first else ""
    key, _, assigned = text.partition("=")
    if re.fullmatch(r"\w+=\w+", text) and _is_plain(text) and not is_secret(key, assigned):
        return text
    if "=" in text or re.search(r":.*@", text):  # an option, or a login
        return ""
    if _HUB_NAME.fullmatch(text):
        return text
    in_base64 = re.fullmatch(r"[A-Za-z0-9+/]+", text) and _is_random(text.replace("/", ""))
    return "" if in_base64 and "/" in text[1:] else _safe_path(text)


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


def _fragments(text: str) -> Iterator[str]:
    """Yield the fragments of a value that a program might repeat in a message."""
    for spelling in (text, unquote(text)):
        for separators in (r"\s'\"", r"\s'\"=&?#", r"\s'\"=&?#:@/,"):
            yield from re.split(f"[{separators}]+", spelling)


def _passwords(text: str) -> Iterator[str]:
    """Yield what is secret by its place in a command or URL, even if it is an ordinary word."""
    for spelling in (text, unquote(text)):
        yield from re.findall(r":([^\s:/]+)@", spelling)
        yield from re.findall(r"(?:^|\s)(?:-u|--user)[ =]\S*?:([^\s'\"]+)", spelling)
        for name, value in re.findall(r"([\w-]+)=['\"]?([^\s'\"&#]+)", spelling):
            if is_secret(name, value) or name.strip("-").lower() == "key":
                yield value
        for flag, value in pairwise(re.findall(r"[^\s'\"]+", spelling)):
            if re.fullmatch(r"-.*|bearer", flag, re.IGNORECASE) and is_secret(flag, value):
                yield value


def _parent_folders(path: str) -> Iterator[str]:
    """Yield the folders above a relative path, as far as they cannot be mistaken for a word."""
    parents = () if PurePath(path).is_absolute() else PurePath(path).parents
    return (str(folder) for folder in parents if len(folder.parts) > 1)


def _escaped(text: str) -> Iterable[str]:
    return text, repr(text)[1:-1], quote(text, safe="", errors="replace")


def _replaced(message: str, replacements: dict[str, str]) -> str:
    patterns = [
        re.escape(text)
        if len(text) >= _UNMISTAKABLE and "/" not in text
        else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in sorted(replacements, key=len, reverse=True)
        if len(text) >= _SHORTEST_SECRET
    ]
    if not patterns:
        return message
    return re.sub("|".join(patterns), lambda found: replacements[found[0]], message)
