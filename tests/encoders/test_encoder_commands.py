"""Training, checkpoints and refusals."""

import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dcabench import UsageError, evaluate_checkpoint, load_linker, run_sweep, train_method
from dcabench.analysis.results import results_frame
from dcabench.checkpoints import load_checkpoint
from dcabench.core.interfaces import Runtime
from dcabench.linking.nn.encoder.pretrained import REVISION, Pretrained
from dcabench.linking.nn.encoder.transformer import Variant, open_transformer
from dcabench.linking.settings import EncoderSettings
from dcabench.registry import load_method
from dcabench.training.session import TrainingFolder
from made_up_data import write_jsonl

ROOT = Path(__file__).parents[2]


def train(method, workload, out, **values):
    values = {"epochs": 4, "checks_per_epoch": 1} | values
    return train_method(method=method, workload=workload, out=out, settings=values, progress=False)


def losses(out):
    return [json.loads(line)["loss"] for line in (out / "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("method", ["bi-encoder", "dca", "deep-ed", "ment-norm"])
def test_training_learns_and_evaluate_repeats_its_score(method, bert, workload, tmp_path):
    dev = train(method, workload, tmp_path, encoder=bert, local_model="encoder")
    assert losses(tmp_path)[-1] < losses(tmp_path)[0]
    found = evaluate_checkpoint(
        checkpoint=tmp_path, workload=workload, split="dev", settings={"encoder": bert}
    )
    assert found["accuracy"] == dev["accuracy"]
    weights = load_checkpoint(tmp_path).weights
    assert weights["query_up"].any()
    stamp = Pretrained.find(EncoderSettings(encoder=bert)).stamp()
    assert (weights[REVISION] == stamp[REVISION]).all()


def test_the_cross_encoder_tunes_its_layers_and_resumes_exactly(
    bert, workload, data, tmp_path, monkeypatch
):
    values = {"encoder": bert, "epochs": 2, "layers": 1, "rate": 0.02}
    train("cross-encoder", workload, tmp_path / "whole", **values)
    assert losses(tmp_path / "whole")[1] < losses(tmp_path / "whole")[0]
    save = TrainingFolder.save

    def interrupted(self, state):
        save(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(TrainingFolder, "save", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train("cross-encoder", workload, tmp_path / "parts", **values)
    train("cross-encoder", workload, tmp_path / "parts", **values)
    assert losses(tmp_path / "parts") == losses(tmp_path / "whole")
    whole = load_checkpoint(tmp_path / "whole")
    assert whole.digest == load_checkpoint(tmp_path / "parts").digest
    method = load_method("cross-encoder")
    first = method.build(data, method.settings(encoder=bert, layers=1), 0).weights
    name = "layers.encoder.layer.0.intermediate.dense.weight"
    assert not np.array_equal(first[name], whole.weights[name])


def test_a_checkpoint_takes_new_entities_without_vectors_but_no_other_encoder(
    bert, workload, tmp_path
):
    given = {"checkpoint": tmp_path / "out", "settings": {"encoder": bert}}
    train("bi-encoder", workload, tmp_path / "out", encoder=bert, epochs=1)
    before = evaluate_checkpoint(workload=workload, **given)["accuracy"]
    other = write_jsonl(tmp_path / "extended")
    for name in ("words.txt", "words.npy", "entities.npy"):
        (other / name).unlink()
    entities = other / "entities.jsonl"
    entities.write_bytes(b'{"title": "A newcomer"}\n' + entities.read_bytes())
    assert evaluate_checkpoint(workload=f"jsonl:{other}", **given)["accuracy"] == before

    changed = shutil.copytree(bert, tmp_path / "changed")
    with (changed / "config.json").open("a") as file:
        file.write("\n")
    with pytest.raises(UsageError, match="these weights are for revision"):
        evaluate_checkpoint(workload=workload, **given | {"settings": {"encoder": str(changed)}})


@pytest.mark.slow
def test_link_and_sweep(bert, workload, tmp_path, undrawn):
    train("local", workload, tmp_path / "model", encoder=bert, local_model="encoder", epochs=1)
    given = {"workload": workload, "settings": {"encoder": bert}}
    (row,) = load_linker(tmp_path / "model", **given)("the river [[Arno]] floods")
    assert row["entity"].startswith("Arno")
    given |= {"backends": "tuned", "candidates": 4, "quick": True, "processes": 1, "device": "cpu"}
    run = run_sweep(checkpoint=tmp_path / "model", out=tmp_path / "run", **given)
    (record,) = results_frame(run).to_dict("records")
    assert (record["status"], record["input"]) == ("ok", "text")
    assert float(record["accuracy"]) > 0
    assert "ONNX Runtime" in record["implementation"]


@pytest.mark.parametrize("lost", ["config.json", "model.safetensors", "tokenizer*"])
def test_an_incomplete_model_gets_one_line(lost, bert, workload, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(UsageError, match="encoder") as caught:
        train("bi-encoder", workload, tmp_path / "out", encoder=str(folder))
    assert "\n" not in str(caught.value)


def test_a_models_own_code_never_runs(bert, workload, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(UsageError, match="cannot load encoder"):
        train("bi-encoder", workload, tmp_path / "out", encoder=str(folder))
    assert not (tmp_path / "ran").exists()


def test_refusals(bert, workload, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="no encoder folder 'absent'"):
        train("bi-encoder", workload, tmp_path, encoder=str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="needs local_model=encoder"):
        train("dca", workload, tmp_path, precision="int8")
    with pytest.raises(UsageError, match="context is too long"):
        train("cross-encoder", workload, tmp_path, encoder=bert, context_pieces=100)
    variant = Variant(Pretrained.find(EncoderSettings(encoder=bert)), "int8")
    with pytest.raises(UsageError, match="for the CPU"):
        open_transformer(variant, Runtime(backend="tuned", device="cuda"))
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda x: None if x == "onnx" else find(x))
    with pytest.raises(UsageError, match=r"pip install 'dcabench\[encoders\]'"):
        train("bi-encoder", workload, tmp_path, encoder=bert)


def test_the_method_classes_import_no_runtime():
    code = (
        "import sys, dcabench.dca, dcabench_baselines.encoders as found;"
        "found.BiEncoder.settings(), found.CrossEncoder.settings();"
        "assert not {'torch', 'transformers', 'onnxruntime', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("method", ["trainable:Perceptron", "trainable_vectors:ContextSum"])
def test_the_trainable_examples_learn(method, workload, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    method = f"examples.{method}"
    dev = train(method, workload, tmp_path)
    assert losses(tmp_path)[-1] < losses(tmp_path)[0]
    found = evaluate_checkpoint(checkpoint=tmp_path, method=method, workload=workload, split="dev")
    assert found["accuracy"] == dev["accuracy"]
