import subprocess
import sys
from dataclasses import replace

import pyperf
import pytest

from dcabench.analysis.pyperf_export import export_pyperf
from made_up_runs import MACHINE, make_failure, make_point, make_record, make_run, make_sweep

NAME = "linking/synthetic/dca/tuned/cpu/t1/b1/c5/mown"


def run_pyperf(*arguments):
    command = [sys.executable, "-m", "pyperf", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_pyperf_reads_and_compares_the_files(tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    others = make_sweep(candidates=[8], variants=["", "hops=1"]).records
    lone = make_record(make_point(method="prior"), [0.001])
    export_pyperf(make_run([make_record(seconds=(0.0198, 0.02, 0.0202)), lone, *others]), old)
    export_pyperf(make_run([lone, make_record()]), new)
    assert NAME in run_pyperf("stats", old)
    assert "2.00x faster" in run_pyperf("compare_to", old, new)


def test_one_pyperf_run_per_process_with_the_metadata_that_pyperf_takes(tmp_path):
    awkward = {"none": None, "empty": " ", "lines": "a\nb", "name": "x", "uptime": "long"}
    records = [make_record(seconds=[(1, 2), (3,)]), make_failure(make_point(candidates=9))]
    run = make_run(records, machine=replace(MACHINE, metadata=awkward))
    export_pyperf(run, tmp_path / "pyperf.json")
    (benchmark,) = pyperf.BenchmarkSuite.load(str(tmp_path / "pyperf.json"))
    assert [worker.values for worker in benchmark.get_runs()] == [(1, 2), (3,)]
    metadata = benchmark.get_metadata()
    assert (metadata["name"], metadata["lines"]) == (NAME, "a b")
    assert (metadata["cpu_model_name"], metadata["torch_version"]) == (MACHINE.cpu, "2.13.0")
    assert "hostname" not in metadata
    assert benchmark.get_total_duration() == pytest.approx(6 * 2 * 2)  # loops and documents


def test_no_ok_point_writes_nothing(tmp_path):
    export_pyperf(make_run([make_failure(make_point())]), tmp_path / "pyperf.json")
    assert list(tmp_path.iterdir()) == []
