"""Draw what the docs show from the published results: `python bench/publish.py results plots`.

That is the report, the manual's figures, and the DCA paper's figures and tables under their
numbers. They replace those published before, once everything has been drawn.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from knowledge_base import CANDIDATES

from dcabench import plot_runs, report_runs
from dcabench.analysis.latex import as_latex
from dcabench.analysis.sources import load_sources
from dcabench.analysis.tables import Cell, Row, Table, number
from dcabench.cli import DONE, Parser
from dcabench.core.errors import UsageError

REPORT = "report.html"
ABOUT = "The DCA paper's claims about entity linking, measured."
DATA_NAMES = {"jsonl": "AIDA", "conll": "LitBank"}
MANUAL = {
    "candidates": ["time_vs_candidates"],
    "frontier": ["accuracy_vs_time", "accuracy_vs_total_memory"],
}
_CONTEST: dict[str, Any] = {"scale": "linear", "methods": "dca,deep-ed,ment-norm"}
PAPER = {
    "figure-3": ("ablations", "accuracy_by_order", {}),
    "figure-4a": ("ablations", "accuracy_vs_history", {}),
    "figure-4b": ("aida", "memory_vs_candidates", _CONTEST),
    "figure-4c": ("aida", "time_per_document", _CONTEST),
    "table-2": ("ablations", "table_accuracy", {}),
    "table-4": ("ablations", "table_hops", {}),
    "table-5": ("ablations", "table_attention", {}),
}
_SYSTEMS = {
    "prior": "Prior",
    "local": "Local",
    "deep-ed": "Deep-ED",
    "ment-norm": "Ment-Norm",
    "dca": "DCA-SL",
}


def data_sets_table(sets: dict[str, Any]) -> str:
    rows: list[Row] = [
        {
            "Data set": name,
            "Mentions": Cell(f"{one['mentions']:,}", one["mentions"]),
            "Docs": Cell(f"{one['documents']:,}", one["documents"]),
            "Per doc": number(one["mentions"] / one["documents"], 1),
            "Recall (%)": number(one["gold_recall"], 1),
        }
        for name, one in sets.items()
    ]
    notes = [
        "Only mentions with a gold entity count. Recall is that of the gold entity among "
        f"{CANDIDATES} candidates, which no test label has shaped."
    ]
    return as_latex(Table.of("", "The data sets", rows, notes))


def cross_domain_table(sets: dict[str, Any]) -> str:
    others = {name: one["accuracy"] for name, one in sets.items() if not name.startswith("AIDA")}
    rows: list[Row] = [
        {"System": title} | {name: number(own[system][0], 1) for name, own in others.items()}
        for system, title in _SYSTEMS.items()
    ]
    notes = [f"One seed, at {CANDIDATES} candidates. Lists and vectors are not the DCA paper's."]
    title = "In-KB accuracy (%) of models trained on AIDA, in other domains"
    return as_latex(Table.of("", title, rows, notes))


def _named(folder: Path) -> dict[str, Any]:
    """The keyword that names the data sets of these results."""
    found = load_sources([folder])
    used = {run.manifest.workload for run in found.runs} | {s.workload for s in found.studies}
    return {"data_name": {kind: name for kind, name in DATA_NAMES.items() if kind in used}}


def draw(results: Path, out: Path, scratch: Path) -> None:
    report_runs(results, out=out / REPORT, about=ABOUT, **_named(results))
    for run, names in MANUAL.items():
        for file in plot_runs(
            results / run, out=scratch / run, only=names, **_named(results / run)
        ):
            if file.suffix == ".png":
                file.rename(out / f"{run}-{file.name}")
    (paper := out / "paper").mkdir()
    for stem, (run, name, flags) in PAPER.items():
        named = _named(results / run)
        plot_runs(results / run, out=scratch / stem, style="paper", only=name, **flags, **named)
        for file in (scratch / stem).glob(f"{name}.*"):
            file.rename(paper / file.name.replace(name, stem))
    found = json.loads((results / "knowledge_base.json").read_bytes())["accuracy"]
    (paper / "table-1.tex").write_text(data_sets_table(found), encoding="utf-8")
    (paper / "table-3.tex").write_text(cross_domain_table(found), encoding="utf-8")


def _command(arguments: argparse.Namespace) -> int:
    plots: Path = arguments.plots
    if any(plots.glob("*")) and not (plots / "paper/table-1.tex").exists():
        raise UsageError(f"{plots} holds other files than published plots; valid: a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        (out := Path(scratch, "plots")).mkdir()
        draw(arguments.results, out, Path(scratch))
        shutil.copytree(out, plots, dirs_exist_ok=True)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("publish", __doc__)
    parser.prog = "bench/publish.py"
    parser.add_argument("results", type=Path, help="what bench/reproduce.sh measured")
    parser.add_argument("plots", type=Path, help="the folder to publish in")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
