"""Counters and their prices, from records to every output."""

import csv
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from dcabench.analysis.comparison import Thresholds, judge_runs
from dcabench.analysis.comparison_tables import as_text
from dcabench.analysis.figures import Look, render
from dcabench.analysis.figures.catalogue import run_figures
from dcabench.analysis.metrics import by_column, counters
from dcabench.analysis.page.contents import compose
from dcabench.analysis.results import columns, results_frame, write_csv
from dcabench.analysis.setups import find_setups
from dcabench.analysis.summary import summary
from dcabench.core.errors import UsageError
from dcabench.core.options import Prices
from made_up_runs import make_point, make_record, make_run, priced


def counting(counts, method="llm", accuracy=0.9, **values):
    """Two documents of 10 ms each. `counts` are per document."""
    variant = " ".join(f"{key}={value}" for key, value in values.items())
    record = make_record(make_point(method=method, variant=variant), accuracy=accuracy)
    timings = [replace(one, counts={k: 2 * n for k, n in counts.items()}) for one in record.timings]
    return replace(record, timings=timings, settings=values, changed_settings=list(values))


def field():
    cascades = [
        counting({"tokens": tokens}, "cascade", accuracy, threshold=threshold, top=5)
        for threshold, tokens, accuracy in [(0.9, 400, 0.87), (0.5, 100, 0.84), (0.7, 200, 0.83)]
    ]
    return make_run([counting({}, "dca", 0.8), *cascades, counting({"tokens": 1000, "calls": 3})])


def figure(run, name, **look):
    entries = run_figures(find_setups([run]), Look(**look))
    (picture,) = render(entry for entry in entries if entry.name == name)
    return picture.figure


def test_counters_are_columns_and_their_prices_add_to_the_machines():
    rows = results_frame(priced(field(), price=["Tokens=2e-7"], price_per_hour=3.6))
    assert list(rows.columns[-2:]) == ["tokens_per_doc", "calls_per_doc"]
    assert list(rows["tokens_per_doc"]) == [0, 400, 100, 200, 1000]
    assert list(rows["cost_per_million_docs"]) == pytest.approx([10, 90, 30, 50, 210])


def test_workers_weigh_as_their_timed_passes_do():
    record = counting({"tokens": 10})
    longer = replace(record.timings[0], loops=12, counts={"tokens": 60})  # the others have 2 each
    run = make_run([replace(record, timings=[longer, *record.timings[1:]])])
    assert results_frame(run)["tokens_per_doc"][0] == 25


def test_a_misspelt_price_gives_no_cost_and_says_so():
    run = priced(field(), price="tokns=1e-6")
    assert results_frame(run)["cost_per_million_docs"].isna().all()
    said = " ".join(summary(run).split())
    assert "No method counted tokns" in said
    assert "No price was given for tokens, calls and the machine's time." in said


@pytest.mark.parametrize(
    "typed",
    [
        ["input tokens=2e-7", "calls=$0.5"],
        ["input", "tokens", "=", "2e-7,calls=0.5,"],
        "input  tokens=2e-7; calls = .5",
        {"input tokens": "2e-7", "calls": 0.5},
    ],
)
def test_prices_as_people_type_them(typed):
    assert Prices(price=typed).price == {"input tokens": 2e-7, "calls": 0.5}


@pytest.mark.parametrize("typed", ["2e-7", "a=", "=1", "a=-1", "a=nan", "a=0,5", "a=1 a=2", ""])
def test_bad_prices(typed):
    with pytest.raises(UsageError, match="--price"):
        Prices(price=typed)


OWN = [column.removesuffix("_per_doc") for column in columns() if column.endswith("_per_doc")]
NAMES = st.sampled_from([*OWN, "counted_seconds", "A", "a"]) | st.text("a/.\\ =_é$", min_size=1)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sets(NAMES))
def test_no_name_takes_anothers_column_or_file(names):
    found = counters([counting(dict.fromkeys([*names, *OWN], 1))])
    assert len({metric.column for metric in found} - set(columns())) == len(found)
    assert len({metric.frontier for metric in found}) == len(found)
    assert all(re.fullmatch(r"[a-z0-9_]+", metric.frontier) for metric in found)
    assert [by_column(metric.column) for metric in found] == found


def test_a_name_stays_text(tmp_path):
    run = make_run([counting({"=SUM(A1) $x^$": 1})])
    write_csv(run, tmp_path / "results.csv")
    header = next(csv.reader((tmp_path / "results.csv").read_text().splitlines()))
    assert header[-1] == "'=SUM(A1) $x^$_per_doc"
    (metric,) = counters(run.records)
    chart = figure(run, f"accuracy_vs_{metric.frontier}")
    assert chart.axes[0].get_xlabel() == "Count of =SUM(A1) $x^$ per document"


@pytest.mark.parametrize("name", ["accuracy_vs_tokens_per_doc", "accuracy_vs_cost"])
def test_a_settings_values_are_one_curve_and_what_is_free_is_drawn(name):
    chart = figure(priced(field(), price="tokens=1e-6"), name)
    (panel,) = chart.axes
    lines = {line.get_label(): list(line.get_xdata()) for line in panel.lines}
    assert lines["cascade [top=5] tuned"] == pytest.approx([100, 200, 400])
    assert lines["frontier"] == pytest.approx([0, 100, 400, 1000])
    assert [text.get_text() for text in panel.texts] == ["0.5", "0.7", "0.9"]
    assert [row["variant"] for row in chart.rows][1] == "threshold=0.9 top=5"


def test_a_curve_does_not_strike_through_its_values():
    level = [counting({"tokens": 10**n}, "cascade", threshold=n / 10) for n in (1, 3, 5)]
    run = priced(make_run([counting({"tokens": 1}, "dca", 0.5), *level]), price="tokens=1e-6")
    (panel,) = figure(run, "accuracy_vs_cost").axes
    curve = Path(panel.transData.transform([(10, 90), (10**5, 90)]))
    boxes = [text.get_window_extent() for text in panel.texts]
    assert [curve.intersects_bbox(box, filled=False) for box in boxes] == [False] * 3
    assert panel.get_xlabel() == "Cost per million documents"


def test_a_frontier_on_a_linear_axis_numbers_its_candidates():
    records = [
        make_record(make_point(candidates=count), [count / 1e3], accuracy=count / 100)
        for count in (5, 35)
    ]
    (panel,) = figure(make_run(records), "accuracy_vs_time", linear=True).axes
    assert [text.get_text() for text in panel.texts] == ["35", "5"]


def test_the_report_offers_what_is_cheap_in_a_counter():
    slow = make_record(make_point(method="thrifty", candidates=3), [1], accuracy=0.7)
    better = counting({"tokens": 5}, "thrifty")
    tables = compose([make_run([slow, better])], [], {}).every_table
    (choices,) = (table for table in tables if table.name.startswith("choices"))
    at = choices.columns.index("Count of tokens per document")
    assert sorted(row[at].order for row in choices.rows) == [0, 5]


def test_more_tokens_are_a_regression():
    old, new = (make_run([counting(one)]) for one in ({"tokens": 50}, {"tokens": 60, "calls": 1}))
    found = judge_runs(old, new, Thresholds(time=10, memory=10, operations=2, accuracy=0.5))
    assert re.search(r"tokens_per_doc +50.0 +60.0 +\+20.0% +REGRESSION", as_text(found))
    assert "Not compared where only one run has them: calls_per_doc." in found.notes
