"""A run as one row per point: the DataFrame and `results.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from dcabench.analysis.energy import DOMAINS, joules, total_joules
from dcabench.analysis.metrics import Metric, all_metrics, floor_seconds, group_share
from dcabench.analysis.tables import Table, as_csv
from dcabench.core.audit_text import FIGURES, audit_columns
from dcabench.core.declarations import GLOBAL_INFERENCE
from dcabench.core.files import write_atomically
from dcabench.core.records import Manifest, Point, Record, Run
from dcabench.core.statistics import documents, process_values

if TYPE_CHECKING:
    from pandas import DataFrame

_TEXT, _WHOLE, _REAL = "str", "Int64", "float64"  # Int64 keeps integers whole beside gaps
_POINT = {
    **dict.fromkeys(["task", "method", "variant", "backend", "device"], _TEXT),
    **dict.fromkeys(["threads", "batch_size"], _WHOLE),
    "workload": _TEXT,
    **dict.fromkeys(["candidates", "mentions"], _WHOLE),
    "phase": _TEXT,
}
_LOAD = {"rate": _REAL, "workers": _WHOLE}
_GPU_MEMORY = ("gpu_reserved_bytes", "nvml_process_bytes", "nvml_device_bytes")
_ENERGY = ("joules_per_doc", "idle_watts", "net_joules_per_doc")
# Programs may read columns by position, so these keep theirs. Further metrics follow them.
_PLACED = {
    **_POINT,
    **dict.fromkeys(["split", "status", "detail"], _TEXT),
    **dict.fromkeys(["seconds_per_doc", "seconds_per_doc_low", "seconds_per_doc_high"], _REAL),
    "peak_memory_bytes": _WHOLE,
    "memory_source": _TEXT,
    **dict.fromkeys(["gpu_peak_bytes", *_GPU_MEMORY], _WHOLE),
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
    **dict.fromkeys(["total_memory_bytes", "model_memory_bytes"], _WHOLE),
    **dict.fromkeys(["p50_seconds", "p95_seconds", "p99_seconds"], _REAL),
    **dict.fromkeys(["first_pass_seconds_per_doc", "cpu_seconds_per_doc"], _REAL),
    **dict.fromkeys(["cost_per_million_docs", "global_inference_share"], _REAL),
    **dict.fromkeys(["unmetered", "unranked"], _TEXT),
    **dict.fromkeys(FIGURES, _REAL),
    "audit_warnings": _TEXT,
    "detector": _TEXT,
}


def columns(records: Sequence[Record] = ()) -> dict[str, str]:
    """The columns of results.csv in order, each with its pandas type."""
    tabled = (metric for metric in all_metrics(records) if metric.tabled)
    return _PLACED | _LOAD | {m.column: _WHOLE if m.unit.whole else _REAL for m in tabled}


def results_frame(run: Run) -> "DataFrame":
    """One row per finished point. What was not measured is NaN, <NA> or an empty string."""
    return _frame(_rows(run), columns(run.records))


def write_csv(run: Run, path: Path) -> None:
    table = Table.of_values(_rows(run), columns(run.records))
    write_atomically(path, as_csv(table).encode())


def write_frame(frame: "DataFrame", path: Path) -> None:
    rows = [{str(name): value for name, value in row.items()} for row in frame.to_dict("records")]
    write_atomically(path, as_csv(Table.of_values(rows, frame.columns)).encode())


def forecast_frame(estimates: Mapping[Point, int | None]) -> "DataFrame":
    """One row per point of a dry run."""
    rows = [asdict(point) | {"estimated_memory_bytes": size} for point, size in estimates.items()]
    return _frame(rows, _POINT | {"estimated_memory_bytes": _WHOLE, "input": _TEXT} | _LOAD)


def _frame(rows: Sequence[Mapping[str, object]], kinds: Mapping[str, str]) -> "DataFrame":
    import pandas as pd

    series = {}
    for name, kind in kinds.items():
        values = [row.get(name) for row in rows]
        cells = [value or "" for value in values] if kind == _TEXT else values
        series[name] = pd.Series(cells, dtype=kind)
    return pd.DataFrame(series)


def _rows(run: Run) -> list[dict[str, object]]:
    metrics = all_metrics(run.records)
    return [_metrics(record, metrics) | _context(run.manifest, record) for record in run.records]


def _metrics(record: Record, metrics: Sequence[Metric]) -> dict[str, object]:
    row: dict[str, object] = {}
    for metric in metrics:
        if metric.tabled and (found := metric.estimate(record)):
            value = round(found.value) if metric.unit.whole else float(found.value)
            name = metric.column
            row |= {name: value, f"{name}_low": found.low, f"{name}_high": found.high}
    return row


def _context(manifest: Manifest, record: Record) -> dict[str, object]:
    """What was measured and how it ended."""
    row: dict[str, object] = asdict(record.point)
    row |= {
        "split": manifest.split,
        "status": record.status,
        "detail": record.detail,
        "flops_per_doc": record.flops_per_doc,  # known without running, so for failures too
        "checkpoint": record.checkpoint,
        "detector": record.detector,
        "implementation": record.implementation,
        "warnings": "; ".join(map(str, record.warnings)),
        "unranked": "; ".join(map(str, record.unranked)),
        "unmetered": record.unmetered,
        "energy_source": total_joules(record).source,
        "format_version": record.format_version,
        "global_inference_share": group_share(manifest, record, GLOBAL_INFERENCE),
    }
    if count := documents(record):
        mentions = sum(call.mentions for call in record.calls)
        row |= {"documents": count, "mean_mentions": mentions / count}
        if mentions:
            row["mean_candidates"] = sum(call.candidates for call in record.calls) / mentions
    return row | _meters(record) if record.status == "ok" else row


def _meters(record: Record) -> dict[str, object]:
    """The meters' own readings behind the metrics."""
    row: dict[str, object] = {
        "matrix_flops_per_s": record.matrix_flops_per_s,
        "floor_seconds_per_doc": floor_seconds(record),
        "stage_shares": "; ".join(f"{k}={share:.3f}" for k, share in record.stage_shares.items()),
    }
    if record.accuracy is not None:
        row |= audit_columns(record.audit)
    if processes := process_values(record):
        row |= {
            "processes": len(processes),
            "load_seconds": median(timing.load_s for timing in record.timings),
            "warmup_seconds": median(timing.warmup_s for timing in record.timings),
        }
    if memory := record.memory:
        row["memory_source"] = memory.host_source
        row |= {name: getattr(memory, name) for name in _GPU_MEMORY}
    if energy := record.energy:
        row |= {
            "energy_window_seconds": energy.window_s,
            "energy_passes": energy.passes or None,
            "gpu_sharing": energy.gpu_sharing,
        }
        parts = {"": total_joules(record)} | {f"{d}_": joules(record, [d]) for d in DOMAINS}
        for prefix, part in parts.items():
            readings = part.gross_per_doc, part.idle_w, part.net_per_doc
            row |= {prefix + name: value for name, value in zip(_ENERGY, readings, strict=True)}
    return row
