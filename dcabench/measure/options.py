"""The options that say what to measure. `sweep` and `duel` add their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import IDS, INPUTS
from dcabench.core.options import (
    MOST_CANDIDATES,
    MOST_DOCUMENTS,
    MOST_MENTIONS,
    Options,
    Showing,
    assignments,
    byte_count,
    choice,
    detector_names,
    device_name,
    duration,
    input_for_detector,
    list_of,
    method_name,
    option,
    path,
    paths,
    public_detector,
    public_workload,
    rates,
    real,
    short_time,
    sizes,
    text,
    whole,
    word,
)

MOST_POINTS = 10_000
_MOST_WORKERS = 256
_PROCESSES, _QUICK_PROCESSES = 4, 2


class Offered(NamedTuple):
    """A point's load. Without one, its calls are made one after another."""

    rate: float | None = None
    workers: int | None = None


def check_points(count: int) -> None:
    if count > MOST_POINTS:
        raise UsageError(f"the sweep has too many points; valid: up to {MOST_POINTS:,}")


@dataclass(frozen=True, kw_only=True)
class PointOptions(Options):
    """The points to measure. What is None here is filled in from the task, by `make_plan`."""

    task: str | None = option(
        None, "linking (default) or coref", parse=word, metavar="NAME", fixed=True
    )
    methods: list[str] | None = option(
        None,
        "for linking: dca,deep-ed,ment-norm (default), rel-norm, local, prior; "
        "also plug-ins, by name or as my_module:MyLinker",
        parse=list_of(method_name),
        metavar="NAMES",
        form="words",
    )
    backends: list[str] | None = option(
        None,
        "reference, tuned or both (default: all that the device has)",
        parse=list_of(word),
        metavar="NAMES",
        form="words",
    )
    candidates: list[int] | None = option(
        None,
        "per mention (default for linking: 5..35, or 8 with --mentions, --rate or --once)",
        parse=sizes(MOST_CANDIDATES),
        metavar="SPEC",
        form="words",
    )
    mentions: list[int] | None = option(
        None,
        "per document (default: the documents' own lengths)",
        parse=sizes(MOST_MENTIONS),
        metavar="SPEC",
        form="words",
    )
    documents: int | None = option(
        None,
        "take the first N (default: all; synthetic: up to 10)",
        parse=whole(1, MOST_DOCUMENTS),
        metavar="N",
        fixed=True,
    )
    batch_size: int = option(
        1, "documents per call", parse=whole(1, MOST_DOCUMENTS), metavar="N", fixed=True
    )
    workload: str = option(
        "synthetic",
        "synthetic, aida:PATH, deep-ed:PATH, jsonl:PATH, or conll:PATH for coref",
        parse=text,
        metavar="W",
        stored=lambda workload: [public_workload(workload)],
    )
    split: str = option(
        "test", "train, dev, test, or the data's own name", parse=word, metavar="NAME", fixed=True
    )
    phase: str = option(
        "infer",
        "infer, or train to time one update per batch",
        parse=choice("infer", "train"),
        metavar="NAME",
        stored=lambda phase: [] if phase == "infer" else [phase],
        fixed=True,
    )
    input: str | None = option(
        None,
        "time from ids, text, spans or raw (default: the first that all methods can read)",
        parse=choice(*INPUTS),
        metavar="KIND",
        fixed=True,
    )
    detector: list[str] | None = option(
        None,
        "finds mentions in raw text: dictionary (default), a Hugging Face token classifier or "
        "module:Class; several make one series each",
        parse=detector_names,
        metavar="NAMES",
        form="words",
        stored=lambda names: [",".join(map(public_detector, names))],
    )
    device: str = option("auto", "auto, cpu, cuda or cuda:N", parse=device_name)
    threads: int = option(
        1, "CPU threads for each worker", parse=whole(1, 1024), metavar="N", fixed=True
    )
    seed: int = option(
        0, "for weights and synthetic documents", parse=whole(0, 2**32 - 1), metavar="N", fixed=True
    )
    timeout: float | None = option(
        None,
        "for each step of a worker (default: none)",
        parse=real(0.001, 10**7),
        metavar="SECONDS",
    )
    memory_limit: int | None = option(
        None,
        "for each worker, as in 8GiB (default: 80% of what is free)",
        parse=byte_count,
        metavar="SIZE",
        form="words",
        fixed=True,
    )
    # `make_plan` withholds the private values before it stores the command.
    settings: Mapping[str, object] | None = option(
        None,
        "change a setting; hops=0,1,2 makes one series per value",
        parse=assignments,
        metavar="KEY=VALUE",
        form="list",
        flags=("--set",),
        stored=lambda settings: [f"{key}={values}" for key, values in settings.items()],
    )
    checkpoint: list[Path] = option(
        (),
        "trained weights; may be repeated",
        parse=paths,
        metavar="DIR",
        form="repeated",
        stored=lambda folders: [f"PATH/{folder.name}" for folder in folders],
    )
    quick: bool = option(False, "measure with fewer repetitions", form="switch", fixed=True)
    progress: bool = option(True, form="keyword")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.detector:
            object.__setattr__(self, "input", input_for_detector(self.input))
        if self.phase == "train" and self.input not in (None, IDS):
            raise unknown("input for --phase train", str(self.input), [IDS])
        check_points(len(self.methods or [None]) * self.sizes)

    @property
    def sweeps_candidates(self) -> bool:
        """Whether to take the task's range of them, if no size is given."""
        return False

    @property
    def loads(self) -> list[Offered]:
        return [Offered()]

    @property
    def sizes(self) -> int:
        """The number of points in a series."""
        return len(self.candidates or [None]) * len(self.mentions or [None]) * len(self.loads)


@dataclass(frozen=True, kw_only=True)
class SweepOptions(Showing, PointOptions):
    processes: int = option(
        None,
        f"timed per point (default: {_PROCESSES}, or {_QUICK_PROCESSES} with --quick)",
        parse=whole(1, 1000),
        metavar="N",
        fixed=True,
    )
    margin: float | None = option(
        None,
        "measure until the ratios' 95% intervals are within, say, 2%",
        parse=real(0.1, 100, "%"),
        metavar="PERCENT",
        form="words",
        stored=lambda margin: [f"{margin:g}%"],
    )
    max_time: float | None = option(
        None,
        "measure for this long, as in 5min (default with --margin: 10min)",
        parse=duration,
        metavar="TIME",
        form="words",
        stored=lambda seconds: [f"{seconds:.15g}s"],
    )
    once: bool = option(
        False,
        "give each point each document only once, as for a paid service; measures no memory",
        form="switch",
        fixed=True,
    )
    rate: list[float] | None = option(
        None,
        "documents that arrive each second, at random, whether or not earlier ones are answered",
        parse=rates,
        metavar="SPEC",
        form="words",
        stored=lambda found: [",".join(f"{rate:.15g}" for rate in found)],
    )
    workers: list[int] | None = option(
        None,
        "processes that answer them (default: 1)",
        parse=sizes(_MOST_WORKERS),
        metavar="SPEC",
        form="words",
    )
    p99: float | None = option(
        None,
        "report the highest rate whose 99th percentile is within, say, 50ms",
        parse=short_time,
        metavar="TIME",
        form="words",
        stored=lambda seconds: [f"{1e3 * seconds:.15g}ms"],
    )
    executor: str = option(
        "local", "local or slurm", parse=choice("local", "slurm"), metavar="NAME", stored=None
    )
    dry_run: bool = option(
        False, "only list the points, with estimated memory", form="switch", stored=None
    )
    long: bool = option(False, "print every point and verdict", form="switch", stored=None)
    out: Path | None = option(
        None,
        "the run folder (default: a new one under runs/)",
        parse=path,
        metavar="DIR",
        stored=None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rate:
            self._check_for_load()
            return
        for flag, value in {"--workers": self.workers, "--p99": self.p99}.items():
            if value:
                raise UsageError(f"{flag} needs --rate; valid: as in --rate 10..640:x2")
        usual = _QUICK_PROCESSES if self.quick else _PROCESSES
        object.__setattr__(self, "processes", self.processes or (1 if self.once else usual))
        if self.once and (self.processes > 1 or self.margin or self.max_time):
            raise UsageError(
                "--once repeats no document; valid with it: no --processes, --margin or --max-time"
            )

    @property
    def sweeps_candidates(self) -> bool:
        return not (self.once or self.rate)

    @property
    def loads(self) -> list[Offered]:
        if not self.rate:
            return super().loads
        return [Offered(rate, count) for count in self.workers or [1] for rate in self.rate]

    def conditions(self) -> dict[str, str]:
        """Points under load have no `--processes`, and so may join a run that has any."""
        found = super().conditions()
        if self.rate:
            del found["--processes"]
        return found

    def _check_for_load(self) -> None:
        refused = {
            "--processes": (self.processes, "--workers sets how many answer"),
            "--margin": (self.margin, "--max-time makes its points longer"),
            "--once": (self.once, "a load repeats the documents"),
            "--batch-size": (self.batch_size > 1, "documents arrive one at a time"),
            "--phase train": (self.phase == "train", "only answers have a latency"),
        }
        for flag, (given, reason) in refused.items():
            if given:
                raise UsageError(f"{flag} does not go with --rate; {reason}")
