"""Runs a training, from the requested method and settings to a checkpoint."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from dcabench.checkpoints import Checkpoint, Origin, load_checkpoint
from dcabench.core.assignments import separate
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import Method, Schedule, Selection, Weights, Workload
from dcabench.core.settings import make_settings, setting_names, setting_types, stored_settings
from dcabench.registry import load_method
from dcabench.training.folder import TrainingFolder
from dcabench.training.loop import Course, State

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
    """Train into `out`, going on from where an interrupted training there stopped."""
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
    )
    folder = TrainingFolder(out, origin)
    with folder.claimed():
        if not folder.finished():
            state = _run(course, folder.resume() or first, folder, progress)
            folder.finish(state)
            _warn_of_divergence(course, state)
    return load_checkpoint(out)


def _first_weights(recipe: Recipe, course: Course) -> Weights:
    fresh = recipe.method.build(course.train, recipe.settings, course.seed).weights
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


def _run(course: Course, state: State, folder: TrainingFolder, progress: bool) -> State:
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
