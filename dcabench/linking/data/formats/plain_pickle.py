"""Pickles, read as plain data: nothing that a file names is imported or called."""

import pickle
from pathlib import Path
from typing import Any, NoReturn

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import unpacked

MAX_ITEMS = 200_000_000  # in all the lists together, which may be one short list many times over


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        # The only door to a callable, so every opcode that calls something has nothing to call.
        raise pickle.UnpicklingError(f"it asks for {f'{module}.{name}'[:80]!r}")


def load_lists(path: Path) -> dict[Any, list[Any] | tuple[Any, ...]]:
    """Load a pickled dict of lists. The caller checks the keys and the items."""
    with unpacked(path) as file:
        try:
            found = _PlainUnpickler(file, encoding="utf-8").load()
        except Exception as error:  # a damaged pickle can raise anything
            cause = " ".join(str(error).split())[:120] or type(error).__name__
            problem = f"not a pickle of plain dicts, lists, strings and numbers: {cause}"
            raise InputError(path, problem) from None
    if not isinstance(found, dict) or not all(isinstance(v, list | tuple) for v in found.values()):
        raise InputError(path, "must hold a dict whose values are lists")
    if sum(map(len, found.values())) > MAX_ITEMS:
        raise InputError(path, f"its lists hold more than the limit of {MAX_ITEMS:,} items")
    return found
