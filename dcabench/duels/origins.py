"""Makes a side's processes import from its folder, and checks that they did.

Both sides are measured by this copy of the harness. A folder that holds dcabench itself supplies
only the tasks and the methods.
"""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import dcabench
from dcabench.core.errors import UsageError
from dcabench.registry import load_method

_MEASURED = {f"dcabench.{name}" for name in ("coref", "dca", "kernels", "linking")}
_OURS = ("dcabench", "dcabench_baselines", "__main__")


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    roots: list[Path]
    foreign: list[Path]  # these hold another version of the same code
    package: Path | None  # its own dcabench


class _Overlay:
    def __init__(self, package: Path) -> None:
        self._package = package

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self._package)]) if name in _MEASURED else None


def enter(origin: Origin) -> None:
    """Make this process import from a side's folder. Call it before importing a task or method."""
    sys.path[:0] = map(str, origin.roots)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the programs that a method starts
    if origin.package:
        sys.meta_path.insert(0, _Overlay(origin.package))
        dcabench.__path__.append(str(origin.package))  # for modules that only its version has


def check_origin(origin: Origin, method: str) -> None:
    """Raise UsageError if the method, or anything imported so far, is not this side's own."""
    own = type(load_method(method)).__module__
    if (root := _root(own)) not in origin.roots:
        raise UsageError(
            f"{method} would be imported from {root}, not from this side; "
            f"valid: --methods whose module ({own}) lies in its folder, or in src/ there"
        )
    for name in list(sys.modules):
        if name.partition(".")[0] not in _OURS and (root := _root(name)) in origin.foreign:
            raise UsageError(
                f"it lacks the module {name}, which would be imported from {root}; "
                "valid: a folder or revision with all the method's own modules"
            )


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
