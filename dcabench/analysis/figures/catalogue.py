"""Every figure by name, and why some may be missing."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dcabench.analysis.figures.close_ups import (
    document_dots,
    draw_memory_over_time,
    draw_stages,
    draw_time_per_document,
    memory_trace,
)
from dcabench.analysis.figures.curves import draw_curves
from dcabench.analysis.figures.latency import draw_latency
from dcabench.analysis.figures.sheet import Chart
from dcabench.analysis.figures.slices import draw_slices
from dcabench.analysis.figures.studies import draw_history, draw_orders
from dcabench.analysis.figures.styles import DEFAULT, Look, Styles
from dcabench.analysis.figures.tradeoffs import draw_tradeoff
from dcabench.analysis.figures.winners import draw_winners
from dcabench.analysis.findings.crossovers import has_intervals
from dcabench.analysis.formatting import FAILURES, counted, distinct, one_line
from dcabench.analysis.metrics import METRICS, PEAK, TIME, all_metrics
from dcabench.analysis.setups import AXES, Setup, find_setups
from dcabench.core.records import Record, Run
from dcabench.core.studies import Study


class Entry(NamedTuple):
    name: str
    title: str
    draw: Callable[[], Chart | None]  # None where there is nothing to draw


def with_records(runs: Sequence[Run], wanted: Callable[[Record], bool]) -> list[Run]:
    """The runs that have any wanted record, without their other records."""
    kept = (replace(run, records=list(filter(wanted, run.records))) for run in runs)
    return [run for run in kept if run.records]


def all_figures(runs: Sequence[Run], studies: Sequence[Study], look: Look) -> dict[str, Entry]:
    """Every possible figure, by the path of its files within the folder, without a suffix."""
    setups = [*find_setups(runs), *find_setups(runs, under_load=True)]
    tasks = list(dict.fromkeys(setup.point.task for setup in setups))
    common = [*run_figures(setups if len(tasks) == 1 else [], look), *study_figures(studies, look)]
    entries = {entry.name: entry for entry in common}
    for task in tasks if len(tasks) > 1 else []:
        own = [setup for setup in setups if setup.point.task == task]
        subfolder = re.sub(r"[^\w-]", "-", task)
        entries |= {f"{subfolder}/{entry.name}": entry for entry in run_figures(own, look)}
    return entries


def run_figures(setups: Sequence[Setup], look: Look = DEFAULT) -> Iterator[Entry]:
    """Yield every possible figure of these setups, which are all of one task."""
    records = [record for setup in setups for record in setup.records]
    styles = Styles.of(setups, look)
    loaded = [setup for setup in setups if setup.point.rate]
    setups = [setup for setup in setups if not setup.point.rate]
    for metric in (metric for metric in all_metrics(records) if metric.frontier):
        draw = partial(draw_tradeoff, setups, metric, styles)
        name = metric.subject[0].lower() + metric.subject[1:]
        yield Entry(f"accuracy_vs_{metric.frontier}", f"Accuracy against {name}", draw)
    draw = partial(draw_slices, setups, styles)
    yield Entry("accuracy_by_slice", "Gain in accuracy, by slice", draw)
    for metric in (TIME, PEAK):
        draw = partial(draw_winners, setups, metric, styles)
        name = metric.subject.lower()
        yield Entry(f"{name}_winners", f"Who wins where, in {name}", draw)
    for metric in (metric for metric in METRICS if metric.figure):
        for axis in AXES:
            draw = partial(draw_curves, setups, metric, axis, styles)
            yield Entry(f"{metric.figure}_vs_{axis}", f"{metric.subject} against {axis}", draw)
    for name, title, close_up in (
        ("time_by_stage", "Time by stage", draw_stages),
        ("time_per_document", "Each document's time", draw_time_per_document),
        ("memory_over_time", "Memory during a call", draw_memory_over_time),
    ):
        yield Entry(name, title, partial(close_up, setups, styles))
    yield Entry("latency_vs_rate", "Latency against rate", partial(draw_latency, loaded, styles))


def study_figures(studies: Sequence[Study], look: Look = DEFAULT) -> Iterator[Entry]:
    orders, history = partial(draw_orders, studies, look), partial(draw_history, studies, look)
    yield Entry("accuracy_by_order", "Accuracy by order of decisions", orders)
    yield Entry("accuracy_vs_history", "Accuracy against history length", history)


def missing(runs: Sequence[Run]) -> list[str]:
    """What the figures of these runs lack, and why."""
    setups = find_setups(runs)
    notes = [one_line(f"{run.name}: no point has finished.") for run in runs if not run.records]
    notes += [
        setup.about("No latency_vs_rate: every rate was overloaded, or failed.")
        for setup in find_setups(runs, under_load=True)
        if all(record.status != "ok" for record in setup.records)
    ]
    any_curve = any(setup.sweeps(axis) for setup in setups for axis in AXES)
    return notes + [setup.about(note) for setup in setups for note in _notes(setup, any_curve)]


def _notes(setup: Setup, any_curve: bool) -> Iterator[str]:
    done = [record for record in setup.records if record.status == "ok"]
    if not done:
        causes = distinct(FAILURES[record.status] for record in setup.records)
        yield f"Nothing was measured: every point failed ({causes})."
        return
    for metric in (metric for metric in METRICS if metric.figure):
        if lacking := [r for r in done if metric.applies(r) and metric.estimate(r) is None]:
            some = len(lacking) < len(done)
            where = f" at {len(lacking)} of {counted(len(done), 'point')}" if some else ""
            reasons = distinct(map(metric.why_missing, lacking))
            yield f"{metric.subject} was not measured{where}: {reasons}"
    if all(map(setup.sweeps, AXES)) and not has_intervals(setup):
        yield "No time_winners: it needs 2 or more processes."
    if not any_curve:
        yield "No curves: they need more than one value of candidates or of mentions."
    if (batch_size := done[0].point.batch_size) != 1:
        yield f"No time_per_document: it needs batch size 1, not {batch_size}."
    elif not any(map(document_dots, done)):
        yield "No time_per_document: no document with mentions was timed."
    if not any(map(memory_trace, done)):
        yield "No memory_over_time: no memory trace was recorded."
