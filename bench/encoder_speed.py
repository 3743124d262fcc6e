"""The bi-encoder's time in each runtime, taking turns document by document within one run.

Exits with 1 if a target that this processor can be judged on is missed. See docs/encoders.md.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from dcabench.core.files import write_atomically
from dcabench.core.interfaces import REFERENCE, TUNED, Runtime, Selection
from dcabench.linking.task import Linking
from dcabench.meters.machine import processor_info, processor_name
from dcabench.registry import load_method

PLAIN = (REFERENCE, "float32")
RUNTIMES = [PLAIN, (TUNED, "float32"), (REFERENCE, "int8"), (TUNED, "int8"), (TUNED, "bf16")]
TARGETS = {(TUNED, "float32"): 1.15, (TUNED, "int8"): 2.5}  # times as fast as PLAIN
VNNI = {"avx512_vnni", "avx_vnni"}
ROUNDS, LONGEST_S = 5, 75


def measure(workload: str, documents: int) -> dict[tuple[str, str], list[float]]:
    """Each round's seconds a document, from text to links, on one thread."""
    method = load_method("bi-encoder")
    data = Linking().open(workload).load(Selection(candidates=35))
    texts = [one.document for one in data.text.labelled]
    texts = texts[:: max(1, len(texts) // documents)][:documents]
    calls = {}
    for backend, precision in RUNTIMES:
        model = method.build(data, method.settings(precision=precision), 0)
        calls[backend, precision] = method.load(model, data, Runtime(backend=backend))
        calls[backend, precision](texts[:1])
    rounds: dict[tuple[str, str], list[float]] = {runtime: [] for runtime in RUNTIMES}
    deadline = time.monotonic() + LONGEST_S
    for _ in range(ROUNDS):
        began, seconds = time.monotonic(), dict.fromkeys(RUNTIMES, 0.0)
        for number, text in enumerate(texts):
            first = number % len(RUNTIMES)
            for runtime in RUNTIMES[first:] + RUNTIMES[:first]:
                start = time.process_time()
                calls[runtime]([text])
                seconds[runtime] += time.process_time() - start
        for runtime, total in seconds.items():
            rounds[runtime].append(total / len(texts))
        if 2 * time.monotonic() - began > deadline:
            break
    return rounds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", required=True, help="one with real text, as jsonl:DIR")
    parser.add_argument("--documents", type=int, default=16, help="spread over the test split")
    parser.add_argument("--out", type=Path, default=Path("results/encoder_speed.txt"))
    arguments = parser.parse_args()
    rounds = measure(arguments.workload, arguments.documents)
    has_vnni = bool(VNNI & set(processor_info().get("flags", "").split()))
    lines = [
        f"{processor_name()}, {'with' if has_vnni else 'without'} VNNI; one thread",
        f"bi-encoder, CPU time; documents: {arguments.documents}, rounds: {len(rounds[PLAIN])}",
        f"{'backend':11}{'precision':10}{'ms/doc':>8}  times as fast (median, range)",
    ]
    missed = False
    for runtime, seconds in rounds.items():
        ratios = [plain / own for plain, own in zip(rounds[PLAIN], seconds, strict=True)]
        ratio, verdict = statistics.median(ratios), ""
        if target := TARGETS.get(runtime):
            judged = has_vnni or runtime[1] != "int8"
            missed |= judged and ratio < target
            outcome = "needs VNNI" if not judged else "met" if ratio >= target else "MISSED"
            verdict = f"  target {target}: {outcome}"
        lines.append(
            f"{runtime[0]:11}{runtime[1]:10}{1000 * statistics.median(seconds):8.1f}  "
            f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}){verdict}"
        )
    print(text := "\n".join(lines))
    write_atomically(arguments.out, f"{text}\n".encode())
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
