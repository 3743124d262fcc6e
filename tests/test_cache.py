"""The cache heals, cleans up, and names itself in errors."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dcabench import store
from dcabench.core.cache import cached_folder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DCABENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fill(folder):
    (folder / "part").mkdir()
    (folder / "part/table").write_bytes(b"12345")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "part/table").write_bytes(b"123"),
        lambda folder: (folder / "part/table").write_bytes(bytes(5)),
        lambda folder: shutil.rmtree(folder / "part"),
        lambda folder: [path.unlink() for path in folder.rglob("*") if path.is_file()],
    ],
    ids=["truncated", "zeroed", "removed", "cleaned"],
)
def test_a_damaged_folder_is_built_again_with_one_line(cache, capsys, damage):
    damage(cached_folder("data", fill))
    for said in (f"The cache's {cache / 'data'} is damaged; building it again.\n", ""):
        assert (cached_folder("data", fill) / "part/table").read_bytes() == b"12345"
        assert capsys.readouterr().err == said


def test_what_a_killed_build_left_goes_but_a_running_one_stays(cache):
    script = "from dcabench.core.cache import *; cached_folder('killed', lambda _: os._exit(9))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert list(cache.glob(".building-*"))
    outer = cached_folder("outer", lambda draft: [fill(draft), cached_folder("inner", fill)])
    assert (outer / "part/table").exists()
    assert not list(cache.glob(".building-*"))


@pytest.mark.parametrize(
    "error",
    [OSError(errno.ENOSPC, "No space left on device"), OSError("9 requested and 3 written")],
)
def test_a_full_disk_names_the_folder(cache, error):
    def fail(_):
        raise error

    with pytest.raises(OSError, match="No space left on device; DCABENCH_CACHE") as caught:
        cached_folder("data", fail)
    assert caught.value.filename == str(cache / "data")
    assert not list(cache.glob("*data/"))


def test_a_whole_folder_is_used_without_writing(cache):
    folder = cached_folder("data", fill)
    for lock in cache.glob(".lock*"):
        lock.unlink()
    assert cached_folder("data", None) == folder
    assert list(cache.iterdir()) == [folder]


@pytest.mark.slow
def test_the_kernel_cache_heals_follows_constants_and_stays_out_of_the_package(cache, tmp_path):
    package = tmp_path / "mine"
    package.mkdir()
    (package / "sizes.py").write_text("SIZE = 1")
    (package / "work.py").write_text(
        "from dcabench.kernels.jit import kernel\nfrom mine.sizes import SIZE\n"
        "@kernel('i8()')\ndef size(): return SIZE"
    )

    def run(first=""):
        script = f"{first}from mine.work import size; print(size(), len(size.stats.cache_hits))"
        done = subprocess.run(
            [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout.strip(), done.stderr

    # Root may write anywhere, so the way in which Numba tries a folder is made to fail.
    read_only = "import os\ndef no(*_, **__): raise OSError(30, 'Read-only')\nos.makedirs = no\n"
    assert run() == ("1 0", "")
    (entry,) = cache.rglob("*.nbc")
    entry.write_bytes(b"")
    assert run() == ("1 0", f"The cache's {entry.parent} is damaged; compiling again.\n")
    assert run(read_only) == ("1 1", "")
    (package / "sizes.py").write_text("SIZE = 22")
    assert run(read_only) == ("22 0", f"Compiled kernels cannot be kept in {cache}: Read-only.\n")
    assert sorted(path.name for path in package.iterdir()) == ["sizes.py", "work.py"]


def test_a_run_opens_without_its_truncated_record(tmp_path, capsys):
    folder = shutil.copytree(Path(__file__).parent / "fixtures/run-format-1", tmp_path / "run")
    record = next((folder / "points").iterdir())
    record.write_bytes(record.read_bytes()[:50])
    assert [len(store.load_run(folder).records) for _ in range(2)] == [3, 3]
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"warning: {record}: damaged")
