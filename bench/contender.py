"""One version of dcabench in a live process of its own, so that two versions can take turns."""

import io
import multiprocessing
import os
import subprocess
import sys
import tarfile
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError

ROOT = Path(__file__).resolve().parents[1]


class Contender:
    def __init__(self, connection: Connection, pyproject: bytes) -> None:
        self._connection = connection
        # The installed entry points are this tree's, and a release may keep a method elsewhere.
        project = tomllib.loads(pyproject.decode())["project"]
        self._classes = project["entry-points"]["dcabench.methods"]

    def prepare(
        self, method: str, workload: str, candidates: int, documents: Sequence[Any] = ()
    ) -> Any:
        """Load a tuned backend, and return its choices on `documents`, or else the test split."""
        arrays = [{f.name: _plain(getattr(one, f.name)) for f in fields(one)} for one in documents]
        return self._ask((self._classes[method], workload, candidates, arrays))

    def seconds(self) -> float:
        """The processor time of one pass, a document a call."""
        return float(self._ask(None))

    def _ask(self, request: object) -> Any:
        self._connection.send(request)
        return self._connection.recv()


@contextmanager
def contender(release: str | None = None) -> Iterator[Contender]:
    """The commit `release`, or else this tree."""
    source, environment = ROOT, dict(os.environ)
    pyproject = (ROOT / "pyproject.toml").read_bytes()
    if release is not None:
        named = _git("rev-parse", "--verify", "--end-of-options", f"{release}^{{commit}}")
        commit = named.decode().strip()
        source, pyproject = _extract(commit), _git("show", f"{commit}:pyproject.toml")
        environment["DCABENCH_CACHE"] = str(source / "cache")
    environment["PYTHONPATH"] = os.pathsep.join([str(source), str(source / "baselines")])
    ours, theirs = multiprocessing.Pipe()
    command = [
        sys.executable,
        str(ROOT / "bench" / "timed_process.py"),
        str(theirs.fileno()),
        str(source),
    ]
    with subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]), ours:
        theirs.close()
        yield Contender(ours, pyproject)


def _extract(commit: str) -> Path:
    def unpack(folder: Path) -> None:
        archive = io.BytesIO(_git("archive", commit, "dcabench", "baselines"))
        with tarfile.open(fileobj=archive) as files:
            files.extractall(folder, filter="data")

    return cached_folder(f"release-{commit}", unpack)


def _git(*arguments: str) -> bytes:
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=False)
    if done.returncode:
        problem = done.stderr.decode().strip()
        raise UsageError(f"--release must be a commit in this clone's history; git says {problem}")
    return done.stdout


def _plain(value: Any) -> Any:
    """Without its class, which another version may keep elsewhere."""
    return tuple(value) if isinstance(value, tuple) else value
