"""A transformer's outputs on disk, by a hash of their input. Processes and workloads share them."""

import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from dcabench.linking.features.ragged import Floats

_WAIT_SECONDS = 600  # for another process's write
_AT_ONCE = 512  # keys in a query, and vectors that a killed process may lose
_SCHEMA = (
    "PRAGMA page_size = 16384",  # the usual 4 KiB would be a quarter empty
    "CREATE TABLE IF NOT EXISTS vectors (key INTEGER PRIMARY KEY, vector BLOB NOT NULL)",
)


def cached_vectors(
    file: Path, inputs: Sequence[str], encode: Callable[[list[str]], Sequence[Floats]]
) -> list[Floats]:
    """Each input's vector, flat. Only those that the file lacks are encoded, the shortest first."""
    keys = {one: xxh3_64_intdigest(one.encode("utf-8", "surrogatepass")) >> 1 for one in inputs}
    wanted, found = sorted(keys.values()), dict[int, bytes]()
    for at in range(0, len(wanted), _AT_ONCE):
        some = wanted[at : at + _AT_ONCE]
        marks = ",".join(repeat("?", len(some)))
        found.update(_run(file, f"SELECT key, vector FROM vectors WHERE key IN ({marks})", [some]))
    missing = sorted((one for one, key in keys.items() if key not in found), key=len)
    for at in range(0, len(missing), _AT_ONCE):
        batch = missing[at : at + _AT_ONCE]
        new = [
            (keys[one], vector.astype(np.float32).tobytes())
            for one, vector in zip(batch, encode(batch), strict=True)
        ]
        _run(file, "INSERT OR IGNORE INTO vectors VALUES (?, ?)", new)
        found.update(new)
    return [np.frombuffer(found[keys[one]], np.float32) for one in inputs]


def _run(file: Path, statement: str, parameters: Sequence[Sequence[object]]) -> list[Any]:
    """Run a statement for each set of parameters, in one transaction, and return the rows."""
    try:
        # A connection for each transaction, since none may cross a fork or a thread.
        with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS)) as database, database:
            for part in _SCHEMA:
                database.execute(part)
            return [row for values in parameters for row in database.execute(statement, values)]
    except sqlite3.OperationalError as error:  # such as a full disk
        raise OSError(None, f"{error}; DCABENCH_CACHE moves the cache", str(file)) from None
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        print(f"The cache's {file} is damaged; building it again.", file=sys.stderr)
        file.unlink(missing_ok=True)
        return []
