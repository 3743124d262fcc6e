import shutil
import subprocess

import pytest
from suite.counts import Counts, rises

import gate

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def git(root, *arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *settings, *arguments], cwd=root, text=True).strip()


def commit(root, name):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(name)
    git(root, "add", name)
    git(root, "commit", "--no-gpg-sign", "-m", name)
    return git(root, "rev-parse", "HEAD")


@needs_git
def test_the_duel_is_against_the_baseline_s_commit_which_a_shallow_clone_lacks(tmp_path):
    git(tmp_path, "init", "project")
    root = tmp_path / "project"
    _, recorded, _ = (commit(root, name) for name in ("a/1.py", "bench/baseline.json", "a/2.py"))
    assert gate.baseline_commit(root) == recorded
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "shallow")
    assert gate.baseline_commit(tmp_path / "shallow") is None


@pytest.mark.parametrize(
    ("found", "same_platform", "faults"),
    [
        (Counts(1_040_000, 101), True, 0),
        (Counts(1_060_000, 100), True, 1),
        (Counts(1_060_000, 103), False, 1),
        (Counts(1_200_000, None), False, 2),
    ],
)
def test_the_bounds_on_the_counts(found, same_platform, faults):
    assert len(rises(found, Counts(1_000_000, 100), same_platform=same_platform)) == faults
