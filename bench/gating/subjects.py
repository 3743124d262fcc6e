"""What the suite measures: every installed method that reads ids, on each of its CPU backends."""

from collections.abc import Callable
from functools import cache, partial

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import IDS, REFERENCE, Dataset, Runtime, Selection
from dcabench.registry import load_method, load_task, method_names

# Documents, and mentions in each: enough for the quadratic terms to set the peak, and for a fast
# backend's kernels to outweigh the Python around them.
_REFERENCE_SIZE, _FAST_SIZE = (1, 30), (2, 40)
_CANDIDATES = 3  # times the task's usual number


def installed() -> dict[str, tuple[str, str]]:
    """Each benchmark's method and backend, by its name."""
    found = {}
    for name in method_names():
        try:
            method = load_method(name)
        except UsageError:  # its benchmark meets the same error, and fails alone
            found[name] = (name, REFERENCE)
            continue
        # The others need a model or a program, which the gate does not have.
        backends = method.backends if IDS in method.input_kinds(method.settings()) else {}
        found |= {f"{name}-{b}": (name, b) for b, one in backends.items() if "cpu" in one.devices}
    return found


@cache
def _data(task_name: str, documents: int, mentions: int) -> Dataset:
    task = load_task(task_name)
    candidates = _CANDIDATES * task.usual_candidates
    selection = Selection(candidates=candidates, mentions=mentions, documents=documents)
    return task.open("synthetic").load(selection)


class Subject:
    def __init__(self, method: str, backend: str) -> None:
        self.backend, self._method = backend, load_method(method)
        size = _REFERENCE_SIZE if backend == REFERENCE else _FAST_SIZE
        self._data = _data(self._method.task, *size)
        self._model = self._method.build(self._data, self._method.settings(), 0)

    def load(self) -> Callable[[], object]:
        """One pass over the documents, on a newly loaded backend."""
        answer = self._method.load(self._model, self._data, Runtime(backend=self.backend))
        return partial(answer, self._data.documents)

    def repeated(self, call: Callable[[], object], passes: int) -> Callable[[], object]:
        """One timed round."""

        def run() -> None:
            for _ in range(passes):
                call()

        return run

    def operations(self) -> float | None:
        return self._method.flops(self._model, self._data)
