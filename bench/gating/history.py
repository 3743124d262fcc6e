"""The code that the baseline was recorded from, taken out of git to be measured again."""

import subprocess
from pathlib import Path

from dcabench.duels.sources import git, unpack_revision

BASELINE = Path("bench", "baseline.json")
_SOURCES = ("dcabench", "baselines", "bench")


def recorded_code(root: Path) -> Path | None:
    """A folder with the last commit that changed the baseline, or None if git does not have it."""
    try:
        commit = git(root, "log", "-1", "--format=%H", "--", str(BASELINE))
        if not commit or git(root, "status", "--porcelain", "--", str(BASELINE)):
            return None
        # A shallow clone's oldest commit seems to have added every file, whoever really did.
        git(root, "rev-parse", "--verify", f"{commit}^")
        if not git(root, "diff", "--name-only", commit, "--", *_SOURCES):
            return root  # whose kernels are already compiled
        return unpack_revision(root, commit)
    except (subprocess.CalledProcessError, FileNotFoundError):  # no repository, or no git
        return None
