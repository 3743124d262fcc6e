import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dcabench
from dcabench import plot, store, sweep
from dcabench.analysis.results import write_csv
from dcabench.store import load_run
from made_up_aida import write_made_up_aida

FIXTURES = Path(__file__).parents[1] / "fixtures"


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept") / "run"
    flags = shlex.split(
        "--candidates 2, 6 --documents 3 --quick --device cpu --price-per-hour 2 --long"
    )
    return folder, python("-m", "dcabench.sweep", *flags, "--out", folder)


@pytest.mark.slow
def test_a_sweep_measures_every_point(swept):
    folder, done = swept
    assert done.returncode == 0, done.stderr
    assert "vs reference" in done.stdout
    assert "cost/1M" in done.stdout
    assert "left" in done.stderr
    rows = pd.read_csv(folder / "results.csv")
    assert len(rows) == 2 * 3 * 2
    assert set(rows.status) == {"ok"}
    assert (rows.seconds_per_doc_low < rows.seconds_per_doc).all()
    assert (rows.seconds_per_doc < rows.seconds_per_doc_high).all()
    assert (rows[rows.backend == "reference"].peak_memory_bytes > 2**20).all()
    assert (rows.groupby(["method", "candidates"]).flops_per_doc.nunique() == 1).all()
    assert rows[["accuracy", "gpu_peak_bytes"]].isna().all(axis=None)
    assert rows.energy_source.notna().all()
    assert rows.matrix_flops_per_s.between(1e8, 1e12).all()
    achieved = rows.flops_per_doc / rows.seconds_per_doc
    assert rows.share_of_limit.tolist() == pytest.approx(list(achieved / rows.matrix_flops_per_s))
    for record in load_run(folder).records:
        assert len(record.stage_shares) > 2
        assert sum(record.stage_shares.values()) == pytest.approx(1)
    assert "report.html" in done.stderr
    assert (folder / "report.html").is_file()
    for name in ("time_vs_candidates", "memory_vs_candidates", "time_per_document"):
        assert (folder / "figures" / f"{name}.png").is_file()
        assert (folder / "figures" / f"{name}.pdf").is_file()
    assert python("-m", "pyperf", "stats", folder / "pyperf.json").returncode == 0


@pytest.mark.slow
def test_plot_redraws_a_stored_run_without_torch(swept, tmp_path):
    script = "import sys, dcabench; dcabench.plot_runs(sys.argv[1], out=sys.argv[2]);"
    done = python("-c", script + "sys.exit('torch' in sys.modules)", swept[0], tmp_path)
    assert done.returncode == 0, done.stderr
    name = "time_vs_candidates.png"
    assert (tmp_path / name).read_bytes() == (swept[0] / "figures" / name).read_bytes()


@pytest.mark.slow
def test_a_synthetic_parameter_is_not_hidden_like_a_path(tmp_path, undrawn):
    workload, sizes = "synthetic:repeats=0.2", {"candidates": 3, "documents": 1, "processes": 1}
    dcabench.run_sweep(
        methods="prior", backends="tuned", workload=workload, quick=True, out=tmp_path, **sizes
    )
    manifest = load_run(tmp_path).manifest
    assert workload in shlex.split(manifest.command)
    assert manifest.workload_hash == "recipe-1-repeats-0.2"


@pytest.mark.slow
def test_real_data_from_python_leaves_no_path_or_host_in_the_run(tmp_path):
    data = write_made_up_aida(tmp_path / "secret-place")
    rows = dcabench.run_sweep(
        methods=["dca"],
        backends="tuned",
        settings={"hops": [0, 2]},
        candidates=3,
        batch_size=4,
        workload=f"aida:{data}",
        quick=True,
        data_name="aida=Made-up news",
        out=tmp_path / "run",
    )
    assert "Made-up news" in (tmp_path / "run/report.html").read_text()
    assert set(rows.workload) == {"aida"}
    assert rows.variant.tolist() == ["hops=0", "hops=2"]
    assert set(rows.status) == {"ok"}
    assert rows.mean_candidates.between(1, 3).all()
    run = load_run(tmp_path / "run")
    assert [call.documents for call in run.records[0].calls] == [4, 2]
    assert "--workload aida:PATH" in run.manifest.command
    for file in [*(tmp_path / "run").rglob("*.json"), tmp_path / "run" / "results.csv"]:
        assert "secret-place" not in file.read_text()
        assert sys.prefix not in file.read_text()
        assert f'"{socket.gethostname()}"' not in file.read_text()


@pytest.mark.parametrize(
    ("flags", "valid"),
    [
        ("--candidates 5-35", "5..35"),
        ("--mentions 1..1000000000", "1 to 100,000"),
        ("--candidates 1..200:1 --mentions 1..200:1", "up to 10,000"),
        ("--methods dac", "deep-ed, http, local"),
        ("--backends fast", "reference, tuned"),
        ("--device gpu", "auto, cpu, cuda"),
        ("--device cuda:99", "valid: auto, cpu"),
        ("--workload aida", "aida:PATH"),
        ("--workload synthetic:repeats=2", "a share from 0 to 1"),
        ("--workload aida:/no/such/place", "/no/such/place"),
        ("--data-name jsonl=AIDA", "synthetic"),
        ("--split validation", "train, dev, test"),
        ("--set hop=1", "hops, attention"),
        ("--set hops=3", "0, 1, 2"),
        ("--set damping=0", "> 0"),
        ("--set hops", "KEY=VALUE"),
        ("--threads 0", "1 to"),
        ("--threads many", "1 to 1,024"),
        ("--seed 1 --seed 2", "given twice"),
        ("--task parsing", "linking"),
        ("--candidates 10001", "1 to 10,000"),
        ("--candidates 1..100:1 --mentions 1..30:1", "up to 10,000"),
        ("--memory-limit 8", "512MiB"),
        ("--margin 0.02", "0.1% to 100%"),
        ("--max-time soon", "5min"),
        ("--price-per-hour 0", "above 0"),
        ("--executor ray", "local, slurm"),
        ("--checkpoint /no/such/place", "not a checkpoint"),
        ("--phase test", "infer, train"),
        ("--phase train --backends tuned", "there: reference"),
        ("--phase train --methods prior", "nothing to learn"),
        ("--phase train --set epochs=2", "loss"),
        ("--set loss=margin", "hops"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(flags, valid, tmp_path, capfd):
    assert sweep.main([*shlex.split(flags), "--out", str(tmp_path / "run")]) == 2
    out, err = capfd.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert valid in err
    assert not (tmp_path / "run").exists()


def test_a_dry_run_lists_the_points_and_writes_nothing(tmp_path, capsys):
    flags = "--methods ment-norm --backends reference --mentions 10,1000 --candidates 35 --dry-run"
    words = [*flags.split(), "--memory-limit", "1", "GiB", "--device", "cpu"]
    assert sweep.main([*words, "--out", str(tmp_path / "run")]) == 0
    _, small, large, *_ = capsys.readouterr().out.splitlines()
    assert 0.49 < float(small.split()[-1]) < 100  # the pair table alone is 350² × 4 bytes
    assert large.endswith("over the limit")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["notes.txt"], "new or empty folder"),
        ([".lock"], "new or empty folder"),
        (["run.json", ".run.json.1.tmp", "points/.a.json.1.tmp", ".slurm/log"], "damaged"),
    ],
)
def test_a_used_folder_is_left_alone(tmp_path, capsys, names, message):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    assert sweep.main(["--out", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    found = {path.relative_to(tmp_path).as_posix(): path.read_text() for path in files}
    assert found == dict.fromkeys(names, "mine")


def test_only_a_run_s_own_drafts_are_cleared_away(tmp_path):
    folder = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run")
    ours, theirs = [".run.json.7.tmp", "points/.a.json.7.tmp"], [".notes.7.tmp", "points/.a.tmp"]
    for name in (*ours, *theirs):
        (folder / name).write_text("")
    with store.claim(folder):
        assert [name for name in (*ours, *theirs) if (folder / name).exists()] == theirs


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "dcabench.sweep", "--help")
    assert "--candidates" in done.stdout
    assert not any(name in done.stderr for name in ("torch", "numba", "pandas", "matplotlib"))


@pytest.mark.parametrize("name", ["run-format-1", "run-format-1-sets", "run-format-2"])
def test_a_stored_run_keeps_every_number_and_notice(name, tmp_path):
    write_csv(load_run(FIXTURES / name), tmp_path / "results.csv")
    rows, stored = (pd.read_csv(folder / "results.csv") for folder in (tmp_path, FIXTURES / name))
    pd.testing.assert_frame_equal(rows[stored.columns], stored, rtol=1e-9)


@pytest.mark.parametrize(
    ("content", "message"), [('{"format_version": 99}', "newer"), ('{"format', "damaged")]
)
def test_an_unreadable_run_gets_one_line(tmp_path, capsys, content, message):
    folder = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run")
    (folder / "run.json").write_text(content)
    assert plot.main([str(folder)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
