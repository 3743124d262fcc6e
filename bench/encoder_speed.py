"""The bi-encoder's time in each runtime, from one sweep.

Exits with 1 if a target that this processor can be judged on is missed. See docs/encoders.md.
"""

import argparse
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from checking.scoreboard import Row, show
from checking.sweeps import measure, ratio

from dcabench.cli import Parser
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import REFERENCE, TUNED
from dcabench.meters.machine import processor_info

PLAIN = (REFERENCE, "float32")
OTHERS = [(TUNED, "float32"), (REFERENCE, "int8"), (TUNED, "int8"), (TUNED, "bf16")]
VNNI = {"avx512_vnni", "avx_vnni"}


def rows(workload: str, documents: int, *, has_vnni: bool) -> Iterator[Row]:
    records = measure(
        methods="bi-encoder",
        workload=workload,
        candidates=35,
        documents=documents,
        settings={"precision": ["float32", "int8", "bf16"]},
    )
    found = {(one.point.backend, str(one.settings["precision"])): one for one in records}
    targets = {(TUNED, "float32"): 1.15, (TUNED, "int8"): 2.5 if has_vnni else None}
    for runtime in OTHERS:
        gain, note = ratio(found[PLAIN], found[runtime])
        yield Row(" ".join(runtime), gain, "× as fast", at_least=targets.get(runtime), note=note)


def _command(arguments: argparse.Namespace) -> int:
    has_vnni = bool(VNNI & set(processor_info().get("flags", "").split()))
    remark = f"{'with' if has_vnni else 'without'} VNNI; bi-encoder against {' '.join(PLAIN)}"
    with redirect_stdout(io.StringIO()) as table:
        code = show(remark, rows(arguments.workload, arguments.documents, has_vnni=has_vnni))
    print(table.getvalue(), end="")
    write_atomically(arguments.out, table.getvalue().encode())
    return code


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("encoder_speed", __doc__)
    parser.prog, add = "bench/encoder_speed.py", parser.add_argument
    add("--workload", required=True, help="one with real text, as jsonl:DIR")
    add("--documents", type=int, default=16, help="the first of the test split (16)")
    add("--out", type=Path, default=Path("results/encoder_speed.txt"))
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
