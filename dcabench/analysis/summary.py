"""What a sweep prints when it ends: one screen by default, or every table and the verdicts.

All of it is under 100 columns, and plain ASCII apart from users' own names.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.comparison import TIE, compare
from dcabench.analysis.energy import energy_notes
from dcabench.analysis.findings.capacity import UNDER_LOAD, capacity_sentences, load_curves
from dcabench.analysis.findings.headlines import (
    accuracy_answer,
    final_race,
    global_share_sentences,
    speed_answer,
)
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    distinct,
    is_very_wide,
    listed,
    mebibytes,
    one_line,
    ordered_series,
    rounded,
    size_label,
    size_of,
)
from dcabench.analysis.metrics import (
    ACCURACY,
    COST,
    ENERGY,
    GPU_PEAK,
    HOST_PEAK,
    MATRIX_SHARE,
    MEMORY_GROWTH,
    PEAK,
    STARTUP,
    TIME,
    TOTAL_MEMORY,
    UNKNOWN_ANSWERS,
    Metric,
    counters,
    other_metrics,
    price_notes,
)
from dcabench.analysis.setups import (
    OTHER_AXIS,
    Setup,
    accuracy_cautions,
    find_setups,
    old_ratio_notes,
    once_notes,
    unmetered_notes,
    unranked_notes,
)
from dcabench.analysis.tables import WIDTH, Cell, Row, Table, as_text, text_width, wrapped
from dcabench.core.interfaces import IDS, REFERENCE
from dcabench.core.records import NoticeKind, Point, Record, Run
from dcabench.core.rivals import Yardsticks, first_method, yardsticks

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SIZES = 10  # columns of a short table
_MOST_REMARKS = 3  # of one kind, on one screen
_INTERVAL = "95% interval"
_ALWAYS = (HOST_PEAK, GPU_PEAK, ENERGY)  # at every size of the long tables, as are these:
_SCORES = (ACCURACY, UNKNOWN_ANSWERS)
# Notices that concern the machine or the command, so that their particulars add little.
_REMEDIES = {
    NoticeKind.BUSY_MACHINE: "stop other programs",
    NoticeKind.WIDE_INTERVAL: "raise --processes",
    NoticeKind.SMALL_BATCH: "raise --documents",
    NoticeKind.SHARED_GPU: "its times and energy include others' work",
    NoticeKind.SHORT_ENERGY_WINDOW: "leave out --quick",
}

_Against = dict[Point, Yardsticks]


def summary(run: Run, *, long: bool = False) -> str:
    """The answer, tables and notes that close a sweep. `long` gives all tables and verdicts."""
    if not run.records:
        return "No point has finished."
    setups, against = _setups(run), yardsticks(run.records)
    blocks, tables = [], list[Table]()
    for setup in setups:
        blocks.append(_paragraphs([setup.about(speed_answer(setup)), accuracy_answer(setup)]))
        own = [table for table in (_long if long else _short)(setup, against) if table.rows]
        blocks += [as_text(table, group=_group(table), remark="cause") for table in own]
        tables += own
    for setup in _setups(run, under_load=True):
        if (table := _under_load(setup)).rows:
            blocks.append(as_text(table, group="series", remark="status"))
        blocks.append(_paragraphs(map(setup.about, capacity_sentences(setup))))
    notes = [*_legend(run, tables, long), *_notes(run, setups, long)]
    blocks += [_paragraphs(notes), _verdicts(run) if long else ""]
    return "\n\n".join(filter(None, blocks))


def _setups(run: Run, *, under_load: bool = False) -> list[Setup]:
    return [replace(setup, typed=True) for setup in find_setups([run], under_load=under_load)]


def forecast_table(points: "DataFrame", limit_bytes: int) -> str:
    """The rows of a dry run."""
    rows: list[Row] = []
    for point in points.to_dict("records"):
        size, mentions = point["estimated_memory_bytes"], point["mentions"]
        over = point["device"] == "cpu" and (size or 0) > limit_bytes
        estimate = "unknown" if size is None else mebibytes(size)
        rows.append(
            {
                **{name: point[name] for name in ("method", "variant", "backend", "device")},
                "candidates": Cell(str(point["candidates"]), point["candidates"]),
                "mentions": Cell("own" if mentions is None else str(mentions), mentions or 0),
                **{name: _load_cell(point[name]) for name in ("workers", "rate")},
                "estimated memory, MiB": Cell(estimate, size or 0),
                "": "over the limit" if over else "",
            }
        )
    note = (
        f"{counted(len(points), 'point')}; nothing was measured. Estimates are for the longest "
        "document, above the loaded model and data. "
        f"The memory limit is {limit_bytes / MIB:.0f} MiB."
    )
    return as_text(Table.of("forecast", "", rows, [note]))


def _load_cell(value: float | None) -> Cell:
    return Cell() if value is None or math.isnan(value) else Cell(f"{value:g}", value)


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n".join(line for text in texts for line in wrapped(one_line(text)))


def _group(table: Table) -> str | None:
    return "size" if "size" in table.columns else None


def _short(setup: Setup, against: _Against) -> list[Table]:
    """Tables of series by size along one axis, which pass through the size of the answer."""
    last = (final_race(setup) or [max(setup.records, key=lambda r: size_of(r.point))])[0].point
    axis = "candidates" if setup.sweeps("candidates") else "mentions"
    held = getattr(last, OTHER_AXIS[axis])
    records = [
        record for record in setup.records if getattr(record.point, OTHER_AXIS[axis]) == held
    ]
    sizes = sorted({getattr(record.point, axis) or 0 for record in records})
    if len(sizes) == 1:
        return [_one_size(setup, records, against)]
    for count in range(min(len(sizes), _MOST_SIZES), 1, -1):
        chosen = [sizes[round(step * (len(sizes) - 1) / (count - 1))] for step in range(count)]
        along = f"by {axis}"
        if count < len(sizes):
            along += f" ({count} of {len(sizes)} sizes)"
        if held is not None:
            along += f", at {counted(held, OTHER_AXIS[axis].removesuffix('s'))}"
        tables = _by_size(setup, records, against, axis, chosen, last, along)
        if count <= 4 or max(map(text_width, tables)) <= WIDTH:
            break
    return tables


def _by_size(
    setup: Setup,
    records: Sequence[Record],
    against: _Against,
    axis: str,
    sizes: Sequence[int],
    last: Point,
    along: str,
) -> list[Table]:
    """A table each for time, memory and accuracy. Further columns describe the size of `last`."""
    at = f" at {getattr(last, axis)}"
    rows: dict[Metric, list[Row]] = {TIME: [], PEAK: [], ACCURACY: []}
    for series in ordered_series(record.point for record in records):
        own = [record for record in records if SeriesKey.of(record.point) == series]
        by_size = {getattr(record.point, axis) or 0: record for record in own}
        beside: dict[Metric, Row] = {}
        if final := by_size.get(getattr(last, axis) or 0):
            costs = _cells(final, [ENERGY, *counters(records), COST])
            beside[TIME] = {**_versus(setup, final, against), **costs}
            beside[PEAK] = _cells(final, [TOTAL_MEMORY])
            beside[ACCURACY] = _cells(final, [UNKNOWN_ANSWERS] if final.unknown_answers else [])
        for metric, table in rows.items():
            if metric is TIME or any(map(metric.estimate, own)):
                cells = {str(size): _size_cell(metric, by_size.get(size)) for size in sizes}
                more = {name + at: cell for name, cell in beside.get(metric, {}).items()}
                table.append({"": _label(own), **cells, **more})
    titles = {
        TIME: f"Time per document (ms) {along}",
        PEAK: f"Peak memory above the loaded model and data (MiB) {along}",
        ACCURACY: f"{setup.labels.accuracy} (%) {along}",
    }
    rows[ACCURACY] = _once_a_model(rows[ACCURACY], records)
    return [Table.of("", titles[metric], table) for metric, table in rows.items()]


def _once_a_model(rows: Sequence[Row], records: Sequence[Record]) -> list[Row]:
    """Join the rows of a model's backends where they are the same, as accuracies should be."""
    models = {series.label: series.model for series in (SeriesKey.of(r.point) for r in records)}
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[models.get(str(row[""]), str(row[""]))].append(row)
    joined: list[Row] = []
    for model, group in groups.items():
        renamed = [{**row, "": model} for row in group]
        joined += renamed[:1] if all(row == renamed[0] for row in renamed) else group
    return joined


def _size_cell(metric: Metric, record: Record | None) -> Cell:
    if record is None:
        return Cell()
    # A failure is aligned with the numbers.
    return _cell(metric, record) if record.status == "ok" else Cell(record.status, 0)


def _one_size(setup: Setup, records: Sequence[Record], against: _Against) -> Table:
    rows: list[Row] = [
        {
            "": _label([record]),
            **_time_cells(record),
            TIME.short: _size_cell(TIME, record),
            **_versus(setup, record, against),
            **_cells(record, [PEAK, TOTAL_MEMORY, ENERGY, *counters(records), COST, ACCURACY]),
            **_cells(record, [UNKNOWN_ANSWERS] if record.unknown_answers else []),
        }
        for record in _in_order(records)
    ]
    table = Table.of("", _heading(setup, size_label(records[0].point)), rows)
    if text_width(table) <= WIDTH:
        return table
    narrower = [column for column in table.columns if column != _INTERVAL]
    return Table.of("", table.title, rows, columns=narrower)


def _long(setup: Setup, against: _Against) -> list[Table]:
    """Every point with its ratios, and then every other metric at each series' largest size."""
    records = _in_order(setup.records)
    ratios = _ratio_columns(setup, against)
    rows: list[Row] = [
        {
            "size": size_label(record.point),
            "": _label([record]),
            **_time_cells(record),
            **_cells(record, _ALWAYS),
            **{name: column[record.point] for name, column in ratios.items()},
            **_cells(record, _SCORES),
            "cause": "" if record.status == "ok" else _cause(record),
        }
        for record in records
    ]
    largest = {SeriesKey.of(record.point): record for record in records if record.status == "ok"}
    metrics = other_metrics(records, [TIME, *_ALWAYS, *_SCORES])
    details: list[Row] = [
        {"size": size_label(record.point), "": _label([record]), **_cells(record, metrics)}
        for record in _in_order(largest.values())
        if any(metric.estimate(record) for metric in metrics)
    ]
    where = ", at each series' largest size" if len(largest) < len(records) else ""
    return [
        Table.of("", _heading(setup, "Every point"), rows),
        Table.of("", f"Further costs{where}", details),
    ]


def _under_load(setup: Setup) -> Table:
    rows: list[Row] = [
        {
            "series": name,
            "rate": Cell(f"{record.point.rate:g}", record.point.rate),
            **_cells(record, [*UNDER_LOAD, *counters(setup.records)]),
            "status": FAILURES.get(record.status, ""),
        }
        for name, records in load_curves(setup)
        for record in records
    ]
    return Table.of("", _heading(setup, "Latency from arrival, by documents a second"), rows)


def _in_order(records: Iterable[Record]) -> list[Record]:
    found = list(records)
    order = ordered_series(record.point for record in found)
    return sorted(found, key=lambda r: (size_of(r.point), order.index(SeriesKey.of(r.point))))


def _heading(setup: Setup, start: str) -> str:
    point = setup.point
    phase = ", training" if setup.training else ""
    source = "" if point.input == IDS else f", from {point.input}"
    return (
        f"{start} ({point.task}, {point.workload}, {point.device}, "
        f"{counted(point.threads, 'thread')}, batch size {point.batch_size}{phase}{source})"
    )


def _label(records: Sequence[Record]) -> str:
    """The name of the series that these records belong to."""
    label = SeriesKey.of(records[0].point).label
    return f"{label} (unranked)" if any(record.unranked for record in records) else label


def _cell(metric: Metric, record: Record) -> Cell:
    value = metric.value(record)
    return Cell(metric.text(value), value)


def _cells(record: Record, metrics: Iterable[Metric]) -> dict[str, Cell]:
    return {metric.short: _cell(metric, record) for metric in metrics}


def _time_cells(record: Record) -> dict[str, Cell]:
    time, interval = TIME.estimate(record), Cell()
    if time and time.low is not None and time.high is not None:
        ends = f"{TIME.text(time.low)}-{TIME.text(time.high)}"
        interval = Cell("very wide" if is_very_wide(time) else ends, time.low)
    return {TIME.short: _cell(TIME, record), _INTERVAL: interval}


def _cause(record: Record) -> str:
    return ": ".join(filter(None, [FAILURES[record.status], one_line(record.detail)]))


def _in_words(record: Record, rival: Record | None) -> Cell:
    """A row's speed against a rival's."""
    found = compare(rival, record, TIME) if rival else None
    if found is None or found.ratio is None:
        return Cell()
    gain = found.ratio.value
    words = f"{rounded(gain)}x faster" if gain >= 1 else f"{rounded(1 / gain)}x slower"
    if found.outcome == "tie":
        return Cell("tie", gain)
    return Cell(f"{words}?" if found.outcome == "unclear" else words, gain)


def _versus(setup: Setup, record: Record, against: _Against) -> dict[str, Cell]:
    """A row's one ratio in a short table: against the first method at its fastest."""
    rivals = against.get(record.point, Yardsticks())
    peers = [r for r in setup.records if size_of(r.point) == size_of(record.point)]
    return {_fastest_heading(peers, against): _in_words(record, rivals.fastest_first)}


def _fastest_heading(records: Iterable[Record], against: _Against) -> str:
    rivals = (against.get(record.point, Yardsticks()).fastest_first for record in records)
    labels = {SeriesKey.of(rival.point).label for rival in rivals if rival}
    return f"vs {min(labels)}" if len(labels) == 1 and len(min(labels)) <= 16 else "vs first's best"


def _ratio_columns(setup: Setup, against: _Against) -> dict[str, dict[Point, Cell]]:
    own, same, best = (
        {r.point: _in_words(r, against.get(r.point, Yardsticks())[role]) for r in setup.records}
        for role in range(len(Yardsticks._fields))
    )
    first = SeriesKey.of(first_method(setup.run.records)).model
    # Among the first method's own backends, "vs reference" says it already.
    best = {p: Cell() if SeriesKey.of(p).model == first else cell for p, cell in best.items()}
    columns = {f"vs {REFERENCE}": own}
    # Where one of the two columns would only repeat the other, it goes.
    if same == best or any(same[point] not in (Cell(), best[point]) for point in same):
        columns[f"vs {first}" if len(first) <= 11 else "vs first"] = same
    if best != same:
        columns[_fastest_heading(setup.records, against)] = best
    return columns


def _legend(run: Run, tables: Sequence[Table], long: bool) -> Iterator[str]:
    """Explain the words in the tables. One screen has room only for those that may mislead."""
    columns = {column for table in tables for column in table.columns}
    ratios = [
        cell.text
        for table in tables
        for row in table.rows
        for column, cell in zip(table.columns, row, strict=True)
        if column.startswith("vs ")
    ]
    first = SeriesKey.of(first_method(run.records)).model
    if long and any(ratios):
        yield (
            'Ratios describe the row: "2.00x faster" means that it takes half the time. They are '
            f"against its own reference backend, and against {first} on the same backend and on "
            "its fastest."
        )
    elif any(column.startswith("vs first") for column in columns):
        yield f"vs first's best: against {first} on its fastest backend."
    if any(ratios):
        yield from old_ratio_notes(run.records)
    if "tie" in ratios:
        yield f"tie: the ratio's 95% interval includes 1, and lies within {TIE:.0%} of it."
    if any(text.endswith("?") for text in ratios):
        yield "?: unclear, since the ratio's 95% interval is wide and includes 1, or there is none."
    if long:
        others = other_metrics(run.records, [TIME, ENERGY])
        explained = (metric for metric in others if metric.meaning and metric.short in columns)
        yield from (f"{metric.short}: {metric.meaning}" for metric in explained)
    if long and MATRIX_SHARE.short in columns:
        rates: dict[str, list[float]] = defaultdict(list)
        for record in filter(MATRIX_SHARE.estimate, run.records):
            rates[record.point.device].append((record.matrix_flops_per_s or 0) / 1e9)
        said = (f"{rounded(median(own))} GFLOP/s on {device}" for device, own in rates.items())
        yield f"The matrix rate is {listed(said)}."


def _notes(run: Run, setups: Sequence[Setup], long: bool) -> Iterator[str]:
    records, most = run.records, None if long else _MOST_REMARKS
    done = [record for record in records if record.status == "ok"]
    if any(map(ACCURACY.estimate, done)):
        if long or len({size_of(record.point) for record in records}) == 1:
            yield f"{ACCURACY.short}: {run.manifest.labels.accuracy}."
        yield " ".join(accuracy_cautions(done, brief=True))
    yield from _notices(records, most)
    yield from _at_most(_growth(done), most)
    # The long tables give the causes themselves, except under load.
    yield from _at_most(_failures([r for r in records if r.point.rate or not long]), most)
    yield from _at_most(unranked_notes(records), most)
    yield from _at_most(unmetered_notes(records), most)
    if waiting := len(run.manifest.points) - len(records):
        yield f"Not finished: {waiting} of {counted(len(run.manifest.points), 'point')}."
    if long:
        yield from (sentence for setup in setups for sentence in global_share_sentences(setup))
    yield from price_notes(done)
    yield from once_notes(done)
    timed = [record for record in done if not record.point.rate]
    yield from _energy(timed)
    if done:
        yield _clock(run, done) + ("" if long or not timed else " --long prints the full tables.")


def _at_most(lines: Sequence[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], f"And {len(lines) - most} more of these; see results.csv."]


def _names(records: Iterable[Record]) -> str:
    labels = list(dict.fromkeys(SeriesKey.of(record.point).label for record in records))
    return listed(labels if len(labels) <= 3 else [*labels[:2], f"{len(labels) - 2} more"])


def _notices(records: Sequence[Record], most: int | None) -> Iterator[str]:
    """Each kind of warning once. A series' largest size speaks for its others."""
    by_kind: dict[NoticeKind, list[tuple[Record, str]]] = defaultdict(list)
    for record in _in_order(records):
        for notice in record.notices:
            by_kind[notice.kind].append((record, notice.text))
    for kind, found in by_kind.items():
        if kind in _REMEDIES:
            points = counted(len({record.point for record, _ in found}), "point")
            yield f"Warning: {kind} at {points}; {_REMEDIES[kind]}."
        elif not kind.unranks:
            latest = {SeriesKey.of(record.point): (record, text) for record, text in found}
            by_text: dict[str, list[Record]] = defaultdict(list)
            for record, text in latest.values():
                by_text[text.rstrip(".")].append(record)
            said = [f"{_names(own)}: {text}." for text, own in by_text.items()]
            start = "Warning" if kind is NoticeKind.OTHER else f"Warning: {kind}"
            yield f"{start} for {' For '.join(said[:most])}" + (
                " See results.csv for more." if most and said[most:] else ""
            )


def _growth(records: Sequence[Record]) -> list[str]:
    """Each series whose memory grows, at its worst."""
    worst: dict[SeriesKey, float] = {}
    for record in records:
        if (growth := MEMORY_GROWTH.value(record) or 0) > 0:
            series = SeriesKey.of(record.point)
            worst[series] = max(growth, worst.get(series, 0))
    return [
        f"The memory of {series.label} grows by {MEMORY_GROWTH.text(growth)} kB with each document."
        for series, growth in worst.items()
    ]


def _failures(records: Sequence[Record]) -> list[str]:
    """Each series' smallest failure of each kind. Those that failed alike share a line."""
    first: dict[tuple[SeriesKey, str], Record] = {}
    for record in _in_order(records):
        if record.status not in ("ok", "overloaded"):
            first.setdefault((SeriesKey.of(record.point), record.status), record)
    alike: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in first.values():
        alike[size_label(record.point), _cause(record)].append(record)
    return [
        " ".join(wrapped(f"Failed: {_names(own)}, at {size}: {cause}", max_lines=4))
        for (size, cause), own in alike.items()
    ]


def _energy(records: Sequence[Record]) -> Iterator[str]:
    yield from energy_notes(records)
    if lacking := [r for r in records if ENERGY.value(r) is None and not r.once]:
        where = f" at {counted(len(lacking), 'point')}" if len(lacking) < len(records) else ""
        yield f"Energy was not measured{where}: {distinct(map(ENERGY.why_missing, lacking))}"


def _clock(run: Run, done: Sequence[Record]) -> str:
    """Say what the times leave out."""
    inputs = {record.point.input for record in done}
    outside = [given] if (given := run.manifest.labels.given) else []
    if IDS in inputs:
        outside.append("turning text into ids" + (" (where timed from ids)" * (len(inputs) > 1)))
    slowest = max(STARTUP.value(record) or 0 for record in done)
    known = all(record.import_s is not None for record in done)
    if any(record.once for record in done):
        outside.append("loading")
    else:
        outside += ["compiling", "starting up" + f" (at most {slowest:.1f} s)" * known]
    text = f"Outside the clock: {listed(outside)}."
    untrained = [r for r in done if r.untrained]
    if not untrained:
        return text
    whose = "" if len(untrained) == len(done) else f" of {_names(untrained)}"
    return f"{text} The weights{whose} are untrained; an accuracy needs --checkpoint."


def _verdicts(run: Run) -> str:
    """The claims that the run decides, if any."""
    verdicts = judge_claims(gather([run]))
    decided = [verdict for verdict in verdicts if verdict.outcome in ("supported", "not supported")]
    if not decided:
        return ""
    lines, indent = [f"This run decides {len(decided)} of the paper's {len(verdicts)} claims"], 7
    for verdict in decided:
        heading = f"{verdict.claim.key:5}{verdict.outcome.capitalize()}: {verdict.claim.statement}"
        lines += wrapped(heading, "  ", " " * indent)
        lines += wrapped(f"{verdict.finding} {verdict.note}", " " * indent, " " * indent)
    return "\n".join(lines)
