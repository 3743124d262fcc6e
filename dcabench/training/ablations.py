"""The paper's accuracy table and ablations, as a list of trainings."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from dcabench.checkpoints import Checkpoint
from dcabench.core.errors import InputError, UsageError
from dcabench.core.files import code_digest
from dcabench.core.interfaces import Dataset, Model, Runtime, Selection, Workload
from dcabench.core.processes import die_with
from dcabench.core.scoring import metrics
from dcabench.core.studies import STUDY_FILE, Study, Trial, load_study, save_study
from dcabench.registry import load_method
from dcabench.training.folder import sole_writer
from dcabench.training.session import make_recipe, train

_SL, _RL = "dca-sl", "dca-rl"
_CNN = "local_model=cnn"
_DCA_VARIANTS = (
    "",
    "hops=1",  # Table 4
    "hops=0",
    "attention=soft",  # Table 5
    "attention=average",
    "order=size",  # Figure 3
    "order=random",
    _CNN,
)
# Figure 4a. One model is shown less and less of its history; it is not trained again.
_HISTORY_LIMITS = (0, 1, 2, 4, 8, 16, 32)
# DCA-RL goes on from DCA-SL, gently.
_REINFORCE = {"loss": "reinforce", "epochs": 1, "rate": 5e-4}
_EXPERIMENTS = [
    *((system, "") for system in ("prior", "local", "deep-ed", "ment-norm", "rel-norm")),
    ("local", _CNN),
    *((_SL, variant) for variant in _DCA_VARIANTS),  # each is followed by DCA-RL
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Ablations:
    workload: Workload
    selection: Selection  # of training
    split: str
    candidates: list[int]  # at which to score
    seeds: int
    epochs: int | None  # of every training
    command: str
    out: Path

    def run(self, processes: int, progress: bool) -> Study:
        """Stores the study after every training, and goes on from what `out` already has."""
        for split in ("train", "dev", self.split):
            self.workload.validate(Selection(candidates=self.candidates[-1], split=split))
        with sole_writer(self.out):
            study = self._stored()
            done = {(trial.system, trial.variant, trial.seed) for trial in study.trials}
            plan = [(*one, seed) for seed in range(self.seeds) for one in _EXPERIMENTS]
            left = [step for step in plan if step not in done]
            interval = 0.2 if sys.stderr.isatty() else 15
            with _mapper(processes) as each:
                results = each(self._experiment, left)
                for new in tqdm(
                    results, total=len(left), mininterval=interval, disable=not progress
                ):
                    study = replace(study, command=self.command, trials=study.trials + new)
                    save_study(self.out, study)
        return study

    def _experiment(self, step: tuple[str, str, int]) -> list[Trial]:
        first, variant, seed = step
        tests = {
            count: self.workload.load(Selection(candidates=count, split=self.split))
            for count in self.candidates
        }
        dev = self.workload.load(Selection(candidates=self.selection.candidates, split="dev"))
        systems = (_SL, _RL) if first == _SL else (first,)
        with threadpool_limits(1):
            return [t for one in systems for t in self._trials(one, variant, seed, dev, tests)]

    def _stored(self) -> Study:
        fresh = Study(
            command=self.command,
            workload=self.workload.name,
            workload_hash=self.workload.content_hash,
            split=self.split,
            trained_candidates=self.selection.candidates,
            trials=[],
            code=code_digest("dcabench"),
            audit=self.workload.audit(Selection(candidates=self.candidates[-1], split=self.split)),
        )
        if not (self.out / STUDY_FILE).exists():
            return fresh
        stored = load_study(self.out)
        # The command ends with the seeds, of which there may now be more.
        same_flags = stored.command.rpartition(" ")[0] == self.command.rpartition(" ")[0]
        for same, what in (
            (same_flags, stored.command),
            (stored.workload_hash == fresh.workload_hash, "other data"),
            (stored.code in ("", fresh.code), "other code"),
        ):
            if not same:
                raise InputError(self.out, f"holds another study ({what}); valid: a new --out")
        return stored

    def _trials(
        self, system: str, variant: str, seed: int, dev: Dataset, tests: Mapping[int, Dataset]
    ) -> Iterator[Trial]:
        start, resumed = time.process_time(), any(self._folder(system, variant, seed).glob("[!.]*"))
        stored = None if system == "prior" else self._train(system, variant, seed)
        seconds = 0.0 if stored is None else round(time.process_time() - start, 1)
        method = load_method(stored.origin.method if stored else system)
        views: dict[str, dict[str, object]] = {variant: {}}
        if system in (_SL, _RL) and not variant:
            views |= {f"history_limit={n}": {"history_limit": n} for n in _HISTORY_LIMITS}

        def accuracy(model: Model, data: Dataset) -> float:
            found = metrics(method.score(model, data, Runtime(backend=method.fastest_backend)))
            if not found:
                raise InputError(self.workload.name, "a split has no gold labels to score against")
            return found["accuracy"]

        for label, changes in views.items():
            model = Model(method.settings(), {})
            if stored:
                model = Model(stored.settings(method, changes), stored.weights)
            on_dev = accuracy(model, dev)
            for count, data in tests.items():
                yield Trial(
                    system=system,
                    variant=label,
                    seed=seed,
                    candidates=count,
                    accuracy=accuracy(model, data),
                    dev_accuracy=on_dev,
                    train_seconds=0.0 if changes else None if resumed else seconds,
                )

    def _train(self, system: str, variant: str, seed: int) -> Checkpoint:
        key, _, value = variant.partition("=")
        values: dict[str, object] = {key: value} if variant else {}
        if variant == "order=random":
            values["order_seed"] = seed
        start = None
        if system == _RL:
            start, values = self._train(_SL, variant, seed), values | _REINFORCE
        if self.epochs is not None:
            values["epochs"] = self.epochs
        recipe = make_recipe("dca" if system in (_SL, _RL) else system, values, None, start)
        folder = self._folder(system, variant, seed)
        return train(recipe, self.workload, replace(self.selection, seed=seed), folder)

    def _folder(self, system: str, variant: str, seed: int) -> Path:
        name = "-".join(filter(None, [system, *variant.split("=")]))
        return self.out / "checkpoints" / f"seed-{seed}" / name


@contextmanager
def _mapper(processes: int) -> Iterator[Callable[..., Iterator[list[Trial]]]]:
    if processes == 1:
        yield map
        return
    pool = ProcessPoolExecutor(processes, get_context("spawn"), _start_worker, (os.getpid(),))
    try:
        yield pool.map
    except BrokenProcessPool:
        raise UsageError("a training was killed; valid: the same command, to resume") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent alone reports Ctrl-C
    die_with(parent)
