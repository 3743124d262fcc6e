"""Check what `command` and `nif` add to a linker's time: `python bench/adapter_cost.py`.

The documents have 20 mentions of 35 candidates. The linkers do next to no work, so a whole call,
pipes and sockets included, is the adapter's cost. Writes results/adapter_cost.txt, and exits with 1
if the target is missed.
"""

import io
import shlex
import socket
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import psutil
from scoreboard import Row, race, show

from dcabench.core import stages
from dcabench.core.interfaces import REFERENCE, Runtime, Selection
from dcabench.core.settings import make_settings
from dcabench.registry import load_method, load_task

ROOT = Path(__file__).parents[1]
MOST_MS = 1.0
MENTIONS, CANDIDATES, DOCUMENTS = 20, 35, 50
# Reads each line to its end, and parses nothing.
IDLE = f"""
import json, sys
answer = json.dumps({{"entities": []}})
usual = json.dumps({{"entities": ["An_entity_of_some_length"] * {MENTIONS}}})
for line in sys.stdin.buffer:
    print(answer, flush=True)
    answer = usual
"""


def python(*words: object) -> str:
    return shlex.join([sys.executable, *map(str, words)])


def measure(name: str, data: Any, **values: str) -> tuple[float, float, float]:
    """Milliseconds a document, in all and in the stage "adapter", and the keeper's own MiB."""
    method, runtime = load_method(name), Runtime(backend=REFERENCE)
    model = method.build(data, make_settings(method.settings, values), 0)
    linker, documents = method.load(model, data, runtime), method.inputs(model, data, runtime)
    (whole_s,) = race(lambda: [linker([one]) for one in documents], rounds=21)
    with stages.recording() as seconds:
        linker(documents)
    (keeper,) = psutil.Process().children()
    to_ms = 1000 / len(documents)
    return whole_s * to_ms, seconds["adapter"] * to_ms, keeper.memory_full_info().uss / 2**20


def rows() -> Iterator[Row]:
    selection = Selection(candidates=CANDIDATES, mentions=MENTIONS, documents=DOCUMENTS)
    data = load_task("linking").open("synthetic").load(selection)
    whole, adapter, keeper = measure("command", data, run=python("-c", IDLE))
    yield Row("command, a program that does nothing", whole, "ms", at_most=MOST_MS)
    yield Row("  of which the stage 'adapter'", adapter, "ms")
    whole, *_ = measure("command", data, run=python(ROOT / "examples/command_program.py"))
    yield Row("command, the example program", whole, "ms", note="it parses with Python's json")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run, url = python(ROOT / "examples/nif_service.py", port), f"http://127.0.0.1:{port}/"
    whole, adapter, _ = measure("nif", data, run=run, url=url)
    yield Row("nif, the example service", whole, "ms")
    yield Row("  of which the stage 'adapter'", adapter, "ms")
    yield Row("the keeper process, private memory", keeper, "MiB")


if __name__ == "__main__":
    with redirect_stdout(io.StringIO()) as table:
        code = show(f"a document of {MENTIONS} mentions × {CANDIDATES} candidates", rows())
    print(table.getvalue(), end="")
    (ROOT / "results/adapter_cost.txt").write_text(table.getvalue(), encoding="utf-8")
    sys.exit(code)
