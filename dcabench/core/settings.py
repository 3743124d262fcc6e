"""Converts a method's settings from what users type, and to what runs and checkpoints store."""

import dataclasses
import enum
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any, Literal

import msgspec

from dcabench.core.errors import UsageError, unknown
from dcabench.core.privacy import is_withheld, public_text, scrub
from dcabench.core.records import Scalar

Count = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
CountFromZero = Annotated[int, msgspec.Meta(ge=0, le=10**6)]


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


def make_settings(kind: type, values: Mapping[str, object]) -> Any:
    """An instance of the dataclass `kind`, with `values` converted to its fields' types."""
    hints, converted = setting_types(kind), {}
    for name, value in values.items():
        if name not in hints:
            raise unknown("setting", name, hints)
        if not is_withheld(value):
            converted[name] = convert(name, value, hints[name])
        elif value != stored_value(name, getattr(kind(), name)):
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
    names = setting_names(type(settings))
    return {name: stored_value(name, getattr(settings, name)) for name in names}


def stored_value(name: str, value: object) -> Scalar:
    """Convert a setting's value for storing: private parts withheld, a collection as JSON text."""
    plain: Scalar = _plain(name, value, public_text)
    return msgspec.json.encode(plain).decode() if isinstance(plain, list | dict) else plain


def value_label(name: str, value: object) -> str:
    stored = stored_value(name, value)
    return stored if isinstance(stored, str) else str(stored).lower()


def without_private_settings(message: str, settings: Any) -> str:
    def remove(name: str, text: str | PurePath) -> str:
        nonlocal message
        message = scrub(message, name, text)
        return ""

    _plain("", settings, remove)
    return message


def _plain(name: str, value: Any, show: Callable[[str, str | PurePath], str]) -> Any:
    """Convert `value` to JSON's types, passing each string and path through `show`."""
    if isinstance(value, enum.Enum):
        return _plain(name, value.value, lambda _, text: str(text))
    if isinstance(value, str | PurePath):
        return show(name, value)
    if dataclasses.is_dataclass(value):
        value = {key: getattr(value, key) for key in setting_names(type(value))}
    if isinstance(value, Mapping):
        return {str(k): _plain(_inner_name(name, str(k)), v, show) for k, v in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        # The words of a command are private together, though each may look harmless.
        line = " ".join(map(str, items))
        if all(isinstance(one, str) for one in items) and show(name, line) not in (line, ""):
            return [show("secret", one) for one in items]
        return [_plain(name, one, show) for one in items]
    if value is None or type(value) in (bool, int, float):
        return value
    return _plain(name, msgspec.to_builtins(value, enc_hook=_describe), show)


def _inner_name(outer: str, key: str) -> str:
    """The name by which to judge a nested value's privacy. All inside a secret one is secret."""
    return outer if is_withheld(public_text(outer, "x")) else key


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
