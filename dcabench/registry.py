"""Methods and tasks, found through entry points and imported only when chosen."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Method, Task
from dcabench.core.plugins import import_class

METHODS, TASKS = "dcabench.methods", "dcabench.tasks"


def method_names() -> list[str]:
    return sorted(_installed(METHODS))


@cache
def is_bundled(method: str) -> bool:
    """Whether the method comes with dcabench. So does an unknown name, which imports nothing."""
    if ":" in method:
        return False
    entry = _installed(METHODS).get(method)
    return entry is None or entry.dist is None or entry.dist.name == "dcabench"


def load_method(name: str) -> Method[Any]:
    """Instantiate a method from its installed name or from `module:Class`.

    Raises UsageError, which has a `__cause__` only if the plug-in itself is broken.
    """
    try:
        method = _class_of(name)()
        if not isinstance(method, Method):
            raise TypeError("it does not derive from dcabench's Method")
        for attribute in ("task", "backends"):
            getattr(method, attribute)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:  # a plug-in can raise anything
        raise UsageError(f"method {name!r} does not load: {error!r}") from error
    return method


def load_task(name: str) -> Task:
    entry = _entry(TASKS, "task", name)
    try:
        task: Task = entry.load()()
    except Exception as error:
        raise UsageError(f"task {name!r} does not load: {error!r}") from error
    return task


def use_entry_points(declared: Mapping[str, Mapping[str, str]]) -> None:
    """Find methods and tasks where another copy of dcabench declares them, by group and name."""
    for group in (METHODS, TASKS):
        for name, target in declared.get(group, {}).items():
            _installed(group)[name] = EntryPoint(name, target, group)


@cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=group)}


def _entry(group: str, kind: str, name: str) -> EntryPoint:
    installed = _installed(group)
    if not installed:
        raise UsageError(f"no {kind} is registered; install the package first: pip install -e .")
    if name not in installed:
        raise unknown(kind, name, sorted(installed))
    return installed[name]


def _class_of(name: str) -> Any:
    return import_class(name, "method") if ":" in name else _entry(METHODS, "method", name).load()
