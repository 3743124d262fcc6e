"""Stored work is resumed only with the same code and files, and nothing else is overwritten."""

import importlib
import os
import shutil
import sys
from dataclasses import make_dataclass

import pytest

from dcabench import (
    UsageError,
    evaluate_checkpoint,
    run_ablations,
    run_sweep,
    train_method,
    verify_methods,
)
from dcabench.checkpoints import MODEL_FILE
from dcabench.core import digests
from dcabench.core.cache import cache_root
from dcabench.core.digests import changed_digests, method_digests
from dcabench.linking.conformance.checks import BUNDLED
from dcabench.linking.paper import EXPERIMENTS
from dcabench.linking.task import Linking
from dcabench.registry import load_method
from misjudged_linkers import Fixed, FromFile, write_ten

FROM_FILE = "misjudged_linkers:FromFile"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.path_importer_cache, ".", raising=False)
    yield tmp_path
    sys.modules.pop("own_main", None)


@pytest.fixture(scope="module")
def ten(tmp_path_factory):
    return write_ten(tmp_path_factory.mktemp("ten"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    importlib.invalidate_caches()


def digests_for(**values):
    kind = make_dataclass("Settings", [(name, type(value)) for name, value in values.items()])
    return method_digests(Fixed(), kind(**values))


def plug_in(folder):
    main = "import numpy, misjudged_linkers\nclass Mine(misjudged_linkers.Fixed):\n"
    write(folder / "own_main.py", f"{main}    def unused(self):\n        import own_near")
    write(folder / "own_near.py", "import importlib\nimportlib.import_module('own_far')")
    write(folder / "own_far.py", "import own_main")
    return "own_main:Mine"


def test_a_change_in_any_own_module_is_noticed(here):
    method = load_method(plug_in(here))
    before, script = method_digests(method), digests_for(run="python own_main.py --fast")
    assert "the code of numpy" not in before
    write(here / "own_far.py", "")
    assert changed_digests(before, method_digests(method)) == ["the code of own_far"]
    assert changed_digests(script, digests_for(run="python own_main.py --fast"))


@pytest.mark.parametrize(
    ("values", "file", "named"),
    [
        ({"model": "private/a b.bin"}, "private/a b.bin", "file a b.bin"),
        ({"model": "private/bert"}, "private/bert/deep/log_priors.npy", "folder bert"),
        ({"model": "private/bert"}, "private/bert/entity_cache.npy", "file entity_cache.npy"),
        ({"save_dir": "private/bert"}, "private/bert/model.safetensors", "file model.safetensors"),
        ({"model_save_path": "private/a.pt"}, "private/a.pt", "file a.pt"),
        ({"models": ("x", "private/a.bin")}, "private/a.bin", "file a.bin"),
        ({"run": 'python "private dir/a.py"'}, "private dir/a.py", "file a.py"),
        ({"run": "python -m mine"}, "mine.py", "file mine.py"),
        ({"run": "./mine -x"}, "mine", "file mine"),
        ({"run": "prog --model=private/a.bin"}, "private/a.bin", "file a.bin"),
        ({"run": "sh -c 'prog --quiet --model a.bin'"}, "a.bin", "file a.bin"),
    ],
)
def test_a_changed_file_is_named_however_it_is_given(here, values, file, named):
    write(here / file, "a = 1")
    before = digests_for(**values)
    write(here / file, "a = 1")
    assert digests_for(**values) == before
    write(here / file, "a = 2")
    changed = changed_digests(before, digests_for(**values))
    assert changed
    assert all(one.startswith(f"the {named} in ") and "private" not in one for one in changed)


def test_what_a_method_writes_is_no_change(here):
    values = {"model": "bert", "log_file": "a.txt", "run": "prog --out b.txt c.log > d.txt"}
    outputs = ["a.txt", "b.txt", "c.log", "d.txt", "bert/train.log", "bert/cache/x", "bert/.x"]
    write(here / "bert/weights", "0")
    before = digests_for(**values)
    for name in [*outputs, "bert/run/.lock", "bert/run/results.csv"]:
        write(here / name, "written")
    assert digests_for(**values) == before


def test_a_linked_folder_counts_and_a_new_cache_of_vectors_does_not(here):
    write(here / "elsewhere/weights", "0")
    (here / "bert").mkdir()
    (here / "bert/encoder").symlink_to(here / "elsewhere")
    (here / "bert/loop").symlink_to(here / "bert")
    before = digests_for(model="bert")
    write(here / "bert/cache/vectors.npy", "written")
    assert not changed_digests(before, digests_for(model="bert"))
    write(here / "elsewhere/weights", "1")
    assert changed_digests(before, digests_for(model="bert"))


def test_a_huge_file_is_not_read_whole(here, monkeypatch):
    monkeypatch.setattr(digests, "_MOST_FILE_BYTES", 1000)
    with (here / "huge").open("wb") as file:
        file.truncate(1 << 36)  # sparse
    before = digests_for(model="huge")
    assert digests_for(model="huge") == before
    os.utime(here / "huge", (1, 1))
    assert digests_for(model="huge") != before
    (here / "huge").unlink()


@pytest.mark.parametrize("interrupted", [False, True])
def test_training_refuses_a_changed_file_and_keeps_the_checkpoint(
    here, ten, interrupted, monkeypatch
):
    flags = {"method": FROM_FILE, "workload": ten, "out": "out", "settings": {"model": "m.txt"}}
    write(here / "m.txt", "0")
    if interrupted:
        losses = [float("nan")] + [0.0] * 9
        monkeypatch.setattr(FromFile, "learn", lambda *_: losses.pop())
        with pytest.raises(UsageError, match="diverged"):
            train_method(**flags)
    else:
        assert train_method(**flags)["accuracy"] == train_method(**flags)["accuracy"] == 1
    kept = {path: path.read_bytes() for path in here.glob("out/*.safetensors")}
    write(here / "m.txt", "1")
    with pytest.raises(UsageError, match=r"the file m\.txt in model=m\.txt has changed"):
        train_method(**flags)
    assert kept
    assert all(path.read_bytes() == content for path, content in kept.items())


def test_training_refuses_changed_code(here, ten):
    flags = {"method": plug_in(here), "workload": ten, "out": "out"}
    train_method(**flags)
    write(here / "own_near.py", "")
    with pytest.raises(UsageError, match="the code of own_near has changed"):
        train_method(**flags)


def test_a_finished_training_reports_what_it_scores_now(here, ten, monkeypatch):
    flags = {"method": FROM_FILE, "workload": ten, "out": "out"}
    assert train_method(**flags)["accuracy"] == 1
    monkeypatch.setattr(FromFile, "link", lambda self, document: [None])  # no digest sees this
    assert train_method(**flags)["accuracy"] == 0


def test_training_stores_no_key(here, ten, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "swordfish")
    monkeypatch.setattr(FromFile, "link", lambda self, document: ["error: swordfish, marlin"])
    train_method(method=FROM_FILE, workload=ten, out="out", settings={"subscriptionKey": "marlin"})
    for name in (MODEL_FILE, "log.jsonl"):
        content = (here / "out" / name).read_bytes()
        assert b"no ids" in content
        assert b"swordfish" not in content
        assert b"marlin" not in content


def test_a_study_refuses_changed_code_and_a_folder_with_its_names(here, ten, monkeypatch):
    monkeypatch.setattr(Linking, "experiments", EXPERIMENTS[:1])  # it needs no training
    flags = {"workload": ten, "candidates": 2, "progress": False}
    write(here / "mine/trials.csv", "mine")
    with pytest.raises(UsageError, match=r"holds trials\.csv"):
        run_ablations(out="mine", **flags)
    assert [path.read_text() for path in (here / "mine").iterdir()] == ["mine"]
    run_ablations(out="study", seeds=1, **flags)
    digest = digests._code_digest
    monkeypatch.setattr(digests, "_code_digest", lambda name: digest(name) + "x" * ("base" in name))
    with pytest.raises(UsageError, match="other code"):
        run_ablations(out="study", seeds=2, **flags)


@pytest.mark.slow
def test_a_sweep_stores_no_key_and_refuses_a_changed_model(here, ten, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "swordfish")
    write(here / "m.txt", "0")
    flags = {"workload": ten, "out": "run", "quick": True, "processes": 1, "progress": False}
    flags["methods"] = [FROM_FILE, "misjudged_linkers:Tells"]
    flags["settings"] = "model=m.txt sort_key=title subscriptionKey=marlin"
    run_sweep(candidates=2, **flags)
    stored = b"".join(path.read_bytes() for path in here.glob("run/**/*") if path.is_file())
    assert b"Incorrect key" in stored
    assert b"sort_key=title" in stored
    assert b"swordfish" not in stored
    assert b"marlin" not in stored
    write(here / "m.txt", "1")
    with pytest.raises(UsageError, match=r"the file m\.txt"):
        run_sweep(candidates="2,3", **flags)


@pytest.mark.parametrize("method", ["prior", "pairwise"])
def test_predictions_replace_only_earlier_predictions(here, ten, method, monkeypatch):
    flags = {"workload": ten, "method": method, "backend": "reference"}
    if method == "pairwise":
        monkeypatch.setattr(type(load_method(method)), "needs_training", lambda *_: False)
        flags["workload"] = "synthetic"
    write(here / "mine", '{"document": "notes"}\n')
    with pytest.raises(UsageError, match="was kept and the predictions are in mine_2"):
        evaluate_checkpoint(predictions="mine", **flags)
    assert (here / "mine").read_text() == '{"document": "notes"}\n'
    sizes = []
    for documents in (2, 1):
        evaluate_checkpoint(predictions="out", documents=documents, **flags)
        sizes.append((here / "out").stat().st_size)
    shutil.rmtree(cache_root() / "written")  # as on another machine
    evaluate_checkpoint(predictions="out", documents=1, **flags)
    edited = (here / "out").read_text() + "\n"
    write(here / "out", edited)
    with pytest.raises(UsageError, match="was edited"):
        evaluate_checkpoint(predictions="out", documents=1, **flags)
    assert (here / "out").read_text() == edited
    assert sizes[0] > sizes[1] > 0


def test_a_dump_replaces_only_an_earlier_dump(here):
    case = min(BUNDLED.glob("*.npz"))
    for _ in range(2):
        assert verify_methods(case, backend="reference", dump="dump")
    shutil.copy(case, here / "dump")
    with pytest.raises(UsageError, match="--dump did not write this file"):
        verify_methods(case, backend="reference", dump="dump")
    assert (here / "dump" / case.name).read_bytes() == case.read_bytes()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("evaluate", "--checkpoint a --split b --split c"),
        ("link", "--workload synthetic --method prior --method dca"),
        ("train", "--method dca --out a --init b --init c"),
        ("ablate", "--out a --workload b --workload c"),
        ("prepare", "--corpus nif:a --out b --vectors c --vectors d"),
        ("verify", "--backend tuned --backend reference"),
    ],
)
def test_a_repeated_flag_is_refused(here, command, words, capsys):
    assert importlib.import_module(f"dcabench.{command}").main(words.split()) == 2
    assert "is given twice" in capsys.readouterr().err
