"""The tables of what runs measured, and of what went wrong."""

from collections.abc import Iterable, Iterator, Sequence

from dcabench.analysis.accounts import MODEL_MEMORY, TOTAL_MEMORY, Account, accounts, price_note
from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.energy import total_joules
from dcabench.analysis.findings.crossovers import SPEED, speed_up
from dcabench.analysis.findings.first_method import first_records, first_series
from dcabench.analysis.findings.stage_groups import group_share, staged_records
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    distinct,
    mebibytes,
    one_line,
    size_label,
)
from dcabench.analysis.page.names import model_name
from dcabench.analysis.page.tables import Cell, Row, Table, number
from dcabench.analysis.quantities import matrix_share, operations, peak_bytes
from dcabench.analysis.setups import Setup, unmetered_notes
from dcabench.core.declarations import GLOBAL_INFERENCE, TRANSFORMER
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate, documents, seconds_per_doc

COST_NOTE = (
    "Brackets hold 95% intervals. Peak memory is above the loaded model and data: the GPU's for "
    "a GPU, and otherwise the host's, whose resolution is about 128 KiB."
)


def identity(setup: Setup, record: Record, named: bool = True) -> dict[str, Cell | str]:
    """The columns that say what was measured. Without `named`, the table's title names the run."""
    point = record.point
    return {
        "Setup": Cell(setup.name * named, source=setup.run),
        "Method": Cell(
            model_name(setup.run, SeriesKey.of(point)) + " (unranked)" * bool(record.unranked),
            doubt=distinct(record.warnings),
            detail=one_line(f"{point.backend}, {size_label(point)}"),
        ),
        "Backend": point.backend,
        "Candidates": number(point.candidates, 0),
        "Mentions": number(point.mentions, 0),
    }


def mean_sizes(record: Record) -> tuple[float | None, float | None]:
    """Mentions per document and candidates per mention. A mention may have fewer than the limit."""
    if not (mentions := sum(call.mentions for call in record.calls)):
        return None, None
    return mentions / documents(record), sum(call.candidates for call in record.calls) / mentions


def real_sizes(record: Record) -> dict[str, Cell | str]:
    mentions, candidates = mean_sizes(record)
    return {"Mean mentions": number(mentions, 1), "Real candidates": number(candidates, 1)}


def costs(setup: Setup, record: Record) -> dict[str, Cell | str]:
    time, peak = seconds_per_doc(record), peak_bytes(record)
    accuracy = None
    if record.accuracy is not None:
        accuracy = Estimate(record.accuracy, *record.accuracy_interval or ()).scaled(100)
    return {
        f"{setup.labels.accuracy} (%)": number(accuracy, 2),
        "ms per document": number(time and time.scaled(1e3)),
        "Peak MiB": Cell() if peak is None else Cell(mebibytes(peak), peak / MIB),
    }


def points_table(name: str, setup: Setup) -> Table:
    done = [record for record in setup.records if record.status == "ok"]
    rows = []
    for record in done:
        count, share = operations(record), matrix_share(record)
        more: Row = {
            "J per document": number(total_joules(record).gross_per_doc),
            "MFLOP per document": number(count and count / 1e6),
            "Matrix limit (%)": number(share and share.value),
            "Implementation": record.implementation,
            **real_sizes(record),
        }
        rows.append({**identity(setup, record, False), **costs(setup, record), **more})
    notes = [setup.description, COST_NOTE, *unmetered_notes(done), *energy_note(done)]
    notes += accuracy_cautions(done, brief=True)
    return Table.of(name, f"Measurements: {setup.label}", rows, notes)


def account_cells(record: Record, chosen: Iterable[Account]) -> dict[str, Cell | str]:
    return {
        one.heading: number(one.shown(record), 1 if one in (TOTAL_MEMORY, MODEL_MEMORY) else None)
        for one in chosen
    }


def accounts_table(name: str, setup: Setup, price_per_hour: float | None) -> Table:
    """Empty for a run that has none of these figures."""
    done = [record for record in setup.records if record.status == "ok"]
    chosen, first = accounts(price_per_hour), first_series(setup.run)
    if not any(account.read(record) is not None for record in done for account in chosen):
        return Table.of(name, "", [])
    rows = []
    for record in done:
        fastest = [] if record.unranked else first_records(setup, first, record)[:1]
        times = speed_up(fastest[0], record) if fastest and fastest[0] is not record else None
        ratio: Row = {f"Time over {first.model}'s best": number(times)}
        rows.append({**identity(setup, record, False), **ratio, **account_cells(record, chosen)})
    notes = [
        setup.description,
        f"The ratio is against {first.model} on its fastest backend, with a 95% interval. Total "
        "memory is the peak of all the method's processes on the host, and model memory the part "
        "that loading and warming up added. Percentiles are over calls, and empty where too few "
        "calls support them. CPU time covers all threads and processes.",
        *cost_note(price_per_hour),
        *unmetered_notes(done),
    ]
    return Table.of(name, f"Total memory and latency: {setup.label}", rows, notes)


def stage_groups_table(name: str, setup: Setup) -> Table:
    """Empty unless a transformer runs."""
    manifest, rows = setup.run.manifest, []
    for record in staged_records(setup):
        milliseconds = 1e3 * (SPEED.cost(record) or 0)
        reading, joint = (group_share(manifest, record, g) for g in (TRANSFORMER, GLOBAL_INFERENCE))
        shares: Row = {
            "ms per document": number(milliseconds),
            "Transformer (%)": number(reading and 100 * reading, 1),
            "Global inference (%)": number(joint and 100 * joint, 1),
            "Global inference (ms)": number(joint and milliseconds * joint),
        }
        rows.append({**identity(setup, record, False), **shares})
    notes = ["Each method at its largest size. Shares come from a separate pass, with no interval."]
    for group in (TRANSFORMER, GLOBAL_INFERENCE):
        stages = ", ".join(stage.name for stage in manifest.stages or () if stage.group == group)
        notes[0] += f" {group.capitalize()}: {stages}."
    return Table.of(name, f"The share of global inference: {setup.label}", rows, notes)


def cost_note(price_per_hour: float | None) -> list[str]:
    return [] if price_per_hour is None else [f"The cost is of {price_note(price_per_hour)}."]


def energy_note(records: Sequence[Record]) -> list[str]:
    sources = [t.source for t in map(total_joules, records) if t.gross_per_doc is not None]
    note = f"Energy includes idle power, and comes from: {distinct(sources)}."
    caution = " Do not compare across sources." * (len(set(sources)) > 1)
    return [note + caution] if sources else []


def problem_tables(setups: Sequence[Setup]) -> Iterator[Table]:
    records = [(setup, record) for setup in setups for record in setup.records]
    failures = (
        identity(setup, record) | {"Outcome": FAILURES[record.status], "Cause": record.detail}
        for setup, record in records
        if record.status != "ok"
    )
    yield Table.of("failures", "Failed measurements", failures)
    warnings = (
        identity(setup, record) | {"Warning": warning}
        for setup, record in records
        for warning in map(str, record.warnings)
    )
    yield Table.of("warnings", "Warnings", warnings)
