"""The code that the baseline was recorded from, taken out of git to be measured again."""

import io
import subprocess
import tarfile
from pathlib import Path

from dcabench.core.cache import cached_folder

BASELINE = Path("bench", "baseline.json")
_SOURCES = ("dcabench", "baselines", "bench")


def recorded_code(root: Path) -> Path | None:
    """A folder with the last commit that changed the baseline, or None if git does not have it."""
    try:
        commit = _git(root, "log", "-1", "--format=%H", "--", str(BASELINE)).decode().strip()
        if not commit or _git(root, "status", "--porcelain", "--", str(BASELINE)):
            return None
        # A shallow clone's oldest commit seems to have added every file, whoever really did.
        _git(root, "rev-parse", "--verify", f"{commit}^")
        if not _git(root, "diff", "--name-only", commit, "--", *_SOURCES):
            return root  # whose kernels are already compiled

        def unpack(folder: Path) -> None:
            with tarfile.open(fileobj=io.BytesIO(_git(root, "archive", commit, *_SOURCES))) as tar:
                tar.extractall(folder, filter="data")

        return cached_folder(f"gate-{commit}", unpack)
    except (subprocess.CalledProcessError, FileNotFoundError):  # no repository, or no git
        return None


def _git(root: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=True).stdout
