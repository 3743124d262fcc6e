"""Sources of a method's code other than this installation: a folder, or a git revision.

This copy of the harness measures them all. A source that is itself a copy of dcabench supplies
everything else: the tasks, the methods and their kernels.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec, PathFinder
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

import dcabench
from dcabench import registry
from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError

_HARNESS = {"core", "measure", "meters"}  # the packages that workers need of it


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    name: str  # as the user gave it
    folder: Path
    roots: tuple[Path, ...]  # the folders that it imports from
    foreign: tuple[Path, ...] = ()  # these hold another version of the same code
    label: str = ""  # its part in a comparison, such as "OLD"

    @property
    def holds_dcabench(self) -> bool:
        return _dcabench_project(self.folder) is not None

    def against(self, other: "Source", label: str) -> "Source":
        foreign = (root for root in (*self.foreign, *other.roots) if root not in self.roots)
        return replace(self, foreign=tuple(foreign), label=label)


def find_source(given: str | PathLike[str]) -> Source:
    """Resolve a name to a folder or, failing that, to a git revision of the current folder."""
    name = str(given)
    if name.strip() and (folder := Path(name).expanduser()).is_dir():
        return Source(name=name, folder=folder.resolve(), roots=_roots(folder))
    try:
        folder = unpack_revision(Path.cwd(), name)
    except (subprocess.CalledProcessError, FileNotFoundError):  # the latter: no git
        raise UsageError(
            f"{name!r} is no folder, and git has no such revision of the current folder; "
            "valid: a folder, or a branch, tag or commit that has been fetched"
        ) from None
    except tarfile.FilterError as error:
        raise UsageError(f"{name} cannot be unpacked: {error}; valid: a checkout of it") from None
    return Source(
        name=name, folder=folder.resolve(), roots=_roots(folder), foreign=_roots(Path.cwd())
    )


def unpack_revision(place: Path, revision: str) -> Path:
    """Unpack `place`, any folder of a repository, into the cache as `revision` has it."""
    commit = git(place, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    tree = git(place, "rev-parse", "--verify", f"{commit}:./")
    top = Path(git(place, "rev-parse", "--show-toplevel"))

    def unpack(folder: Path) -> None:
        with tempfile.NamedTemporaryFile() as archive:
            git(top, "archive", "--format=tar", f"--output={archive.name}", tree)
            with tarfile.open(archive.name) as tar:
                tar.extractall(folder, filter="data")

    return cached_folder(f"revision-{tree}", unpack)


def git(place: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=place, capture_output=True, check=True)
    return done.stdout.decode().strip()


def enter(source: Source) -> None:
    """Make this process import from a source. Call it before importing a task or method."""
    sys.path[:0] = map(str, source.roots)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the programs that a method starts
    if project := _dcabench_project(source.folder):
        sys.meta_path.insert(0, _Overlay(source.folder / "dcabench"))
        dcabench.__path__.append(str(source.folder / "dcabench"))  # for modules that only it has
        registry.use_entry_points(project["project"].get("entry-points", {}))


def check_imports(source: Source, method: str) -> None:
    """Raise UsageError if the method, or anything imported so far, is not the source's own."""
    own = type(registry.load_method(method)).__module__
    if (root := _root(own)) not in source.roots:
        raise UsageError(
            f"{method} would be imported from {root}, not from this side; "
            f"valid: --methods whose module ({own}) lies in its folder, or in src/ there"
        )
    for name in list(sys.modules):
        ours = name.startswith("dcabench") or name == "__main__"
        if not ours and (root := _root(name)) in source.foreign:
            raise UsageError(
                f"it lacks the module {name}, which would be imported from {root}; "
                "valid: a folder or revision with all the method's own modules"
            )


class _Overlay:
    """Finds dcabench's packages, other than the harness, in another copy of dcabench."""

    def __init__(self, package: Path) -> None:
        self._package = package

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent, _, child = name.rpartition(".")
        if parent == "dcabench" and child not in _HARNESS and (self._package / child).is_dir():
            return PathFinder.find_spec(name, [str(self._package)])
        return None


def _dcabench_project(folder: Path) -> dict[str, Any] | None:
    """The contents of a folder's pyproject.toml, if it is a copy of dcabench."""
    with suppress(OSError, ValueError, KeyError):
        project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))
        if project["project"]["name"] == "dcabench":
            return project
    return None


def _roots(folder: Path) -> tuple[Path, ...]:
    folder, inner = folder.resolve(), [Path("src")]
    if project := _dcabench_project(folder):
        wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
        inner = [Path(package).parent for package in wheel["packages"]]
    return tuple(dict.fromkeys([folder, *(folder / one for one in inner)]))


def _root(name: str) -> Path | None:
    """The entry of sys.path that a module came from."""
    # Through `vars`, since a lazy module imports whatever is asked of it.
    module = sys.modules.get(name)
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str) or not Path(file).is_absolute():
        return None
    root = Path(file).parent
    for _ in range(name.count(".") + Path(file).name.startswith("__init__.")):
        root = root.parent
    return root.resolve()
