"""`bench/publish.py`, on made-up results in the folders that `bench/reproduce.sh` writes."""

import json
import shutil
from pathlib import Path

import knowledge_base
import pytest
from publish import main as publish

from dcabench.core.studies import save_study
from made_up_runs import make_field, make_lawful, make_study, store_run

ROOT = Path(__file__).parents[2]
SYSTEMS = ("prior", "local", "deep-ed", "ment-norm", "dca")
MSNBC = {
    "documents": 20,
    "mentions": 656,
    "gold_recall": 98.5,
    "accuracy": {system: [89.0 + place, 80, 99] for place, system in enumerate(SYSTEMS)},
}


@pytest.mark.slow
def test_the_papers_figures_and_tables_are_published_under_their_numbers(tmp_path):
    results, plots = tmp_path / "results", tmp_path / "plots"
    small = {"candidates": (5, 35), "backends": ["tuned"]}
    runs = {
        "candidates": make_lawful(**small),
        "aida": make_lawful(**small),
        "map": make_lawful(**small, mentions=(10, 20)),
        "frontier": make_field(),
    }
    for name, run in runs.items():
        store_run(results / name, run)
    save_study(results / "ablations", make_study())
    (results / "knowledge_base.json").write_text(json.dumps({"accuracy": {"MSNBC": MSNBC}}))

    assert publish([str(results), str(plots)]) == 0
    assert (plots / "report.html").is_file()
    assert (plots / "frontier-accuracy_vs_time.png").is_file()
    paper = plots / "paper"
    assert {f.stem for f in paper.glob("*.pdf")} == {f"figure-{n}" for n in ("3", "4a", "4b", "4c")}
    assert {f.stem for f in paper.glob("*.tex")} == {f"table-{n}" for n in range(1, 6)}
    assert "DCA-SL & 93.0" in (paper / "table-3.tex").read_text()


def test_a_folder_of_other_files_is_not_replaced(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert publish([str(tmp_path / "results"), str(tmp_path)]) == 2
    assert "holds other files" in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_data_set_counts_only_its_mentions_with_a_gold_entity(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/jsonl-format-1/workload", tmp_path / "data")
    split = folder / "splits/test.jsonl"
    document = json.loads(split.read_bytes().splitlines()[0])
    document["mentions"][0]["gold"] = None
    split.write_text(json.dumps(document))
    scores = knowledge_base._compare(f"jsonl:{folder}", "test", [])
    assert scores["mentions"] == len(document["mentions"]) - 1


def test_a_commands_peak_of_memory_is_not_the_benchmarks_own():
    ballast = b"x" * 200_000_000
    assert 0 < knowledge_base.run("--help")["bytes"] < len(ballast)
