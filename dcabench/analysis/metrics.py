"""Every number that is read from a record, in one list: `METRICS`.

The list drives results.csv, the terminal's tables, the figures, the report and comparisons. To add
a column to all of them, add a metric at the end of this file and describe it in docs/output.md.
Each counter of a run's methods is a further metric; see `counters`.
"""

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from statistics import fmean, median
from typing import Any, Literal, NamedTuple

from dcabench.analysis.energy import on_gpu, total_joules
from dcabench.analysis.formatting import MIB, listed, mebibytes, one_line, rounded
from dcabench.core.options import Prices
from dcabench.core.records import Manifest, Record, Run, Status
from dcabench.core.statistics import Estimate, documents, seconds_per_doc

MILLION = 1e6
FEATURES = "features"  # a stage that every method of a task shares
_ALONE = "through one worker that has the machine to itself"
_AT_THROUGHPUT = "with the machine paid for at the throughput under load"
_NO_READING = "the record holds no reading"
# A counter of such a name would take one of dcabench's own columns.
_TAKEN = re.compile(
    r"(counted_)*((\w+_)?joules|flops|(floor_|cpu_|first_pass_)?seconds|memory_growth_bytes)"
)


class Unit(NamedTuple):
    """How a number is shown to people. Columns hold seconds, bytes and shares from 0 to 1."""

    symbol: str
    scale: float = 1
    decimals: int | None = None  # None: three significant digits
    whole: bool = False  # the column holds integers


SECONDS, MILLISECONDS = Unit("s"), Unit("ms", 1e3)
MEBIBYTES, KILOBYTES = Unit("MiB", 1 / MIB, 1, whole=True), Unit("kB", 1e-3)
PERCENT = Unit("%", 100, 2)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Metric:
    column: str  # in results.csv, and in a comparison's rows
    label: str
    unit: Unit
    reader: Callable[[Record], Estimate | float | None]  # in the column's unit
    short: str  # its heading in a terminal, with the unit
    heading: str = ""  # in the report's tables, where that is not `axis`
    meaning: str = ""  # for captions and legends
    tabled: bool = True  # False if it only restates other columns

    # Comparisons. Amounts are in the column's unit.
    better: Literal["lower", "higher"] = "lower"
    slack: float = 0  # a change up to this is no change
    resolution: Callable[[Record], float] = lambda record: 0  # a smaller reading gives no ratio
    threshold: Literal["time", "memory", "operations", "accuracy"] | None = None  # that judges it
    required: bool = False  # a run that stops measuring it fails
    defeats: tuple[Status, ...] = ()  # the failures that lose to any finished point

    frontier: str = ""  # ends the name of its figure against accuracy; empty if it has none

    # Curves against size.
    figure: str = ""  # the start of their files' names; empty if it has none
    subject: str = ""  # its name in titles
    applies: Callable[[Record], bool] = lambda record: True
    why_missing: Callable[[Record], str] = lambda record: _NO_READING
    source: Callable[[Record], str] = lambda record: ""  # unlike sources never share an axis
    floor: float = 0  # in the shown unit; smaller values go in a strip under a logarithmic axis

    @property
    def axis(self) -> str:
        return f"{self.label} ({self.unit.symbol})" if self.unit.symbol else self.label

    def estimate(self, record: Record) -> Estimate | None:
        """The reading with its interval, in the column's unit. None if it was not measured."""
        found = self.reader(record) if record.status in ("ok", "overloaded") else None
        return found if found is None or isinstance(found, Estimate) else Estimate(found)

    def value(self, record: Record) -> float | None:
        found = self.estimate(record)
        return None if found is None else found.value

    def shown(self, record: Record) -> Estimate | None:
        """The reading in the unit that people see."""
        found = self.estimate(record)
        return None if found is None else found.scaled(self.unit.scale)

    def text(self, value: float | None) -> str:
        """Format a value of the column for people, without the unit."""
        if value is None:
            return ""
        if self.unit is MEBIBYTES:
            return mebibytes(value)
        shown, decimals = value * self.unit.scale, self.unit.decimals
        return rounded(shown) if decimals is None else f"{shown:z.{decimals}f}"


@dataclass(frozen=True, slots=True, kw_only=True)
class _PricedRecord(Record):
    price_per_hour: float | None
    prices: dict[str, float]  # by counter, spelt as the methods do
    uncounted: list[str]  # the names that have a price and are no method's counter


def with_prices(runs: Sequence[Run], prices: Prices) -> list[Run]:
    """Give the records of runs that are shown together the prices from which `COST` is read."""
    if prices.price_per_hour is None and not prices.price:
        return list(runs)
    given, names = prices.price or {}, _counter_names(r for run in runs for r in run.records)
    folded = {name.casefold(): price for name, price in given.items()}
    added: dict[str, Any] = {
        "price_per_hour": prices.price_per_hour,
        "prices": {n: p for n in names if (p := given.get(n) or folded.get(n.casefold()))},
        "uncounted": [name for name in given if name.casefold() not in map(str.casefold, names)],
    }

    def priced(record: Record) -> Record:
        return _PricedRecord(**{f.name: getattr(record, f.name) for f in fields(Record)}, **added)

    return [replace(run, records=list(map(priced, run.records))) for run in runs]


def price_notes(records: Sequence[Record]) -> list[str]:
    """Say what the cost includes, and what it leaves out."""
    if not (records and isinstance(first := records[0], _PricedRecord)):
        return []
    parts = [f"{price:g} for each of the counter {name}" for name, price in first.prices.items()]
    if hourly := first.price_per_hour:
        ways = (_AT_THROUGHPUT if record.point.rate else _ALONE for record in records)
        parts.append(f"{hourly:g} an hour, {' or '.join(dict.fromkeys(ways))}")
    notes = [f"The cost is of a million documents at {listed(parts)}."] if parts else []
    free = [name for name in _counter_names(records) if name not in first.prices]
    if free := free + ["the machine's time"] * (not hourly):
        notes.append(f"No price was given for {listed(free)}.")
    if first.uncounted:
        notes.append(f"No method counted {listed(first.uncounted)}, which --price names.")
    return notes


def hours_per_million(record: Record) -> float | None:
    if record.serving:
        return MILLION / record.serving.docs_per_s / 3600
    time = seconds_per_doc(record)
    return None if time is None else time.value * MILLION / 3600


def group_share(manifest: Manifest, record: Record, group: str) -> float | None:
    """A stage group's share of the time. None where the record marks no stage of the group."""
    names = {stage.name for stage in manifest.stages or () if stage.group == group}
    shares = [share for name, share in record.stage_shares.items() if name in names]
    return sum(shares) if shares and record.status == "ok" else None


def share_without_features(record: Record) -> float:
    """The share of the time outside the features stage, or 0 if there is no such stage."""
    return 1 - record.stage_shares.get(FEATURES, 1)


def floor_seconds(record: Record) -> float | None:
    """The seconds per document if all its operations ran at the device's matrix rate."""
    count, rate = OPERATIONS.value(record), record.matrix_flops_per_s
    return count / rate if count is not None and rate else None


def startup_parts(record: Record) -> dict[str, list[float]]:
    """The seconds of each part of starting up, with a value for each worker that measured it."""
    steady = (TIME.value(record) or 0) * documents(record)
    first_passes = (timing.first_pass_s for timing in record.timings)
    parts = {
        "import": [] if record.import_s is None else [record.import_s],
        "loading": [timing.load_s for timing in record.timings],
        "first pass": [max(0, seconds - steady) for seconds in first_passes if seconds is not None],
    }
    return {name: values for name, values in parts.items() if values}


def _startup(record: Record) -> float | None:
    parts = startup_parts(record)
    return sum(map(median, parts.values())) if parts else None


def _memory(field: str, record: Record) -> float | None:
    return getattr(record.memory, field) if record.memory else None


def _serving(field: str, record: Record) -> float | None:
    return getattr(record.serving, field) if record.serving else None


def _host_resolution(record: Record) -> float:
    return record.memory.host_resolution_bytes if record.memory else 0


def _why_unmetered(record: Record) -> str:
    if record.once:
        return "it takes a further pass, which --once forbids"
    return record.unmetered or _NO_READING


def _per_document(field: str, record: Record) -> float | None:
    """The median over worker processes of a time for one pass."""
    passes = [value for timing in record.timings if (value := getattr(timing, field)) is not None]
    count = documents(record)
    return median(passes) / count if passes and count else None


def _time_without_features(record: Record) -> Estimate | None:
    time, rest = seconds_per_doc(record), share_without_features(record)
    return time.scaled(rest) if time and rest > 0 else None


def _matrix_share(record: Record) -> Estimate | None:
    floor, time = floor_seconds(record), seconds_per_doc(record)
    if floor is None or time is None:
        return None
    if time.low is None or time.high is None:
        return Estimate(floor / time.value)
    return Estimate(floor / time.value, floor / time.high, floor / time.low)


def _accuracy(record: Record) -> Estimate | None:
    if record.accuracy is None:
        return None
    return Estimate(record.accuracy, *record.accuracy_interval or ())


def _cost(record: Record) -> float | None:
    if not isinstance(record, _PricedRecord) or (hours := hours_per_million(record)) is None:
        return None
    costs = [MILLION * price * _count(name, record) for name, price in record.prices.items()]
    costs += [hours * record.price_per_hour] if record.price_per_hour else []
    return sum(costs) if costs else None


def _count(name: str, record: Record) -> float:
    """A counter's mean per document over all the timed passes, whose answers give the accuracy."""
    if record.serving:
        return record.serving.counts_per_doc.get(name, 0)
    passes = [len(timing.samples_s) * timing.loops for timing in record.timings]
    counts = [timing.counts.get(name, 0) for timing in record.timings]
    return fmean(counts, passes) / documents(record)


def _counter_names(records: Iterable[Record]) -> list[str]:
    counts: dict[str, float] = {}
    for record in records:
        counts |= record.serving.counts_per_doc if record.serving else {}
        for timing in record.timings if record.status == "ok" else ():
            counts |= timing.counts
    return list(counts)


def _percentile(name: str, meaning: str) -> Metric:
    return Metric(
        column=f"{name}_seconds",
        label=name,
        unit=MILLISECONDS,
        reader=lambda record: record.latency_s.get(name),
        short=f"{name} ms",
        heading=f"{name} ms",
        meaning=meaning,
        threshold="time",
    )


METRICS: list[Metric] = []


def _listed(metric: Metric) -> Metric:
    METRICS.append(metric)
    return metric


TIME = _listed(
    Metric(
        column="seconds_per_doc",
        label="Time per document",
        unit=MILLISECONDS,
        reader=seconds_per_doc,
        short="ms/doc",
        heading="ms per document",
        meaning="Mean over worker processes.",
        threshold="time",
        required=True,
        defeats=("oom", "timeout"),
        frontier="time",
        figure="time",
        subject="Time",
    )
)
TIME_WITHOUT_FEATURES = _listed(
    Metric(
        column="seconds_per_doc_without_features",
        label="Time per document, less features",
        unit=MILLISECONDS,
        reader=_time_without_features,
        short="ms less features",
        meaning="The time, less the share of the feature stage, whose own error is not shown.",
        tabled=False,
        figure="time_without_features",
        subject="Time without features",
        applies=lambda record: FEATURES in record.stage_shares,
    )
)
HOST_PEAK = _listed(
    Metric(
        column="peak_memory_bytes",
        label="Peak host memory",
        unit=MEBIBYTES,
        reader=partial(_memory, "host_peak_bytes"),
        short="peak MiB",
        meaning="Peak resident memory over one pass, above the loaded model and data.",
        slack=MIB,  # the meter's stated error
        resolution=_host_resolution,
        threshold="memory",
        required=True,
        figure="memory",
        subject="Host memory",
        why_missing=_why_unmetered,
        floor=0.1,
    )
)
GPU_PEAK = _listed(
    Metric(
        column="gpu_peak_bytes",
        label="Peak GPU memory",
        unit=MEBIBYTES,
        reader=partial(_memory, "gpu_peak_bytes"),
        short="GPU MiB",
        meaning="Peak allocated GPU memory over one pass, above the loaded model and data.",
        threshold="memory",
        required=True,
        figure="gpu_memory",
        subject="GPU memory",
        applies=on_gpu,
        why_missing=_why_unmetered,
        floor=0.1,
    )
)
PEAK = _listed(
    Metric(
        column="peak_bytes",
        label="Peak memory of the device",
        unit=MEBIBYTES,
        reader=lambda record: (GPU_PEAK if on_gpu(record) else HOST_PEAK).value(record),
        short="peak MiB",
        heading="Peak MiB",
        meaning="The peak of the device that did the work, above the loaded model and data.",
        tabled=False,
        resolution=_host_resolution,
        defeats=("oom",),
        frontier="memory",
        subject="Memory",
    )
)
ENERGY = _listed(
    Metric(
        column="joules_per_doc",
        label="Energy per document",
        unit=Unit("J"),
        reader=lambda record: total_joules(record).gross_per_doc,
        short="J/doc",
        heading="J per document",
        meaning="Energy of the whole card or socket, idle power included.",
        figure="energy",
        subject="Energy",
        why_missing=lambda record: total_joules(record).source,
        source=lambda record: total_joules(record).source,
    )
)
OPERATIONS = _listed(
    Metric(
        column="flops_per_doc",
        label="Operations per document",
        unit=Unit("MFLOP", 1e-6),
        # The count is of inference, and says nothing of an update.
        reader=lambda record: record.flops_per_doc if record.point.phase == "infer" else None,
        short="MFLOP/doc",
        heading="MFLOP per document",
        threshold="operations",
        required=True,
        subject="Operations",
    )
)
MATRIX_SHARE = _listed(
    Metric(
        column="share_of_limit",
        label="Share of the matrix limit",
        unit=Unit("%", 100),
        reader=_matrix_share,
        short="% of limit",
        heading="Matrix limit (%)",
        meaning="The algorithm's operations per second, over the device's rate on large matrices.",
        better="higher",
        figure="matrix_share",
        subject="Share of the matrix limit",
        applies=lambda record: bool(OPERATIONS.value(record) and record.matrix_flops_per_s),
    )
)
ACCURACY = _listed(
    Metric(
        column="accuracy",
        label="Accuracy",
        unit=PERCENT,
        reader=_accuracy,
        short="accuracy %",
        better="higher",
        threshold="accuracy",
        required=True,
    )
)
# A whole process varies by this much with the libraries' pages that it happens to touch.
_PROCESS_SLACK = 32 * MIB
TOTAL_MEMORY = _listed(
    Metric(
        column="total_memory_bytes",
        label="Total memory",
        unit=MEBIBYTES,
        reader=lambda record: _serving("total_bytes", record) or _memory("total_bytes", record),
        short="total MiB",
        heading="Total MiB",
        meaning="The peak of all the method's processes on the host, model included.",
        slack=_PROCESS_SLACK,
        resolution=_host_resolution,
        threshold="memory",
        frontier="total_memory",
        subject="Total memory",
    )
)
MODEL_MEMORY = _listed(
    Metric(
        column="model_memory_bytes",
        label="Model memory",
        unit=MEBIBYTES,
        reader=partial(_memory, "model_bytes"),
        short="model MiB",
        heading="Model MiB",
        meaning="The part of the total that loading and warming up added.",
        slack=_PROCESS_SLACK,
        resolution=_host_resolution,
        threshold="memory",
    )
)
P50 = _listed(_percentile("p50", "The median call."))
P95 = _listed(_percentile("p95", "One call in 20 takes longer."))
P99 = _listed(_percentile("p99", "One call in 100 takes longer."))
FIRST_PASS = _listed(
    Metric(
        column="first_pass_seconds_per_doc",
        label="First pass per document",
        unit=MILLISECONDS,
        reader=partial(_per_document, "first_pass_s"),
        short="first ms",
        heading="First pass, ms per document",
        meaning="Per document, the first time that a process sees them.",
        threshold="time",
    )
)
PROCESSOR_TIME = _listed(
    Metric(
        column="cpu_seconds_per_doc",
        label="Processor time per document",
        unit=MILLISECONDS,
        reader=partial(_per_document, "cpu_s"),
        short="CPU ms",
        heading="CPU ms per document",
        meaning="Per document, over all threads and processes.",
        threshold="time",
    )
)
COST = _listed(
    Metric(
        column="cost_per_million_docs",
        label="Cost per million documents",
        unit=Unit(""),  # the price's currency, whichever that is
        reader=_cost,
        short="cost/1M",
        heading="Cost per million",
        threshold="time",
        frontier="cost",
        subject="Cost",
    )
)
STARTUP = _listed(
    Metric(
        column="startup_seconds",
        label="Start-up",
        unit=SECONDS,
        reader=_startup,
        short="start-up s",
        meaning="Importing, loading, and what the first pass takes beyond a later one.",
        tabled=False,
        slack=1,
        threshold="time",
    )
)
MEMORY_GROWTH = _listed(
    Metric(
        column="memory_growth_bytes_per_doc",
        label="Memory growth per document",
        unit=KILOBYTES,
        reader=partial(_memory, "growth_bytes_per_doc"),
        short="growth kB/doc",
        meaning="The memory that each further document leaves behind.",
        slack=16_000,  # allocators and bounded caches still settle after the warm-up
        resolution=lambda record: 4096,  # a page
        threshold="memory",
    )
)
UNKNOWN_ANSWERS = _listed(
    Metric(
        column="unknown_answers",
        label="Unknown answers",
        unit=PERCENT,
        reader=lambda record: record.unknown_answers,
        short="unknown %",
        meaning="Answers that are no id of the knowledge base, and so count as wrong.",
    )
)
THROUGHPUT = _listed(
    Metric(
        column="docs_per_second",
        label="Documents per second",
        unit=Unit(""),
        reader=partial(_serving, "docs_per_s"),
        short="docs/s",
        better="higher",
        threshold="time",
    )
)
MEAN_LATENCY = _listed(
    Metric(
        column="mean_latency_seconds",
        label="Mean latency",
        unit=MILLISECONDS,
        reader=partial(_serving, "mean_latency_s"),
        short="mean ms",
        threshold="time",
    )
)


def counters(records: Iterable[Record]) -> list[Metric]:
    """A metric for each counter of these records. It is 0 for a method that counts none."""
    return list(map(_counter, _counter_names(records)))


@cache
def _counter(name: str) -> Metric:
    column = f"{'counted_' if _TAKEN.fullmatch(name) else ''}{name}_per_doc"
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower())[:40]  # for a file's name
    stem += "" if stem == name else f"_{zlib.crc32(name.encode()):08x}"
    return Metric(
        column=column,
        label=one_line(f"Count of {name} per document"),
        unit=Unit(""),
        reader=lambda record: _count(name, record) if record.timings or record.serving else None,
        short=one_line(column),
        threshold="operations",
        frontier=f"{stem}_per_doc",
        subject=one_line(f"The count of {name}"),
    )


def by_column(column: str) -> Metric | None:
    name = column.removesuffix("_per_doc")
    possible = (*METRICS, _counter(name), _counter(name.removeprefix("counted_")))
    return next((metric for metric in possible if metric.column == column), None)


def all_metrics(records: Iterable[Record]) -> list[Metric]:
    return [*METRICS, *counters(records)]


def other_metrics(records: Iterable[Record], shown: Collection[Metric]) -> list[Metric]:
    """The metrics for a table of details, after one that has `shown`."""
    return [metric for metric in all_metrics(records) if metric.tabled and metric not in shown]
