"""Measures the memory that importing a method takes. This module must import little itself."""

import gc
import importlib
import os
from functools import cache
from typing import NamedTuple

from dcabench.meters.tree import process_status
from dcabench.registry import load_method, method_names


class Imports(NamedTuple):
    method: str
    bases: tuple[str, ...]  # dcabench's own modules that it builds on
    modules: tuple[str, ...]  # its backend's


class Footprint(NamedTuple):
    """Resident bytes of this process."""

    bare: int  # Python, NumPy and the base classes
    imported: int  # with the method
    peak: int  # while importing it


@cache  # a worker gets the answer of the server that it was forked from
def import_alone(imports: Imports) -> Footprint:
    method_names()  # looking methods up is not the method's cost
    for module in imports.bases:
        importlib.import_module(module)
    before = process_status(os.getpid())
    load_method(imports.method)
    for module in imports.modules:
        importlib.import_module(module)
    gc.freeze()
    after = process_status(os.getpid())
    return Footprint(before.get("VmRSS", 0), after.get("VmRSS", 0), after.get("VmHWM", 0))
