"""Hashes a method's own code, so that a resumed run notices when it changes."""

import ast
import hashlib
import importlib.util
import os
import shlex
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

from dcabench.core.files import code_digest, package_files
from dcabench.core.settings import setting_names

_OURS = ("dcabench", "dcabench_baselines")
_SCRIPTS = (".py", ".sh", ".js", ".rb", ".pl", ".R", ".jl")
_distributions = cache(packages_distributions)


def package_digests(modules: Iterable[str]) -> dict[str, str]:
    """Hash these modules' top-level packages, and all the user's own packages that they import."""
    digests: dict[str, str] = {}
    waiting = list(dict.fromkeys(module.partition(".")[0] for module in modules))
    for package in waiting:
        digests[package] = code_digest(package)
        if package not in _OURS and (spec := _find(package)):
            names = {name for file in package_files(spec) for name in _imports(file)}
            waiting += sorted(name for name in names - set(waiting) if _is_own(name, spec))
    return digests


def script_digest(settings: Any) -> str | None:
    """Hash the scripts that settings name, as in `run=python a.py`, and their local imports."""
    values = (getattr(settings, name) for name in setting_names(type(settings)))
    files = [file for value in values for file in _scripts(str(value))]
    digest, found = hashlib.sha256(), False
    for file in files:
        with suppress(OSError):
            digest.update(file.read_bytes())
            found = True
            for name in sorted(set(_imports(file))):
                if spec := PathFinder.find_spec(name, [str(file.parent)]):
                    files += [one for one in package_files(spec) if one not in files]
    return digest.hexdigest()[:12] if found else None


def _scripts(command: str) -> Iterator[Path]:
    try:
        words = shlex.split(command)
    except ValueError:  # an open quote: it is no command
        words = command.split()
    for before, word in zip(["", *words], words, strict=False):
        if before == "-m" and (spec := PathFinder.find_spec(word.partition(".")[0], ["."])):
            yield from package_files(spec)
        elif word.endswith(_SCRIPTS) or (not before and os.sep in word and shutil.which(word)):
            yield Path(word).expanduser()


def _imports(file: Path) -> Iterator[str]:
    """Yield the top-level names that a file imports, even inside functions, from its source."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # compiled, or not Python
        return
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name.partition(".")[0] for alias in aliases)
            case ast.ImportFrom(module=str(name), level=0):
                yield name.partition(".")[0]
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__", "Backend")):
                    yield name.partition(":")[0].partition(".")[0]


def _is_own(name: str, importer: ModuleSpec) -> bool:
    """Whether a module is the user's own: not installed, or installed with its importer."""
    if name in _OURS or name in sys.stdlib_module_names or not (spec := _find(name)):
        return False
    if not _is_installed(spec):
        return True
    if not _is_installed(importer):
        return False
    return bool(set(_distributions().get(name, ())) & set(_distributions().get(importer.name, ())))


def _is_installed(spec: ModuleSpec) -> bool:
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or []), ""))
    return any(map(place.is_relative_to, [*site.getsitepackages(), site.getusersitepackages()]))


def _find(name: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return importlib.util.find_spec(name)
    return None
