"""Check the methods against conformance cases, and their backends against each other."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from dcabench.arguments import find_device
from dcabench.cli import DONE, FAILED, Parser
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import CheckResult


def verify_methods(
    *cases: str | PathLike[str],
    backend: str | None = None,
    device: str = "cpu",
    dump: str | PathLike[str] | None = None,
    task: str = "linking",
) -> list[CheckResult]:
    """Check the methods against `.npz` conformance cases, and return a result for each check.

    Without `cases`, it runs the bundled ones and compares the backends on generated documents.

    With `dump`, each case's scores and choices from the last backend to run it go to that folder.
    """
    from dcabench.registry import load_method, load_task, method_names

    device = find_device(device)
    methods, broken = {}, []
    for name in method_names():
        try:
            if (method := load_method(name)).task == task:
                methods[name] = method
        except UsageError as error:
            broken.append(
                CheckResult(case="", method=name, backend="", status="fail", detail=str(error))
            )
    checker = load_task(task)
    backends = dict.fromkeys(name for method in methods.values() for name in method.backends)
    if backend is not None and (backend := backend.strip().lower()) not in backends:
        raise unknown("backend", backend, backends)
    paths = [Path(case).expanduser() for case in cases]
    folder = None if dump is None else Path(dump).expanduser()
    return checker.verify(methods, paths, backend, device, folder) + ([] if cases else broken)


def _command(arguments: argparse.Namespace) -> int:
    flags = vars(arguments)
    verdicts = verify_methods(*flags.pop("cases"), **flags)
    for one in verdicts:
        print(f"{one.status:5}{one.case:28} {one.method:10} {one.backend:10} {one.detail}".rstrip())
    counts = Counter(one.status for one in verdicts)
    ran = f", {counts['ran']} ran with nothing to compare" if counts["ran"] else ""
    print(f"{counts['pass']} passed, {counts['fail']} failed, {counts['skip']} skipped{ran}")
    if counts["skip"] == len(verdicts):
        raise UsageError("nothing was checked; valid: a case that an installed method can run")
    return FAILED if counts["fail"] else DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("verify", __doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE.npz", help="default: the bundled cases")
    add("--backend", metavar="NAME", help="check only this backend (default: all)")
    add("--device", default="cpu", help="cpu (default), cuda, cuda:N or auto")
    add("--dump", metavar="DIR", help="write DIR/<case>.npz with scores and choices")
    add("--task", default="linking", metavar="NAME", help="default: linking")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
