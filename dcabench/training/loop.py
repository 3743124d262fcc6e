"""The training loop. Each step depends on the seed and its number alone, so resuming is exact."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import (
    REFERENCE,
    Dataset,
    Learner,
    Method,
    Model,
    Runtime,
    Schedule,
    Tally,
    Weights,
)
from dcabench.core.scoring import metrics
from dcabench.core.settings import publishable


@runtime_checkable
class ScoringLearner(Protocol):
    """A learner that has a quicker way than `Method.answer_all` to score its present weights."""

    def score(self, data: Any, runtime: Runtime) -> Tally: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    """One evaluation on the development split."""

    steps: int
    loss: float  # the mean of the steps since the last check
    metrics: dict[str, float]
    unknown: str = ""  # see `Tally`

    @property
    def score(self) -> float:
        return next(iter(self.metrics.values()))


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    """All that is needed to resume training from the latest check."""

    weights: Weights
    moments: Weights = field(default_factory=dict)
    best_weights: Weights = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)

    @property
    def steps(self) -> int:
        return self.checks[-1].steps if self.checks else 0

    @property
    def best(self) -> Check | None:
        """The check with the best score, and the latest of those that tie."""
        return max(reversed(self.checks), key=lambda check: check.score, default=None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Course:
    """One training: the method, its settings and its data."""

    method: Method[Any]
    settings: Any
    training: Schedule
    train: Dataset
    dev: Dataset
    seed: int
    device: str = "cpu"
    threads: int = 1

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.train.documents) / self.training.batch_size)

    @property
    def steps(self) -> int:
        return self.training.epochs * self.steps_per_epoch

    def score(
        self, weights: Weights, learner: Learner | None = None
    ) -> tuple[dict[str, float], str]:
        """Score weights on `dev`: the metrics, and the publishable `Tally.unknown`."""
        runtime = Runtime(backend=self.method.fastest_backend, threads=self.threads)
        tally: Tally | None
        if isinstance(learner, ScoringLearner):
            tally = learner.score(self.dev, runtime)
        else:
            given = Model(self.settings, weights), self.dev, runtime
            tally = self.method.review(*given, self.method.answer_all(*given))
        if tally is None or not (found := metrics(tally)):
            raise UsageError("the dev split has no gold labels; valid: one that has, to select on")
        return found, publishable(tally.unknown, self.settings, self.training, quotes_ids=True)

    def run(self, state: State) -> Iterator[State]:
        """Train from `state`, and yield the state after every step. A check makes a new one."""
        runtime = Runtime(backend=REFERENCE, device=self.device, threads=self.threads)
        model = Model(self.settings, state.weights)
        learner = self.method.learner(model, self.train, runtime, self.training)
        if state.moments:
            learner.restore(state.moments)
        checks = self.training.epochs * self.training.checks_per_epoch
        losses, best = [], state.best
        for step, documents in self._batches(state.steps):
            seed = int(np.random.SeedSequence([self.seed, step]).generate_state(1)[0])
            losses.append(
                learner.step(documents, seed, step / self.steps, best.score if best else 0)
            )
            if not math.isfinite(losses[-1]):
                raise UsageError(f"training diverged at step {step + 1}; valid: a lower rate")
            if (step + 1) * checks // self.steps > step * checks // self.steps:
                weights = learner.model().weights
                found, unknown = self.score(weights, learner)
                loss = math.fsum(losses) / len(losses)
                check = Check(steps=step + 1, loss=loss, metrics=found, unknown=unknown)
                state = replace(
                    state, weights=weights, moments=learner.moments(), checks=[*state.checks, check]
                )
                if (best := state.best) is check:
                    state = replace(state, best_weights=weights)
                losses = []
            yield state

    def _batches(self, first: int) -> Iterator[tuple[int, list[Any]]]:
        documents, size = self.train.documents, self.training.batch_size
        for epoch in range(first // self.steps_per_epoch, self.training.epochs):
            order = np.random.default_rng([self.seed, epoch, 1]).permutation(len(documents))
            for step, at in enumerate(range(0, len(order), size), epoch * self.steps_per_epoch):
                if step >= first:
                    yield step, [documents[index] for index in order[at : at + size]]
