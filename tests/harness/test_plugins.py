import json
import re
import sys
from pathlib import Path

import pytest

import made_up_linkers
from dcabench import sweep
from mapping_linkers import MAPPED_BYTES, WORKING_BYTES

PAGE = Path(__file__).parents[2] / "docs" / "plugins.md"
EXAMPLE = re.search(
    r"```python my_linker.py\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL
)[1]
SMALL = "--candidates 3 --documents 2 --processes 1 --quick --device cpu"
BROKEN = {
    "raises": ("raise KeyError('planted')", "KeyError: 'planted'"),
    "needs": ("import no_such_library", "no_such_library"),
    "exits": ("import sys; sys.exit(0)", "SystemExit"),
    "crashes": ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "stranger": ("class MyLinker: pass", "does not derive"),
    "mute": (
        EXAMPLE.replace("return Prediction", "Prediction").replace("my_linker", "mute"),
        "not NoneType",
    ),
    "unfinished": (EXAMPLE.replace("initial_weights", "weights"), "initial_weights"),
}


@pytest.mark.slow
def test_the_documented_example_joins_a_sweep_and_broken_plug_ins_fail_alone(sweeps):
    (sweeps.folder / "my_linker.py").write_text(EXAMPLE)
    made_up_linkers.install(sweeps.folder, "nearest", "my_linker:MyLinker")
    made_up_linkers.install(sweeps.folder, "gone", "no_such_package:MyLinker")
    for name, (source, _) in BROKEN.items():
        (sweeps.folder / f"{name}.py").write_text(source)
    methods = ",".join(
        ["my_linker:MyLinker", "Nearest", "gone", *(f"{n}:MyLinker" for n in BROKEN)]
    )
    done = sweeps.run(f"--methods {methods} {SMALL}")
    assert done.returncode == 1, done.stderr
    rows = sweeps.rows()
    assert rows.method[:2].tolist() == ["my_linker:MyLinker", "nearest"]
    assert rows.status.tolist() == ["ok", "ok"] + ["error"] * (1 + len(BROKEN))
    causes = ["no_such_package", *(cause for _, cause in BROKEN.values())]
    for detail, cause in zip(rows.detail[2:], causes, strict=True):
        assert cause in detail

    (sweeps.folder / "raises.py").write_text(EXAMPLE)
    sweeps.run(f"--methods raises:MyLinker {SMALL}")
    assert sweeps.rows().query("method == 'raises:MyLinker'").status.tolist() == ["ok"]


def test_a_module_in_the_current_folder_is_found(tmp_path, monkeypatch, capsys):
    (tmp_path / "near_here.py").write_text(EXAMPLE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [place for place in sys.path if place])
    assert sweep.main(["--methods", "near_here:MyLinker", "--dry-run", "--device", "cpu"]) == 0
    assert capsys.readouterr().out.count("unknown") == 7


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_such:MyLinker", "no module 'no_such'"),
        ("made_up_linkers:faulty", "has no 'faulty'"),
        ("./my_linker.py:MyLinker", "valid: module:Class"),
    ],
)
def test_a_wrong_name_is_a_usage_error(name, message, tmp_path, capfd):
    assert sweep.main(["--methods", name, "--out", str(tmp_path / "run")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's")
def test_mapped_pages_count_in_the_total_but_not_the_peak(tmp_path, monkeypatch, undrawn):
    (tmp_path / "table").write_bytes(b"x" * MAPPED_BYTES)
    monkeypatch.setenv("MAPPED_FILE", str(tmp_path / "table"))
    (data := tmp_path / "data").mkdir()
    (data / "entities.jsonl").write_text('{"id": "A", "title": "A"}')
    mention = {"start": 0, "end": 1, "candidates": [{"id": "A", "prior": 1}]}
    sizes = {"1": 1, "2": 3, "3": 2}
    lines = [
        {
            "id": name,
            "text": "A A A",
            "mentions": [mention | {"start": 2 * at, "end": 2 * at + 1} for at in range(size)],
        }
        for name, size in sizes.items()
    ]
    (data / "splits").mkdir()
    (data / "splits/test.jsonl").write_text("\n".join(map(json.dumps, lines)))
    flags = {"candidates": 1, "processes": 1, "quick": True, "out": tmp_path / "run"}
    run = sweep.run_sweep(methods="mapping_linkers:Mapping", workload=f"jsonl:{data}", **flags)
    memory = run.records[0].memory
    assert memory.host_peak_bytes == pytest.approx(WORKING_BYTES, rel=0.25)
    assert memory.total_bytes > MAPPED_BYTES + WORKING_BYTES
