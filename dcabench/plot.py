"""Draw the figures of stored runs and studies."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.cli import DONE, run_command
from dcabench.core.options import StoredRuns, choice, list_of, option, path, word

if TYPE_CHECKING:
    from dcabench.analysis.figures import Drawn


_NAMES: dict[str, Any] = {"parse": list_of(word), "metavar": "NAME", "form": "words"}


@dataclass(frozen=True, kw_only=True)
class PlotOptions(StoredRuns):
    out: Path | None = option(
        None, "default: RUN/figures; ./figures for several", parse=path, metavar="DIR"
    )
    style: str = option(
        "report",
        "paper: one column wide, with a study's tables, in figures/paper",
        parse=choice("report", "paper"),
        metavar="report|paper",
    )
    scale: str = option(
        "log", "of the cost axis", parse=choice("log", "linear"), metavar="log|linear"
    )
    only: list[str] | None = option(
        None, "figures or tables to write, such as time_vs_candidates", **_NAMES
    )
    methods: list[str] | None = option(None, "the runs' methods to draw (default: all)", **_NAMES)


def plot_runs(*runs: str | PathLike[str], **options: Any) -> list[Path]:
    """Draw the figures of these run and study folders together, and return the files written.

    The keywords are the flags of `dcabench plot`. `out` defaults to a single run's own `figures`
    folder, and to `./figures` for several runs; the paper style goes into `paper` within it.
    """
    return _draw(PlotOptions(runs=runs, **options)).files


def _draw(options: PlotOptions) -> "Drawn":
    from dcabench.analysis.sources import load_sources

    sources = load_sources(options.runs, options.data_name)

    from dcabench.analysis.figures import Look, draw_figures
    from dcabench.analysis.metrics import with_prices

    look = Look(paper=options.style == "paper", linear=options.scale == "linear")
    folder = options.out or sources.home / ("figures/paper" if look.paper else "figures")
    only, methods = options.only or (), options.methods or ()
    runs = with_prices(sources.runs, options)
    return draw_figures(runs, folder, sources.studies, look, only, methods)


def _command(options: PlotOptions) -> int:
    drawn = _draw(options)
    for file in drawn.files:
        print(file)
    for note in drawn.notes:
        print(note, file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("plot", __doc__, PlotOptions, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
