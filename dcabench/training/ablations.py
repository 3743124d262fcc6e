"""A study: each of a task's experiments, trained and scored over several seeds."""

import hashlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from multiprocessing import get_context
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from dcabench.checkpoints import Checkpoint
from dcabench.core.declarations import Claims, Experiment, Term
from dcabench.core.digests import changed_digests, method_digests
from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import Dataset, Model, Runtime, Selection, Workload
from dcabench.core.processes import die_with
from dcabench.core.records import ALL, DocumentScores, Machine
from dcabench.core.scoring import accuracy_of, metrics, slice_scores
from dcabench.core.studies import STUDY_FILE, Study, Trial, load_study, save_study
from dcabench.registry import load_method
from dcabench.training.session import make_recipe, sole_writer, train

TRIALS_FILE, REPORT_FILE = "trials.csv", "report.html"  # derived from the study


@dataclass(frozen=True, slots=True, kw_only=True)
class Ablations:
    experiments: Sequence[Experiment]
    claims: Claims | None
    terms: Sequence[Term]
    machine: Machine
    workload: Workload
    selection: Selection  # of training
    split: str
    candidates: list[int]  # at which to score
    seeds: int
    epochs: int | None  # of every training
    command: str
    out: Path

    def run(self, processes: int, progress: bool) -> Study:
        """Run the trainings that `out` lacks, and store the study after each."""
        for split in ("train", "dev", self.split):
            self.workload.validate(Selection(candidates=self.candidates[-1], split=split))
        if not (self.out / STUDY_FILE).exists():
            for name in (TRIALS_FILE, REPORT_FILE):
                if (self.out / name).exists():
                    raise InputError(self.out, f"holds {name}, but no study; valid: a new --out")
        with sole_writer(self.out):
            study = self._stored()
            done = {(trial.system, trial.variant, trial.seed) for trial in study.trials}
            plan = [(one, seed) for seed in range(self.seeds) for one in self.experiments]
            left = [
                (one, seed) for one, seed in plan if (one.system, one.variant, seed) not in done
            ]
            interval = 0.2 if sys.stderr.isatty() else 15
            with _mapper(processes) as each:
                results = each(self._experiment, left)
                for new in tqdm(
                    results, total=len(left), mininterval=interval, disable=not progress
                ):
                    study = replace(study, command=self.command, trials=study.trials + new)
                    save_study(self.out, study)
        return study

    def _experiment(self, step: tuple[Experiment, int]) -> list[Trial]:
        first, seed = step
        tests = {
            count: self.workload.load(Selection(candidates=count, split=self.split))
            for count in self.candidates
        }
        dev = self.workload.load(Selection(candidates=self.selection.candidates, split="dev"))
        trials: list[Trial] = []
        experiment: Experiment | None = first
        stored, before = None, ""
        with threadpool_limits(1):
            while experiment:
                stored, seconds = self._train(experiment, seed, stored)
                scored = self._trials(experiment, seed, stored, seconds, dev, tests)
                trials += (replace(trial, starts_from=before) for trial in scored)
                before = experiment.system
                experiment = experiment.then
        return trials

    def _stored(self) -> Study:
        fresh = Study(
            command=self.command,
            workload=self.workload.name,
            workload_hash=self.workload.content_hash,
            split=self.split,
            trained_candidates=self.selection.candidates,
            trials=[],
            code=self._code_digest(),
            audit=self.workload.audit(Selection(candidates=self.candidates[-1], split=self.split)),
            claims=self.claims,
            terms=list(self.terms),
            machine=self.machine,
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

    def _code_digest(self) -> str:
        digests: dict[str, str] = {}
        for name in dict.fromkeys(one.method for one in self.experiments):
            digests |= method_digests(load_method(name))
        return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()[:12]

    def _trials(
        self,
        experiment: Experiment,
        seed: int,
        stored: Checkpoint | None,
        seconds: float | None,
        dev: Dataset,
        tests: Mapping[int, Dataset],
    ) -> Iterator[Trial]:
        method = load_method(experiment.method)
        views: dict[str, dict[str, object]] = {experiment.variant: {}}
        views |= {view: _setting(view) for view in experiment.views}

        def score(model: Model, data: Dataset) -> DocumentScores:
            given = model, data, Runtime(backend=method.fastest_backend)
            tally = method.review(*given, method.answer_all(*given))
            if tally is None or not metrics(tally):
                raise InputError(self.workload.name, "a split has no gold labels to score against")
            return slice_scores(tally, sum(document.mentions for document in data.documents))[ALL]

        for label, changes in views.items():
            model = Model(method.settings(), {})
            if stored:
                model = Model(stored.settings(method, changes), stored.weights)
            on_dev = accuracy_of(score(model, dev))
            for count, data in tests.items():
                scores = score(model, data)
                yield Trial(
                    system=experiment.system,
                    variant=label,
                    seed=seed,
                    candidates=count,
                    accuracy=accuracy_of(scores),
                    dev_accuracy=on_dev,
                    train_seconds=0.0 if changes else seconds,
                    by_document=scores,
                )

    def _train(
        self, experiment: Experiment, seed: int, start: Checkpoint | None
    ) -> tuple[Checkpoint | None, float | None]:
        """Train a model; return its checkpoint, if any, and CPU seconds, unless it resumed."""
        if load_method(experiment.method).training is None:
            return None, 0.0
        folder = self.out / "checkpoints" / f"seed-{seed}" / experiment.name
        began, resumed = time.process_time(), any(folder.glob("[!.]*"))
        values = _setting(experiment.variant) | dict.fromkeys(experiment.seeded, seed)
        values |= experiment.values
        if self.epochs is not None:
            values["epochs"] = self.epochs
        recipe = make_recipe(experiment.method, values, None, start)
        stored = train(recipe, self.workload, replace(self.selection, seed=seed), folder)
        # It may have finished before the study, and with it the digest of its code, was stored.
        if resumed and changed_digests(stored.origin.digests, method_digests(recipe.method)):
            raise InputError(self.out, "holds another study (other code); valid: a new --out")
        return stored, None if resumed else round(time.process_time() - began, 1)


def matching(experiments: Sequence[Experiment], patterns: Sequence[str]) -> list[Experiment]:
    """Keep the trainings that a pattern names, and those that they start from."""
    names: list[str] = []

    def pruned(one: Experiment) -> Experiment | None:
        names.append(one.name)
        then = one.then and pruned(one.then)
        wanted = then or any(fnmatchcase(one.name, pattern) for pattern in patterns)
        return replace(one, then=then) if wanted else None

    kept = list(filter(None, map(pruned, experiments)))
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UsageError(f"--only {pattern!r} names no model; valid: {', '.join(names)}")
    return kept


def _setting(variant: str) -> dict[str, object]:
    key, _, value = variant.partition("=")
    return {key: value} if variant else {}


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
