"""Builders of made-up runs. The numbers are plausible, seeded and measure nothing."""

import itertools
import zlib
from dataclasses import replace

import numpy as np

from dcabench.core.records import (
    Call,
    Energy,
    Machine,
    Manifest,
    Memory,
    Point,
    Reading,
    Record,
    Run,
    Timing,
)

MIB = 2**20
NO_SENSOR = Energy(missing={"cpu": "no RAPL sensor"})
MACHINE = Machine(
    cpu="Made-up Xeon @ 2.00GHz",
    cores=2,
    memory_bytes=8 * 2**30,
    gpu="Made-up H100",
    versions={"torch": "2.13.0"},
    metadata={"aslr": "Full randomization", "load_avg_1min": 0.5},
)


def make_point(**changes):
    point = Point(
        task="linking",
        method="dca",
        backend="tuned",
        device="cpu",
        threads=1,
        batch_size=1,
        workload="synthetic",
        candidates=5,
        mentions=None,
    )
    return replace(point, **changes)


def make_energy(window_s=5.0, passes=10, missing=None, **domains):
    """Each domain is (source, gross joules, idle watts)."""
    readings = {
        domain: Reading(source=source, gross_j=gross, idle_w=idle)
        for domain, (source, gross, idle) in domains.items()
    }
    return Energy(window_s=window_s, passes=passes, readings=readings, missing=missing or {})


def make_record(point=None, seconds=(0.0099, 0.01, 0.0101), **changes):
    """Two documents. `seconds` holds each process's time per document, or its samples' times."""
    point = point or make_point()
    record = Record(
        point=point,
        status="ok",
        calls=[Call(documents=1, mentions=n, candidates=n * point.candidates) for n in (10, 30)],
        timings=[
            Timing(
                load_s=0.5,
                warmup_s=0.1,
                loops=2,
                samples_s=[[s / 2, s * 1.5] for s in np.atleast_1d(process).tolist()],
            )
            for process in seconds
        ],
        memory=Memory(host_peak_bytes=3 * MIB, host_source="VmHWM"),
        energy=NO_SENSOR,
    )
    return replace(record, **changes)


def make_failure(point, status="oom", detail="needs more than 8 GiB"):
    return Record(point=point, status=status, detail=detail)


def make_run(records, name="made-up", machine=MACHINE):
    manifest = Manifest(
        started="2025-01-01T00:00:00Z",
        command="dcabench sweep",
        workload=records[0].point.workload if records else "synthetic",
        split="test",
        workload_hash="0123abcd",
        seed=0,
        points=[record.point for record in records],
        machine=machine,
    )
    return Run(name=name, manifest=manifest, records=list(records))


def make_sweep(
    methods=("dca", "deep-ed", "ment-norm"),
    backends=("reference", "tuned"),
    candidates=(5, 10, 15, 20, 25, 30, 35),
    mentions=(None,),
    *,
    variants=("",),
    documents=12,
    energy=False,
    fails=lambda point: None,
    name="made-up",
    **shared,
):
    """A whole sweep. `fails` gives a point's status if it fails; `shared` goes to every point."""
    records = []
    for count, length, method, variant, backend in itertools.product(
        candidates, mentions, methods, variants, backends
    ):
        point = make_point(
            method=method,
            variant=variant,
            backend=backend,
            candidates=count,
            mentions=length,
            **shared,
        )
        status = fails(point)
        records.append(
            make_failure(point, status) if status else _plausible(point, documents, energy)
        )
    return make_run(records, name)


def _plausible(point, documents, energy):
    random = np.random.default_rng(zlib.crc32(repr(point).encode()))
    lengths = np.random.default_rng(0).lognormal(2.6, 0.8, documents).astype(int) + 1
    if point.mentions is not None:
        lengths[:] = point.mentions
    scale = (1 + zlib.crc32((point.method + point.variant).encode()) % 7 / 3) * (
        4 if point.backend == "reference" else 1
    )
    growth = (point.candidates / 5) ** (0.5 if point.method == "dca" else 1.4) * scale
    seconds = 1e-3 * growth * (0.1 + (lengths / 20) ** 1.4) * random.lognormal(0, 0.1, documents)
    starts = range(0, documents, point.batch_size)
    batches = [lengths[start : start + point.batch_size] for start in starts]
    calls = [
        Call(documents=len(b), mentions=int(b.sum()), candidates=int(b.sum()) * point.candidates)
        for b in batches
    ]
    by_call = np.add.reduceat(seconds, starts)
    timings = [
        Timing(
            load_s=0.5,
            warmup_s=0.1,
            loops=1,
            samples_s=(by_call * drift * random.lognormal(0, 0.03, (2, len(calls)))).tolist(),
        )
        for drift in random.lognormal(0, 0.04, 3)
    ]
    peak = int(0.2 * MIB * growth**1.2 * lengths.mean() / 20)
    if point.method in ("prior", "local"):
        peak = 4096 * (point.candidates % 2)
    on_gpu = point.device != "cpu"
    memory = Memory(
        host_peak_bytes=peak,
        host_source="VmHWM",
        trace=[
            (float(by_call.max()) * step / 6, int(peak * share))
            for step, share in enumerate((0, 0.3, 0.35, 1, 0.9, 0.95, 0.1))
        ],
        gpu_peak_bytes=2 * peak if on_gpu else None,
    )
    window = 10 * float(seconds.sum())
    domains = {"cpu": ("rapl", 40 * window, 15.0)}
    if on_gpu:
        domains["gpu"] = ("nvml-counter", 200 * window, 70.0)
    return Record(
        point=point,
        status="ok",
        calls=calls,
        timings=timings,
        memory=memory,
        energy=make_energy(window, **domains) if energy else NO_SENSOR,
        flops_per_doc=1e6 * point.candidates,
    )
