"""A user's vectors: a list of tokens, and a `.npy` array with a row for each.

Row i of the array becomes id i + 1, because id 0 is the unknown token. No array is ever held in
memory: it is mapped, and copied a block at a time to a mapped scratch file.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.typing import NDArray

from dcabench.core.cache import cache_root
from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import chunks, numbered_lines
from dcabench.linking.data.names import canonical
from dcabench.linking.features.ragged import Floats

MAX_ARRAY_BYTES = 32 << 30
MAX_ROWS = 20_000_000
MAX_WIDTH = 4096
_BLOCK_VALUES = 1 << 20
_SPACED_COUNT = re.compile(r" *[^ \t]+ +\d+[ \t]*")


class Tokens:
    """A file of tokens, one a line. A count may follow a tab or, if on every line, a space."""

    def __init__(self, path: Path, *, unique: bool) -> None:
        self.path, self.count, self.last_line = path, 0, 0
        self.ids: dict[str, int] = {}  # a repeated token has its last row
        # Only if all lines have the form, as GloVe's do: "Apollo 11" may be one token.
        spaced = all(_SPACED_COUNT.fullmatch(line) for _, line in _filled_lines(path))
        for number, line in _filled_lines(path):
            parts = line.lstrip(" ").partition(" " if spaced else "\t")
            token, _, count = (part.strip(" \t") for part in parts)
            if count and not count.replace(".", "", 1).isdigit():
                raise InputError(path, f"only a count may follow a tab, got {count[:40]!r}", number)
            if unique and token in self.ids:
                raise InputError(path, f"{token[:80]!r} is listed twice", number)
            if self.count == MAX_ROWS:
                raise InputError(path, f"more than the limit of {MAX_ROWS:,} tokens", number)
            self.count, self.last_line = self.count + 1, number
            self.ids[token] = self.count
        # Added, not substituted: a list may give two look-alike tokens a row each.
        for token in [token for token in self.ids if not token.isascii()]:
            self.ids.setdefault(canonical(token) or token, self.ids[token])


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    # Other white space can be a token.
    return ((number, line) for number, line in numbered_lines(path) if line.strip(" \t"))


class Vectors:
    """A mapped array whose shape is checked at once, and whose values are checked when copied."""

    def __init__(self, path: Path) -> None:
        self.path, self._array = path, _map(path)
        shape, dtype = self._array.shape, self._array.dtype
        if len(shape) != 2 or dtype.kind not in "fiu":
            raise InputError(path, f"must be a 2-d array of numbers, got {dtype} of shape {shape}")
        self.rows: int = shape[0]
        self.width: int = shape[1]
        if self.rows > MAX_ROWS or not 1 <= self.width <= MAX_WIDTH:
            limits = f"{MAX_ROWS:,} rows and 1 to {MAX_WIDTH:,} columns"
            raise InputError(path, f"has shape {shape}, outside the limits of {limits}")

    def check_rows(self, listing: Path, count: int) -> None:
        if self.rows != count:
            problem = f"has {self.rows:,} rows, but {listing} lists {count:,}; each needs one row"
            raise InputError(self.path, problem)

    def table(self, *, unit: bool, then: "Vectors | None" = None) -> Floats:
        """Copy to a table [1 + rows, d] with a zero row first. `unit` normalises the others.

        The table of `then` follows, with a zero row of its own.
        """
        parts = [self, then] if then else [self]
        with _scratch() as file:  # the mapping outlives the file's name
            # Written, not assigned to a mapping, so that a full disk is an error and not a crash.
            for part in parts:
                file.write(np.zeros(self.width, np.float32).tobytes())
                for block in part._blocks():
                    file.write((_unit_rows(block) if unit else block).tobytes())
            file.flush()
            rows = sum(1 + part.rows for part in parts)
            return np.memmap(file, np.float32, "r+", shape=(rows, self.width))

    def _blocks(self) -> Iterator[Floats]:
        step = _BLOCK_VALUES // self.width
        for start in range(0, self.rows, step):
            with np.errstate(over="ignore", invalid="ignore"):
                block = self._array[start : start + step].astype(np.float32, order="C")
            if not (finite := np.isfinite(block).all(axis=1)).all():
                row = start + int(finite.argmin())
                problem = f"row {row} (from 0) holds NaN, infinity or a value beyond float32"
                raise InputError(self.path, problem)
            yield block


def check_widths(arrays: Sequence[Vectors]) -> None:
    first, *others = arrays
    for other in others:
        if other.width != first.width:
            problem = f"has {other.width} columns, but {first.path} has {first.width}"
            raise InputError(other.path, f"{problem}; all vectors need the same width")


def _unit_rows(block: Floats) -> Floats:
    # In float64, where no float32's square overflows.
    norms = np.linalg.norm(block.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(block / np.where(norms > 0, norms, 1), np.float32)


def _map(path: Path) -> NDArray[np.number]:
    try:
        if path.suffix != ".gz":
            return np.lib.format.open_memmap(path, mode="r")
        with _scratch() as file:
            file.writelines(chunks(path, MAX_ARRAY_BYTES))
            file.seek(0)
            return np.lib.format.open_memmap(f"/dev/fd/{file.fileno()}", mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        cause = str(error).partition("\n")[0][:120]
        raise InputError(path, f"not a whole .npy array of numbers: {cause}") from None


def _scratch() -> IO[bytes]:
    # Beside the cache, because the system's temporary folder may live in memory.
    cache_root().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_root())  # nameless, so that a kill leaves nothing
