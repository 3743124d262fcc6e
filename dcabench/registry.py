"""Methods and tasks, found through entry points and imported only when chosen."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Method, Task

METHODS, TASKS = "dcabench.methods", "dcabench.tasks"


def method_names() -> list[str]:
    return sorted(_installed(METHODS))


def load_method(name: str) -> Method[Any]:
    method = _load(METHODS, "method", name)
    if not isinstance(method, Method):
        raise UsageError(f"method {name!r} does not derive from dcabench's Method")
    return method


def load_task(name: str) -> Task:
    task: Task = _load(TASKS, "task", name)
    return task


@cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name.lower(): entry for entry in entry_points(group=group)}


def _load(group: str, kind: str, name: str) -> Any:
    installed = _installed(group)
    if not installed:
        raise UsageError(f"no {kind} is registered; install the package first: pip install -e .")
    if name not in installed:
        raise unknown(kind, name, sorted(installed))
    try:
        return installed[name].load()()
    except Exception as error:  # a plug-in can raise anything
        raise UsageError(f"{kind} {name!r} does not load: {error!r}") from error
