"""A run as one row per point: the DataFrame and `results.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median

import pandas as pd

from dcabench.analysis.accounts import accounts
from dcabench.analysis.energy import DOMAINS, joules, total_joules
from dcabench.analysis.findings.stage_groups import group_share
from dcabench.analysis.formatting import one_line
from dcabench.analysis.quantities import floor_seconds, share_of_limit
from dcabench.core.audit_text import FIGURES, audit_columns
from dcabench.core.declarations import GLOBAL_INFERENCE
from dcabench.core.files import write_atomically
from dcabench.core.records import Point, Record, Run
from dcabench.core.statistics import documents, process_values, seconds_per_doc

_TEXT, _WHOLE, _REAL = "str", "Int64", "float64"  # Int64 keeps integers whole beside gaps
_POINT = {
    **dict.fromkeys(["task", "method", "variant", "backend", "device"], _TEXT),
    **dict.fromkeys(["threads", "batch_size"], _WHOLE),
    "workload": _TEXT,
    **dict.fromkeys(["candidates", "mentions"], _WHOLE),
    "phase": _TEXT,
}
_GPU_MEMORY = ("gpu_peak_bytes", "gpu_reserved_bytes", "nvml_process_bytes", "nvml_device_bytes")
_ENERGY = ("joules_per_doc", "idle_watts", "net_joules_per_doc")
COLUMNS = {
    **_POINT,
    **dict.fromkeys(["split", "status", "detail"], _TEXT),
    **dict.fromkeys(["seconds_per_doc", "seconds_per_doc_low", "seconds_per_doc_high"], _REAL),
    "peak_memory_bytes": _WHOLE,
    "memory_source": _TEXT,
    **dict.fromkeys(_GPU_MEMORY, _WHOLE),
    **dict.fromkeys(_ENERGY, _REAL),
    "energy_source": _TEXT,
    **dict.fromkeys(["flops_per_doc", "accuracy", "accuracy_low", "accuracy_high"], _REAL),
    "checkpoint": _TEXT,
    **dict.fromkeys(["matrix_flops_per_s", "floor_seconds_per_doc", "share_of_limit"], _REAL),
    **dict.fromkeys(["implementation", "stage_shares", "warnings"], _TEXT),
    "documents": _WHOLE,
    **dict.fromkeys(["mean_mentions", "mean_candidates"], _REAL),
    "processes": _WHOLE,
    **dict.fromkeys(["load_seconds", "warmup_seconds"], _REAL),
    **{f"{domain}_{name}": _REAL for domain in DOMAINS for name in _ENERGY},
    "energy_window_seconds": _REAL,
    "energy_passes": _WHOLE,
    "gpu_sharing": _TEXT,
    "format_version": _WHOLE,
    "input": _TEXT,
    **{one.column: _WHOLE if one.column.endswith("bytes") else _REAL for one in accounts()},
    "global_inference_share": _REAL,
    **dict.fromkeys(["unmetered", "unranked"], _TEXT),
    **dict.fromkeys(FIGURES, _REAL),
    "audit_warnings": _TEXT,
}


def results_frame(run: Run, price_per_hour: float | None = None) -> pd.DataFrame:
    """One row per finished point. What was not measured is NaN, <NA> or an empty string."""
    rows = [
        _row(record)
        | {account.column: account.read(record) for account in accounts(price_per_hour)}
        | {
            "split": run.manifest.split,
            "global_inference_share": group_share(run.manifest, record, GLOBAL_INFERENCE),
        }
        for record in run.records
    ]
    return _frame(rows, COLUMNS)


def forecast_frame(estimates: Mapping[Point, int | None]) -> pd.DataFrame:
    """One row per point of a dry run."""
    rows = [asdict(point) | {"estimated_memory_bytes": size} for point, size in estimates.items()]
    return _frame(rows, _POINT | {"estimated_memory_bytes": _WHOLE, "input": _TEXT})


def _frame(rows: Sequence[Mapping[str, object]], kinds: Mapping[str, str]) -> pd.DataFrame:
    columns = {}
    for name, kind in kinds.items():
        values = [row.get(name) for row in rows]
        cells = [value or "" for value in values] if kind == _TEXT else values
        columns[name] = pd.Series(cells, dtype=kind)
    return pd.DataFrame(columns)


def write_csv(run: Run, path: Path, price_per_hour: float | None = None) -> None:
    write_frame(results_frame(run, price_per_hour), path)


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    write_atomically(path, csv_text(frame).encode())


def csv_text(frame: pd.DataFrame) -> str:
    texts = [name for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.assign(**{name: frame[name].map(_inert, na_action="ignore") for name in texts})
    return safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def _inert(text: object) -> str:
    """Make text into one line that a spreadsheet will not run as a formula."""
    line = one_line(str(text))
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def _row(record: Record) -> dict[str, object]:
    row: dict[str, object] = asdict(record.point)
    row |= {
        "status": record.status,
        "detail": record.detail,
        "flops_per_doc": record.flops_per_doc,
        "checkpoint": record.checkpoint,
        "implementation": record.implementation,
        "warnings": "; ".join(map(str, record.warnings)),
        "unranked": "; ".join(map(str, record.unranked)),
        "unmetered": record.unmetered,
        "energy_source": total_joules(record).source,
        "format_version": record.format_version,
    }
    if count := documents(record):
        mentions = sum(call.mentions for call in record.calls)
        row |= {"documents": count, "mean_mentions": mentions / count}
        if mentions:
            row["mean_candidates"] = sum(call.candidates for call in record.calls) / mentions
    return row | _measurements(record) if record.status == "ok" else row


def _measurements(record: Record) -> dict[str, object]:
    row: dict[str, object] = {
        "accuracy": record.accuracy,
        "matrix_flops_per_s": record.matrix_flops_per_s,
        "floor_seconds_per_doc": floor_seconds(record),
        "share_of_limit": share_of_limit(record),
        "stage_shares": "; ".join(f"{k}={share:.3f}" for k, share in record.stage_shares.items()),
    }
    if record.accuracy is not None:
        row |= audit_columns(record.audit)
    if record.accuracy_interval:
        row["accuracy_low"], row["accuracy_high"] = record.accuracy_interval
    if time := seconds_per_doc(record):
        row |= {
            "seconds_per_doc": time.value,
            "seconds_per_doc_low": time.low,
            "seconds_per_doc_high": time.high,
            "processes": len(process_values(record)),
            "load_seconds": median(timing.load_s for timing in record.timings),
            "warmup_seconds": median(timing.warmup_s for timing in record.timings),
        }
    if memory := record.memory:
        row |= {"peak_memory_bytes": memory.host_peak_bytes, "memory_source": memory.host_source}
        row |= {name: getattr(memory, name) for name in _GPU_MEMORY}
    if energy := record.energy:
        row |= {
            "energy_window_seconds": energy.window_s,
            "energy_passes": energy.passes or None,
            "gpu_sharing": energy.gpu_sharing,
        }
        parts = {"": total_joules(record)} | {f"{d}_": joules(record, [d]) for d in DOMAINS}
        for prefix, part in parts.items():
            row[f"{prefix}joules_per_doc"] = part.gross_per_doc
            row[f"{prefix}idle_watts"] = part.idle_w
            row[f"{prefix}net_joules_per_doc"] = part.net_per_doc
    return row
