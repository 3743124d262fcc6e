import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dcabench
from dcabench.duel import main
from dcabench.measure.versions import find_source
from misjudged_linkers import write_ten

ROOT = Path(__file__).parents[2]
LINKER = """
import random, time
from dataclasses import dataclass
from dcabench import TextLinker
{imports}

@dataclass(frozen=True)
class Settings:
    token: str = ""

class Mine(TextLinker):
    settings = Settings

    def setup(self):
        self.held = b"x" * {held}

    def link(self, document):
        {work}
        return [m.candidates[{choice}].id for m in document.mentions]

    def needs_training(self, settings):
        return {untrained}
"""
USUAL = {"imports": "", "held": 0, "work": "time.sleep(0.002)", "choice": 0, "untrained": False}
SMALL = {"documents": 2, "max_time": 1, "threshold": 200}
FLAGS = ["--methods", "mine:Mine", "--documents", "2", "--max-time", "1s", "--threshold", "200%"]
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def version(folder, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mine.py").write_text(LINKER.format(**USUAL | changes))
    return str(folder)


def duel(tmp_path, old, new, **flags):
    folders = version(tmp_path / "old", **old), version(tmp_path / "new", **new)
    return dcabench.run_duel(*folders, methods="mine:Mine", progress=False, **SMALL | flags)


def failing(table):
    return set(table.quantity[table.verdict.isin(["regression", "missing", "failed"])])


def git(*arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *settings, *arguments], check=True, capture_output=True)


def commit():
    git("add", "--all")
    git("commit", "--no-gpg-sign", "--allow-empty", "-m", "a version")


def refusal(arguments, capsys):
    assert main(arguments) == 2
    (line,) = (x for x in capsys.readouterr().err.splitlines() if not x.startswith("1 of"))
    return line


def test_time_memory_and_accuracy_are_judged(tmp_path):
    worse = {"work": "time.sleep(0.06)", "held": 80 << 20, "choice": -1}
    table = duel(tmp_path, {}, worse, processes=4)
    assert failing(table) >= {"seconds_per_doc", "model_memory_bytes", "accuracy", "same_answers"}
    assert not table.attrs["passed"]
    assert table.new[0] > 0.059 > table.old[0] > 0.0019
    assert "mine" not in sys.modules


@pytest.mark.parametrize(
    ("new", "quantity"),
    [
        ("Steady", None),
        ("Stall", "seconds_per_doc"),
        ("NewPause", "seconds_per_doc"),
        ("Leak", "memory_growth_bytes_per_doc"),
        ("SlowStart", "startup_seconds"),
    ],
)
@pytest.mark.slow
def test_pauses_leaks_and_slow_starts_fail(tmp_path, monkeypatch, new, quantity):
    monkeypatch.setenv("MADE_UP_CLOCK", str(os.getpid()))
    for side, base in (("old", "Steady"), ("new", new)):
        (tmp_path / side).mkdir()
        code = f"from clocked_linkers import {base}\nclass Mine({base}): pass"
        (tmp_path / side / "mine.py").write_text(code)
    flags = {"methods": "mine:Mine", "workload": write_ten(tmp_path / "ten"), "candidates": 2}
    table = dcabench.run_duel(tmp_path / "old", tmp_path / "new", progress=False, **flags)
    assert failing(table) == {quantity} - {None}


@pytest.mark.parametrize(("interpreters", "verdict"), [(1, "same"), (9, "regression")])
@pytest.mark.slow
def test_a_small_regression_must_recur_in_new_interpreters(
    tmp_path, monkeypatch, interpreters, verdict
):
    monkeypatch.setenv("MADE_UP_CLOCK", str(os.getpid()))
    monkeypatch.setenv("MADE_UP_LOG", str(tmp_path / "log"))
    for side, unlucky in (("old", 0), ("new", interpreters)):
        (tmp_path / side).mkdir()
        code = f"from clocked_linkers import Unlucky\nclass Mine(Unlucky): times = {unlucky}"
        (tmp_path / side / "mine.py").write_text(code)
    flags = {"methods": "mine:Mine", "workload": write_ten(tmp_path / "ten"), "candidates": 2}
    table = dcabench.run_duel(tmp_path / "old", tmp_path / "new", progress=False, **flags)
    assert table.set_index("quantity").verdict[
        ["seconds_per_doc", "peak_memory_bytes"]
    ].tolist() == [verdict, "same"]


@needs_git
@pytest.mark.slow
def test_a_duel_against_the_release_with_the_old_layout_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    try:
        find_source("d68556b")
    except dcabench.UsageError:
        pytest.skip("this clone lacks that release")
    flags = {"methods": "prior", "backends": "reference", "processes": 2, "progress": False}
    table = dcabench.run_duel("d68556b", ".", **SMALL | flags).set_index("quantity")
    assert table.verdict[["accuracy", "same_answers"]].tolist() == ["same", "same"]
    assert table.ratio["seconds_per_doc"] > 0


def test_other_answers_fail_without_an_accuracy(tmp_path):
    table = duel(tmp_path, {"untrained": True}, {"untrained": True, "choice": -1})
    assert "accuracy" not in set(table.quantity)
    assert failing(table) == {"same_answers"}


def test_a_method_that_answers_at_random_does_not_fail_for_it(tmp_path):
    guessing = {"untrained": True, "choice": "random.SystemRandom().randrange(8)"}
    table = duel(tmp_path, guessing, guessing)
    assert table.attrs["passed"]
    assert table.set_index("quantity").verdict["same_answers"] == "changed"


def test_a_crash_fails_the_new_side_and_is_refused_in_the_old(tmp_path, capsys):
    good = version(tmp_path / "good")
    bad = version(tmp_path / "bad", work="raise ValueError(self.settings.token)")
    assert main([good, bad, *FLAGS, "--set", "token=hunter2", "--format", "json"]) == 1
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert row["verdict"] == "failed"
    assert "ValueError" in row["detail"]
    assert "hunter2" not in row["detail"]
    assert "OLD" in refusal([bad, good, *FLAGS], capsys)


@needs_git
def test_a_revision_meets_the_working_tree(tmp_path, monkeypatch, capsys):
    project = tmp_path / "repository" / "project"
    version(project / "src", imports="import helper")
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project / "src")  # as an editable install does
    git("init", "..")
    commit()
    (project / "src" / "helper.py").write_text("")
    assert "lacks the module helper" in refusal(["HEAD", ".", *FLAGS], capsys)
    commit()
    assert main(["HEAD", ".", *FLAGS, "--format", "markdown", "--processes", "2"]) == 0
    assert "2 pairs of processes" in capsys.readouterr().out
    for name in ("HEAD~9", "--output=x", ""):
        with pytest.raises(dcabench.UsageError, match="no folder"):
            find_source(name)


@pytest.mark.parametrize("method", ["mine:Mine", "prior"])
def test_a_method_from_elsewhere_is_refused(method, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(version(tmp_path / ".venv"))
    line = refusal([str(tmp_path), str(tmp_path), "--methods", method], capsys)
    assert "would be imported from" in line


def test_a_folder_that_holds_dcabench_gives_its_own_methods(tmp_path, capsys):
    unneeded = shutil.ignore_patterns("*.npz", "*.pyc", "measure")  # the harness is not the side's
    shutil.copytree(ROOT / "dcabench", tmp_path / "dcabench", ignore=unneeded)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "dcabench" / "dca" / "__init__.py").open("a") as file:
        file.write("from dcabench.core.interfaces import Gone\n")
    line = refusal([str(tmp_path), str(ROOT), "--methods", "dca"], capsys)
    assert "Gone" in line
    assert "too far from this one" in line


@pytest.mark.parametrize(
    "flags",
    [["--threshold", "-1"], ["--max-time", "soon"], ["--max-time", "0"], ["--processes", "1"]],
)
def test_a_bad_flag_gets_one_line(flags, capsys):
    assert flags[0] in refusal([".", ".", *flags], capsys)
