"""A method's settings, from what users type."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from dcabench.core.errors import UsageError, unknown

Count = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
CountFromZero = Annotated[int, msgspec.Meta(ge=0, le=10**6)]


def setting_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def changed_names(settings: Any) -> list[str]:
    """The settings that are not at their defaults."""
    usual = type(settings)()
    names = setting_names(type(settings))
    return [name for name in names if getattr(settings, name) != getattr(usual, name)]


def make_settings(kind: type, values: Mapping[str, object]) -> Any:
    """An instance of the dataclass `kind`, with `values` converted to its fields' types."""
    hints = typing.get_type_hints(kind, include_extras=True)
    converted = {}
    for name, value in values.items():
        if name not in hints:
            raise unknown("setting", name, setting_names(kind))
        given = None if value == "none" and type(None) in typing.get_args(hints[name]) else value
        try:
            converted[name] = msgspec.convert(given, hints[name], strict=False)
        except msgspec.ValidationError as error:
            if typing.get_origin(hints[name]) is Literal:
                raise unknown(name, str(value), map(str, typing.get_args(hints[name]))) from None
            raise UsageError(f"bad setting {name}={value}: {error}") from None
    return kind(**converted)
