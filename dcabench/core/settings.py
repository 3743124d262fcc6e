"""A method's settings: from `--set KEY=VALUE` to typed values, and on to what may be stored.

A setting's type decides where its value ends, whether it is a list, and whether it is secret.
"""

import dataclasses
import enum
import re
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from dcabench.core import privacy
from dcabench.core.errors import UsageError, unknown
from dcabench.core.records import Scalar


@dataclasses.dataclass(frozen=True, slots=True)
class _Privacy:
    secret: bool


Value = TypeVar("Value")
Secret = Annotated[Value, _Privacy(secret=True)]  # as in `login: Secret[str]`: never stored
Public = Annotated[Value, _Privacy(secret=False)]  # stored as it is
Count = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
CountFromZero = Annotated[int, msgspec.Meta(ge=0, le=10**6)]

_Show = Callable[[str, str | PurePath, bool | None], str]  # as `privacy.public_text`
_KEY = r"([^\W\d][\w-]*)\s*="
_WORDS = re.compile(r"[\w./~@+-]+(\s*,\s*[\w./~@+-]+)*")  # neither a command nor a URL


class _Typed(str):
    """A value from a command line, which further assignments may follow."""

    __slots__ = ()


def setting_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def setting_types(*kinds: type | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for kind in filter(None, kinds):
        hints = typing.get_type_hints(kind, include_extras=True)
        found |= {name: hints[name] for name in setting_names(kind)}
    return found


def changed_names(settings: Any) -> list[str]:
    """The settings that are not at their defaults."""
    usual = type(settings)()
    names = setting_names(type(settings))
    return [name for name in names if getattr(settings, name) != getattr(usual, name)]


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

    `types` gives the type of every known setting, and keys take their spelling from it.
    """
    separated: dict[str, object] = {}
    for typed, value in values.items():
        key = _spelled(typed, types)
        while isinstance(value, _Typed) and (found := _next_key(key, value, types)):
            _add(separated, key, value[: found.start()])
            key, value = _spelled(found[1], types), _Typed(value[found.end() :].strip())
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
        return found if plain and _spelled(found[1], types) in types else None
    return found


def _spelled(key: str, names: Iterable[str]) -> str:
    """The setting's own spelling of `key`, which may differ in capitals and dashes."""

    def loose(name: str) -> str:
        return name.lower().replace("-", "_")

    alike = [name for name in names if loose(name) == loose(key)]
    for name in (key.replace("-", "_"), loose(key)):
        if name in alike:
            return name
    return alike[0] if len(alike) == 1 else key


def _add(values: dict[str, object], key: str, value: object) -> None:
    if key in values:
        raise UsageError(f"--set names a key twice ({key}); valid: each once, as in hops=0,1,2")
    values[key] = value


def make_settings(kind: type, values: Mapping[str, object]) -> Any:
    """An instance of the dataclass `kind`, with `values` converted to its fields' types."""
    hints, converted = setting_types(kind), {}
    for name, value in separate(values, hints).items():
        if name not in hints:
            raise unknown("setting", name, hints)
        if not privacy.is_withheld(value):
            converted[name] = convert(name, value, hints[name])
        elif not stands_for(value, getattr(kind(), name)):
            raise UsageError(
                f"{name}={value} stands for a path or credential, which is never stored; "
                f"valid: give it again, with --set {name}=VALUE"
            )
    return kind(**converted)


def convert(name: str, value: object, hint: Any) -> Any:
    """Convert `value`, which may be typed or stored text, to the setting's type `hint`."""
    problems = []
    for reading in _readings(value, hint):
        try:
            return msgspec.convert(reading, hint, strict=False, dec_hook=_construct, str_keys=True)
        except (msgspec.ValidationError, TypeError) as error:
            problems.append(error)
    if typing.get_origin(hint) is Literal:
        raise unknown(name, str(value), map(str, typing.get_args(hint)))
    raise UsageError(f"bad setting {name}={value}: {problems[0]}")


def is_text(hint: Any) -> bool:
    """Whether a setting takes free text, such as a name, a command or a path."""
    return any(
        one is Any or (isinstance(one, type) and issubclass(one, str | PurePath))
        for one in _alternatives(hint)
        if not isinstance(one, enum.EnumMeta)
    )


def is_collection(hint: Any) -> bool:
    kinds = (typing.get_origin(one) or one for one in _alternatives(hint))
    return any(
        dataclasses.is_dataclass(kind) or issubclass(kind, typing.Collection)
        for kind in kinds
        if isinstance(kind, type) and not issubclass(kind, str | enum.Enum)
    )


def stored_settings(settings: Any) -> dict[str, Scalar]:
    hints = setting_types(type(settings))
    return {name: stored_value(name, getattr(settings, name), hints[name]) for name in hints}


def stored_value(name: str, value: object, hint: Any) -> Scalar:
    """Convert a setting's value for storing: private parts withheld, a collection as JSON text."""
    plain: Scalar = _plain(name, value, declared_secret(hint), privacy.public_text)
    return msgspec.json.encode(plain).decode() if isinstance(plain, list | dict) else plain


def value_label(name: str, value: object, hint: Any) -> str:
    stored = stored_value(name, value, hint)
    return stored if isinstance(stored, str) else str(stored).lower()


def stands_for(stored: object, value: object) -> bool:
    """Whether a stored setting was made from `value`, whichever parts of it were withheld."""

    def matches(stored: Any, plain: Any) -> bool:
        if isinstance(plain, dict):
            same_keys = isinstance(stored, dict) and stored.keys() == plain.keys()
            return same_keys and all(matches(stored[key], plain[key]) for key in plain)
        if isinstance(plain, list):
            same_length = isinstance(stored, list) and len(stored) == len(plain)
            return same_length and all(map(matches, stored, plain))
        if privacy.is_withheld(stored):
            return bool(stored.endswith(f"…{privacy.short_digest(str(plain))}"))
        return bool(stored == plain)

    plain = _plain("", value, False, lambda name, text, secret: str(text))
    if isinstance(plain, list | dict) and isinstance(stored, str):
        with suppress(msgspec.DecodeError):
            stored = msgspec.json.decode(stored)
    return matches(stored, plain)


def publishable(text: str, *settings: Any, quotes_ids: bool = False) -> str:
    """Remove private settings, the environment's secrets and folders from a message to be stored.

    Each of `settings` is a method's dataclass of them, or None. A message that `quotes_ids` keeps
    its slashes and URLs, unless it shows the user's own folders.
    """
    for name, value, secret in texts_of(*settings) if text else ():
        text = privacy.scrub(text, name, value, secret)
    text = privacy.without_keys(text)
    keep = quotes_ids and not any(f"{place}/" in text for place in (Path.home(), Path.cwd()))
    return text if keep else privacy.without_folders(text)


def texts_of(*settings: Any) -> list[tuple[str, str | PurePath, bool | None]]:
    """Each string and path in the settings, however deep, with its name and `declared_secret`."""
    found = []

    def collect(name: str, text: str | PurePath, secret: bool | None) -> str:
        found.append((name, text, secret))
        return ""

    for one in settings:
        _plain("", one, None, collect)
    return found


def declared_secret(hint: Any) -> bool | None:
    """True if a type has `Secret` in it, False if it has `Public`, and otherwise None."""
    if isinstance(hint, _Privacy):
        return hint.secret
    return max({*map(declared_secret, typing.get_args(hint))} - {None}, key=bool, default=None)


def _plain(name: str, value: Any, secret: bool | None, show: _Show) -> Any:
    """Convert `value` to JSON's types, passing each string and path through `show`."""
    if isinstance(value, enum.Enum):
        return _plain(name, value.value, secret, show if secret else lambda _, text, __: str(text))
    if isinstance(value, str | PurePath):
        return show(name, value, secret)
    hints: dict[str, Any] = {}
    if dataclasses.is_dataclass(value):
        hints = setting_types(type(value))
        value = {key: getattr(value, key) for key in hints}
    if isinstance(value, Mapping):
        # All inside something named like `headers` or `env` is secret.
        outer = True if secret is None and privacy.names_secrets(name) else secret
        inner = {key: declared_secret(hint) for key, hint in hints.items()}
        return {
            _key(str(key), show): _plain(
                str(key), one, outer if inner.get(key) is None else inner[key], show
            )
            for key, one in value.items()
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        # The words of a command are private together, though each may look harmless.
        line = " ".join(map(str, items))
        words = all(isinstance(one, str) for one in items)
        command = words and (privacy.is_command(name) or " -" in line)
        if command and show(name, line, secret) not in (line, ""):
            secret = True
        return [_plain(name, one, secret, show) for one in items]
    if value is None or type(value) in (bool, int, float):
        return show(name, str(value), secret) if secret and value is not None else value
    return _plain(name, msgspec.to_builtins(value, enc_hook=_describe), secret, show)


def _key(key: str, show: _Show) -> str:
    return show("", key, True) if privacy.looks_like_key("", key) else key


def _describe(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", str(value))


def _construct(kind: type, value: object) -> object:
    return value if isinstance(value, kind) else kind(value)


def _alternatives(hint: Any) -> list[Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return _alternatives(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [one for argument in arguments for one in _alternatives(argument)]
    return [hint]


def _readings(value: object, hint: Any) -> Iterator[object]:
    """Yield the possible interpretations of a value, the likeliest first."""
    if not isinstance(value, str):
        yield _describe(value) if hasattr(value, "tolist") else value
        if isinstance(value, int | float | PurePath):
            yield str(value)
        return
    text = str(value)
    if text.lower() == "none" and type(None) in _alternatives(hint):
        yield None
    if is_collection(hint):
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(text)
        if not is_text(hint):
            yield [word.strip() for word in text.strip("()[]").split(",") if word.strip()]
    yield text
    yield text.lower()
    for one in _alternatives(hint):  # choices match in any letter case
        if isinstance(one, enum.EnumMeta):
            members: Mapping[str, Any] = one.__members__
            yield from (v for k, v in members.items() if k.lower() == text.lower())
        elif typing.get_origin(one) is Literal:
            yield from (v for v in typing.get_args(one) if str(v).lower() == text.lower())
