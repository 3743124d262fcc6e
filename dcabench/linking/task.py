"""Entity linking, as the harness sees it."""

import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dcabench.core.errors import unknown
from dcabench.core.interfaces import Method, Verdict, Workload

_READERS = {"aida": "dcabench.linking.readers.aida:open_aida"}


class Linking:
    default_methods: tuple[str, ...] = ("dca", "deep-ed", "ment-norm")

    def open(self, workload: str) -> Workload:
        kind, _, path = (part.strip() for part in workload.partition(":"))
        opened: Workload
        if kind.lower() == "synthetic" and not path:
            opened = pkgutil.resolve_name("dcabench.linking.synthetic:open_synthetic")()
        elif kind.lower() in _READERS and path:
            # A shell does not expand the tilde in "aida:~/data".
            opened = pkgutil.resolve_name(_READERS[kind.lower()])(Path(path).expanduser())
        else:
            raise unknown("workload", workload, ["synthetic", *(f"{k}:PATH" for k in _READERS)])
        return opened

    def verify(
        self,
        methods: Mapping[str, Method[Any, Any]],
        cases: Sequence[Path],
        backend: str | None,
        device: str,
        dump: Path | None,
    ) -> list[Verdict]:
        from dcabench.linking.conformance.checks import verify

        return verify(methods, cases, backend, device, dump)
