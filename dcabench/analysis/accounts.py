"""A method's other costs: total and model memory, latency, first pass, CPU time and price."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import median

from dcabench.analysis.formatting import MIB
from dcabench.core.errors import UsageError
from dcabench.core.records import Record
from dcabench.core.statistics import documents, seconds_per_doc

MILLION = 1e6


@dataclass(frozen=True, slots=True)
class Account:
    column: str  # in results.csv, which ends with its unit
    label: str  # in a terminal
    heading: str  # in the report
    read: Callable[[Record], float | None]  # in the column's unit
    scale: float = 1e3  # to the unit of the label and the heading

    def shown(self, record: Record) -> float | None:
        value = self.read(record)
        return None if value is None else value * self.scale


def total_bytes(record: Record) -> int | None:
    return record.memory.total_bytes if record.status == "ok" and record.memory else None


def _model_bytes(record: Record) -> int | None:
    return record.memory.model_bytes if record.status == "ok" and record.memory else None


def _latency(name: str, record: Record) -> float | None:
    return record.latency_s.get(name) if record.status == "ok" else None


def _per_document(field: str, record: Record) -> float | None:
    """The median over worker processes of a time for one pass."""
    passes = [value for timing in record.timings if (value := getattr(timing, field)) is not None]
    count = documents(record)
    return median(passes) / count if record.status == "ok" and passes and count else None


TOTAL_MEMORY = Account("total_memory_bytes", "total MiB", "Total MiB", total_bytes, 1 / MIB)
MODEL_MEMORY = Account("model_memory_bytes", "model MiB", "Model MiB", _model_bytes, 1 / MIB)
P50, P95, P99 = (
    Account(f"{name}_seconds", f"{name} ms", f"{name} ms", partial(_latency, name))
    for name in ("p50", "p95", "p99")
)
FIRST_PASS = Account(
    "first_pass_seconds_per_doc",
    "first ms",
    "First pass, ms per document",
    partial(_per_document, "first_pass_s"),
)
PROCESSOR = Account(
    "cpu_seconds_per_doc", "CPU ms", "CPU ms per document", partial(_per_document, "cpu_s")
)


def hours_per_million(record: Record) -> float | None:
    time = seconds_per_doc(record)
    return None if time is None else time.value * MILLION / 3600


def cost_per_million(price_per_hour: float | None, record: Record) -> float | None:
    hours = hours_per_million(record)
    return None if hours is None or price_per_hour is None else hours * price_per_hour


def accounts(price_per_hour: float | None = None) -> tuple[Account, ...]:
    """The cost measures, in column order. The last is money, which is empty without a price."""
    read = partial(cost_per_million, price_per_hour)
    cost = Account("cost_per_million_docs", "cost/1M", "Cost per million", read, 1)
    return TOTAL_MEMORY, MODEL_MEMORY, P50, P95, P99, FIRST_PASS, PROCESSOR, cost


def price_note(price_per_hour: float) -> str:
    return (
        f"a million documents at {price_per_hour:g} an hour, through one worker that has the "
        "machine to itself"
    )


def parse_price(given: float | str | None) -> float | None:
    """Parse `--price-per-hour`. Costs come out in the price's currency, whichever that is."""
    if given is None:
        return None
    with suppress(ValueError):
        if 1e-9 <= (price := float(str(given).strip(" $€£¥"))) < math.inf:
            return price
    raise UsageError(f"bad --price-per-hour {given!r}; valid: a number above 0, as in 0.35")
