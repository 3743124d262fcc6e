"""Write what is derived from runs into a folder, without harming any other file there.

The folder's index says for which runs each file was written, and holds its checksum. A file is
replaced only for those runs, and only if nobody has changed it since. Otherwise the new one takes
another name.
"""

import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.studies import Study

INDEX = ".dcabench.json"


@dataclass(frozen=True, slots=True)
class _Written:
    checksum: str
    sources: list[str]  # a fingerprint of each run or study


class OutputFolder:
    def __init__(self, path: Path, sources: Sequence[Run | Study]) -> None:
        self.path = path
        self.written: list[Path] = []
        self.notes: list[str] = []  # about the files that had to take another name
        fingerprints = [_fingerprints(source) for source in sources]
        self._sources = sorted({own[0] for own in fingerprints})
        self._known = {fingerprint for own in fingerprints for fingerprint in own}
        try:
            self._index = msgspec.json.decode((path / INDEX).read_bytes(), type=dict[str, _Written])
        except (FileNotFoundError, msgspec.DecodeError):
            self._index = {}

    def write(
        self,
        stem: str,
        contents: Mapping[str, bytes],
        recognise: Callable[[Path], bool] = lambda path: False,
    ) -> list[Path]:
        """Write a file for each suffix, as `stem` or else as `stem_2`, `stem_3`, ...

        `recognise` says whether a file that the index lacks was written for these sources.
        """
        for number in itertools.count(1):
            chosen = stem if number == 1 else f"{stem}_{number}"
            files = {f"{chosen}.{suffix}": content for suffix, content in contents.items()}
            if all(self._is_free(name, content, recognise) for name, content in files.items()):
                break
        if chosen != stem:
            self.notes.append(
                f"Kept the {self.path / stem} that was there, which was edited or is not known "
                f"to be this run's. The new one is {chosen}."
            )
        for name, content in files.items():
            write_atomically(self.path / name, content)
            self._index[name] = _Written(_checksum(content), self._sources)
        self._save_index()
        self.written += (paths := [self.path / name for name in files])
        return paths

    def remove(self, stem: str, suffixes: Sequence[str]) -> None:
        """Remove the files of this name that were written for just these sources."""
        for name, written in list(self._index.items()):
            found, _, suffix = name.partition(".")
            named = found == stem or found.removeprefix(f"{stem}_").isdecimal()
            same_sources = len(written.sources) == len(self._sources)
            if named and suffix in suffixes and same_sources and self._is_ours(name):
                (self.path / name).unlink()
                del self._index[name]
                self._save_index()

    def _is_free(self, name: str, content: bytes, recognise: Callable[[Path], bool]) -> bool:
        path = self.path / name
        if not path.is_file():
            return not path.exists() and not path.is_symlink()
        if name in self._index:
            return self._is_ours(name)
        return path.read_bytes() == content or recognise(path)

    def _is_ours(self, name: str) -> bool:
        path, written = self.path / name, self._index[name]
        return (
            self._known.issuperset(written.sources)
            and path.is_file()
            and _checksum(path.read_bytes()) == written.checksum
        )

    def _save_index(self) -> None:
        write_atomically(self.path / INDEX, msgspec.json.encode(self._index, order="sorted"))


def _fingerprints(source: Run | Study) -> list[str]:
    """Digests of its first readings. They survive moving it, and extending it only adds to them."""
    readings: list[object]
    if isinstance(source, Run):
        timings = (record.timings[0] for record in source.records if record.timings)
        readings = [(timing.load_s, timing.samples_s[:1]) for timing in timings]
        origin = source.manifest.started
    else:
        readings = [(t.system, t.variant, t.seed, t.accuracy) for t in source.trials]
        origin = source.command.rpartition(" ")[0]  # without the number of seeds
    return [_checksum(msgspec.json.encode((origin, reading))) for reading in [*readings, None]]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
