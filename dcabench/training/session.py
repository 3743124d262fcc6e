"""One training, from the requested method and settings to a folder with a checkpoint."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import msgspec
from tqdm import tqdm

from dcabench import checkpoints
from dcabench.checkpoints import MODEL_FILE, Checkpoint, Origin, load_checkpoint
from dcabench.core.digests import OUR_CODE, changed_digests, method_digests
from dcabench.core.errors import InputError, UsageError, unknown
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import Method, Schedule, Selection, Weights, Workload
from dcabench.core.settings import (
    make_settings,
    separate,
    setting_names,
    setting_types,
    stands_for,
    stored_settings,
)
from dcabench.registry import load_method
from dcabench.training.loop import Check, Course, State

_STATE_FILE, _LOG_FILE, _LOCK_FILE = "resume.safetensors", "log.jsonl", ".lock"
_PARTS = ("weights", "moments", "best_weights")
_WILD_LOSS = 1000  # a mention; guessing among 10,000 candidates costs under 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Recipe:
    """A method with all its settings, checked. Making one loads no data."""

    name: str
    method: Method[Any]
    settings: Any
    training: Schedule
    start: Checkpoint | None


def make_recipe(
    name: str, values: Mapping[str, object], preset: str | None, start: Checkpoint | None
) -> Recipe:
    """Merge and check the settings: `values` override the preset, which overrides `start`'s."""
    method = load_method(name)
    if method.training is None:
        raise UsageError(f"method {name!r} has nothing to learn; valid: one that has weights")
    if preset is not None and preset not in method.presets:
        raise unknown("preset", preset, method.presets or ["none for this method"])
    values = separate(values, setting_types(method.settings, method.training))
    chosen = {**(method.presets[preset] if preset else {}), **values}
    if start is not None and start.origin.method == name:
        chosen = {**start.origin.settings, **chosen}
    of_model, of_training = setting_names(method.settings), setting_names(method.training)
    for key in chosen.keys() - {*of_model, *of_training}:
        raise unknown("setting", key, of_model + of_training)
    return Recipe(
        name=name,
        method=method,
        settings=make_settings(method.settings, {k: chosen[k] for k in of_model if k in chosen}),
        training=make_settings(method.training, {k: chosen[k] for k in of_training if k in chosen}),
        start=start,
    )


def train(
    recipe: Recipe,
    workload: Workload,
    selection: Selection,
    out: Path,
    *,
    device: str = "cpu",
    threads: int = 1,
    progress: bool = False,
) -> Checkpoint:
    """Train into `out`, going on from where an interrupted training there stopped.

    A finished training is scored on `dev` again, since what it stored may be out of date.
    """
    course = Course(
        method=recipe.method,
        settings=recipe.settings,
        training=recipe.training,
        train=workload.load(replace(selection, split="train")),
        dev=workload.load(replace(selection, split="dev", documents=None)),
        seed=selection.seed,
        device=device,
        threads=threads,
    )
    first = State(weights=_first_weights(recipe, course))
    origin = Origin(
        task=recipe.method.task,
        method=recipe.name,
        settings=stored_settings(recipe.settings),
        training=stored_settings(recipe.training),
        workload=workload.name,
        workload_hash=workload.content_hash,
        fingerprint=recipe.method.fingerprint(course.train),
        candidates=selection.candidates,
        documents=selection.documents,
        seed=selection.seed,
        initial_weights=recipe.start.digest if recipe.start else None,
        digests=method_digests(recipe.method, recipe.settings, recipe.training),
    )
    folder = TrainingFolder(out, origin, recipe)
    with folder.claimed():
        if (stored := folder.finished()) is not None:
            if progress:
                print(f"{out} holds this training already; scoring it again", file=sys.stderr)
            found, unknown_answers = course.score(stored.weights)
            origin = replace(stored.origin, dev_metrics=found, dev_unknown=unknown_answers)
            return replace(stored, origin=origin)
        state = _run(course, folder.resume() or first, folder, progress)
        folder.finish(state)
    _warn_of_divergence(course, state)
    return load_checkpoint(out)


def _first_weights(recipe: Recipe, course: Course) -> Weights:
    fresh = recipe.method.starting_weights(course.train, recipe.settings, course.seed)
    if recipe.start is None:
        return fresh
    recipe.start.check_data(recipe.method, course.train)
    given = recipe.start.weights
    shared = {k: given[k] for k in fresh if k in given and given[k].shape == fresh[k].shape}
    if not shared:
        raise UsageError(f"{recipe.name} can use no weight of checkpoint {recipe.start.name!r}")
    return fresh | shared


def _warn_of_divergence(course: Course, state: State) -> None:
    mentions = sum(one.mentions for one in course.train.documents) / course.steps_per_epoch
    worst = max(abs(check.loss) for check in state.checks)
    if worst > _WILD_LOSS * max(mentions, 1):
        print(
            f"warning: training diverged: the loss reached {worst:.2g}. The checkpoint holds the "
            "weights that did best on dev; try a lower rate",
            file=sys.stderr,
        )


def _run(course: Course, state: State, folder: "TrainingFolder", progress: bool) -> State:
    with tqdm(
        total=course.steps,
        initial=state.steps,
        unit="step",
        smoothing=0.02,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        disable=not progress,
    ) as bar:
        for latest in course.run(state):
            if latest is not state:
                state = latest
                folder.save(state)
                check, best = state.checks[-1], max(one.score for one in state.checks)
                text = f"loss {check.loss:.3g}, dev {check.score:.2%}, best {best:.2%}"
                bar.set_postfix_str(text, refresh=False)
            bar.update()
    return state


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(folder / _LOCK_FILE, blocking=False):
            yield
    except filelock.Timeout:
        raise InputError(folder, "another process is training here") from None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Header:
    format_version: int = checkpoints.FORMAT_VERSION
    origin: Origin
    checks: list[Check]


@dataclass(frozen=True, slots=True)
class TrainingFolder:
    """A checkpoint's folder while it is being trained."""

    path: Path
    origin: Origin
    recipe: Recipe

    @contextmanager
    def claimed(self) -> Iterator[None]:
        names = {path.name for path in self.path.glob("[!.]*")}
        if self.path.is_file() or (names and not names & {_STATE_FILE, MODEL_FILE}):
            raise InputError(self.path, "holds other files; valid for --out: an empty folder")
        self.finished()  # another program's model is refused before a lock is left beside it
        with sole_writer(self.path):
            yield

    def finished(self) -> Checkpoint | None:
        if not (self.path / MODEL_FILE).exists():
            return None
        stored = load_checkpoint(self.path)
        self._refuse_another(stored.origin, finished=True)
        return stored

    def resume(self) -> State | None:
        if not (self.path / _STATE_FILE).exists():
            return None
        header, tensors = checkpoints.read_tensors(self.path / _STATE_FILE, _Header)
        self._refuse_another(header.origin, finished=False)
        parts: dict[str, Any] = {part: {} for part in _PARTS}
        for key, value in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = value
        return State(checks=header.checks, **parts)

    def save(self, state: State) -> None:
        tensors = {f"{p}/{name}": one for p in _PARTS for name, one in getattr(state, p).items()}
        header = _Header(origin=self.origin, checks=state.checks)
        checkpoints.write_tensors(self.path / _STATE_FILE, header, tensors)
        write_atomically(self.path / _LOG_FILE, msgspec.json.Encoder().encode_lines(state.checks))

    def finish(self, state: State) -> None:
        """Write the model file. Only now, so that a half-trained model cannot pass for it."""
        assert state.best is not None
        origin = replace(
            self.origin, dev_metrics=state.best.metrics, dev_unknown=state.best.unknown
        )
        checkpoints.save_checkpoint(self.path, origin, state.best_weights)
        (self.path / _STATE_FILE).unlink()

    def _refuse_another(self, stored: Origin, *, finished: bool) -> None:
        was, now = _flat(stored), _flat(self.origin)
        parts = self.recipe.settings, self.recipe.training
        values = {name: getattr(one, name) for one in parts for name in setting_names(type(one))}
        changes = [
            f"{key} was {was[key]}, now {now.get(key)}"
            for key in was
            if was[key] != now.get(key)
            and not (key in values and stands_for(was[key], values[key]))
        ]
        changes = changes or [
            f"{what} has changed"
            for what in changed_digests(stored.digests, self.origin.digests)
            if not (finished and what in OUR_CODE)  # a checkpoint outlives an upgrade
        ]
        if changes:
            problem = f"holds another training ({'; '.join(changes[:3])}); valid: a new --out"
            raise InputError(self.path, problem)


def _flat(origin: Origin) -> dict[str, object]:
    fields = asdict(origin)
    for name in ("format_version", "fingerprint", "digests", "dev_metrics", "dev_unknown"):
        del fields[name]
    settings, training = fields.pop("settings"), fields.pop("training")
    return {**fields, **settings, **training}
