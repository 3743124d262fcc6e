"""Brings the runs, studies and checkpoints of earlier releases up to date as they are read.

The oldest come from before methods, tasks and workloads declared anything. What the analysis then
knew by name is frozen in `migration.json`, so that they read as they did.
"""

from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec

from dcabench.core.declarations import Claims, Stage, Term, Traits
from dcabench.core.records import Audit, Notice, NoticeKind, Record, Run, Scalar

if TYPE_CHECKING:
    from dcabench.core.studies import Study


class _Known(msgspec.Struct):
    methods: dict[str, Traits]
    workloads: dict[str, Audit]
    stages: list[Stage]
    terms: list[Term]
    starts_from: dict[str, str]  # by system
    claims: Claims


class _Warnings(msgspec.Struct):
    """Format 1 has each notice as prose: its kind, a colon, and the particulars."""

    warnings: list[str] = []
    unranked: list[str] = []


def decode_record(text: str) -> Record:
    record = msgspec.json.decode(text, type=Record)
    if record.format_version > 1:
        return record
    prose = msgspec.json.decode(text, type=_Warnings)
    kinds, notices = {kind.value: kind for kind in NoticeKind}, []
    # The kind of a reason for being unranked was never scrubbed, but that of its warning may be.
    for warning in dict.fromkeys([*prose.unranked, *prose.warnings]):
        kind, _, particulars = warning.partition(": ")
        known = kind in kinds
        notices.append(
            Notice(kinds[kind], particulars) if known else Notice(NoticeKind.OTHER, warning)
        )
    in_sets = any(timing.set_id for timing in record.timings)
    return replace(record, notices=notices, time_definition="trimmed mean" if in_sets else "median")


def upgrade_run(run: Run) -> Run:
    if run.manifest.terms is None:
        run = replace(run, manifest=replace(run.manifest, terms=_known().terms))
    if run.manifest.stages is not None:
        return run
    manifest = replace(run.manifest, stages=_known().stages, claims=_known().claims)
    return replace(run, manifest=manifest, records=list(map(_upgrade_record, run.records)))


def upgrade_study(study: "Study") -> "Study":
    if study.terms is None:
        study = replace(study, terms=_known().terms)
    if study.machine is None and not any(trial.starts_from for trial in study.trials):
        # Both fields are younger than the declarations.
        starts = _known().starts_from
        trials = [replace(t, starts_from=starts.get(t.system, "")) for t in study.trials]
        study = replace(study, trials=trials)
    if study.claims is not None:
        if study.claims.ablations or study.claims.citation != _known().claims.citation:
            return study
        return replace(study, claims=replace(study.claims, ablations=_known().claims.ablations))
    audit = study.audit or _known().workloads.get(study.workload)
    return replace(study, claims=_known().claims, audit=audit)


def upgrade_settings(method: str, settings: dict[str, Scalar]) -> dict[str, Scalar]:
    """Add the settings that a checkpoint is too old to store, with the values that it worked by."""
    if method == "cross-encoder":
        return {"description_pieces": 0} | settings
    if settings.get("local_model") == "encoder" and "window" in settings:
        return {"descriptions": False, "entity_links": None} | settings
    return settings


def _upgrade_record(record: Record) -> Record:
    if record.accuracy is not None and record.audit is None:
        record = replace(record, audit=_known().workloads.get(record.point.workload))
    return replace(record, traits=_known().methods.get(record.point.method, record.traits))


@cache
def _known() -> _Known:
    stored = files("dcabench.core").joinpath("migration.json").read_bytes()
    return msgspec.json.decode(stored, type=_Known)
