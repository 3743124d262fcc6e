"""What a run stores. Units are in the names, and None always means "not measured".

These classes are the file format: a change to them that old files do not satisfy needs a new
FORMAT_VERSION and a migration in `dcabench.core.migration`.
"""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from dcabench.core.declarations import Claims, Stage, Term, Traits

FORMAT_VERSION = 2

DIAGNOSTIC = "Oracle settings read the gold labels: such accuracy is a diagnostic, not a result."
ALL = "all"  # the slice that holds every mention

Status = Literal["ok", "oom", "timeout", "error", "overloaded"]
NOT_TRIED = "not tried"  # starts the detail of a point that took its status from a lesser one
Scalar = bool | int | float | str | None
# What a worker's time is. Format 1 has the last two, which leave a method's pauses out.
TimeDefinition = Literal["mean", "trimmed mean", "median"]


class NoticeKind(StrEnum):
    """Why a measurement is doubtful. docs/faults.md explains each."""

    BUSY_MACHINE = "busy machine"
    WIDE_INTERVAL = "wide interval"
    SHORT_OF_PROCESSORS = "short of processors"
    LONG_PAUSES = "long pauses"
    SMALL_BATCH = "small batch"
    SHARED_GPU = "shared GPU"
    SHORT_ENERGY_WINDOW = "short energy window"
    FASTER_ON_REPEATS = "faster on repeats"
    NO_OPERATION_COUNT = "no operation count"
    NO_ACCURACY = "no accuracy"
    UNKNOWN_ANSWERS = "unknown answers"
    ANSWERS_VARY = "answers vary"
    MOSTLY_WAITS = "mostly waits"
    REMEMBERS_DOCUMENTS = "remembers documents"
    EXTRA_THREADS = "extra threads"
    ACCURACY_CHANGES = "accuracy changes"
    OTHER = "warning"  # from format 1, where a private setting hid a part of the kind

    @property
    def unranks(self) -> bool:
        """Whether it keeps a point out of every ranking."""
        return self in (self.REMEMBERS_DOCUMENTS, self.EXTRA_THREADS, self.ACCURACY_CHANGES)


@dataclass(frozen=True, slots=True)
class Notice:
    kind: NoticeKind
    text: str  # the particulars

    def __str__(self) -> str:
        return self.text if self.kind is NoticeKind.OTHER else f"{self.kind}: {self.text}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Point:
    """One thing to measure: a method with its settings, backend and device, at one input size."""

    task: str
    method: str
    variant: str = ""  # the settings that the user changed, such as "hops=1"
    backend: str
    device: str  # "cpu" or "cuda:N"
    threads: int
    batch_size: int
    workload: str  # a name, never a path
    candidates: int
    mentions: int | None  # None: the documents keep their own lengths
    phase: Literal["infer", "train"] = "infer"  # "train" times one update on each batch
    input: str = "ids"  # or "text", "spans" or "raw": where the clock starts
    # Under load. Other points have neither, and get one call after another.
    rate: float | None = None  # documents that arrive each second
    workers: int | None = None  # that answer them


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """The size of one timed call. A pass makes each of a point's calls once."""

    documents: int
    mentions: int
    candidates: int  # summed over the mentions


@dataclass(frozen=True, slots=True, kw_only=True)
class Timing:
    """The raw samples of one worker process."""

    load_s: float
    warmup_s: float
    loops: int  # passes in each sample
    samples_s: list[list[float]]  # [sample][call]: the call's mean time over the loops
    first_pass_s: float | None = None  # the first time that this process saw the documents
    cpu_s: float | None = None  # of one pass, over all the method's threads and processes
    set_id: str | None = None  # shared by the workers, of all points, that were timed as one set
    # Added to the mean sample, so that pauses count as often as they came, in warm-ups too.
    pause_correction_s: float = 0.0
    delay_s: float = 0.0  # shown to be the machine's doing, and left out of the samples
    counts: dict[str, float] = field(default_factory=dict)  # by counter: of the mean timed pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """A point's memory: peaks over one pass above the loaded model and data, and totals."""

    host_peak_bytes: int  # with child processes
    host_source: Literal["VmHWM", "memory-profiler"]
    host_resolution_bytes: int = 128 * 1024  # the kernel counts resident pages in batches
    trace: list[tuple[float, int]] = field(default_factory=list)  # seconds, bytes above baseline
    gpu_peak_bytes: int | None = None  # live tensors
    gpu_reserved_bytes: int | None = None  # the allocator's cache too
    nvml_process_bytes: int | None = None  # the driver's view of this process, model included
    nvml_device_bytes: int | None = None  # the driver's view of the whole card
    # Resident, over all the method's processes, with shared pages counted once.
    total_bytes: int | None = None  # the peak: what a machine must provide
    model_bytes: int | None = None  # the part added by importing, loading and warming up
    growth_bytes_per_doc: float | None = None  # kept after each further document


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """What one energy sensor read over one window."""

    source: Literal["nvml-counter", "nvml-power", "rapl"]
    gross_j: float  # idle consumption included
    idle_w: float | None  # with the model loaded


@dataclass(frozen=True, slots=True, kw_only=True)
class Energy:
    """One energy window. Each domain that matters to the device is in `readings` or `missing`.

    The domains are "gpu" (CUDA only), "cpu" (all packages), "dram" and "psys".
    """

    window_s: float | None = None
    passes: int = 0
    readings: dict[str, Reading] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)  # the reason, by domain
    gpu_sharing: Literal["exclusive", "shared", "unknown"] | None = None
    gpu_power_limit_w: float | None = None  # the enforced one, which bounds speed and power


@dataclass(frozen=True, slots=True, kw_only=True)
class Serving:
    """What a point did under load. Its percentiles are the record's."""

    answered: int  # documents
    docs_per_s: float  # if it was overloaded, the most that it can answer
    mean_latency_s: float | None = None  # from a document's arrival; None if it was overloaded
    total_bytes: int | None = None  # as in `Memory`, over all the workers
    counts_per_doc: dict[str, float] = field(default_factory=dict)  # by counter


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    """Facts about a split's labels and candidates that affect accuracy, and are shown with it."""

    figures: dict[str, float] = field(default_factory=dict)  # shares from 0 to 1, by column name
    warnings: list[str] = field(default_factory=list)  # sentences, the most important first
    details: list[str] = field(default_factory=list)  # more, left out where space is short


@dataclass(frozen=True, slots=True, kw_only=True)
class DocumentScores:
    """An accuracy by document, for paired comparisons: it is sum(earned) / sum(possible)."""

    mentions: int  # that it covers
    earned: tuple[float, ...]
    possible: tuple[float, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """Everything measured at one point."""

    format_version: int = FORMAT_VERSION
    point: Point
    status: Status
    detail: str = ""
    traits: Traits = field(default_factory=Traits)  # what the method declares
    settings: dict[str, Scalar] = field(default_factory=dict)
    changed_settings: list[str] = field(default_factory=list)  # those not at their defaults
    diagnostic: bool = False  # the method saw the gold labels
    calls: list[Call] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    time_definition: TimeDefinition = "mean"
    once: bool = False  # the method got each document only once, so nothing was warmed up
    import_s: float | None = None  # of the method alone, with its kernels already compiled
    memory: Memory | None = None
    energy: Energy | None = None
    serving: Serving | None = None  # under load, in place of the timings, memory and energy
    flops_per_doc: float | None = None
    accuracy: float | None = None  # the task's headline metric; never from untrained weights
    accuracy_interval: tuple[float, float] | None = None  # 95%, by resampling documents
    slices: dict[str, DocumentScores] = field(default_factory=dict)  # the accuracy is ALL's
    unknown_answers: float | None = None  # the share that are no id of the knowledge base
    changed_answers: float | None = None  # the share of timed answers unlike the first pass's
    audit: Audit | None = None  # of the labels; given with every accuracy
    checkpoint: str | None = None  # the digest of the trained weights
    detector: str = ""  # that found its mentions; any but the default is in the variant too
    implementation: str = ""  # which code ran, where a backend has a choice
    matrix_flops_per_s: float | None = None  # the device's matrix rate at these threads
    stage_shares: dict[str, float] = field(default_factory=dict)  # of the time; they sum to 1
    notices: list[Notice] = field(default_factory=list)
    unmetered: str = ""  # why its memory and processor time are not known
    latency_s: dict[str, float] = field(default_factory=dict)  # of a call: "p50", "p95", "p99"
    traceback: str = ""

    @property
    def warnings(self) -> list[Notice]:
        """All the notices, first those that keep it unranked."""
        return sorted(self.notices, key=lambda notice: not notice.kind.unranks)

    @property
    def unranked(self) -> list[Notice]:
        """Why it may not enter any ranking."""
        return [notice for notice in self.notices if notice.kind.unranks]

    @property
    def untrained(self) -> bool:
        """Whether its weights are random."""
        return self.traits.needs_training and not self.checkpoint


@dataclass(frozen=True, slots=True, kw_only=True)
class Machine:
    cpu: str
    cores: int
    memory_bytes: int
    gpu: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Scalar] = field(default_factory=dict)  # pyperf's, less names and paths


def hardware_differences(a: Machine, b: Machine) -> list[str]:
    """Describe how two machines' hardware differs. `metadata` varies with load, so is ignored."""
    pairs = {"CPU": (a.cpu, b.cpu), "cores": (a.cores, b.cores), "GPU": (a.gpu, b.gpu)}
    found = [
        f"{name}: {one or 'none'} against {other or 'none'}"
        for name, (one, other) in pairs.items()
        if one != other
    ]
    # The kernel keeps a little for itself, and not the same on every boot.
    if not math.isclose(a.memory_bytes, b.memory_bytes, rel_tol=0.05):
        sizes = (f"{machine.memory_bytes / 2**30:.1f} GiB" for machine in (a, b))
        found.append(f"memory: {' against '.join(sizes)}")
    return found


@dataclass(frozen=True, slots=True, kw_only=True)
class Labels:
    """What a task calls its quantities on figures and in reports."""

    task: str = "Entity linking"
    candidates: str = "Candidates per mention"
    accuracy: str = "In-KB accuracy"
    given: str = "finding mentions and their candidates"  # the work that its input has had done

    def timed_from(self, start: str | None) -> "Labels":
        """The labels of a sweep with this `--input`."""
        if start == "raw":
            return replace(self, accuracy="F1", given="")
        return replace(self, given="finding mentions") if start == "spans" else self


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """What a run was asked to do, and where it ran."""

    format_version: int = FORMAT_VERSION
    started: str  # ISO 8601, UTC
    command: str  # repeats the run; PATH stands for the data's place
    workload: str
    split: str
    workload_hash: str
    seed: int
    points: list[Point]  # the plan, in order
    machine: Machine
    labels: Labels = Labels()
    stages: list[Stage] | None = None  # the task's; None only in a file that needs migrating
    terms: list[Term] | None = None  # likewise
    claims: Claims | None = None  # the task's, if it has any
    import_s: dict[str, float] = field(default_factory=dict)  # by module; includes compiling
    # What must stay the same for a later sweep to add to the run: flags, code and weights.
    conditions: dict[str, str] = field(default_factory=dict)
    extensions: list[str] = field(default_factory=list)  # later commands that added points
    timeout_s: float | None = None
    memory_limit_bytes: int | None = None  # the latest sweep's, given or by default
    p99_budget_s: float | None = None  # for the points under load


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """A run folder in memory."""

    name: str  # the folder's own name
    manifest: Manifest
    records: list[Record]  # the finished points, in the plan's order
