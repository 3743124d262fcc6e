"""Joules per document, from a record's energy window."""

from collections.abc import Sequence
from dataclasses import dataclass

from dcabench.analysis.formatting import distinct
from dcabench.core.records import Record
from dcabench.core.statistics import documents

DOMAINS = ("gpu", "cpu", "dram", "psys")


@dataclass(frozen=True, slots=True)
class Joules:
    source: str  # the sensors or, where nothing was measured, the reason
    gross_per_doc: float | None = None
    idle_w: float | None = None
    net_per_doc: float | None = None  # noise can make it negative; clamping would bias it


def total_joules(record: Record) -> Joules:
    """A point's headline energy: CPU, plus GPU if used. Not dram, nor psys, which overlaps."""
    if not on_gpu(record):
        return joules(record, ["cpu"])
    has_cpu = joules(record, ["cpu"]).gross_per_doc is not None
    return joules(record, ["gpu", "cpu"] if has_cpu else ["gpu"])


def joules(record: Record, domains: Sequence[str]) -> Joules:
    """Sum a record's energy over `domains`, if every one of them was measured."""
    energy = record.energy
    if record.status != "ok":
        return Joules(f"the point ended in {record.status}")
    if energy is None:
        return Joules("no energy window was recorded")
    for domain in domains:
        if domain not in energy.readings:
            return Joules(energy.missing.get(domain) or f"no {domain} reading")
        if energy.readings[domain].gross_j <= 0:
            return Joules(f"the {domain} sensor did not advance")
    count = energy.passes * documents(record)
    if not count:
        return Joules("no pass finished in the energy window")

    readings = [energy.readings[domain] for domain in domains]
    source = "+".join(reading.source for reading in readings)
    gross = sum(reading.gross_j for reading in readings)
    idle = [reading.idle_w for reading in readings if reading.idle_w is not None]
    if len(idle) < len(readings) or energy.window_s is None:
        return Joules(source, gross / count)
    return Joules(source, gross / count, sum(idle), (gross - sum(idle) * energy.window_s) / count)


def energy_notes(records: Sequence[Record]) -> list[str]:
    """Say which sensors these records' energy comes from, if any was measured."""
    totals = map(total_joules, records)
    sources = [total.source for total in totals if total.gross_per_doc is not None]
    caution = " Do not compare across sources." if len(set(sources)) > 1 else ""
    note = f"Energy includes idle power, and comes from: {distinct(sources)}.{caution}"
    return [note] if sources else []


def on_gpu(record: Record) -> bool:
    return record.point.device.startswith("cuda")
