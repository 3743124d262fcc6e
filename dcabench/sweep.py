"""Measure time, memory and energy over candidate and mention counts, and draw the figures."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, FAILED, Parser, parse_assignments
from dcabench.runner.options import MOST_CANDIDATES, MOST_MENTIONS, Options, parse_list
from dcabench.runner.sizes import Spec, parse_sizes

if TYPE_CHECKING:
    from pandas import DataFrame

_PROCESSES, _QUICK_PROCESSES = 4, 2


def run_sweep(
    *,
    task: str = "linking",
    methods: str | Iterable[str] | None = None,
    backends: str | Iterable[str] | None = None,
    candidates: Spec | None = None,
    mentions: Spec | None = None,
    documents: int | None = None,
    batch_size: int = 1,
    workload: str = "synthetic",
    split: str = "test",
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    threads: int = 1,
    processes: int | None = None,
    seed: int = 0,
    quick: bool = False,
    timeout: float | None = None,
    out: str | PathLike[str] | None = None,
    progress: bool = True,
) -> "DataFrame":
    """Run a sweep, write its run folder, and return the rows of its `results.csv`.

    The arguments are the command's flags; `settings` is `--set`, with a value or a list for each
    key. The folder is the result's `attrs["folder"]`. Bad arguments raise `UsageError`.
    """
    # Imported late, here and in every command, so that --help and refusals are instant.
    from dcabench.registry import load_task
    from dcabench.runner.execute import execute

    task = task.strip().lower()
    if methods is None:
        methods = load_task(task).default_methods
    if candidates is None:
        candidates = "5..35" if mentions is None else 8
    if processes is None:
        processes = _QUICK_PROCESSES if quick else _PROCESSES
    options = Options(
        task=task,
        methods=parse_list(methods, "--methods"),
        backends=None if backends is None else parse_list(backends, "--backends"),
        candidates=parse_sizes(candidates, "--candidates", MOST_CANDIDATES),
        mentions=None if mentions is None else parse_sizes(mentions, "--mentions", MOST_MENTIONS),
        documents=documents,
        batch_size=batch_size,
        workload=workload,
        split=split.strip().lower(),
        settings={key: parse_list(value, key) for key, value in (settings or {}).items()},
        device=device.strip().lower(),
        threads=threads,
        processes=processes,
        seed=seed,
        quick=quick,
        timeout=timeout,
    )
    folder = execute(options, None if out is None else Path(out).expanduser(), progress=progress)
    return _write_results(folder)


def _write_results(folder: Path) -> "DataFrame":
    from dcabench.analysis.figures import draw_figures
    from dcabench.analysis.pyperf_export import export_pyperf
    from dcabench.analysis.table import results_frame, write_csv
    from dcabench.store import load_run

    run = load_run(folder)
    write_csv(run, folder / "results.csv")
    export_pyperf(run, folder / "pyperf.json")
    draw_figures([run], folder / "figures")
    frame = results_frame(run)
    frame.attrs["folder"] = str(folder)
    return frame


def _command(arguments: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    settings = parse_assignments(given.pop("set", None))
    frame = run_sweep(settings=settings, **given)

    from dcabench.analysis.summary import closing_table
    from dcabench.store import load_run

    folder = Path(frame.attrs["folder"])
    print(closing_table(load_run(folder)))
    print(f"Wrote {folder / 'results.csv'} and {folder / 'figures'}", file=sys.stderr)
    return FAILED if (frame["status"] == "error").any() else DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sweep", __doc__)
    parser.epilog = (
        "SPEC: 20 | 5,8,35 | 5..35 (seven values) | 5..35:1 (step) | 10..320:x2 (factor)"
    )
    add, words = parser.add_argument, parser.add_words
    words("--candidates", "SPEC", "per mention (default: 5..35, or 8 with --mentions)")
    words("--mentions", "SPEC", "per document (default: the documents' own lengths)")
    words("--methods", "NAMES", "default: dca,deep-ed,ment-norm; also local, prior and plug-ins")
    words("--backends", "NAMES", "reference, tuned or both (default: all that the device has)")
    words("--set", "KEY=VALUE", "change a setting; hops=0,1,2 makes one series per value")
    add("--workload", metavar="W", help="synthetic (default) or aida:PATH")
    add("--split", metavar="NAME", help="train, dev, test (default), or the data's own name")
    add("--documents", type=int, metavar="N", help="how many (default: all; synthetic: up to 10)")
    add("--batch-size", type=int, metavar="N", help="documents per call (default: 1)")
    add("--device", help="auto (default), cpu, cuda or cuda:N")
    add("--threads", type=int, metavar="N", help="CPU threads for each worker (default: 1)")
    add("--processes", type=int, metavar="N", help=f"timed per point (default: {_PROCESSES})")
    add("--quick", action="store_true", help="fewer repetitions of the same sizes")
    add("--timeout", type=float, metavar="SECONDS", help="for each worker (default: none)")
    add("--seed", type=int, metavar="N", help="for weights and synthetic documents (default: 0)")
    add("--task", metavar="NAME", help="default: linking")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
