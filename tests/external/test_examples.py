"""The example programs, through the commands that users run."""

import os
import runpy
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dcabench import evaluate_checkpoint
from dcabench.evaluate import main as evaluate
from dcabench.linking.data.text import Candidate, Mention, TextDocument
from dcabench.store import load_run
from dcabench.sweep import main as sweep
from dcabench_baselines.external import Command
from made_up_data import write_lines

SPACY = Path(__file__).parents[2] / "examples" / "spacy_linker"


@pytest.mark.parametrize("method", ["command", "http", "nif"])
@pytest.mark.slow
def test_a_sweep_scores_the_example(method, workload, python, port, tmp_path, new_processes):
    settings = [f"run={python('examples/command_program.py')}"]
    if method == "nif":
        pytest.importorskip("rdflib")
    if method != "command":
        url = f"http://ann:hunter2@127.0.0.1:{port}/"
        run = python(f"examples/{method}_service.py", port)
        settings = [f"run={run}", f"url={url}", "headers=X-Team: hunter2"]
    flags = ["--workload", f"jsonl:{workload}", "--candidates", "2", "--quick", "--device", "cpu"]
    out = tmp_path / "run"
    settings.append("title=My linker")
    assert sweep([*flags, "--methods", method, "--set", *settings, "--out", str(out)]) == 0
    (record,) = load_run(out).records
    assert (record.status, record.accuracy, record.traits.title) == ("ok", 0.5, "My linker")
    assert {"adapter", "linker"} <= set(record.stage_shares)
    assert not new_processes()
    stored = "".join(file.read_text() for file in out.rglob("*.json"))
    assert "hunter2" not in stored
    assert str(SPACY.parent) not in stored


@pytest.mark.parametrize("method", ["command", "http", "nif"])
@pytest.mark.parametrize(("start", "metric"), [("spans", "accuracy"), ("raw", "f1")])
def test_the_examples_start_earlier(method, start, metric, workload, python, port):
    settings = {"run": python("examples/command_program.py")}
    if method != "command":
        pytest.importorskip("rdflib")
        run = python(f"examples/{method}_service.py", port)
        settings = {"run": run, "url": f"http://127.0.0.1:{port}/"}
    options = {"method": method, "workload": f"jsonl:{workload}", "input": start}
    assert evaluate_checkpoint(**options, settings=settings)[metric] == 0.5


def test_a_detector_can_stand_before_a_program(workload, python):
    settings = {"run": python("tests/external/scripted_program.py"), "annotates": False}
    options = {"method": "command", "workload": f"jsonl:{workload}", "input": "raw"}
    assert evaluate_checkpoint(**options, settings=settings)["mention_f1"] == 1


@pytest.mark.parametrize(("act", "cause"), [("crash", "on fire"), ("banner", "logs on stderr")])
def test_evaluate_reports_a_failure_in_one_line(workload, python, capsys, act, cause):
    run = python("tests/external/scripted_program.py", act)
    flags = ["--method", "command", "--workload", f"jsonl:{workload}", "--set", f"run={run}"]
    assert evaluate(flags) != 0
    *_, line = capsys.readouterr().err.splitlines()  # after the progress of the first load
    assert line.startswith("dcabench evaluate: ")
    assert cause in line


def add_vectors(workload):
    write_lines(workload / "words.txt", ["Arno"])
    np.save(workload / "words.npy", np.ones((1, 8), np.float32))
    np.save(workload / "entities.npy", np.eye(2, 8, dtype=np.float32))


def test_spacys_knowledge_base_is_the_workloads(workload):
    add_vectors(workload)
    knowledge = runpy.run_path(SPACY / "knowledge.py")["Knowledge"](workload)
    (found,) = knowledge.look_up("The Arno", [(4, 8)])
    assert {id_ for id_, _ in found} == {"Arno", "Arno_(singer)"}
    vectors = knowledge.vectors(["Arno_(singer)", "Arno", "Unknown"])
    assert vectors[:2].tolist() == np.eye(2, 8)[::-1].tolist()
    assert vectors[2].any()


@pytest.mark.slow
def test_spacy_learns_from_the_context(workload, load, tmp_path):
    if not (python := os.environ.get("DCABENCH_SPACY_PYTHON")):
        pytest.skip("DCABENCH_SPACY_PYTHON does not name the Python of an environment with spaCy")
    add_vectors(workload)
    train = [python, "-Em", "spacy", "train", SPACY / "config.cfg", "--code", SPACY / "workload.py"]
    train += ["--paths.workload", workload, "--output", tmp_path, "--corpora.dev.every", "1"]
    train += ["--training.max_steps", "40", "--training.eval_frequency", "20"]
    subprocess.run(train, check=True)
    run = shlex.join([python, str(SPACY / "link.py"), str(tmp_path / "model-best")])
    options = {"method": "command", "workload": f"jsonl:{workload}", "settings": {"run": run}}
    assert evaluate_checkpoint(**options)["accuracy"] == 1
    assert evaluate_checkpoint(**options, input="raw")["f1"] == 1

    # Inside a token, nested, unknown to the model, and without candidates.
    text, spans = "😀 The Arnoside  bank", [(6, 10, "Arno"), (6, 20, "New"), (16, 20, None)]
    mentions = tuple(
        Mention(start, end, text[start:end], (Candidate(id_, id_, 1.0),) if id_ else ())
        for start, end, id_ in spans
    )
    assert load(Command, run=run).link(TextDocument("odd", text, mentions)) == ["Arno", "New", None]
