"""Check what the harness itself costs on this machine: `python bench/overhead.py`.

It sweeps `prior`, which does next to no work, at few points and at many. What the extra points
take, less their warm-up and timed samples, is the harness: processes, loading, the check, the
memory pass, records and figures. Exits with 1 if a target is missed.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from checking.scoreboard import Row, show

from dcabench.store import load_run

MOST_PER_POINT_S, MOST_HELP_S = 0.5, 0.5
FEW, MANY = "5,35", "5..35:2"


def command_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dcabench", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def beyond_measuring(candidates: str) -> tuple[float, int]:
    """The seconds of a whole sweep that went into neither clocks nor sensors, and its points."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--methods", "prior", "--device", "cpu", "--candidates", candidates]
        taken = command_seconds("sweep", *flags, "--out", folder)
        records = load_run(Path(folder)).records
    for record in records:
        taken -= (record.energy and record.energy.window_s) or 0
        for timing in record.timings:
            taken -= timing.warmup_s + timing.loops * sum(map(sum, timing.samples_s))
    return taken, len(records)


def rows() -> Iterator[Row]:
    beyond_measuring("5")  # fills the caches
    (few_s, few), (many_s, many) = beyond_measuring(FEW), beyond_measuring(MANY)
    per_point = (many_s - few_s) / (many - few)
    yield Row("harness, for each point", per_point, "s", at_most=MOST_PER_POINT_S)
    yield Row("harness, once a sweep", few_s - few * per_point, "s")
    for words in (["--help"], ["sweep", "--help"]):
        taken = median(command_seconds(*words) for _ in range(9))
        yield Row(" ".join(["dcabench", *words]), taken, "s", at_most=MOST_HELP_S)


if __name__ == "__main__":
    sys.exit(show("the harness alone", rows()))
