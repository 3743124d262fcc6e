"""Check the methods against conformance cases, and their backends against each other."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from dcabench.cli import DONE, FAILED, run_command
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import CheckResult
from dcabench.core.options import Options, option, path, takes, word
from dcabench.loading import device_option
from dcabench.meters.device import find_device
from dcabench.registry import load_method, load_task, method_names


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(Options):
    cases: Sequence[str | PathLike[str]] = option(
        (), "default: the bundled cases", metavar="CASE.npz", form="positionals"
    )
    backend: str | None = option(
        None, "check only this backend (default: all)", parse=word, metavar="NAME"
    )
    device: str = device_option()
    dump: Path | None = option(
        None, "write DIR/<case>.npz with scores and choices", parse=path, metavar="DIR"
    )
    task: str = option("linking", "whose methods to check", parse=word, metavar="NAME")


@takes(VerifyOptions, "*cases")
def verify_methods(options: VerifyOptions) -> list[CheckResult]:
    """Check the methods against `.npz` conformance cases, and return a result for each check.

    Without `cases`, it runs the bundled ones and compares the backends on generated documents.

    With `dump`, each case's scores and choices from the last backend to run it go to that folder.
    """
    return _verify(options)


def _verify(options: VerifyOptions) -> list[CheckResult]:
    device = find_device(options.device)[0]
    methods, broken = {}, []
    for name in method_names():
        try:
            if (method := load_method(name)).task == options.task:
                methods[name] = method
        except UsageError as error:
            broken.append(
                CheckResult(case="", method=name, backend="", status="fail", detail=str(error))
            )
    task = load_task(options.task)
    backends = dict.fromkeys(name for method in methods.values() for name in method.backends)
    if options.backend is not None and options.backend not in backends:
        raise unknown("backend", options.backend, backends)
    cases = [Path(case).expanduser() for case in options.cases]
    results = task.verify(methods, cases, options.backend, device, options.dump)
    return results if cases else results + broken


def _command(options: VerifyOptions) -> int:
    verdicts = _verify(options)
    for one in verdicts:
        print(f"{one.status:5}{one.case:28} {one.method:10} {one.backend:10} {one.detail}".rstrip())
    counts = Counter(one.status for one in verdicts)
    ran = f", {counts['ran']} ran with nothing to compare" if counts["ran"] else ""
    print(f"{counts['pass']} passed, {counts['fail']} failed, {counts['skip']} skipped{ran}")
    if counts["skip"] == len(verdicts):
        raise UsageError("nothing was checked; valid: a case that an installed method can run")
    return FAILED if counts["fail"] else DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("verify", __doc__, VerifyOptions, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
