import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.analysis.figures import Drawn
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.formatting import SeriesKey
from dcabench.analysis.metrics import TIME
from dcabench.analysis.page import write_report
from dcabench.analysis.page.contents import compose, exports
from dcabench.analysis.tables import Table, as_markdown, number
from dcabench.core.declarations import Term, Traits
from dcabench.core.records import Labels, Notice, NoticeKind
from dcabench.core.studies import save_study
from dcabench.linking.task import Linking
from dcabench.plot import plot_runs
from dcabench.report import main, report_runs
from made_up_runs import (
    BUSY,
    MACHINE,
    exported,
    make_energy,
    make_lawful,
    make_point,
    make_record,
    make_run,
    make_study,
    store_run,
)

NO_FIGURES = Drawn([], [], [])
NAME = r"<b id=x>&amp;{{7*7}}\input{y}|$_%"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def rows(contents, name):
    tables = contents.guides + contents.tables + contents.problems
    (table,) = (table for table in tables if table.name == name)
    return [dict(zip(table.columns, (c.text for c in row), strict=True)) for row in table.rows]


def scored_run():
    energy = make_energy(passes=10, cpu=("rapl", 144.0, None))  # 7.2 J for each of 20 documents
    cheap = make_record(make_point(workload="aida"), [0.0036], accuracy=0.9, energy=energy)
    dear = make_record(make_point(workload="aida", candidates=35), [0.036], accuracy=0.92)
    return make_run([cheap, dear])


def test_the_command_on_a_folder_of_a_run_and_a_study(tmp_path, capsys):
    store_run(tmp_path / "run", scored_run())
    save_study(tmp_path / "study", make_study())
    flags = ["--time-budget", "10", "ms", "--memory-budget", "1GiB"]
    assert main([str(tmp_path), *flags, "--tables", str(tmp_path / "tables")]) == 0
    said = capsys.readouterr().out
    assert "A1   supported" in said
    assert "within 10 ms per document and 1024 MiB is 90.00%, from DCA (tuned) with 5 cand" in said
    assert "1.00 hours and 2.00 kWh for a million" in said

    page = Page(tmp_path / "report.html")
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == [link[1:] for link in page.values("href")[: len(sections)]]  # the navigation
    assert len(page.values("src")) == 8
    assert all(link.startswith(("data:", "#")) for link in page.values("src") + page.values("href"))
    anchors = page.values("id")
    assert len(anchors) == len(set(anchors))
    assert {link[1:] for link in page.values("href") if link.startswith("#")} <= {"", *anchors}
    for words in ("not comparable", "gold candidate first", "recall is 100%", "documents' links"):
        assert words in page.text
    for words in ("dcabench sweep", "dcabench ablate", "Made-up Xeon"):
        assert words in page.text
    offered = {name for name in page.values("download") if name.endswith((".md", ".tex"))}
    assert offered == {path.name for path in (tmp_path / "tables").glob("[!.]*")}
    assert {"verdicts.md", "accuracy.tex", "evidence-A1.md"} <= offered


def test_budgets_that_nothing_meets_and_runs_without_accuracy():
    assert compose([scored_run()], [], {TIME: 1e-6}).answers == [
        "No measured choice is within 0.001 ms per document."
    ]
    untrained = compose([make_lawful(candidates=[5], workload="aida")], [], {})
    assert untrained.answers[0].startswith("No accuracy was measured")
    assert not untrained.cautions
    assert not any("accuracy" in c or "kWh" in c for c in rows(untrained, "choices")[0])


def test_a_studys_tables():
    contents = compose([], [make_study()], {})
    systems = {row["System"]: row for row in rows(contents, "accuracy")}
    assert list(systems) == ["Prior", "Local", "Deep-ED", "Ment-Norm", "DCA-SL", "DCA-RL"]
    mean, low, _, high = systems["DCA-SL"]["35 candidates"].replace("(", "").strip(")").split()
    # Five seeds 0.4 apart: 2.776 × 0.632 / √5.
    assert [float(n) for n in (mean, low, high)] == pytest.approx([93.27, 92.48, 94.06], abs=0.12)
    (one_hop,) = (row for row in rows(contents, "ablations") if row["Variant"] == "hops=1")
    assert float(one_hop["Change (points)"].split()[0]) == pytest.approx(-1, abs=0.1)


def test_a_study_names_its_machine_and_counts_the_training_that_it_starts_from():
    study = make_study()
    assert "not recorded" in compose([], [study], {}).overview
    trials = [replace(t, starts_from="dca-sl") if t.system == "dca-rl" else t for t in study.trials]
    contents = compose([], [replace(study, machine=MACHINE, trials=trials)], {})
    assert "Run on Made-up Xeon" in contents.overview
    seconds = {row["System"]: row["Training (CPU s)"] for row in rows(contents, "accuracy")}
    assert (seconds["DCA-SL"], seconds["DCA-RL"]) == ("30.0", "60.0")


def test_the_opening_says_what_ran_and_what_went_wrong():
    run = make_lawful(
        backends=["tuned"],
        candidates=(5, 35),
        extra=lambda point: {
            "notices": [Notice(NoticeKind.OTHER, "noisy")] * (point.method == "dca")
        },
        fails=lambda point: "timeout" * (point.method == "ment-norm" and point.candidates == 35),
    )
    contents = compose([run], [], {})
    assert "5 to 35 candidates and 20 mentions" in contents.overview
    assert contents.overview.endswith("Nothing was timed on a GPU.")
    assert contents.troubles == "Of 6 measurements, 1 failed and 2 are doubtful."
    (headline,) = contents.headlines
    for words in ("DCA (tuned) is the fastest", "takes 32.", "doubtful", "failures: Ment-Norm"):
        assert words in headline.text
    notes = {verdict.claim.key: verdict.note for verdict, _ in contents.verdicts}
    assert "GPU" in notes["C4"]
    assert "GPU" in notes["C6"]


def test_a_lead_within_a_narrow_interval_is_a_tie():
    run = make_lawful(lambda point: 0.01, backends=["tuned"], candidates=[5], processes=2)
    assert compose([run], [], {}).headlines[0].text.count("The first two tie.") == 1


def test_an_outside_linker_goes_by_the_title_that_its_user_gave():
    record = make_record(
        make_point(method="command", variant="title=Mine,run=python link.py"),
        traits=Traits(title="Mine"),
        settings={"title": "Mine", "run": "python link.py"},
        changed_settings=["title", "run"],
        accuracy=0.9,
    )
    contents = compose([make_run([record])], [], {})
    assert rows(contents, "measurements")[0]["Method"] == "Mine"
    assert contents.chooser["choices"][0]["methods"][0]["name"] == "Mine"
    for text in (contents.overview, contents.headlines[0].text, contents.answers[0]):
        assert " Mine" in text
        assert "link.py" not in text
    assert Styles([record]).label(SeriesKey.of(record.point)) == "Mine"


def test_the_users_own_words_open_the_page_as_text(tmp_path):
    folder = store_run(tmp_path / "a", make_lawful(candidates=(5,), backends=["tuned"]))
    assert main([str(folder), "--about", "Our <b>news</b> & more."]) == 0
    text = Page(folder / "report.html").text
    assert text.index("Our <b>news</b> & more.") < text.index("What was run")


def test_what_every_run_lacks_is_said_once():
    runs = [make_lawful(candidates=(5, 35), name=name) for name in "ab"]
    (note,) = (note for note in compose(runs, [], {}).notes if "Energy" in note)
    assert note.startswith("Every run: Energy was not measured")


def test_both_tasks_side_by_side(tmp_path):
    small = {"backends": ["tuned"], "candidates": (5, 35), "batch_size": 2}
    coref = make_lawful(methods=("centralized", "decentralized"), task="coref", **small)
    labels = Labels(task="Coreference", candidates="Antecedents", accuracy="CoNLL F1")
    coref = replace(coref, manifest=replace(coref.manifest, labels=labels))
    folders = store_run(tmp_path / "a", make_lawful(**small)), store_run(tmp_path / "b", coref)
    text = Page(report_runs(*folders, out=tmp_path / "both.html")).text
    for words in ("Coreference, synthetic, by candidates", "Entity linking: crossovers"):
        assert words in text
    files = plot_runs(*folders, out=tmp_path / "plots")
    assert {path.parent.name for path in files} == {"linking", "coref"}


def test_the_page_explains_its_tasks_terms_and_no_others(tmp_path):
    def text(terms):
        run = make_lawful(candidates=(5, 35), extra=lambda point: {"accuracy": 0.5})
        if terms is not None:  # otherwise those that an old run gets
            run = replace(run, manifest=replace(run.manifest, terms=terms))
        write_report([run], tmp_path / "report.html", drawn=NO_FIGURES)
        return Page(tmp_path / "report.html").text

    old, own = (
        text(None),
        text([Term("Made-up", "invented for a test."), Term("a(", "no pattern.")]),
    )
    assert Linking.terms[-1].meaning in old
    assert Linking.terms[-1].meaning not in own
    assert "invented for a test." in own


def test_users_names_stay_text(tmp_path):
    run = make_lawful(
        methods=("dca", NAME),
        backends=[NAME],
        candidates=(5, 10, 35),
        workload=NAME,
        name=NAME,
        extra=lambda point: {
            "notices": [Notice(NoticeKind.OTHER, NAME)],
            "accuracy": 0.5,
            "implementation": NAME,
        },
        fails=lambda point: "error" if point.candidates == 10 else None,
    )
    manifest = replace(run.manifest, command=NAME, labels=Labels(task=NAME, accuracy=NAME))
    path = tmp_path / "report.html"
    contents = write_report([replace(run, manifest=manifest)], path, drawn=NO_FIGURES)
    page = Page(path)
    assert NAME in page.text
    assert "x" not in page.values("id")
    assert rows(contents, "warnings")[0]["Warning"] == NAME
    assert [row["Outcome"] for row in rows(contents, "failures")] == ["error", "error"]
    assert not any(r"\input{" in text for n, text in exported(contents).items() if ".tex" in n)


def test_markdown_and_latex():
    table = Table.of("t", "A & B", [{"Name": "[a]|b_\n--$\\", "ms": number(1.5), "Empty": ""}])
    assert as_markdown(table).splitlines() == [
        r"**A \& B**",
        "",
        "| Name | ms |",
        "|---|---:|",
        r"| \[a\]\|b\_ --\$\\ | 1.50 |",
    ]
    latex = exports(table)["tex"].decode()
    assert r"\begin{tabular}{@{}lr@{}}" in latex
    assert r"{[}a{]}\textbar{}b\_ -{}-\${\textbackslash} & 1.50 \\" in latex


@given(st.text("\\{}&%|\n a", min_size=1))
def test_no_name_adds_a_row_or_a_column(name):
    table = Table.of("t", "T", [{"A": f"x{name}", "B": "y"}])
    row = as_markdown(table).splitlines()[4]
    assert row.replace("\\\\", "").replace("\\|", "").count("|") == 3
    latex = exports(table)["tex"].decode()
    row = latex.partition("\\midrule\n")[2].splitlines()[0].removesuffix(r" \\")
    for escaped in (r"{\textbackslash}", r"\textbar{}", r"\{", r"\}", r"\&", r"\%"):
        row = row.replace(escaped, "")
    assert [letter for letter in row if letter in "\\{}&%"] == ["&"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--time-budget", "fast"], "bad --time-budget 'fast'"),
        (["--time-budget", "0"], "bad --time-budget"),
        (["--memory-budget", "lots"], "bad --memory-budget"),
        (["--total-memory-budget", "lots"], "bad --total-memory-budget"),
        (["--latency-budget", "soon"], "bad --latency-budget"),
        *((["--price-per-hour", price], "bad --price") for price in ("0", "nan", "inf", "1,5")),
        (["--out", "run/run.json"], "ends in .html"),
        (["--data-name", "AIDA"], "valid: WORKLOAD=NAME"),
        (["--data-name", "jsonl=AIDA"], "valid: aida, 0123abcd"),
        (["nowhere"], "nowhere: not a run folder"),
        (["study"], "study.json: damaged"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    store_run(tmp_path / "run", scored_run())
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "study.json").write_text(json.dumps({"trials": 3}))
    assert main(["run", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not list(tmp_path.rglob("*.html"))


def test_a_report_replaces_only_its_own_files(tmp_path, capsys):
    run = str(store_run(tmp_path / "run", make_run([make_record()])))
    mine = {tmp_path / "index.html": "<title>Mine</title>", tmp_path / "measurements.tex": "mine"}
    for path, text in mine.items():
        path.write_text(text)
    assert main([run, "--out", str(tmp_path / "index.html")]) == 2
    assert "index.html exists and is not a report" in capsys.readouterr().err
    for _ in range(2):
        assert main([run, "--tables", str(tmp_path)]) == 0
    assert {path: path.read_text() for path in mine} == mine
    assert {path.name for path in tmp_path.glob("measurements_*")} == {
        "measurements_2.md",
        "measurements_2.tex",
    }
    assert "The new one is measurements_2" in capsys.readouterr().err


def test_empty_and_failed_runs_still_get_a_page(tmp_path):
    runs = [make_run([], "new"), make_lawful(fails=lambda point: "timeout")]
    contents = write_report(runs, tmp_path / "report.html")
    assert contents.tally.keys() <= {"not measured", "inconclusive"}
    assert contents.headlines[0].text == "Every measurement failed."
    assert "new: no point has finished." in Page(tmp_path / "report.html").text


def test_a_report_needs_no_torch_or_task_code(tmp_path):
    code = """
import sys
from dcabench.report import report_runs
report_runs(sys.argv[1])
print(*{"torch", "numba", "dcabench.linking", "dcabench.coref"} & set(sys.modules))
"""
    command = [sys.executable, "-c", code, str(store_run(tmp_path, make_run([])))]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.slow
def test_the_report_of_other_runs_in_the_current_folder_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fixtures = Path(__file__).parents[1] / "fixtures"
    old, sets, new = (fixtures / f"run-format-{name}" for name in ("1", "1-sets", "2"))
    pages = [report_runs(*runs).name for runs in ([old, sets], [old, new], [old, sets])]
    assert pages == ["report.html", "report_2.html", "report.html"]


def test_weights_are_called_untrained_only_where_they_are():
    def origin(needs_training, *trained):
        run = make_lawful(methods=["dca", "deep-ed"], candidates=[5], backends=["tuned"])
        traits = Traits(needs_training=needs_training)
        records = [
            replace(one, traits=traits, checkpoint="ab" if one.point.method in trained else None)
            for one in run.records
        ]
        (found,) = compose([replace(run, records=records)], [], {}).origins
        return found.summary.rpartition(", ")[2], found.facts["Weights"]

    assert origin(True, "dca", "deep-ed") == ("with trained weights.", "dca ab; deep-ed ab")
    mixed = "with partly trained weights.", "dca ab; deep-ed untrained, from seed 0"
    assert origin(True, "dca") == mixed
    assert origin(False)[1] == "no checkpoint"


def test_a_crossover_is_doubtful_if_its_rival_is():
    doubts = {"deep-ed": {"notices": [BUSY]}}
    run = make_lawful(backends=["tuned"], extra=lambda point: doubts.get(point.method, {}))
    (table,) = (one for one in compose([run], [], {}).guides if one.name == "crossovers")
    assert "| Deep-ED†" in as_markdown(table)
    assert "| Ment-Norm |" in as_markdown(table)
