"""`--out`: the folder stays itself, a kill leaves no workload, and nobody's file is deleted."""

import os
import signal
from itertools import count
from pathlib import Path

import pytest

from dcabench import UsageError
from dcabench.linking.data.preparation import folder
from dcabench.linking.task import Linking

WORKLOAD = {"entities.jsonl", "index", "prepared.json", "splits"}


@pytest.fixture
def prepare(project):
    return lambda out: project.prepare(out=out, vectors="none")


def names(path):
    return {one.name for one in path.iterdir()}


def killed(prepare, out, step):
    """Prepare in a process that is killed before its `step`-th rename. Whether it got that far."""
    if (child := os.fork()) == 0:
        steps, rename = count(), Path.rename

        def rename_or_die(path, target):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return rename(path, target)

        Path.rename = rename_or_die
        try:
            prepare(out)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def test_the_working_directory_stays_the_same_folder(prepare, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare(".")
    assert names(Path()) == WORKLOAD
    assert Path().samefile(tmp_path)


def test_a_mount_point_is_filled_from_inside(prepare, tmp_path):
    """It cannot be replaced, nothing can be renamed into it, and its parent may be read-only."""
    (out := tmp_path / "volume").mkdir()
    (out / "lost+found").mkdir()
    os.utime(tmp_path, ns=(0, 0))
    inode = out.stat().st_ino
    prepare(out)
    assert names(out) == WORKLOAD | {"lost+found"}
    assert (out.stat().st_ino, tmp_path.stat().st_mtime_ns) == (inode, 0)


@pytest.mark.parametrize("step", range(len(WORKLOAD)))
def test_a_kill_leaves_no_workload_and_the_next_run_clears_up(project, prepare, tmp_path, step):
    out = tmp_path / "out"
    assert killed(prepare, out, step)
    for left in filter(Path.is_dir, tmp_path.rglob("*")):
        with pytest.raises(UsageError):
            Linking().open(f"jsonl:{left}")
        with pytest.raises(UsageError):
            project.prepare(kb=f"jsonl:{left}", vectors="none")
    prepare(out)
    assert (names(tmp_path), names(out)) == ({"out"}, WORKLOAD)
    assert project.contents(out) == project.contents(prepare(project.new_path())[0])


@pytest.mark.parametrize("name", ["notes.txt", "prepared.json", "splits/mine.jsonl"])
def test_what_a_user_saves_after_a_kill_is_kept(project, prepare, tmp_path, name):
    assert killed(prepare, tmp_path, len(WORKLOAD) - 1)
    (tmp_path / name).write_text("work")
    with pytest.raises(UsageError, match=f"holds {Path(name).parts[0]}; valid: a new or empty"):
        prepare(tmp_path)
    assert project.contents(tmp_path) == {name: b"work"}


def test_a_folder_that_is_only_named_like_a_draft_is_kept(project, prepare, tmp_path):
    (tmp_path / ".preparing-talk/files").mkdir(parents=True)
    (tmp_path / ".preparing-talk/files/slides").write_text("work")
    with pytest.raises(UsageError, match=r"holds \.preparing-talk"):
        prepare(tmp_path)
    assert project.contents(tmp_path) == {".preparing-talk/files/slides": b"work"}


def test_a_second_run_leaves_the_first_alone(prepare, tmp_path, monkeypatch):
    def start_another(*arguments):
        with pytest.raises(UsageError, match="another prepare is writing"):
            folder.check_free(tmp_path)
        write_splits(*arguments)

    write_splits = folder.write_splits
    monkeypatch.setattr(folder, "write_splits", start_another)
    prepare(tmp_path)
    assert names(tmp_path) == WORKLOAD


def test_an_interruption_leaves_nothing(project, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(folder, "write_vectors", interrupt)
    with pytest.raises(KeyboardInterrupt):
        project.prepare(out=tmp_path / "new" / "out")
    assert not names(tmp_path)


def test_files_that_appear_meanwhile_are_kept(project, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "write_vectors", lambda *_: (tmp_path / "mine").write_text("work"))
    with pytest.raises(UsageError, match="holds mine"):
        project.prepare(out=tmp_path)
    assert project.contents(tmp_path) == {"mine": b"work"}
