"""Draw the figures of stored runs and studies."""

import argparse
import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, Parser

if TYPE_CHECKING:
    from dcabench.analysis.figures import Drawn


def plot_runs(*runs: str | PathLike[str], out: str | PathLike[str] | None = None) -> list[Path]:
    """Draw the figures of these run and study folders together, and return the files written.

    `out` defaults to a single run's own `figures` folder, and to `./figures` for several runs.
    """
    return _draw(runs, out).files


def _draw(runs: Sequence[str | PathLike[str]], out: str | PathLike[str] | None) -> "Drawn":
    from dcabench.analysis.sources import load_sources

    sources = load_sources(runs)
    folder = sources.home / "figures" if out is None else Path(out).expanduser()

    from dcabench.analysis.figures import draw_figures

    return draw_figures(sources.runs, folder, sources.studies)


def _command(arguments: argparse.Namespace) -> int:
    drawn = _draw(arguments.runs, arguments.out)
    for file in drawn.files:
        print(file)
    for note in drawn.notes:
        print(note, file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("plot", __doc__)
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a run, a study, or a folder of them"
    )
    parser.add_argument("--out", metavar="DIR", help="default: RUN/figures; ./figures for several")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
