"""Sweeps of checkpoints, and of training."""

from dataclasses import asdict, replace
from pathlib import Path

import pytest

from dcabench import UsageError, sweep
from dcabench.checkpoints import Origin, load_checkpoint, save_checkpoint
from dcabench.core.interfaces import Runtime, Selection
from dcabench.core.settings import stored_settings
from dcabench.linking.data.workloads.synthetic import open_synthetic
from dcabench.measure.options import PointOptions
from dcabench.measure.plan.series import plan_series
from dcabench.registry import load_method
from dcabench.store import load_run
from flattering_linkers import Habit
from judging import scored

SMALL = "--candidates 4 --documents 4 --processes 1 --quick --device cpu"


@pytest.fixture(scope="module")
def data():
    return open_synthetic().load(Selection(candidates=4, documents=4))


def checkpoint(folder, data, sign=1, **changes):
    """DCA with one hop. With `sign` -1 it prefers the worst candidate."""
    method = load_method("dca")
    model = method.build(data, method.settings(hops=1), 5)
    origin = Origin(
        task="linking",
        method="dca",
        settings=asdict(model.settings),
        training={},
        workload="synthetic",
        workload_hash="0",
        fingerprint=method.fingerprint(data),
        candidates=4,
        seed=5,
    )
    weights = model.weights | {"mlp_w2": sign * model.weights["mlp_w2"]}
    save_checkpoint(folder, replace(origin, **changes), weights)
    return folder


@pytest.mark.slow
def test_checkpoints_give_weights_settings_and_accuracy(sweeps, data):
    folders = [
        checkpoint(sweeps.folder / "good", data),
        checkpoint(sweeps.folder / "bad", data, -1),
    ]
    flags = " ".join(f"--checkpoint {folder}" for folder in folders)
    done = sweeps.run(
        f"{flags} --methods dca,prior,local --backends reference --set attention=soft {SMALL}"
    )
    assert done.returncode == 0, done.stderr
    rows, method = sweeps.rows(), load_method("dca")
    assert rows.variant.tolist() == ["good attention=soft", "bad attention=soft", "", ""]
    for row, record, folder in zip(
        rows.itertuples(), load_run(sweeps.out).records, folders, strict=False
    ):
        trained = load_checkpoint(folder)
        model = trained.model(method, data, trained.settings(method, {"attention": "soft"}))
        scores = scored(method, model, data, Runtime(backend="reference"))
        assert row.accuracy_low <= row.accuracy == scores["accuracy"] <= row.accuracy_high
        assert row.checkpoint == trained.digest
        assert (record.settings["hops"], record.settings["attention"]) == (1, "soft")
        assert record.changed_settings == ["hops", "attention"]
    assert rows.accuracy[0] > rows.accuracy[1]
    assert rows.accuracy.notna().tolist() == [True, True, True, False]  # `local` is untrained
    assert "accuracy" in done.stdout
    stored = b"".join([*sweeps.records().values(), (sweeps.out / "run.json").read_bytes()])
    assert str(sweeps.folder).encode() not in stored


def test_a_checkpoint_chooses_the_method(tmp_path, data):
    folder = checkpoint(tmp_path, data)
    points = sweep.run_sweep(checkpoint=folder, candidates=4, device="cpu", dry_run=True)
    assert points[["method", "variant"]].to_numpy().tolist() == [["dca", ""]] * 2


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"fingerprint": [1.0]}, "", "trained on other vectors"),
        ({}, "--methods local", "is of dca"),
        ({"method": "os:getcwd"}, "", "name that method too"),
    ],
)
def test_an_unfit_checkpoint_is_refused(tmp_path, data, changes, flags, message, capfd):
    folder = checkpoint(tmp_path / "model", data, **changes)
    words = f"--checkpoint {folder} {flags} {SMALL} --out {tmp_path}/run".split()
    assert sweep.main(words) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_a_dry_run_refuses_an_unfit_checkpoint_too(tmp_path, data):
    with pytest.raises(UsageError, match="other vectors"):
        sweep.run_sweep(checkpoint=checkpoint(tmp_path, data, fingerprint=[1.0]), dry_run=True)


@pytest.mark.parametrize("given", [{"documents": "two"}, {"threads": 1.5}, {"candidates": 2.5}])
def test_arguments_of_the_wrong_type_are_usage_errors(given):
    with pytest.raises(UsageError, match="valid"):
        sweep.run_sweep(**given)


@pytest.mark.slow
def test_the_train_phase_times_updates(sweeps):
    done = sweeps.run(f"--phase train --methods dca --set loss=margin,reinforce {SMALL}")
    assert done.returncode == 0, done.stderr
    rows = sweeps.rows()
    assert rows.variant.tolist() == ["loss=margin", "loss=reinforce"]
    assert set(zip(rows.phase, rows.backend, strict=True)) == {("train", "reference")}
    assert rows[["seconds_per_doc", "peak_memory_bytes"]].gt(0).all(axis=None)
    assert rows[["accuracy", "flops_per_doc", "share_of_limit"]].isna().all(axis=None)
    assert load_run(sweeps.out).records[1].settings["loss"] == "reinforce"
    assert "training" in done.stdout


def test_a_private_setting_is_given_again_to_its_own_checkpoint(tmp_path):
    name, folders = "flattering_linkers:Arrays", {"one": "/secret/a", "two": "/secret/b"}
    for label, folder in (folders | {"plain": "Models"}).items():
        origin = Origin(
            task="linking",
            method=name,
            settings=stored_settings(Habit(folder=Path(folder), hidden=(3, 2))),
            training={},
            workload="synthetic",
            workload_hash="0",
            fingerprint=[],
            candidates=4,
            seed=0,
        )
        save_checkpoint(tmp_path / label, origin, {})
        assert b"secret" not in (tmp_path / label / "model.safetensors").read_bytes()
    stored = [load_checkpoint(tmp_path / label) for label in (*folders, "plain")]
    options = PointOptions(
        task="linking", methods=name, device="cpu", settings={"folder": "/secret/b,/secret/a"}
    )
    series, _ = plan_series(options, stored, {})
    assert [(one.variant, one.settings) for one in series] == [
        (label, Habit(folder=Path(folder), hidden=(3, 2)))
        for label, folder in (folders | {"plain": "Models"}).items()
    ]
    with pytest.raises(UsageError, match="give it again, with --set folder="):
        plan_series(replace(options, settings={}), stored, {})
