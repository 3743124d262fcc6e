"""The audit of the labels goes wherever an accuracy goes."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from dcabench import ablate
from dcabench.analysis.figures.studies import draw_history, draw_orders
from dcabench.analysis.page.contents import compose
from dcabench.analysis.results import results_frame
from dcabench.analysis.summary import summary
from dcabench.core.audit_text import FIGURES, audit_lines
from dcabench.core.records import Audit
from dcabench.linking.data.audit import LabelCounts, make_audit
from dcabench.linking.task import Linking
from made_up_runs import (
    AUDIT,
    LEAK,
    exported,
    make_field,
    make_point,
    make_record,
    make_run,
    make_study,
)


def test_an_audit_in_words():
    assert audit_lines(AUDIT)[1:] == [
        LEAK,
        "Its vectors are old.",
        "Audit of the labels: gold recall 97.5%; lists that differ by gold 40.0%.",
    ]
    fewer = replace(AUDIT, figures={"gold_recall": 0.8})
    assert audit_lines(AUDIT, fewer, brief=True)[1:] == [
        LEAK,
        "Audit of the labels: gold recall 80.0% to 97.5%.",
    ]
    assert audit_lines(Audit()) == audit_lines(None) == []


@given(st.lists(st.lists(st.text(min_size=1), max_size=4), max_size=3))
def test_brevity_drops_no_warning(warnings):
    lines = audit_lines(*(Audit(warnings=own) for own in warnings), brief=True)
    assert set(lines) == {text for own in warnings for text in own}


def test_every_figure_of_an_audit_has_a_column():
    counts = LabelCounts(scored=1, ambiguous=1, ambiguous_names=1, tokens=1, candidates=1)
    assert make_audit(counts, 8).figures.keys() == FIGURES.keys()


def test_every_table_and_figure_of_accuracy_warns():
    run, study = make_field(), replace(make_study(), audit=AUDIT)
    exports = exported(compose([run], [study], {}))
    for name in ("verdicts", "choices", "measurements", "accuracy", "ablations", "evidence-A1"):
        assert LEAK in exports[f"{name}.md"]
        assert LEAK in exports[f"{name}.tex"]
    assert "at 35 candidates: gold recall 97.5%" in exports["accuracy.md"]
    assert LEAK in " ".join(summary(run).split())
    row = results_frame(run).iloc[0]
    assert (row.gold_recall, row.gold_dependent_lists) == (0.975, 0.4)
    assert LEAK in row.audit_warnings
    for draw in (draw_orders, draw_history):
        assert LEAK in " ".join(draw([study]).texts[0].get_text().split())


def test_a_warning_names_its_run_beside_a_clean_one_of_the_same_format():
    point = make_point(workload="jsonl")
    runs = [
        make_run([make_record(point, accuracy=0.9, audit=audit)], name)
        for name, audit in (("leaky", AUDIT), ("clean", Audit(figures={"gold_recall": 0.9})))
    ]
    cautions = compose(runs, [], {}).cautions
    assert f"(1) leaky: {LEAK}" in cautions
    assert cautions[-1] == "(2) clean: Audit of the labels: gold recall 90.0%."


def test_ablate_prints_the_audit_under_its_table(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Linking, "experiments", Linking.experiments[:1])  # it needs no training
    assert ablate.main(["--out", str(tmp_path), "--seeds", "1", "--candidates", "2,3"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "nothing about real text" in said
    assert said.endswith("Audit of the labels at 3 candidates: gold recall 100.0%.")
