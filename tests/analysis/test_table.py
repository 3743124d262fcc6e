import csv
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.analysis.results import columns, results_frame, write_csv
from dcabench.core.records import Call, Memory
from made_up_runs import make_energy, make_failure, make_point, make_record, make_run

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
