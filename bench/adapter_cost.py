"""Check what `command`, `http` and `nif` add to a linker's time: `python bench/adapter_cost.py`.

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

from checking.scoreboard import Row, show
from checking.sweeps import measure, seconds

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
# The same over HTTP. As simple servers do, it writes headers and body apart.
IDLE_SERVICE = rf"""
import json, socket, sys
answer = json.dumps({{"entities": []}}).encode()
usual = json.dumps({{"entities": ["An_entity_of_some_length"] * {MENTIONS}}}).encode()
link = socket.create_server(("127.0.0.1", int(sys.argv[1]))).accept()[0]
for line in (requests := link.makefile("rb")):
    if line.startswith(b"Content-Length"):
        length = int(line.split()[1])
    elif line == b"\r\n":
        body = usual if len(requests.read(length)) > 100 else answer
        link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
        link.sendall(body)
"""


def python(*words: object) -> str:
    return shlex.join([sys.executable, *map(str, words)])


def cost(name: str, **values: str) -> tuple[float, float]:
    """Milliseconds a document, in all and in the stage "adapter"."""
    size = {"candidates": CANDIDATES, "mentions": MENTIONS, "documents": DOCUMENTS}
    settings = {key: [value] for key, value in values.items()}
    (record,) = measure(methods=name, settings=settings, **size)
    whole = 1000 * seconds(record)
    return whole, whole * record.stage_shares["adapter"]


def service(*words: object) -> dict[str, str]:
    """The settings that start a service on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return {"run": python(*words, port), "url": f"http://127.0.0.1:{port}/"}


def rows() -> Iterator[Row]:
    whole, adapter = cost("command", run=python("-c", IDLE))
    yield Row("command, a program that does nothing", whole, "ms", at_most=MOST_MS)
    yield Row("  of which the stage 'adapter'", adapter, "ms")
    whole, _ = cost("command", run=python(ROOT / "examples/command_program.py"))
    yield Row("command, the example program", whole, "ms", note="it parses with Python's json")
    whole, adapter = cost("http", **service("-c", IDLE_SERVICE))
    yield Row("http, a service that does nothing", whole, "ms", at_most=MOST_MS)
    yield Row("  of which the stage 'adapter'", adapter, "ms")
    whole, _ = cost("http", **service(ROOT / "examples/http_service.py"))
    yield Row("http, the example service", whole, "ms", note="it parses with Python's json")
    whole, adapter = cost("nif", **service(ROOT / "examples/nif_service.py"))
    yield Row("nif, the example service", whole, "ms")
    yield Row("  of which the stage 'adapter'", adapter, "ms")


if __name__ == "__main__":
    with redirect_stdout(io.StringIO()) as table:
        code = show(f"a document of {MENTIONS} mentions × {CANDIDATES} candidates", rows())
    print(table.getvalue(), end="")
    (ROOT / "results/adapter_cost.txt").write_text(table.getvalue(), encoding="utf-8")
    sys.exit(code)
