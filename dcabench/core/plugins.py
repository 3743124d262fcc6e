"""Imports a user's class by its name, `module:Class`."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from dcabench.core.errors import UsageError


def names_class(name: str) -> bool:
    return re.fullmatch(r"\w+(\.\w+)*:\w+", name) is not None


def search_current_folder() -> None:
    if (here := str(Path.cwd())) not in sys.path:  # `python -m` adds it, but `dcabench` does not
        sys.path.append(here)


def import_class(name: str, kind: str) -> Any:
    """`kind`, such as "method", is for messages."""
    valid = "valid: module:Class, with the module installed or in the current folder"
    if not names_class(name):
        raise UsageError(f"bad {kind} {name!r}; {valid}")
    module, _, attribute = name.partition(":")
    search_current_folder()
    try:
        found = getattr(importlib.import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # one of its own imports
        raise UsageError(f"no module {module!r} for {kind} {name!r}; {valid}") from None
    if found is None:
        raise UsageError(f"module {module!r} has no {attribute!r}; {valid}")
    return found
