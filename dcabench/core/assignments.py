"""Parses `--set KEY=VALUE`. The setting's type decides where a value ends and if it is a list."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from dcabench.core.errors import UsageError
from dcabench.core.settings import convert, is_collection, is_text

_KEY = r"([^\W\d][\w-]*)\s*="
_WORDS = re.compile(r"[\w./~@+-]+(\s*,\s*[\w./~@+-]+)*")  # neither a command nor a URL


class _Typed(str):
    """A value from a command line, which further assignments may follow."""

    __slots__ = ()


def parse_assignments(given: str | Sequence[str] | None) -> dict[str, str]:
    """["a=1,2", "b=x"] -> {"a": "1,2", "b": "x"}. `separate` finishes the job for "a=1,2 b=x"."""
    joined: list[str] = []
    words = [given] if isinstance(given, str) else list(given or [])
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if re.match(rf"[\s,]*{_KEY}", word + "=" * following.startswith("=")) or not joined:
            joined.append(word.lstrip(" ,"))
        else:  # the shell split it off, as in `hops = 0, 1 2`
            glued = joined[-1].endswith(("=", ",")) or word.startswith(("=", ","))
            joined[-1] += word if glued else f",{word}"
    values: dict[str, Any] = {}
    for text in filter(None, joined):
        if not (found := re.match(_KEY, text)):
            raise UsageError(f"bad --set {text!r}; valid: KEY=VALUE, as in hops=1 or hops=0,1,2")
        _add(values, found[1], _Typed(text[found.end() :].strip()))
    return values


def separate(values: Mapping[str, object], types: Mapping[str, Any]) -> dict[str, object]:
    """Split values that contain further assignments, as "1,2 b=x" does.

    `types` gives the type of every known setting.
    """
    separated: dict[str, object] = {}
    for key, value in values.items():
        while isinstance(value, _Typed) and (found := _next_key(key, value, types)):
            _add(separated, key, value[: found.start()])
            key, value = _normal(found[1]), _Typed(value[found.end() :].strip())
        if isinstance(value, _Typed):
            bare = value.strip(" ,")
            value = str(value) if is_text(types.get(key)) and not _WORDS.fullmatch(bare) else bare
        _add(separated, key, value)
    return separated


def several_values(name: str, given: object, hint: Any) -> list[Any]:
    """Split and convert what was given for one setting into the values that a sweep tries."""
    values = [convert(name, one, hint) for one in _split(name, given, hint)]
    if not values:
        raise UsageError(f"{name} is empty; valid: one value, or several with commas between them")
    return values


def _split(name: str, given: object, hint: Any) -> list[Any]:
    if is_collection(hint):
        with suppress(UsageError):
            return [convert(name, given, hint)]
    if not isinstance(given, str):
        return list(given) if isinstance(given, Iterable) else [given]
    for listed in (given, f"[{given}]") if given.startswith(("[", "{")) else ():
        with suppress(msgspec.DecodeError, UsageError):
            return [convert(name, one, hint) for one in msgspec.json.decode(listed, type=list)]
    if is_collection(hint) or (is_text(hint) and not _WORDS.fullmatch(given)):
        return [given]
    return given.replace(",", " ").split()


def _next_key(key: str, text: str, types: Mapping[str, Any]) -> re.Match[str] | None:
    """Find the next `KEY=` in a value. Free text ends only at a known key after plain words."""
    found = re.search(rf"[\s,]+{_KEY}", text)
    if found and is_text(types.get(key)):
        plain = _WORDS.fullmatch(text[: found.start()])
        return found if plain and _normal(found[1]) in types else None
    return found


def _normal(key: str) -> str:
    return key.lower().replace("-", "_")


def _add(values: dict[str, object], key: str, value: object) -> None:
    key = _normal(key) if isinstance(value, _Typed) else key
    if key in values:
        raise UsageError(f"--set names a key twice ({key}); valid: each once, as in hops=0,1,2")
    values[key] = value
