"""The real suite in a real process, on plug-ins that need no kernels compiled."""

import json

import pytest
from gating.suite import Outcome, Result, run_suite

import gate

RESULT = Result(yardstick="vector", time_ratio=1, peak_bytes=1000, operations=10)


@pytest.mark.slow
def test_plug_ins_join_a_broken_one_fails_alone_and_a_plant_is_real(tmp_path, monkeypatch):
    info = tmp_path / "plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n")
    entries = ["plain = known_costs:Allocate", "fat = known_costs:Allocate", "broken = absent:X"]
    (info / "entry_points.txt").write_text("\n".join(["[dcabench.methods]", *entries]))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    flags = ["-p", "gating.plants", "--plant=memory:fat-reference", "--rounds=1"]
    outcome = run_suite(gate.ROOT, ["plain-reference", "fat-reference", "broken"], flags)
    peaks = {name: result.peak_bytes / 2**20 for name, result in outcome.results.items()}
    assert peaks == pytest.approx({"plain-reference": 1, "fat-reference": 1.25}, rel=0.01)
    assert "does not load" in outcome.errors


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """The command in an empty project, with the suite's outcome to be set by the test."""
    monkeypatch.setattr(gate, "ROOT", tmp_path)
    return lambda *outcome: monkeypatch.setattr(gate, "run_suite", lambda *_: Outcome(*outcome))


def test_the_command_records_and_then_judges(suite, tmp_path, capsys):
    suite({"a": RESULT})
    assert gate.main([]) == 2
    assert "--record" in capsys.readouterr().err
    assert gate.main(["--record"]) == 0
    assert gate.main([]) == 0
    assert gate.main(["--plant", "time:b"]) == 2
    suite({"b": RESULT})
    assert gate.main(["--json", str(tmp_path / "out.json")]) == 1
    assert "MISSING OR FAILED" in capsys.readouterr().out
    assert json.loads((tmp_path / "out.json").read_text())["passed"] is False


def test_a_failed_benchmark_fails_the_gate_and_is_never_recorded(suite, tmp_path):
    suite({"a": RESULT})
    gate.main(["--record"])
    recorded = (tmp_path / "bench/baseline.json").read_bytes()
    suite({"a": RESULT}, "a new method raised")
    assert gate.main([]) == 1
    assert gate.main(["--record"]) == 1
    assert (tmp_path / "bench/baseline.json").read_bytes() == recorded
