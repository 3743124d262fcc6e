import csv
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.analysis import metrics
from dcabench.analysis.comparison import Thresholds, judge_runs
from dcabench.analysis.figures.catalogue import run_figures
from dcabench.analysis.page.contents import compose
from dcabench.analysis.results import columns, forecast_frame, results_frame, write_csv, write_frame
from dcabench.analysis.setups import find_setups
from dcabench.analysis.summary import forecast_table, summary
from dcabench.core.records import Call, Memory
from made_up_runs import exported, make_energy, make_failure, make_point, make_record, make_run

RAPL, NVML = ("rapl", 100.0, 30.0), ("nvml-counter", 1000.0, 60.0)


def rows(folder, *records):
    write_csv(make_run(records), folder / "results.csv")
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_integers_stay_whole_and_gaps_stay_empty(tmp_path):
    zero = Memory(host_peak_bytes=0, host_source="VmHWM")
    ok, failed = rows(
        tmp_path, make_record(make_point(mentions=20), memory=zero), make_failure(make_point())
    )
    assert (ok["mentions"], ok["peak_memory_bytes"], ok["processes"]) == ("20", "0", "3")
    assert (ok["documents"], ok["mean_mentions"], ok["mean_candidates"]) == ("2", "20.0", "5.0")
    assert float(ok["seconds_per_doc_low"]) < 0.01 < float(ok["seconds_per_doc_high"])
    assert ok["gpu_peak_bytes"] == ok["joules_per_doc"] == ok["energy_passes"] == ""
    assert (failed["status"], failed["detail"]) == ("oom", "needs more than 8 GiB")
    for name in ("mentions", "documents", "seconds_per_doc", "peak_memory_bytes", "processes"):
        assert failed[name] == ""


@pytest.mark.parametrize(
    ("device", "energy", "joules", "source"),
    [
        ("cpu", make_energy(cpu=RAPL, dram=RAPL, psys=RAPL), 5, "rapl"),
        ("cpu", make_energy(psys=RAPL, missing={"cpu": "denied"}), None, "denied"),
        ("cpu", make_energy(cpu=("rapl", 0.0, 0.0)), None, "the cpu sensor did not advance"),
        ("cpu", None, None, "no energy window was recorded"),
        ("cuda:0", make_energy(gpu=NVML, cpu=RAPL), 55, "nvml-counter+rapl"),
        ("cuda:0", make_energy(gpu=NVML, missing={"cpu": "denied"}), 50, "nvml-counter"),
        ("cuda:0", make_energy(cpu=RAPL, missing={"gpu": "a MIG slice"}), None, "a MIG slice"),
    ],
)
def test_which_domains_make_the_headline_energy(device, energy, joules, source):
    row = results_frame(make_run([make_record(make_point(device=device), energy=energy)])).iloc[0]
    assert row.energy_source == source
    assert pd.isna(row.joules_per_doc) if joules is None else row.joules_per_doc == joules


def test_net_energy_may_be_negative_and_needs_every_idle_reading(tmp_path):
    both = make_energy(cpu=RAPL, gpu=("nvml-power", 1000.0, None))
    cpu, gpu = rows(
        tmp_path,
        make_record(energy=make_energy(cpu=RAPL)),
        make_record(make_point(device="cuda:0"), energy=both),
    )
    assert cpu["net_joules_per_doc"] == gpu["cpu_net_joules_per_doc"] == "-2.5"
    assert (cpu["idle_watts"], cpu["energy_window_seconds"]) == ("30.0", "5.0")
    assert (gpu["net_joules_per_doc"], gpu["gpu_joules_per_doc"]) == ("", "50.0")


def test_no_mentions_and_no_records(tmp_path):
    empty = [Call(documents=1, mentions=0, candidates=0)] * 2
    assert rows(tmp_path, make_record(calls=empty))[0]["mean_candidates"] == ""
    assert list(results_frame(make_run([])).columns) == list(columns())
    assert rows(tmp_path) == []


@given(st.text("=+-@\t\r\n ,\"'aé", max_size=6))
def test_any_text_stays_one_inert_cell(tmp_path_factory, text):
    (row,) = rows(tmp_path_factory.getbasetemp(), make_failure(make_point(), "error", text))
    assert not row["detail"].lstrip().startswith(("=", "+", "-", "@"))
    assert row["detail"].lstrip("'") == " ".join(text.split()).lstrip("'")
    assert row["format_version"] == "2"


def test_every_column_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "output.md").read_text(encoding="utf-8")
    assert set(columns()) <= set(re.findall(r"`(\w+)`", page))


def test_one_more_metric_reaches_every_output(tmp_path):
    metric = metrics.Metric(
        column="changed_answers",
        label="Changed answers",
        unit=metrics.PERCENT,
        reader=lambda record: record.changed_answers,
        short="changed %",
        threshold="memory",
        figure="changes",
    )
    old, new = (make_run([make_record(changed_answers=share)]) for share in (0.125, 0.5))
    metrics.METRICS.append(metric)
    try:
        assert list(rows(tmp_path, *old.records)[0].items())[-1] == ("changed_answers", "0.125")
        assert "changed %\n5 candidates\n  dca tuned      12.50" in summary(old, long=True)
        assert "| 12.50 |" in exported(compose([old], [], {}))["accounts.md"]
        assert "changes_vs_candidates" in [entry.name for entry in run_figures(find_setups([old]))]
        limits = Thresholds(time=10, memory=10, operations=2, accuracy=0.5)
        last = judge_runs(old, new, limits).findings[-1]
        assert (last.quantity, last.verdict) == ("changed_answers", "regression")
    finally:
        metrics.METRICS.remove(metric)


def test_a_forecast_with_gaps_as_a_table_and_as_csv(tmp_path):
    frame = forecast_frame({make_point(): None, make_point(mentions=20): 3 * 2**20})
    lines = [" ".join(line.split()) for line in forecast_table(frame, 2**21).splitlines()]
    assert lines[1:3] == ["dca tuned cpu 5 own unknown", "dca tuned cpu 5 20 3.0 over the limit"]
    write_frame(frame, tmp_path / "forecast.csv")
    assert (tmp_path / "forecast.csv").read_text() == frame.to_csv(index=False)
