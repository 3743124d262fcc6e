"""Full accounts, and races among linkers of every kind."""

import csv
import itertools
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.figures.tradeoffs import draw_tradeoff
from dcabench.analysis.findings.crossovers import crossovers, pairings
from dcabench.analysis.metrics import P99, TIME, TOTAL_MEMORY
from dcabench.analysis.page.contents import compose
from dcabench.analysis.pyperf_export import benchmark_name
from dcabench.analysis.results import columns, write_csv
from dcabench.analysis.setups import find_setups
from dcabench.analysis.summary import summary
from dcabench.core.declarations import Traits
from dcabench.core.records import Notice
from made_up_runs import (
    LEAK,
    MIB,
    REMEMBERS,
    exported,
    make_accounted,
    make_failure,
    make_field,
    make_lawful,
    make_point,
    make_record,
    make_run,
    priced,
)

SINGLE = Traits(single_backend=True)
ALIKE = {"workload": "jsonl", "candidates": 35, "input": "text"}
CACHED = make_accounted(
    make_point(method="cached", **ALIKE), 1e-5, 201, accuracy=0.99, notices=[REMEMBERS]
)
REMOTE = make_record(
    make_point(method="remote", **ALIKE), memory=None, accuracy=0.98, unmetered="it runs elsewhere"
)


def rows(table, start):
    lines = (" ".join(line.split()) for line in table.splitlines())
    return [line for line in lines if line.startswith(start)]


def test_the_new_columns_follow_the_old_and_are_empty_where_not_measured(tmp_path):
    failed = replace(make_accounted(make_point(candidates=9)), status="oom")
    run = make_run([make_accounted(), REMOTE, CACHED, failed])
    write_csv(priced(run, price_per_hour=3.6), tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(newline="") as file:
        full, remote, cached, failed = csv.DictReader(file)
    expected = {
        "total_memory_bytes": 300 * MIB,
        "model_memory_bytes": 100 * MIB,
        "p50_seconds": 0.005,
        "p95_seconds": 0.03,
        "p99_seconds": 0.07,
        "first_pass_seconds_per_doc": 0.015,
        "cpu_seconds_per_doc": 0.02,
    }
    assert {name: float(full[name]) for name in expected} == pytest.approx(expected)
    assert float(full["cost_per_million_docs"]) == pytest.approx(10, 1e-3)
    assert {row[name] for row in (remote, failed) for name in expected} == {""}
    assert (remote["input"], remote["unmetered"]) == ("text", "it runs elsewhere")
    assert (cached["unranked"], remote["peak_memory_bytes"]) == (str(REMEMBERS), "")
    old = Path(__file__).parents[1] / "fixtures" / "run-format-1" / "results.csv"
    header = old.read_text().splitlines()[0].split(",")
    assert [name for name in columns() if name in header] == header
    assert list(columns()).index("input") == list(columns()).index("format_version") + 1


def test_the_closing_table_gives_accounts_marks_and_reasons():
    table = summary(priced(make_field(CACHED, REMOTE), price_per_hour=3.6), long=True)
    assert rows(table, "dca tuned")[1] == "dca tuned 310.0 110.0 1.50 9.00 21.0 4.50 6.00 3.00"
    assert rows(table, "cached")[0].endswith("3.0 99.00")
    assert rows(table, "cached")[0].startswith("cached tuned (unranked)")
    assert f"Not ranked, cached tuned: {REMEMBERS}." in table
    assert "Not metered, remote tuned: it runs elsewhere." in table
    assert "is 4.0% for dca [local_model=encoder] (tuned)" in " ".join(table.split())


def test_a_method_with_one_backend_meets_the_first_methods_fastest():
    records = [
        make_accounted(make_point(backend="reference"), 0.013),
        make_accounted(make_point(), 0.001),
        make_accounted(make_point(method="mine", backend="reference"), 0.195, traits=SINGLE),
    ]
    run = make_run(records)
    assert rows(summary(run, long=True), "mine")[0].endswith("15.0x slower 195x slower")
    (setup,) = find_setups([run])
    assert [ours.backend for ours, _ in pairings(setup)] == ["reference", "tuned"]
    assert "| 195 (" in exported(compose([run], [], {}))["accounts.md"]
    # One whose tuned backend was merely not run would be raced unfairly.
    (setup,) = find_setups([make_run([*records[:2], replace(records[2], traits=Traits())])])
    assert [ours.backend for ours, _ in pairings(setup)] == ["reference"]


def test_an_unranked_first_method_is_nobodys_yardstick():
    run = make_field()
    table = summary(make_run([CACHED, *run.records]), long=True)
    assert "vs cached" not in table
    assert rows(table, "deep-ed tuned")[0].endswith("2.00x slower 93.10")


def test_unranked_points_decide_nothing():
    run = make_lawful(extra=lambda p: {"notices": [REMEMBERS] * (p.method == "dca")})
    facts = gather([run])
    outcomes = {verdict.claim.key: verdict.outcome for verdict in judge_claims(facts)}
    assert [outcomes[key] for key in ("C1", "C4", "C5")] == ["not measured"] * 3
    assert "dca" not in {found.curve.series.method for found in crossovers(facts.setups[0])}


def test_points_from_ids_and_from_text_never_meet():
    ids, text = make_record(), make_record(make_point(method="deep-ed", input="text"), [1, 1.1])
    run = make_run([ids, text])
    assert [setup.name for setup in find_setups([run])] == ["(1) from ids", "(2) from text"]
    assert "slower" not in summary(run, long=True)
    assert benchmark_name(make_point(input="text")) == f"{benchmark_name(ids.point)}/text"


@pytest.mark.parametrize(
    ("budget", "best"),
    [
        ({}, "remote (tuned)"),
        ({TOTAL_MEMORY: 600 * MIB}, "DCA (encoder, tuned)"),
        ({TOTAL_MEMORY: 400 * MIB}, "DCA (tuned)"),
        ({P99: 0.015}, "local (tuned)"),
    ],
)
def test_budgets_of_total_memory_and_tail_latency(budget, best):
    answers = compose([priced(make_field(CACHED, REMOTE), price_per_hour=3.6)], [], budget).answers
    assert answers[0].split(", from ")[1].startswith(f"{best} with")
    assert "at a cost of" in answers[0]
    assert ("it runs elsewhere" in answers[1]) == (budget != {})


def test_the_share_of_global_inference():
    exports = exported(compose([make_field()], [], {}))
    assert "tuned | 35 | 60.0 | 93.3 | 4.0 | 2.40 |" in exports["global-inference.md"]
    assert "global-inference.md" not in exported(compose([make_run([CACHED])], [], {}))


@pytest.mark.parametrize("cost", [TIME, TOTAL_MEMORY], ids=lambda cost: cost.column)
def test_a_crowded_figure_names_every_series_legibly(cost):
    run = make_field(CACHED, REMOTE)
    figure = draw_tradeoff(find_setups([run]), cost, Styles(run.records))
    (axes,) = figure.axes
    names = {text.get_text(): text.get_window_extent() for text in axes.texts}
    assert len(names) == (14 if cost is TIME else 13)
    assert {"DCA (encoder)", "Bi-encoder (int8)", "cached (unranked)"} < names.keys()
    assert not any(a.overlaps(b) for a, b in itertools.combinations(names.values(), 2))
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in names.values())
    (front,) = (line for line in axes.lines if line.get_label() == "frontier")
    assert 99 not in front.get_ydata()
    caption = " ".join(figure.texts[0].get_text().split())
    assert LEAK in caption
    assert ("it runs elsewhere" in caption) == (cost is not TIME)


@settings(max_examples=25)
@given(st.text(min_size=1, max_size=120), st.floats(1e-9, 1e5), st.floats(1e-9, 1e9))
def test_full_accounts_stay_under_100_columns(name, seconds, price):
    records = [
        make_accounted(make_point(backend="reference"), accuracy=0.5),
        make_accounted(make_point(), 0.001),
        make_accounted(make_point(method=f"x{name}", backend="reference"), seconds, 10**6),
        make_accounted(
            make_point(method="y"), notices=[Notice(REMEMBERS.kind, name)], unmetered=name
        ),
        make_failure(make_point(method="z")),
    ]
    for long in (False, True):
        text = summary(priced(make_run(records), price_per_hour=price), long=long)
        assert max(map(len, text.splitlines())) < 100
