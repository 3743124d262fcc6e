"""`bench/gpu.sh`: its order, resuming from its archive, its verdict and its bundle."""

import math
import tarfile
import time
import zipfile
from pathlib import Path

import gpu_run
import gpu_targets
import gpu_wheels
import pandas as pd
import pytest


@pytest.fixture
def call(tmp_path, tmp_path_factory):
    """One call on a fresh machine, which has only the archive."""

    def run(steps, deadline=math.inf):
        results = gpu_run.Results(tmp_path / "results.tar.gz", tmp_path_factory.mktemp("work"))
        gpu_run.run_steps(steps, results, min(deadline, time.monotonic() + 600))
        return results

    return run


def noting(name, code=0, **more):
    """A step that adds its name and Triton's switch to a file among the results."""
    script = (
        f"import os; print({name!r}, os.environ.get('DCABENCH_TRITON'), "
        f"file=open('{{work}}/order.txt', 'a')); open('{{work}}/figure.png', 'w'); exit({code})"
    )
    return gpu_run.Step(name, ["-c", script], **more)


def test_the_meters_come_first_and_then_the_three_linkers_curves():
    steps = gpu_run.plan(2, rehearsal=False)
    assert "tests/meters/test_real_gpu.py" in steps[0].arguments
    flags = [dict(zip(step.arguments, step.arguments[1:], strict=False)) for step in steps[1:4]]
    assert {one["--methods"] for one in flags} == {"dca,deep-ed,ment-norm"}
    assert len({one["--out"] for one in flags}) == 1
    assert {"5", "20", "35"} <= {size for one in flags for size in one["--candidates"].split(",")}
    assert len({step.name for step in steps}) == len(steps)


def test_later_calls_go_on_from_the_one_archive(call, monkeypatch, tmp_path):
    monkeypatch.delenv("DCABENCH_TRITON", raising=False)
    steps = [noting("a", code=1), noting("b"), noting("c", triton=False)]
    monkeypatch.setattr(gpu_run, "_LEAST_S", math.inf)  # so a call has time for one step
    assert call(steps).outcomes == {"a": "FAILED"}
    assert call(steps).outcomes == {"a": "FAILED", "b": "done"}
    monkeypatch.setattr(gpu_run, "_LEAST_S", 0)
    results = call(steps)
    # The failure left Triton on for the others, and was tried again last.
    order = (results.work / "order.txt").read_text().splitlines()
    assert order == ["a None", "b None", "c 0", "a None"]
    assert not gpu_run.summarise(steps, results, rehearsal=False)
    assert gpu_run.summarise(steps[1:], results, rehearsal=False)
    assert [path.name for path in tmp_path.iterdir()] == ["results.tar.gz"]
    with tarfile.open(results.archive) as archive:
        assert "order.txt" in archive.getnames()
        assert "figure.png" not in archive.getnames()


def test_a_step_that_outlasts_a_whole_call_is_stopped_and_gives_way(call):
    steps = [gpu_run.Step("long", ["-c", "import time; time.sleep(600)"]), noting("b")]
    assert call(steps, deadline=0).outcomes == {"long": "FAILED"}


def test_an_archive_of_something_else_is_left_alone(monkeypatch, tmp_path, capsys):
    (archive := tmp_path / "rehearsal-results.tar.gz").write_text("mine")
    monkeypatch.setattr("sys.argv", ["gpu.sh", "--rehearse", "--out", str(tmp_path)])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit):
        gpu_run.main()
    assert "cannot resume from" in capsys.readouterr().err
    assert archive.read_text() == "mine"


@pytest.mark.parametrize(("joules", "met"), [(0.05, True), (0.5, False), (None, False)])
def test_a_target_is_met_only_if_it_was_measured(tmp_path, joules, met):
    shared = {"variant": "", "device": "cuda:0", "candidates": 35, "mentions": None}
    shared |= {"batch_size": 231, "status": "ok", "mean_mentions": 19, "implementation": "triton"}
    rows = [
        shared
        | {"method": method, "backend": backend, "energy_source": "nvml-counter"}
        | {"seconds_per_doc": seconds, "joules_per_doc": energy}
        for method in gpu_targets.METHODS
        for backend, seconds, energy in [("reference", 1, 1), ("tuned", 0.01, joules)]
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "results.csv")
    assert gpu_targets.judge(gpu_targets.read_rows([tmp_path]))[1] == met


def test_the_bundle_follows_the_project_but_not_the_usual_packages(monkeypatch, tmp_path):
    needs = {
        "labels": [
            "matplotlib",
            "Small_One>=1",
            "tests; extra == 'dev'",
            "old; python_version<'3.12'",
        ],
        "matplotlib": ["pillow"],
    }

    def download(_, *arguments):
        folder = Path(arguments[arguments.index("--dest") + 1])
        last_option = max(at for at, one in enumerate(arguments) if one.startswith("--"))
        for name in (one.partition(">")[0] for one in arguments[last_option + 1 :]):
            lines = [f"Name: {name}", *(f"Requires-Dist: {one}" for one in needs.get(name, []))]
            with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{name}-1.dist-info/METADATA", "\n".join(lines))

    def bundle(*also):
        gpu_wheels.fetch("3.12", "x86_64", list(also))
        return {path.name.partition("-")[0] for path in gpu_wheels.WHEELS.iterdir()}

    project = 'project.dependencies = ["labels>=1", "torch"]\nbuild-system.requires = ["builder"]'
    (tmp_path / "pyproject.toml").write_text(project)
    for name, value in {"ROOT": tmp_path, "WHEELS": tmp_path / "w", "_pip": download}.items():
        monkeypatch.setattr(gpu_wheels, name, value)
    monkeypatch.setattr(gpu_wheels, "_FOR_TESTS", [])
    assert bundle("matplotlib") == {"labels", "Small_One", "builder", "matplotlib", "pillow"}
    assert bundle() == {"labels", "Small_One", "builder"}
    monkeypatch.setattr(gpu_wheels, "MOST_BYTES", 100)
    with pytest.raises(SystemExit):
        bundle()
