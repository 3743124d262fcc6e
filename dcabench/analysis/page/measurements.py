"""The tables of what runs measured, and of what went wrong."""

from collections.abc import Iterator, Sequence

from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.energy import total_joules
from dcabench.analysis.formatting import FAILURES, SeriesKey, distinct, mebibytes
from dcabench.analysis.page.tables import Cell, Row, Table, number
from dcabench.analysis.quantities import matrix_share, operations, peak_bytes
from dcabench.analysis.setups import Setup
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate, seconds_per_doc

COST_NOTE = (
    "Brackets hold 95% intervals. Peak memory is above the loaded model and data: the GPU's for "
    "a GPU, and otherwise the host's, whose resolution is about 128 KiB."
)


def identity(setup: Setup, record: Record) -> dict[str, Cell | str]:
    point = record.point
    return {
        "Setup": setup.name,
        "Method": SeriesKey.of(point).model,
        "Backend": point.backend,
        "Candidates": number(point.candidates, 0),
        "Mentions": number(point.mentions, 0),
    }


def costs(setup: Setup, record: Record) -> dict[str, Cell | str]:
    time, peak = seconds_per_doc(record), peak_bytes(record)
    accuracy = None
    if record.accuracy is not None:
        accuracy = Estimate(record.accuracy, *record.accuracy_interval or ()).scaled(100)
    return {
        f"{setup.labels.accuracy} (%)": number(accuracy, 2),
        "ms per document": number(time and time.scaled(1e3)),
        "Peak MiB": Cell() if peak is None else Cell(mebibytes(peak), peak),
    }


def points_table(name: str, setup: Setup) -> Table:
    done = [record for record in setup.records if record.status == "ok"]
    rows = []
    for record in done:
        count, share = operations(record), matrix_share(record)
        more: Row = {
            "Setup": "",  # it is in the title
            "J per document": number(total_joules(record).gross_per_doc),
            "MFLOP per document": number(count and count / 1e6),
            "Matrix limit (%)": number(share and share.value),
            "Implementation": record.implementation,
        }
        rows.append({**identity(setup, record), **costs(setup, record), **more})
    notes = [setup.description, COST_NOTE, *energy_note(done), *accuracy_cautions(done, brief=True)]
    return Table.of(name, f"Measurements: {setup.label}", rows, notes)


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
    yield Table.of("failures", "Failed points", failures)
    warnings = (
        identity(setup, record) | {"Warning": warning}
        for setup, record in records
        for warning in record.warnings
    )
    yield Table.of("warnings", "Warnings", warnings)
