"""The table of targets, each met or missed."""

from collections.abc import Iterable
from typing import NamedTuple

from dcabench.meters.machine import processor_name


class Row(NamedTuple):
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""


def show(remark: str, rows: Iterable[Row]) -> int:
    """Print each row as it comes, and return the exit code: 1 if a target was missed."""
    print(f"{processor_name()}; {remark}")
    missed = False
    for row in rows:
        verdict, target = "", ""
        if row.at_most is not None:
            verdict = "met" if row.value <= row.at_most else "MISSED"
            target = f"at most {row.at_most:g}"
        if row.at_least is not None:
            verdict = "met" if row.value >= row.at_least else "MISSED"
            target = f"at least {row.at_least:g}"
        missed |= verdict == "MISSED"
        line = f"{verdict:7}{row.what:40}{row.value:8.2f} {row.unit:12}{target:13} {row.note}"
        print(line.rstrip(), flush=True)
    return int(missed)
