import shutil
import subprocess

import pytest
from gating.history import recorded_code

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


def git(root, *arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *settings, *arguments], cwd=root, check=True, capture_output=True)


def commit(root, name, text):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)
    git(root, "add", name)
    git(root, "commit", "--no-gpg-sign", "-m", name)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    git(tmp_path, "init", "project")
    for name in ("baselines/b.py", "dcabench/a.py", "bench/baseline.json"):
        commit(root, name, "recorded")
    return root


def test_unchanged_code_stands_for_itself(root):
    commit(root, "docs/page.md", "later")
    assert recorded_code(root) == root


@pytest.mark.parametrize("committed", [True, False])
def test_changed_code_is_taken_from_the_baselines_commit(root, committed):
    (root / "dcabench/a.py").write_text("changed")
    if committed:
        commit(root, "dcabench/a.py", "changed")
    assert (recorded_code(root) / "dcabench/a.py").read_text() == "recorded"


def test_a_shallow_clone_does_not_pass_off_its_own_code_as_recorded(root, tmp_path):
    commit(root, "dcabench/a.py", "changed")
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "shallow")
    assert recorded_code(tmp_path / "shallow") is None


def test_an_uncommitted_baseline_or_a_plain_folder_has_no_history(root):
    (root / "bench/baseline.json").write_text("refreshed")
    assert recorded_code(root) is None
    shutil.rmtree(root / ".git")
    assert recorded_code(root) is None
