"""Digests of a method's code and of the files that its settings name.

Stored work is resumed only while these stay the same.
"""

import ast
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions
from itertools import islice, pairwise
from pathlib import Path, PurePath
from typing import Any

from dcabench.core import privacy
from dcabench.core.interfaces import DICTIONARY, Method
from dcabench.core.options import public_detector
from dcabench.core.plugins import names_class, search_current_folder
from dcabench.core.settings import texts_of

_OURS = ("dcabench", "dcabench_baselines")
OUR_CODE = tuple(f"the code of {package}" for package in _OURS)  # as `method_digests` names it

# For each path that is named. Past these, a file is known by its size, its time and samples.
_MOST_FILE_BYTES, _MOST_BYTES, _MOST_FILES = 32 << 20, 128 << 20, 20_000
_SAMPLES, _SAMPLE_BYTES = 16, 4096
# Settings and flags that say where a method writes, in snake case.
_OUTPUT_NAME = re.compile(
    r"(^|_)(logs?|cache|out|output|save|tmp|temp|scratch|trace|pid|lock|work)"
    r"_?(dir|folder|file|path|to)?$|^o$"
)
_OUTPUT_FILE = re.compile(
    r"\.(log(\.\d+)?|tmp|lock|pid|out|err|pyc|nb[ci])$|-(wal|shm|journal)$"
    r"|(^|[\W_])(logs?|tmp)(\.\w+)?$|cache|^events\.out\.",
    re.IGNORECASE,
)
# Wherever these lie and whatever they are called, a model may be read from them.
_WEIGHTS = re.compile(r"\.(np[yz]|pth?|bin|safetensors|onnx|ckpt|pkl|h5|gguf|joblib)$|^model\.")
_MOST_SINGLE_FILES = 100
_distributions = cache(packages_distributions)


def method_digests(method: Method[Any], *settings: Any) -> dict[str, str]:
    """Map descriptions, such as "the file bert.onnx in model=PATH/bert.onnx…3fa2c1", to digests.

    They cover the method's code, and each file or folder that a setting or a command names,
    except those that look like the method's own logs and caches. Weights among these count one by
    one, so that a new file is no change. All of it may be published.
    """
    modules = [kind.__module__ for kind in type(method).__mro__ if issubclass(kind, Method)]
    modules += [one.module(device) for one in method.backends.values() for device in one.devices]
    found = {f"the code of {name}": digest for name, digest in _package_digests(modules).items()}
    for name, value, secret in texts_of(*settings):
        if secret or privacy.is_secret(name, str(value)):
            continue
        named = _named_paths(name, value)
        inputs = [] if _names_output(name) else named
        outputs = (file for path in named for file in _doubtful_files(path, all_of=not inputs))
        weights = (file for file in outputs if _WEIGHTS.search(file.name))
        for path in [*inputs, *islice(weights, _MOST_SINGLE_FILES)]:
            last = privacy.public_text("", Path(os.path.abspath(path)).name)  # noqa: PTH100
            kind = "folder" if path.is_dir() else "file"
            key = f"the {kind} {last} in {name}={privacy.public_text(name, value, secret)}"
            # The slow digest, since a file that a command names may hold a password.
            found[key] = privacy.short_digest(found.get(key, "") + _path_digest(path))
    return found


def detector_digests(detector: str) -> dict[str, str]:
    """The same for a `--detector` that is a user's class or a folder."""
    if names_class(detector):
        search_current_folder()
        digests = _package_digests([detector.partition(":")[0]])
        return {f"the code of {name}": digest for name, digest in digests.items()}
    if detector != DICTIONARY and (folder := Path(detector).expanduser()).is_dir():
        return {f"the detector {public_detector(detector)}": _path_digest(folder)}
    return {}


def changed_digests(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Describe what has changed or gone. A file that is new may be the method's own output."""
    return [name for name, digest in before.items() if now.get(name) != digest]


def _code_digest(package: str) -> str:
    """Hash the Python files of a top-level package or module, except `dcabench.analysis`."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        return "absent"
    presenting = Path(__file__).parents[1] / "analysis"
    digest = hashlib.sha256()
    for file in _package_files(spec):
        if file.is_file() and not file.is_relative_to(presenting):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def _package_files(spec: ModuleSpec) -> list[Path]:
    places = spec.submodule_search_locations
    files = [file for place in places or [] for file in sorted(Path(place).rglob("*.py"))]
    return files or [Path(spec.origin or "")]


def _package_digests(modules: Iterable[str]) -> dict[str, str]:
    """Hash these modules' top-level packages, and all the user's own packages that they import."""
    digests: dict[str, str] = {}
    waiting = list(dict.fromkeys(module.partition(".")[0] for module in modules))
    for package in waiting:
        digests[package] = _code_digest(package)
        if package not in _OURS and (spec := _find(package)):
            names = {name for file in _package_files(spec) for name in _imports(file)}
            waiting += sorted(name for name in names - set(waiting) if _is_own(name, spec))
    return digests


def _named_paths(name: str, value: str | PurePath) -> list[Path]:
    """The files and folders that a setting's value is, or names as a command."""
    if path := _input_path(str(value)):
        return [path]
    found = list(_paths_in_command(str(value)))
    if not privacy.is_command(name):  # a word of a prompt may be a folder's name by chance
        found = [path for path in found if path.is_file() or len(path.parts) > 1]
    elif program := shutil.which(str(value).partition(" ")[0]):
        found.append(Path(program))
    return list(dict.fromkeys(found))


def _paths_in_command(command: str) -> Iterator[Path]:
    try:
        words = shlex.split(command)
    except ValueError:  # an open quote: it is no command
        words = command.split()
    for before, word in pairwise(["", *words]):
        flag, _, assigned = word.rpartition("=")
        is_flag = before.startswith("-") and "=" not in before
        if before.endswith(">") or (is_flag and _names_output(before)) or _names_output(flag):
            continue
        if before == "-m" and (spec := PathFinder.find_spec(word.partition(".")[0], ["."])):
            yield from _package_files(spec)
        elif path := _input_path(word):
            yield path
        elif len(word.split()) > 1 and word != command:  # as in sh -c "python a.py"
            yield from _paths_in_command(word)
        else:  # as in --model=FILE, file://FILE or FILE,FILE
            yield from filter(None, map(_input_path, re.split(r"://|[,:]", assigned)))


def _names_output(name: str) -> bool:
    return bool(_OUTPUT_NAME.search(privacy.snake_case(name)))


def _input_path(text: str) -> Path | None:
    """The file or folder of this name, unless it is a log or a place where everybody writes."""
    if not re.search(r"\w", text):  # "." and "/" are more often separators than folders
        return None
    with suppress(OSError, RuntimeError, ValueError):  # the text may be anything
        path = Path(text).expanduser()
        shared = path in (Path.home(), Path(tempfile.gettempdir()))
        if (path.is_file() and path.suffix != ".log") or (path.is_dir() and not shared):
            return path
    return None


def _path_digest(path: Path) -> str:
    """Hash a folder's files, or a file with the modules beside it that it imports."""
    files = _with_imports(path)
    if path.is_dir():
        files = [file for file in _files_in(path) if not _is_output(file, path)]
    digest, left = hashlib.sha256(), _MOST_BYTES
    for file in files:
        with suppress(OSError), file.open("rb") as content:
            status = file.stat()
            digest.update(os.fsencode(f"{os.path.relpath(file, path)} {status.st_size} "))
            if status.st_size <= min(left, _MOST_FILE_BYTES):
                digest.update(content.read())
                left -= status.st_size
                continue
            digest.update(str(status.st_mtime_ns).encode())
            for sample in range(_SAMPLES if left > 0 else 0):
                content.seek(sample * status.st_size // _SAMPLES)
                digest.update(content.read(_SAMPLE_BYTES))
                left -= _SAMPLE_BYTES
    return digest.hexdigest()


def _files_in(folder: Path) -> list[Path]:
    """A folder's files in a fixed order, through links, and without hidden ones."""
    found: list[Path] = []
    seen = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(place)) in seen or len(found) > _MOST_FILES:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(f for f in folders if f[0] != "." and not _is_locked(Path(place, f)))
        found += filter(os.path.isfile, (Path(place, f) for f in sorted(files) if f[0] != "."))
    return found


def _is_output(file: Path, folder: Path) -> bool:
    return any(map(_OUTPUT_FILE.search, file.relative_to(folder).parts))


def _doubtful_files(path: Path, *, all_of: bool) -> list[Path]:
    """The files at `path` that look like a method's own output, or `all_of` them."""
    if not path.is_dir():
        return [path] if all_of else []
    return [file for file in _files_in(path) if all_of or _is_output(file, path)]


def _is_locked(folder: Path) -> bool:
    """Whether a folder holds a run, a checkpoint or a study, perhaps the one being written."""
    return os.path.exists(folder / ".lock")  # noqa: PTH110 (Path's raises without permission)


def _with_imports(script: Path) -> list[Path]:
    files = [script]
    for file in files:
        for name in sorted(set(_imports(file))) if _is_python(file) else ():
            if spec := PathFinder.find_spec(name, [str(file.parent)]):
                files += [one for one in _package_files(spec) if one not in files]
    return files


def _is_python(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as content:
        return file.suffix == ".py" or bool(re.match(rb"#!.*python", content.read(256)))
    return False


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
    # By name, since an environment may borrow another's packages through its path.
    return not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def _find(name: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        return importlib.util.find_spec(name)
    return None
