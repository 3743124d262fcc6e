"""Arrays, lists and strings in files that are mapped, so that opening one reads nothing."""

import mmap
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_64_intdigest

from dcabench.core.errors import InputError
from dcabench.linking.features.ragged import Offsets, Ragged

_STRINGS_AT_ONCE = 1 << 16


def hashed(text: str) -> int:
    """A hash of 63 bits, the same in every process."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) >> 1


def save_arrays(folder: Path, **arrays: ArrayLike | Ragged) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in arrays.items():
        if isinstance(value, Ragged):
            np.save(folder / f"{name}.offsets.npy", value.offsets)
            value = value.ids
        np.save(folder / f"{name}.npy", value)


@contextmanager
def array_writer(path: Path, dtype: str, *shape: int) -> Iterator[IO[Any]]:
    """Open a `.npy` file, to which the array's rows are then written in order."""
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield file


def map_array(folder: Path, name: str) -> NDArray[Any]:
    path = folder / f"{name}.npy"
    try:
        # Copy-on-write, because torch and the kernels' signatures want writable arrays.
        return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))
    except (FileNotFoundError, ValueError, EOFError):
        raise damaged(path) from None


def map_lists(folder: Path, name: str) -> Ragged:
    return Ragged(map_array(folder, f"{name}.offsets"), map_array(folder, name))


def damaged(path: Path) -> InputError:
    return InputError(path, "is missing or damaged; copy its folder again, or prepare it again")


class Strings:
    """Strings by number: a file of their bytes, and an array of where each starts."""

    def __init__(self, path: Path, offsets: Offsets) -> None:
        self.offsets = offsets
        if not path.is_file() or path.stat().st_size != offsets[-1]:
            raise damaged(path)
        self.content: mmap.mmap | bytearray = bytearray()  # an empty file cannot be mapped
        if offsets[-1]:
            with path.open("rb") as file:
                self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    @classmethod
    def open(cls, folder: Path, name: str) -> Self:
        return cls(folder / f"{name}.utf8", map_array(folder, f"{name}.offsets"))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int) -> str:
        return self.content[self.offsets[number] : self.offsets[number + 1]].decode()

    def take(self, numbers: NDArray[np.integer]) -> list[str]:
        starts, ends = self.offsets[numbers].tolist(), self.offsets[numbers + 1].tolist()
        content = self.content
        return [content[start:end].decode() for start, end in zip(starts, ends, strict=True)]

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _STRINGS_AT_ONCE):
            yield from self.take(np.arange(start, min(start + _STRINGS_AT_ONCE, len(self))))
            self.release()

    def release(self) -> None:
        """Give back the pages that were read, so that a pass does not add up to the file's size."""
        if isinstance(self.content, mmap.mmap):
            self.content.madvise(mmap.MADV_DONTNEED)


class StringWriter:
    """Writes what `Strings.open(folder, name)` reads, with the bytes in `path` if one is given."""

    def __init__(self, folder: Path, name: str, path: Path | None = None) -> None:
        self._folder, self._name, self._offsets = folder, name, array("q", [0])
        folder.mkdir(parents=True, exist_ok=True)
        self._file = (path or folder / f"{name}.utf8").open("wb")

    def add(self, content: bytes) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(content))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._file.close()
        if kind is None:
            save_arrays(self._folder, **{f"{self._name}.offsets": self._offsets})
        del self._offsets[:]
