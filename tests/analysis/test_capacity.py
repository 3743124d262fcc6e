"""Points under load in the summary, the figures, the report and comparisons."""

from dataclasses import replace

import pytest

from dcabench.analysis.comparison import Thresholds, judge_runs
from dcabench.analysis.comparison_tables import as_text
from dcabench.analysis.figures import Look, draw_figures
from dcabench.analysis.metrics import P99, with_prices
from dcabench.analysis.page import write_report
from dcabench.analysis.page.contents import compose
from dcabench.analysis.results import results_frame
from dcabench.analysis.summary import summary
from dcabench.core.options import Prices
from made_up_runs import (
    MIB,
    make_failure,
    make_queue,
    make_run,
    make_sweep,
)

LIMITS = Thresholds(time=10, memory=10, operations=1, accuracy=0.5)


def budgeted(records, seconds=0.05):
    run = make_run(records)
    return replace(run, manifest=replace(run.manifest, p99_budget_s=seconds))


def prose(run):
    return " ".join(summary(run).split())


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (
            budgeted(make_queue()),
            "40 documents a second within a p99 of 50 ms; misses that at 80",
        ),
        (budgeted(make_queue()), "is overloaded at 160 a second, and answers at most 100."),
        (budgeted(make_queue(), 0.001), "serves no measured rate within a p99 of 1 ms"),
        (budgeted(make_queue(), None), "keeps up with 80 documents a second;"),
        (
            budgeted(make_queue(1000)),
            "serves 320 documents a second within a p99 of 50 ms; no higher",
        ),
        (budgeted([replace(make_queue()[0], latency_s={})]), "too few arrivals for a p99 at 10"),
        (budgeted(make_queue(5)), "1 worker, is overloaded at 10 a second"),
        (
            budgeted([make_failure(make_queue()[0].point, "error", "it is on fire")]),
            "Failed: dca tuned, at 5 candidates, 1 worker, 10 a second: error: it is on fire",
        ),
    ],
)
def test_the_summary_gives_the_highest_rate(run, said):
    assert said in prose(run)


def test_the_columns():
    (run,) = with_prices([budgeted(make_queue())], Prices(price_per_hour=0.36))
    rows = results_frame(run).set_index("rate")
    assert rows.docs_per_second.dropna().tolist() == [10, 20, 40, 80, 100]
    assert rows.mean_latency_seconds.dropna().index.tolist() == [10, 20, 40, 80]
    assert rows.cost_per_million_docs[10] == pytest.approx(10)
    assert rows.total_memory_bytes[160] == 99 * MIB
    assert rows.seconds_per_doc.isna().all()


def test_points_under_load_change_no_finding_about_the_others():
    plain = make_sweep(backends=["tuned"], candidates=[5, 10, 20])
    mixed = make_run([*plain.records, *make_queue(candidates=20), *make_queue(5, method="deep-ed")])
    alone, together = (compose([run], [], {}) for run in (plain, mixed))

    def texts(contents):
        tables = (table for table in contents.every_table if table.name != "load")
        return [[[cell.text for cell in row] for row in table.rows] for table in tables]

    assert texts(together) == texts(alone)
    assert (together.answers, together.troubles) == (alone.answers, alone.troubles)
    assert together.headlines[0].text == alone.headlines[0].text
    assert summary(mixed).split("\n\n")[:3] == summary(plain).split("\n\n")[:3]


@pytest.mark.parametrize("look", [Look(), Look(paper=True, linear=True)])
def test_a_run_under_load_has_one_figure(tmp_path, look):
    run = budgeted([*make_queue(), *make_queue(30, method="deep-ed")])
    (picture,) = draw_figures([run], tmp_path, look=look).pictures
    assert picture.name == "latency_vs_rate"
    tail = next(line for line in picture.figure.axes[0].lines if line.get_label() == "dca tuned")
    assert tail.get_ydata()[:4] == pytest.approx([2900 / (100 - r) for r in (10, 20, 40, 80)])


def test_a_run_that_is_all_overloaded_says_why_it_has_no_figure(tmp_path):
    drawn = draw_figures([budgeted(make_queue(5))], tmp_path)
    assert (drawn.pictures, drawn.notes[0][:18]) == ([], "No latency_vs_rate")


def test_the_report_takes_another_budget(tmp_path):
    write_report([budgeted(make_queue())], page := tmp_path / "report.html", budget={P99: 0.2})
    assert "serves 80 documents a second within a p99 of 200 ms" in page.read_text()
    assert 'id="figure-latency_vs_rate"' in page.read_text()


def test_a_new_overload_fails_a_comparison_on_like_machines():
    old, new = budgeted(make_queue()), budgeted(make_queue(70))
    assert judge_runs(old, old, LIMITS).passed
    assert judge_runs(old, new, LIMITS, machine_independent=True).passed
    comparison = judge_runs(old, new, LIMITS)
    assert [one.point.rate for one in comparison.findings if one.verdict == "failed"] == [80]
    assert "1 worker, 80 a second" in as_text(comparison)
    ceilings = judge_runs(old, budgeted(make_queue(150)), LIMITS).findings
    assert (160, "docs_per_second", "higher") in [
        (one.point.rate, one.quantity, one.verdict) for one in ceilings
    ]


def test_an_overload_is_named_at_its_row_however_wide_the_table():
    counts = {"tokens that were sent": 7, "tokens that came back": 1}
    records = [
        replace(r, serving=replace(r.serving, counts_per_doc=counts)) for r in make_queue()[:5]
    ]
    lines = [line.split()[:1] for line in summary(make_run(records)).splitlines()]
    assert lines[lines.index(["160"]) + 1] == ["overloaded"]
