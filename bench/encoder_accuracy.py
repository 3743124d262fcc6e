"""Train the encoder linkers, and score them on the test split at 35 candidates.

Each finished step is kept beside the checkpoints, so the same command goes on where it stopped.
Times are processor seconds on one thread. See docs/encoders.md.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from dcabench import evaluate_checkpoint, train_method
from dcabench.core.files import write_atomically
from dcabench.meters.machine import processor_name

CANDIDATES = 35
COLD = "empty-cache"  # bi-encoder's training again, with all its encoding still to do


class System(NamedTuple):
    method: str
    seeds: int
    settings: dict[str, object]
    precisions: tuple[str, ...] = ()  # the first seed is scored in these too


_ON_ENCODER: dict[str, object] = {"local_model": "encoder"}
SYSTEMS = {
    "bi-encoder": System("bi-encoder", 3, {}, ("int8", "bf16")),
    "dca-encoder": System("dca", 3, _ON_ENCODER, ("int8",)),
    "deep-ed-encoder": System("deep-ed", 1, _ON_ENCODER),
    "ment-norm-encoder": System("ment-norm", 1, _ON_ENCODER),
    "cross-encoder": System("cross-encoder", 1, {}),
}


def train(system: System, seed: int, workload: str, out: Path) -> dict[str, Any]:
    begun, start = out.exists(), time.process_time()
    dev = train_method(
        method=system.method, settings=system.settings, seed=seed, workload=workload, out=out
    )
    seconds = None if begun else round(time.process_time() - start)
    return {"dev_accuracy": dev["accuracy"], "train_cpu_seconds": seconds}


def train_from_nothing(workload: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as new, mock.patch.dict(os.environ, DCABENCH_CACHE=new):
        return train(SYSTEMS["bi-encoder"], 0, workload, Path(new, "checkpoint"))


def score(checkpoint: Path, workload: str, precision: str) -> dict[str, Any]:
    found = evaluate_checkpoint(
        checkpoint=checkpoint,
        workload=workload,
        candidates=CANDIDATES,
        settings={"precision": precision},
    )
    return {key: found[key] for key in ("accuracy", "accuracy_low", "accuracy_high", "gold_recall")}


def steps(workload: str, folder: Path) -> dict[str, Callable[[], dict[str, Any]]]:
    found: dict[str, Callable[[], dict[str, Any]]] = {}
    for name, system in SYSTEMS.items():
        for seed in range(system.seeds):
            out = folder / f"{name}-{seed}"
            found[f"{out.name}.training"] = partial(train, system, seed, workload, out)
            for precision in ("float32", *(system.precisions if seed == 0 else ())):
                found[f"{out.name}.{precision}"] = partial(score, out, workload, precision)
    return found | {f"{COLD}.training": partial(train_from_nothing, workload)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", required=True, help="AIDA with text, as jsonl:DIR")
    parser.add_argument("--checkpoints", required=True, type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, default=Path("results/encoder_accuracy.json"))
    parser.add_argument("--only", nargs="*", metavar="GLOB", help="steps, as in 'dca-encoder-0.*'")
    arguments = parser.parse_args()
    results = {}
    for name, run in steps(arguments.workload, arguments.checkpoints).items():
        file = arguments.checkpoints / "steps" / f"{name}.json"
        wanted = arguments.only is None or any(map(Path(name).match, arguments.only))
        if wanted and not file.exists():
            write_atomically(file, json.dumps(run()).encode())
        if file.exists():
            results[name] = json.loads(file.read_text())
            print(name, results[name], flush=True)
    means = {}
    for name, system in SYSTEMS.items():
        keys = [f"{name}-{seed}.float32" for seed in range(system.seeds)]
        if set(keys) <= set(results):
            means[name] = statistics.fmean(results[key]["accuracy"] for key in keys)
    summary = {"processor": processor_name(), "candidates": CANDIDATES, "mean_accuracy": means}
    text = json.dumps(summary | {"steps": results}, indent=1)
    write_atomically(arguments.out, f"{text}\n".encode())


if __name__ == "__main__":
    main()
