"""Write one HTML page of verdicts, figures and tables from stored runs and studies."""

import argparse
import math
import re
import sys
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, Parser
from dcabench.core.errors import UsageError
from dcabench.core.files import write_atomically
from dcabench.runner.sizes import parse_bytes

if TYPE_CHECKING:
    from dcabench.analysis.page.contents import Contents

_Place = str | PathLike[str]
_PER_SECOND = {"us": 1e6, "ms": 1e3, "s": 1, None: 1}


def report_runs(
    *runs: _Place,
    out: _Place | None = None,
    tables: _Place | None = None,
    time_budget: float | str | None = None,
    memory_budget: int | str | None = None,
    total_memory_budget: int | str | None = None,
    latency_budget: float | str | None = None,
    price_per_hour: float | str | None = None,
    about: str = "",
) -> Path:
    """Write the report of these run and study folders, and return its path.

    `out` defaults to `report.html` in a single folder, and in the current one for several.
    `tables` is a folder for the tables as Markdown and LaTeX. The budgets are seconds and bytes,
    or text such as "20ms" and "64MiB". `latency_budget` limits the 99th percentile of a call.
    `about` is plain text to open the page with.
    """
    budgets = time_budget, memory_budget, total_memory_budget, latency_budget
    return _write(runs, out, tables, *budgets, price_per_hour, about)[0]


def _write(
    runs: Sequence[_Place],
    out: _Place | None,
    tables: _Place | None,
    time_budget: float | str | None,
    memory_budget: int | str | None,
    total_memory_budget: int | str | None,
    latency_budget: float | str | None,
    price_per_hour: float | str | None,
    about: str,
) -> tuple[Path, "Contents"]:
    from dcabench.analysis.accounts import parse_price
    from dcabench.analysis.findings.frontier import Budget
    from dcabench.analysis.sources import load_sources

    budget = Budget(
        _parse_seconds(time_budget, "--time-budget"),
        _parse_size(memory_budget, "--memory-budget"),
        _parse_size(total_memory_budget, "--total-memory-budget"),
        _parse_seconds(latency_budget, "--latency-budget"),
    )
    price = parse_price(price_per_hour)
    sources = load_sources(runs)
    path = sources.home / "report.html" if out is None else Path(out).expanduser()
    # The suffix also keeps a slip from overwriting a run's own files.
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise UsageError(f"bad --out {str(path)!r}; valid: a file that ends in .html")

    from dcabench.analysis.page import write_report

    contents = write_report(
        sources.runs,
        path,
        studies=sources.studies,
        budget=budget,
        price_per_hour=price,
        about=about,
    )
    if tables is not None:
        for name, text in contents.exports().items():
            write_atomically(Path(tables).expanduser() / name, text.encode())
    return path, contents


def _parse_size(given: int | str | None, flag: str) -> int | None:
    return None if given is None else parse_bytes(given, flag)


def _parse_seconds(given: float | str | None, flag: str) -> float | None:
    if given is None:
        return None
    pattern = r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(us|ms|s)?\s*"
    found = re.fullmatch(pattern, str(given).lower())
    if found and 0 < (seconds := float(found[1]) / _PER_SECOND[found[2]]) < math.inf:
        return seconds
    raise UsageError(f"bad {flag} {given!r}; valid: a time, as in 500us, 20ms or 1.5s")


def _command(arguments: argparse.Namespace) -> int:
    path, contents = _write(**vars(arguments))
    for verdict, _ in contents.verdicts:
        print(f"{verdict.claim.key:5}{verdict.outcome:15}{verdict.claim.statement}")
        if verdict.outcome != "not measured":
            print(f"{'':20}{verdict.finding} {verdict.note}".rstrip())
    if not contents.judged:
        for headline in contents.headlines:
            print(f"\n{headline.name}: {headline.text}")
    for text in (*contents.answers, *contents.brief_cautions):
        print(f"\n{text}")
    print(f"Wrote {path}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("report", __doc__)
    add, words = parser.add_argument, parser.add_words
    add("runs", nargs="+", metavar="RUN", help="a run, a study, or a folder of them")
    add("--out", metavar="FILE.html", help="default: RUN/report.html; ./report.html for several")
    add("--tables", metavar="DIR", help="also write each table as Markdown and LaTeX")
    words("--time-budget", "TIME", "per document, as in 20ms; a bare number is seconds")
    words("--memory-budget", "SIZE", "above the loaded model and data, as in 64MiB")
    words("--total-memory-budget", "SIZE", "of all the method's processes, as in 2GiB")
    words("--latency-budget", "TIME", "for the 99th percentile of a call, as in 50ms")
    add("--price-per-hour", metavar="PRICE", help="of the machine, to cost a million documents")
    add("--about", default="", metavar="TEXT", help="opens the page: say what the data is")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
