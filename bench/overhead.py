"""Check what the harness itself costs on this machine: `python bench/overhead.py`.

It sweeps `prior`, which does next to no work, at few points and at many. What the extra points
take, less their warm-up and timed samples, is the harness: processes, loading, the check, the
memory pass, records and figures. Exits with 1 if a target is missed.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dcabench.meters.machine import describe_machine
from dcabench.store import load_run

MOST_PER_POINT_S, MOST_HELP_S = 0.5, 0.5
FEW, MANY = "5,35", "5..35:2"
HELP_ROUNDS = 9


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "dcabench", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def beyond_measuring(candidates: str) -> tuple[float, int]:
    """The seconds of a whole sweep that went into neither clocks nor sensors, and its points."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--methods", "prior", "--device", "cpu", "--candidates", candidates]
        taken = seconds("sweep", *flags, "--out", folder)
        records = load_run(Path(folder)).records
    for record in records:
        taken -= (record.energy and record.energy.window_s) or 0
        for timing in record.timings:
            taken -= timing.warmup_s + timing.loops * sum(map(sum, timing.samples_s))
    return taken, len(records)


def main() -> int:
    print(describe_machine(None).cpu)
    beyond_measuring("5")  # fills the caches
    (few_s, few), (many_s, many) = beyond_measuring(FEW), beyond_measuring(MANY)
    per_point = (many_s - few_s) / (many - few)
    rows = [("harness, for each point", per_point, MOST_PER_POINT_S)]
    for words in (["--help"], ["sweep", "--help"]):
        taken = statistics.median(seconds(*words) for _ in range(HELP_ROUNDS))
        rows.append((" ".join(["dcabench", *words]), taken, MOST_HELP_S))
    for what, value, limit in rows:
        print(f"{'MISSED' if value > limit else 'met':7}{what:28}{value:6.2f} s  at most {limit:g}")
    print(f"{'':7}{'harness, once a sweep':28}{few_s - few * per_point:6.2f} s")
    return int(any(value > limit for _, value, limit in rows))


if __name__ == "__main__":
    sys.exit(main())
