"""Draw the figures of stored runs and studies."""

import argparse
import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, Parser
from dcabench.core.errors import UsageError, unknown

if TYPE_CHECKING:
    from dcabench.analysis.figures import Drawn

_Place = str | PathLike[str]
_Names = str | Sequence[str] | None
_STYLES, _SCALES = ("report", "paper"), ("log", "linear")


def plot_runs(
    *runs: _Place,
    out: _Place | None = None,
    style: str = "report",
    scale: str = "log",
    only: _Names = None,
    methods: _Names = None,
) -> list[Path]:
    """Draw the figures of these run and study folders together, and return the files written.

    The arguments are the command's flags. `out` defaults to a single run's own `figures` folder,
    and to `./figures` for several runs; the paper style goes into `paper` within it.
    """
    return _draw(runs, out, style, scale, only, methods).files


def _draw(
    runs: Sequence[_Place],
    out: _Place | None,
    style: str,
    scale: str,
    only: _Names,
    methods: _Names,
) -> "Drawn":
    from dcabench.analysis.sources import load_sources

    paper = _choice("style", style, _STYLES) == "paper"
    linear = _choice("scale", scale, _SCALES) == "linear"
    figures, wanted = _names("--only", only), _names("--methods", methods)
    sources = load_sources(runs)
    usual = sources.home / ("figures/paper" if paper else "figures")
    folder = usual if out is None else Path(out).expanduser()

    from dcabench.analysis.figures import Look, draw_figures

    return draw_figures(sources.runs, folder, sources.studies, Look(paper, linear), figures, wanted)


def _choice(kind: str, given: str, valid: Sequence[str]) -> str:
    if (word := given.strip().lower()) not in valid:
        raise unknown(kind, given, valid)
    return word


def _names(flag: str, given: _Names) -> list[str]:
    if given is None:
        return []
    text = given if isinstance(given, str) else ",".join(given)
    if not (names := text.lower().replace(",", " ").split()):
        raise UsageError(f"{flag} is empty; valid: one or more names, with commas between them")
    return names


def _command(arguments: argparse.Namespace) -> int:
    drawn = _draw(**vars(arguments))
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
    parser.add_argument(
        "--style",
        default="report",
        metavar="|".join(_STYLES),
        help="paper: one column wide, with a study's tables, in figures/paper (default: report)",
    )
    parser.add_argument(
        "--scale", default="log", metavar="|".join(_SCALES), help="of the cost axis (default: log)"
    )
    parser.add_words("--only", "NAME", "figures or tables to write, such as time_vs_candidates")
    parser.add_words("--methods", "NAME", "the runs' methods to draw (default: all)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
