"""Where a side's code lies: in a folder, or in a git revision that is unpacked into the cache."""

import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    name: str  # as the user gave it
    folder: Path
    is_revision: bool = False

    @property
    def holds_dcabench(self) -> bool:
        return (self.folder / "dcabench" / "registry.py").is_file()

    @property
    def roots(self) -> list[Path]:
        """The folders that this side imports from."""
        return [self.folder, self.folder / ("baselines" if self.holds_dcabench else "src")]


def find_source(given: str | PathLike[str]) -> Source:
    """Resolve a name to a folder or, failing that, to a git revision of the current folder."""
    name = str(given)
    if name.strip() and (folder := Path(name).expanduser()).is_dir():
        return Source(name=name, folder=folder.resolve())
    try:
        folder = unpack_revision(Path.cwd(), name)
    except (subprocess.CalledProcessError, FileNotFoundError):  # the latter: no git
        raise UsageError(
            f"{name!r} is no folder, and git has no such revision of the current folder; "
            "valid: a folder, or a branch, tag or commit that has been fetched"
        ) from None
    except tarfile.FilterError as error:
        raise UsageError(f"{name} cannot be unpacked: {error}; valid: a checkout of it") from None
    return Source(name=name, folder=folder.resolve(), is_revision=True)


def unpack_revision(place: Path, revision: str) -> Path:
    """Unpack `place`, any folder of a repository, into the cache as `revision` has it."""
    commit = git(place, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    tree = git(place, "rev-parse", "--verify", f"{commit}:./")
    top = Path(git(place, "rev-parse", "--show-toplevel"))

    def unpack(folder: Path) -> None:
        with tempfile.NamedTemporaryFile() as archive:
            git(top, "archive", "--format=tar", f"--output={archive.name}", tree)
            with tarfile.open(archive.name) as tar:
                tar.extractall(folder, filter="data")

    return cached_folder(f"revision-{tree}", unpack)


def git(place: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=place, capture_output=True, check=True)
    return done.stdout.decode().strip()
