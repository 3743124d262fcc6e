import json
import shutil
from dataclasses import asdict, astuple
from pathlib import Path

import filelock
import numpy as np
import pytest
import safetensors.numpy

from dcabench import UsageError, evaluate, evaluate_checkpoint, run_ablations, train, train_method
from dcabench.checkpoints import MODEL_FILE, load_checkpoint
from dcabench.core.interfaces import Tally
from dcabench.core.scoring import accuracy_of, bootstrap
from dcabench.core.studies import load_study
from dcabench.linking.nn.learner import LinkerLearner
from dcabench.linking.paper import EXPERIMENTS, dca_experiment
from dcabench.linking.task import Linking
from dcabench.training.ablations import matching
from made_up_aida import write_made_up_aida

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = {"documents": 6, "candidates": 3, "progress": False}
QUICK = {"epochs": 2, "checks_per_epoch": 2, "hops": 1}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "dca"
    train_method(method="dca", out=out, settings=QUICK, **SMALL)
    return out


def interrupt_after(monkeypatch, steps):
    step, taken = LinkerLearner.step, []

    def counted(*arguments):
        if len(taken) == steps:
            raise KeyboardInterrupt
        taken.append(None)
        return step(*arguments)

    monkeypatch.setattr(LinkerLearner, "step", counted)
    return taken


@pytest.mark.parametrize("loss", ["cross-entropy", "reinforce"])
def test_a_resumed_training_equals_an_undisturbed_one(loss, tmp_path, monkeypatch):
    flags = {"method": "dca", "settings": QUICK | {"loss": loss, "dropout": 0.2}, **SMALL}
    train_method(out=tmp_path / "whole", **flags)
    with monkeypatch.context() as patch:
        interrupt_after(patch, 8)
        with pytest.raises(KeyboardInterrupt):
            train_method(out=tmp_path / "cut", **flags)
    with pytest.raises(UsageError, match="not a checkpoint"):
        load_checkpoint(tmp_path / "cut")
    with pytest.raises(UsageError, match="seed was 0, now 1"):
        train_method(out=tmp_path / "cut", seed=1, **flags)
    taken = interrupt_after(monkeypatch, 99)
    train_method(out=tmp_path / "cut", **flags)
    assert len(taken) == 6  # of 12, from the check after the 6th
    for name in (MODEL_FILE, "log.jsonl"):
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_the_checkpoint_is_the_best_on_the_development_split(trained):
    log = [json.loads(line) for line in (trained / "log.jsonl").read_text().splitlines()]
    best = max(check["metrics"]["accuracy"] for check in log)
    assert evaluate_checkpoint(checkpoint=trained, split="dev")["accuracy"] == best


def test_both_backends_load_a_checkpoint(trained):
    one, other = (
        evaluate_checkpoint(checkpoint=trained, backend=b) for b in ("tuned", "reference")
    )
    assert one == other
    assert one["accuracy_low"] < one["accuracy"] < one["accuracy_high"]


def test_rl_starts_from_the_weights_and_settings_of_sl(trained, tmp_path):
    values = {"loss": "reinforce", "epochs": 1, "rate": 1e-9}
    train_method(method="dca", out=tmp_path, init=trained, settings=values, seed=5, **SMALL)
    before, after = load_checkpoint(trained), load_checkpoint(tmp_path)
    assert (after.origin.initial_weights, after.origin.settings["hops"]) == (before.digest, 1)
    np.testing.assert_allclose(after.weights["mlp_w1"], before.weights["mlp_w1"], atol=1e-6)


def test_evaluate_prints_json_and_writes_predictions(trained, tmp_path, capsys):
    file = tmp_path / "answers.jsonl"
    assert evaluate.main(["--checkpoint", str(trained), "--json", "--predictions", str(file)]) == 0
    result = json.loads(capsys.readouterr().out)
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    assert result["accuracy"] == sum(row["correct"] for row in rows) / len(rows)
    assert result["micro_f1"] == result["accuracy"]  # every mention has candidates


def test_other_vectors_are_refused(trained, tmp_path):
    with pytest.raises(UsageError, match="trained on other vectors"):
        evaluate_checkpoint(checkpoint=trained, workload=f"aida:{write_made_up_aida(tmp_path)}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method prior", "nothing to learn"),
        ("--method dca --set epoch=1", "unknown setting 'epoch'; valid:"),
        ("--method dca --set rate=-1", "bad setting rate"),
        ("--method deep-ed --set loss=reinforce", "valid: cross-entropy, margin"),
        ("--method dca --preset fast", "valid: paper"),
        ("--method dca --task coref", "is for --task linking"),
        ("--method dca --init nowhere", "not a checkpoint"),
    ],
)
def test_a_mistake_gets_one_line(words, message, tmp_path, capsys):
    assert train.main([*words.split(), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_training_overwrites_nothing(trained, tmp_path):
    with pytest.raises(UsageError, match="hops was 1, now 2"):
        train_method(method="dca", out=trained, settings=QUICK | {"hops": 2}, **SMALL)
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(UsageError, match="another process"):
        train_method(method="dca", out=tmp_path, **SMALL)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UsageError, match="holds other files"):
        train_method(method="dca", out=tmp_path, **SMALL)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-10], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: content[:-4] + np.float32("nan").tobytes(), "finite"),
        (lambda content: content.replace(b'version\\":1', b'version\\":9'), "format 9 is newer"),
        (lambda content: content.replace(b'\\"dca\\"', b'\\"a:b\\"'), "not installed"),
        (lambda content: safetensors.numpy.save({"w": np.zeros(1)}), "not one that dcabench"),
    ],
)
def test_a_bad_checkpoint_is_named(trained, tmp_path, change, message):
    (tmp_path / MODEL_FILE).write_bytes(change((trained / MODEL_FILE).read_bytes()))
    with pytest.raises(UsageError, match=message):
        evaluate_checkpoint(checkpoint=tmp_path)


def test_settings_that_need_other_weights_are_refused(trained):
    with pytest.raises(UsageError, match="do not fit"):
        evaluate_checkpoint(checkpoint=trained, settings={"local_model": "cnn"})


def test_format_1_checkpoints_open(tmp_path):
    folder = FIXTURES / "checkpoint-format-1"
    stored = load_checkpoint(folder / "finished").origin.dev_metrics["accuracy"]
    found = evaluate_checkpoint(checkpoint=folder / "finished", split="dev")["accuracy"]
    assert found == pytest.approx(stored, abs=0.003)
    out = shutil.copytree(folder / "interrupted", tmp_path / "out")
    resumed = train_method(method="dca", out=out, settings=QUICK, **SMALL)["accuracy"]
    assert resumed == pytest.approx(stored, abs=0.01)


def test_format_1_studies_open():
    folder = FIXTURES / "study-format-1"
    stored = json.loads((folder / "study.json").read_text())["trials"]
    assert len(stored) == 20
    for trial, fields in zip(load_study(folder).trials, stored, strict=True):
        assert asdict(trial).items() >= fields.items()


@pytest.mark.slow
def test_a_study_resumes_extends_and_refuses_other_flags(tmp_path, monkeypatch):
    experiments = [EXPERIMENTS[0], dca_experiment("hops=0"), dca_experiment("", limits=(0,))]
    monkeypatch.setattr(Linking, "experiments", experiments)
    flags = {"out": tmp_path, "documents": 2, "epochs": 1, "candidates": "2,3", "progress": False}
    first = run_ablations(seeds=1, **flags)
    assert list(first["variant"][::2]) == ["", "hops=0", "hops=0", *["", "history_limit=0"] * 2]
    assert first["accuracy"].iloc[-1] < first["accuracy"].iloc[-3]
    assert set(first["gold_recall"]) == {1}
    assert "nothing about real text" in (tmp_path / "trials.csv").read_text()
    rl = load_checkpoint(tmp_path / "checkpoints/seed-0/dca-rl-hops-0").origin
    assert (rl.training["loss"], rl.settings["hops"]) == ("reinforce", 0)
    monkeypatch.setattr(Linking, "experiments", experiments[:2])
    second = run_ablations(seeds=2, processes=2, **flags)
    assert second[: len(first)].equals(first)
    assert list(second["seed"][len(first) :]) == [1] * 6
    assert [accuracy_of(one.by_document) for one in load_study(tmp_path).trials] == [
        *second.accuracy
    ]
    with pytest.raises(UsageError, match="holds another study"):
        run_ablations(seeds=2, **flags | {"epochs": 2})


def test_a_study_trains_only_the_named_models_and_those_that_they_start_from():
    kept = matching(EXPERIMENTS, ["local", "dca-sl-hops-*", "dca-rl"])
    assert [(one.name, one.then and one.then.name) for one in kept] == [
        ("local", None),
        ("dca-sl", "dca-rl"),
        ("dca-sl-hops-1", None),
        ("dca-sl-hops-0", None),
    ]
    assert matching(EXPERIMENTS, ["*"]) == list(EXPERIMENTS)
    with pytest.raises(UsageError, match=r"'dca' names no model; valid: prior, .*dca-rl-hops-1"):
        matching(EXPERIMENTS, ["local", "dca"])


def test_a_study_stores_the_parameters_of_a_synthetic_workload(tmp_path):
    workload = "synthetic:repeats=0.2"
    run_ablations(out=tmp_path, workload=workload, only="Prior", seeds=1, candidates=2)
    assert f"--workload {workload} " in load_study(tmp_path).command
    assert load_study(tmp_path).command.endswith("--only prior --seeds 1")


def test_the_bootstrap_resamples_whole_documents():
    def share(sums):
        return {"accuracy": sums[..., 0] / sums[..., 1]}

    counts = np.array([[100.0, 100], [0, 100]] * 50)  # errors come a document at a time
    value, low, high = astuple(bootstrap(Tally(counts, share))["accuracy"])
    assert (value, low, high) == pytest.approx((0.5, 0.4, 0.6), abs=0.015)
    assert bootstrap(Tally(counts * 0, share)) == {}
