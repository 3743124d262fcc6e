"""Builders of made-up runs. The numbers are plausible, seeded and measure nothing."""

import itertools
import zlib
from dataclasses import replace

import numpy as np

from dcabench.analysis.metrics import with_prices
from dcabench.core.declarations import NOT_COLLECTIVE, Traits
from dcabench.core.migration import upgrade_run, upgrade_study
from dcabench.core.options import Prices
from dcabench.core.records import (
    ALL,
    Audit,
    Call,
    Energy,
    Labels,
    Machine,
    Manifest,
    Memory,
    Notice,
    NoticeKind,
    Point,
    Reading,
    Record,
    Run,
    Serving,
    Timing,
)
from dcabench.core.scoring import accuracy_of, document_scores
from dcabench.core.studies import Study, Trial
from dcabench.linking.task import Linking
from dcabench.store import save_manifest, save_record

MIB = 2**20
NO_SENSOR = Energy(missing={"cpu": "no RAPL sensor"})
BUSY = Notice(NoticeKind.BUSY_MACHINE, "other programs took 50%")
REMEMBERS = Notice(NoticeKind.REMEMBERS_DOCUMENTS, "it is faster on repeats")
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
    # The bundled methods and workloads get their roles, colours and cautions by name.
    return upgrade_run(Run(name=name, manifest=manifest, records=list(records)))


def priced(run, **prices):
    return with_prices([run], Prices(**prices))[0]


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


def _noise(point):
    """The same whichever input the point starts from, and whatever its load."""
    name = repr(point).partition(", input=")[0] + ")"
    return np.random.default_rng(zlib.crc32(name.encode()))


def _plausible(point, documents, energy):
    random = _noise(point)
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


def papers_time(point):
    """Seconds per document in a world where the paper is right."""
    size = point.candidates * (point.mentions or 20)
    one_pass = point.method in ("dca", "centralized")
    return 1e-3 + (2e-5 * size if one_pass else 1e-6 * size**2)


def papers_memory(point):
    return MIB * (2 if point.method == "dca" else 1e-3 * (point.candidates * 20) ** 2)


def make_lawful(
    seconds=papers_time,
    memory=papers_memory,
    *,
    methods=("dca", "deep-ed", "ment-norm"),
    backends=("reference", "tuned"),
    candidates=(5, 10, 15, 20, 25, 30, 35),
    mentions=(20,),
    variants=("",),
    processes=4,
    extra=lambda point: {},
    fails=lambda point: None,
    name="lawful",
    **shared,
):
    """A sweep whose costs follow laws of the point, with 2% noise. `extra` gives more fields."""
    records = []
    for count, length, method, variant, backend in itertools.product(
        candidates, mentions, methods, variants, backends
    ):
        sizes = {"candidates": count, "mentions": length}
        point = make_point(method=method, variant=variant, backend=backend, **sizes, **shared)
        random = _noise(point)
        times = seconds(point) * random.lognormal(0, 0.02, processes)
        record = Record(
            point=point,
            status="ok",
            settings={"x": int(variant == "x=1")},
            changed_settings=["x"] * (variant == "x=1"),
            calls=[Call(documents=1, mentions=length, candidates=length * count)],
            timings=[
                Timing(load_s=1, warmup_s=1, loops=1, samples_s=[[t]]) for t in times.tolist()
            ],
            memory=Memory(host_peak_bytes=int(memory(point)), host_source="VmHWM"),
            energy=NO_SENSOR,
        )
        status = fails(point)
        records.append(make_failure(point, status) if status else replace(record, **extra(point)))
    return make_run(records, name)


LEAK = "The candidate lists depend on the gold label, so accuracy is overstated."
AUDIT = Audit(
    figures={"gold_recall": 0.975, "gold_dependent_lists": 0.4},
    warnings=["The text is made up.", LEAK],
    details=["Its vectors are old."],
)
ENCODER = "local_model=encoder"
_OUTSIDERS = {
    "bi-encoder": Traits(role=NOT_COLLECTIVE, title="Bi-encoder", colour="#D55E00"),
    "cross-encoder": Traits(role=NOT_COLLECTIVE, title="Cross-encoder", colour="#882255"),
    "command": Traits(role=NOT_COLLECTIVE, colour="#332288", single_backend=True),
}
# Method, variant, accuracy, total MiB, and the milliseconds of the transformer and of the rest.
_FIELD = (
    ("dca", "", 0.935, 310, 0, {"local scores": 1, "history": 1.5, "scorer": 0.5}),
    ("dca", ENCODER, 0.946, 520, 56, {"local scores": 1, "history": 2.4, "scorer": 0.6}),
    ("prior", "", 0.71, 240, 0, {"text to ids": 0.3}),
    ("local", "", 0.925, 305, 0, {"text to ids": 0.3, "local scores": 1, "scorer": 0.2}),
    ("deep-ed", "", 0.931, 315, 0, {"local scores": 1, "pair table": 2, "messages": 3}),
    ("deep-ed", ENCODER, 0.943, 524, 56, {"local scores": 1, "pair table": 2, "messages": 3}),
    ("ment-norm", "", 0.934, 322, 0, {"local scores": 1, "pair table": 5, "messages": 3}),
    ("ment-norm", ENCODER, 0.945, 531, 56, {"local scores": 1, "pair table": 5, "messages": 3}),
    ("bi-encoder", "", 0.929, 515, 56, {"local scores": 1}),
    ("bi-encoder", "precision=int8", 0.927, 450, 20, {"local scores": 1}),
    ("cross-encoder", "", 0.94, 690, 4000, {"scorer": 1}),
    ("command", "run=python spacy_linker.py", 0.78, 610, 0, {"other": 45}),
)


def make_accounted(point=None, seconds=0.01, total=300, **changes):
    """A record with full accounts, for two documents. `total` is in MiB."""
    record = make_record(point, [seconds * factor for factor in (0.99, 1, 1.01)])
    full = replace(
        record,
        timings=[replace(t, first_pass_s=3 * seconds, cpu_s=4 * seconds) for t in record.timings],
        memory=replace(record.memory, total_bytes=total * MIB, model_bytes=(total - 200) * MIB),
        latency_s={"p50": seconds / 2, "p95": 3 * seconds, "p99": 7 * seconds},
    )
    return replace(full, **changes)


def make_field(*more):
    """Twelve series from text: word vectors, transformers and another process."""
    records = []
    for method, variant, accuracy, total, reading, rest in _FIELD:
        stages = {"tokenising": reading / 20, "encoder": reading * 19 / 20} if reading else {}
        stages |= rest
        whole, backend = sum(stages.values()), "process" if method == "command" else "tuned"
        names = {"method": method, "variant": variant, "backend": backend, "workload": "jsonl"}
        records.append(
            make_accounted(
                make_point(**names, candidates=35, input="text"),
                whole / 1e3,
                total,
                traits=_OUTSIDERS.get(method, Traits()),
                settings={"local_model": "encoder" if variant == ENCODER else "attention"},
                changed_settings=["local_model"] * (variant == ENCODER),
                stage_shares={name: part / whole for name, part in stages.items()},
                accuracy=accuracy,
                accuracy_interval=(accuracy - 0.012, accuracy + 0.012),
                audit=AUDIT,
            )
        )
    run = make_run([*records, *more])
    return replace(run, manifest=replace(run.manifest, stages=list(Linking.stages)))


def make_queue(ceiling=100, rates=(10, 20, 40, 80, 160, 320), workers=1, **changes):
    """The points of a queue that answers at most `ceiling` documents a second."""
    records = []
    for rate in rates:
        point = make_point(rate=float(rate), workers=workers, **changes)
        if records and records[-1].status != "ok":
            records.append(make_failure(point, "overloaded", "not tried: it answered too few"))
            continue
        mean = 1 / (ceiling - rate) if rate < ceiling else None
        serving = Serving(
            answered=500, docs_per_s=min(rate, ceiling), mean_latency_s=mean, total_bytes=99 * MIB
        )
        tail = {"p50": 0.7 * mean, "p95": 2 * mean, "p99": 2.9 * mean} if mean else {}
        status = "ok" if mean else "overloaded"
        measured = {"serving": serving, "latency_s": tail, "memory": None, "energy": None}
        records.append(make_record(point, (), status=status, **measured))
    return records


NER = "dslim/bert-base-NER"
# Title, accuracy with the default detector, and the milliseconds of each linker's own stages.
_LINKERS = {
    "prior": ("Prior", 0.66, {"choosing": 0.1}),
    "local": ("Local", 0.74, {"local scores": 1, "scorer": 0.2}),
    "dca": ("DCA", 0.77, {"local scores": 1, "history": 1.5, "scorer": 0.5}),
    "deep-ed": ("Deep-ED", 0.76, {"local scores": 1, "pair table": 2, "messages": 3}),
    "ment-norm": ("Ment-Norm", 0.765, {"local scores": 1, "pair table": 5, "messages": 3}),
    "command": ("spaCy", 0.58, {"other": 90}),
}


def make_pipelines(detectors=("dictionary", NER), name="frontier", documents=60):
    """Linkers from raw text behind each detector, and one that finds its own mentions."""
    random, records = np.random.default_rng(0), []
    mentions, luck = random.integers(5, 40, documents) * 1.0, random.uniform(-0.1, 0.1, documents)
    for method, (_, accuracy, own) in _LINKERS.items():
        for detector in [""] if method == "command" else detectors:
            slow = detector == NER
            finding = {"finding mentions": 400 if slow else 1.2, "look-up": 2} if detector else {}
            whole = sum((stages := finding | own).values())
            slices = {
                part: document_scores(
                    int(mentions.sum() * share),
                    mentions * share * (chance + luck + random.normal(0, 0.03, documents)),
                    mentions * share,
                )
                for part, share, chance in (
                    (ALL, 1, accuracy + 0.06 * slow),
                    ("rare entity", 0.25, 2 * accuracy - 1),
                    ("one-word name", 0.5, 0.7),
                )
            }
            variant = f"{'dca-sl' * (method == 'dca')} {f'detector={NER}' * slow}".strip()
            backend, score = "tuned" if detector else "process", accuracy_of(slices[ALL])
            names = {"method": method, "variant": variant, "backend": backend, "workload": "jsonl"}
            records.append(
                make_accounted(
                    make_point(**names, candidates=30, input="raw"),
                    whole / 1e3,
                    900 if slow else 400,
                    detector=detector,
                    traits=_OUTSIDERS.get(method, Traits()),
                    stage_shares={stage: part / whole for stage, part in stages.items()},
                    accuracy=score,
                    accuracy_interval=(score - 0.02, score + 0.02),
                    slices=slices,
                    audit=AUDIT,
                )
            )
    run = make_run(records, name)
    manifest = replace(run.manifest, stages=list(Linking.stages), labels=Labels().timed_from("raw"))
    titled = [
        replace(r, traits=replace(r.traits, title=_LINKERS[r.point.method][0])) for r in run.records
    ]
    return replace(run, manifest=manifest, records=titled)


PAPERS_ACCURACY = {
    ("prior", ""): 80.0,
    ("local", ""): 88.0,
    ("local", "local_model=cnn"): 84.0,
    ("deep-ed", ""): 90.0,
    ("ment-norm", ""): 91.0,
    ("dca-sl", ""): 93.0,
    ("dca-sl", "hops=1"): 92.0,
    ("dca-sl", "hops=0"): 88.0,
    ("dca-sl", "attention=soft"): 92.5,
    ("dca-sl", "attention=average"): 91.0,
    ("dca-sl", "local_model=cnn"): 89.0,
    ("dca-sl", "order=size"): 93.5,
    ("dca-sl", "order=random"): 92.4,
    ("dca-sl", "history_limit=10"): 92.6,
    ("dca-sl", "history_limit=2"): 91.0,
    ("dca-rl", ""): 92.5,
    ("dca-rl", "order=size"): 93.0,
    ("dca-rl", "order=random"): 92.0,
}


def make_study(percents=PAPERS_ACCURACY, seeds=5):
    """Seeds differ by more than most arms do, so only a paired comparison tells arms apart."""
    random = np.random.default_rng(0)
    trials = [
        Trial(
            system=system,
            variant=variant,
            seed=seed,
            candidates=count,
            accuracy=(percent + luck + (count - 8) / 100 + random.normal(0, 0.05)) / 100,
            dev_accuracy=0.9,
            train_seconds=0 if system == "prior" else 30,
        )
        for (system, variant), percent in percents.items()
        for seed, luck in enumerate(np.linspace(-0.8, 0.8, seeds).tolist())
        for count in ((8,) if variant else (8, 35))
    ]
    study = Study(
        command="dcabench ablate --workload aida:PATH",
        workload="aida",
        workload_hash="0123abcd",
        split="test",
        trained_candidates=8,
        trials=trials,
    )
    return upgrade_study(study)


def exported(contents):
    """The text of each file that `report --tables` writes, by name."""
    from dcabench.analysis.page.contents import exports  # late, since it imports Matplotlib

    return {
        f"{table.name}.{suffix}": content.decode()
        for table in contents.every_table
        for suffix, content in exports(table).items()
    }


def store_run(folder, run):
    save_manifest(folder, run.manifest)
    for record in run.records:
        save_record(folder, record)
    return folder
