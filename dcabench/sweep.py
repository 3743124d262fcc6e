"""Measure time, memory and energy over candidate and mention counts, and draw the figures."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, FAILED, Parser, parse_assignments
from dcabench.core.errors import UsageError
from dcabench.core.options import price
from dcabench.runner.options import (
    Options,
)
from dcabench.runner.sizes import Spec, parse_margin

if TYPE_CHECKING:
    from pandas import DataFrame

_PROCESSES, _QUICK_PROCESSES = 4, 2
_Folder = str | PathLike[str]


def run_sweep(
    *,
    task: str | None = None,
    methods: str | Iterable[str] | None = None,
    backends: str | Iterable[str] | None = None,
    candidates: Spec | None = None,
    mentions: Spec | None = None,
    documents: int | None = None,
    batch_size: int = 1,
    workload: str = "synthetic",
    split: str = "test",
    settings: Mapping[str, object] | str | None = None,
    checkpoint: _Folder | Iterable[_Folder] = (),
    phase: str = "infer",
    input: str | None = None,
    device: str = "auto",
    threads: int = 1,
    processes: int | None = None,
    seed: int = 0,
    quick: bool = False,
    timeout: float | None = None,
    memory_limit: int | str | None = None,
    margin: float | str | None = None,
    max_time: float | str | None = None,
    price_per_hour: float | str | None = None,
    executor: str = "local",
    dry_run: bool = False,
    out: _Folder | None = None,
    progress: bool = True,
) -> "DataFrame":
    """Run a sweep, write its run folder, and return the rows of its `results.csv`.

    The arguments are the command's flags; `settings` is `--set`, with a value or a list for each
    key, `margin` is in percent and `max_time` in seconds, unless it names a unit. The folder is the
    result's `attrs["folder"]`. Bad arguments raise `UsageError`.
    With `dry_run` nothing is written, and the rows are the points with `estimated_memory_bytes`.
    """
    if sys.platform == "win32":
        raise UsageError(
            "sweeps do not run on Windows itself; valid: Linux under WSL (wsl --install)"
        )
    # Imported late, here and in every command, so that --help and refusals are instant.
    from dcabench.runner.flags import make_options

    if processes is None:
        processes = _QUICK_PROCESSES if quick else _PROCESSES
    options = make_options(
        swept=True,
        processes=processes,
        task=task,
        methods=methods,
        backends=backends,
        candidates=candidates,
        mentions=mentions,
        documents=documents,
        batch_size=batch_size,
        workload=workload,
        split=split,
        settings=settings,
        checkpoint=checkpoint,
        phase=phase,
        input=input,
        device=device,
        threads=threads,
        seed=seed,
        quick=quick,
        timeout=timeout,
        memory_limit=memory_limit,
        margin=margin,
        max_time=max_time,
        executor=executor,
    )
    publish = partial(_publish, progress=progress)
    if price_per_hour is not None:
        publish = partial(publish, price_per_hour=price(price_per_hour, "--price-per-hour"))
    if dry_run:
        return _forecast(options, progress)

    from dcabench.runner.execute import execute

    folder = None if out is None else Path(out).expanduser()
    return execute(options, folder, publish, progress=progress)


def _forecast(options: Options, progress: bool) -> "DataFrame":
    from dcabench.runner.forecast import forecast

    expected = forecast(options)
    for note in expected.notes * progress:
        print(note, file=sys.stderr)

    from dcabench.analysis.results import forecast_frame

    frame = forecast_frame(expected.estimates)
    frame.attrs["memory_limit_bytes"] = expected.limit_bytes
    return frame


def _publish(folder: Path, progress: bool, price_per_hour: float | None = None) -> "DataFrame":
    from dcabench.analysis.figures import draw_figures
    from dcabench.analysis.page import write_report
    from dcabench.analysis.pyperf_export import export_pyperf
    from dcabench.analysis.results import results_frame, write_csv
    from dcabench.store import load_run

    run = load_run(folder)
    write_csv(run, folder / "results.csv", price_per_hour=price_per_hour)
    export_pyperf(run, folder / "pyperf.json")
    drawn = draw_figures([run], folder / "figures")
    write_report([run], folder / "report.html", drawn=drawn, price_per_hour=price_per_hour)
    if progress:
        written = f"Wrote results.csv, figures/ and report.html in {folder}"
        print(*drawn.notes, written, sep="\n", file=sys.stderr)
    frame = results_frame(run, price_per_hour=price_per_hour)
    frame.attrs["folder"] = str(folder)
    return frame


def _command(arguments: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    frame = run_sweep(settings=parse_assignments(given.pop("set", None)), **given)

    from dcabench.analysis.summary import forecast_table, summary
    from dcabench.runner.margin import reached
    from dcabench.store import load_run

    if arguments.dry_run:
        print(forecast_table(frame, frame.attrs["memory_limit_bytes"]))
        return DONE
    run = load_run(Path(frame.attrs["folder"]))
    paid = arguments.price_per_hour and price(arguments.price_per_hour, "--price-per-hour")
    print(summary(run, price_per_hour=paid, long=False))
    if arguments.margin or arguments.max_time:
        print(reached(run.records, parse_margin(arguments.margin) if arguments.margin else None))
    return FAILED if (frame["status"] == "error").any() else DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("sweep", __doc__)
    parser.epilog = (
        "SPEC: 20 | 5,8,35 | 5..35 (seven values) | 5..35:1 (step) | 10..320:x2 (factor). "
        "The same command with the same --out resumes; more sizes or methods extend the run."
    )
    add, words = parser.add_argument, parser.add_words
    words("--candidates", "SPEC", "per mention (default for linking: 5..35, or 8 with --mentions)")
    words("--mentions", "SPEC", "per document (default: the documents' own lengths)")
    words(
        "--methods",
        "NAMES",
        "for linking: dca,deep-ed,ment-norm (default), rel-norm, local, prior; "
        "also plug-ins, by name or as my_module:MyLinker",
    )
    words("--backends", "NAMES", "reference, tuned or both (default: all that the device has)")
    words("--set", "KEY=VALUE", "change a setting; hops=0,1,2 makes one series per value")
    add("--checkpoint", action="append", metavar="DIR", help="trained weights; may be repeated")
    add("--task", metavar="NAME", help="linking (default) or coref")
    add("--phase", metavar="NAME", help="infer (default), or train to time one update per batch")
    add(
        "--input", metavar="KIND", help="time from ids or text (default: text if a method needs it)"
    )
    add(
        "--workload",
        metavar="W",
        help="synthetic (default), aida:PATH, deep-ed:PATH, jsonl:PATH, or conll:PATH for coref",
    )
    add("--split", metavar="NAME", help="train, dev, test (default), or the data's own name")
    add("--documents", type=int, metavar="N", help="how many (default: all; synthetic: up to 10)")
    add("--batch-size", type=int, metavar="N", help="documents per call (default: 1)")
    add("--device", help="auto (default), cpu, cuda or cuda:N")
    add("--threads", type=int, metavar="N", help="CPU threads for each worker (default: 1)")
    add("--processes", type=int, metavar="N", help=f"timed per point (default: {_PROCESSES})")
    add("--quick", action="store_true", help="measure the same sizes with fewer repetitions")
    words("--margin", "PERCENT", "measure until the ratios' 95%% intervals are within, say, 2%%")
    words("--max-time", "TIME", "measure for this long, as in 5min (default with --margin: 10min)")
    add(
        "--timeout", type=float, metavar="SECONDS", help="for each step of a worker (default: none)"
    )
    words("--memory-limit", "SIZE", "for each worker, as in 8GiB (default: 80%% of what is free)")
    add("--price-per-hour", metavar="PRICE", help="the machine's price, to report costs")
    add("--seed", type=int, metavar="N", help="for weights and synthetic documents (default: 0)")
    add("--executor", metavar="NAME", help="local (default) or slurm")
    add("--dry-run", action="store_true", help="only list the points, with estimated memory")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
