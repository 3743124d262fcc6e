"""Timings in pyperf's JSON, for `python -m pyperf stats` and `compare_to`."""

import io
from pathlib import Path

import pyperf

from dcabench.analysis.formatting import one_line
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import IDS
from dcabench.core.records import Manifest, Point, Run, Scalar
from dcabench.core.statistics import documents, samples_per_doc


def export_pyperf(run: Run, path: Path) -> None:
    """Write a pyperf benchmark for each ok point, in seconds per document. With none, no file."""
    shared = _metadata(run.manifest)
    benchmarks = []
    for record in run.records:
        if not (processes := samples_per_doc(record)):
            continue
        name = benchmark_name(record.point)
        own = shared | {"name": name, "unit": "second", "inner_loops": documents(record)}
        loops = [timing.loops for timing in record.timings if timing.samples_s]
        workers = [
            pyperf.Run(values, metadata=own | {"loops": count}, collect_metadata=False)
            for values, count in zip(processes, loops, strict=True)
        ]
        benchmarks.append(pyperf.Benchmark(workers))
    if benchmarks:
        text = io.StringIO()
        pyperf.BenchmarkSuite(benchmarks).dump(text)
        write_atomically(path, text.getvalue().encode())


def benchmark_name(point: Point) -> str:
    """Name a benchmark by its point alone, so that `compare_to` can pair it across runs."""
    method = f"{point.method}[{point.variant}]" if point.variant else point.method
    mentions = "own" if point.mentions is None else point.mentions
    phase = "" if point.phase == "infer" else f"/{point.phase}"
    start = "" if point.input == IDS else f"/{point.input}"
    return one_line(
        f"{point.task}/{point.workload}/{method}/{point.backend}/{point.device}"
        f"/t{point.threads}/b{point.batch_size}/c{point.candidates}/m{mentions}{phase}{start}"
    )


def _metadata(manifest: Manifest) -> dict[str, Scalar]:
    machine = manifest.machine
    wanted: dict[str, Scalar] = {
        "cpu_model_name": machine.cpu,
        "cpu_count": machine.cores,
        "memory_bytes": machine.memory_bytes,
        "gpu_model_name": machine.gpu,
        **{f"{package}_version": version for package, version in machine.versions.items()},
        **machine.metadata,
        "started": manifest.started,
        "split": manifest.split,
        "workload_hash": manifest.workload_hash,
        "seed": manifest.seed,
    }
    tidy = {k: one_line(v) if isinstance(v, str) else v for k, v in wanted.items()}
    return {key: value for key, value in tidy.items() if _accepted(key, value)}


def _accepted(key: str, value: Scalar) -> bool:
    """Whether pyperf takes this metadata: not None or empty text, and some keys have a type."""
    try:
        pyperf.Run([1.0], metadata={key: value}, collect_metadata=False)
    except ValueError:
        return False
    return True
