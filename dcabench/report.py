"""Write one HTML page of verdicts, figures and tables from stored runs and studies."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.cli import DONE, run_command
from dcabench.core.errors import UsageError
from dcabench.core.options import StoredRuns, byte_count, option, path, short_time, text

if TYPE_CHECKING:
    from dcabench.analysis.page.contents import Contents


def _time_budget(help: str) -> Any:
    return option(None, help, parse=short_time, metavar="TIME", form="words")


def _memory_budget(help: str) -> Any:
    return option(None, help, parse=byte_count, metavar="SIZE", form="words")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(StoredRuns):
    out: Path | None = option(
        None, "default: RUN/report.html; ./report.html for several", parse=path, metavar="FILE.html"
    )
    tables: Path | None = option(
        None, "also write each table as Markdown and LaTeX", parse=path, metavar="DIR"
    )
    time_budget: float | None = _time_budget("per document, as in 20ms; a bare number is seconds")
    memory_budget: int | None = _memory_budget("above the loaded model and data, as in 64MiB")
    total_memory_budget: int | None = _memory_budget("of all the method's processes, as in 2GiB")
    latency_budget: float | None = _time_budget("for the 99th percentile of a call, as in 50ms")
    about: str | None = option(
        None, "opens the page: say what the data is", parse=text, metavar="TEXT"
    )


def report_runs(*runs: str | PathLike[str], **options: Any) -> Path:
    """Write the report of these run and study folders, and return its path.

    The keywords are the flags of `dcabench report`. `out` defaults to `report.html` in a single
    folder, and in the current one for several. `tables` is a folder for the tables as Markdown and
    LaTeX. `time_budget`, `latency_budget` (for the 99th percentile of a call), `memory_budget` and
    `total_memory_budget` are seconds and bytes, or text such as "20ms" and "64MiB".
    `price_per_hour` and `price`, by counter, add costs. `about` is text to open the page with.
    """
    return _write(ReportOptions(runs=runs, **options))[0]


def _write(options: ReportOptions) -> tuple[Path, "Contents"]:
    from dcabench.analysis.metrics import P99, PEAK, TIME, TOTAL_MEMORY, with_prices
    from dcabench.analysis.output import OutputFolder
    from dcabench.analysis.page import is_report, write_report
    from dcabench.analysis.page.contents import exports
    from dcabench.analysis.sources import load_sources

    sources = load_sources(options.runs, options.data_name)
    page = options.out or sources.home / "report.html"
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UsageError(f"bad --out {str(page)!r}; valid: a file that ends in .html")
    # Nobody chose the current folder's report.html, which may be that of other runs.
    shared = None
    if options.out is None and len(sources.runs) + len(sources.studies) > 1:
        shared = OutputFolder(page.parent, [*sources.runs, *sources.studies])
    elif page.exists() and not is_report(page):
        raise UsageError(f"{page} exists and is not a report; valid: another --out")
    limits = {
        TIME: options.time_budget,
        PEAK: options.memory_budget,
        TOTAL_MEMORY: options.total_memory_budget,
        P99: options.latency_budget,
    }
    contents = write_report(
        with_prices(sources.runs, options),
        shared or page,
        studies=sources.studies,
        budget={metric: limit for metric, limit in limits.items() if limit is not None},
        about=options.about or "",
    )
    if shared:
        (page,) = shared.written
        for note in shared.notes:
            print(note, file=sys.stderr)
    if options.tables:
        folder = OutputFolder(options.tables, [*sources.runs, *sources.studies])
        for table in contents.every_table:
            folder.write(table.name, exports(table))
        for note in folder.notes:
            print(note, file=sys.stderr)
    return page, contents


def _command(options: ReportOptions) -> int:
    page, contents = _write(options)
    for verdict, _ in contents.verdicts:
        print(f"{verdict.claim.key:5}{verdict.outcome:15}{verdict.claim.statement}")
        if verdict.outcome != "not measured":
            print(f"{'':20}{verdict.finding} {verdict.note}".rstrip())
    for highlight in contents.highlights:
        print(f"\n{highlight.topic}: {highlight.text}")
    if not contents.judged:
        for headline in contents.headlines:
            print(f"\n{headline.name}: {headline.text}")
    for paragraph in (*contents.answers, *contents.brief_cautions):
        print(f"\n{paragraph}")
    print(f"Wrote {page}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("report", __doc__, ReportOptions, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
