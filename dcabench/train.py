"""Train a method, select it on the development split, and write a checkpoint."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dcabench.checkpoints import load_checkpoint
from dcabench.cli import DONE, run_command
from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Selection
from dcabench.core.options import (
    MOST_CANDIDATES,
    MOST_DOCUMENTS,
    Options,
    method_name,
    option,
    path,
    takes,
    text,
    whole,
    word,
)
from dcabench.core.records import DIAGNOSTIC
from dcabench.core.scoring import is_cut_short
from dcabench.loading import device_option, settings_option, threads_option
from dcabench.meters.device import find_device
from dcabench.registry import load_task
from dcabench.training.session import make_recipe, train


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    method: str = option(
        help="dca, local, deep-ed, ment-norm, ...", parse=method_name, metavar="NAME"
    )
    out: Path = option(
        help="the checkpoint; the same command resumes it", parse=path, metavar="DIR"
    )
    workload: str = option("synthetic", "data with train and dev splits", parse=text, metavar="W")
    settings: Mapping[str, object] | None = settings_option("a setting of the model or of training")
    preset: str | None = option(
        None, "paper: the authors' training settings", parse=word, metavar="NAME"
    )
    init: Path | None = option(
        None, "start from this checkpoint, as DCA-RL can from DCA-SL", parse=path, metavar="DIR"
    )
    candidates: int | None = option(
        None, "per mention (default for linking: 8)", parse=whole(1, MOST_CANDIDATES), metavar="N"
    )
    documents: int | None = option(
        None,
        "train on the first N documents (default: all)",
        parse=whole(1, MOST_DOCUMENTS),
        metavar="N",
    )
    device: str = device_option()
    threads: int = threads_option()
    seed: int = option(0, "the random seed", parse=whole(0, 2**32 - 1), metavar="N")
    task: str | None = option(None, "default: the method's own", parse=word, metavar="NAME")
    progress: bool = option(True, form="keyword")


@takes(TrainOptions)
def train_method(options: TrainOptions) -> dict[str, float]:
    """Train into the folder `out`, and return the checkpoint's metrics on the development split.

    The keywords are the command's flags; `settings` is `--set`. The same call resumes an
    interrupted training. Bad arguments raise `UsageError`.
    """
    return _train(options)


def _train(options: TrainOptions) -> dict[str, float]:
    def say(message: str) -> None:
        if options.progress:
            print(message, file=sys.stderr)

    start = load_checkpoint(options.init) if options.init else None
    recipe = make_recipe(options.method, options.settings or {}, options.preset, start)
    if options.task not in (None, recipe.method.task):
        raise UsageError(
            f"method {options.method!r} is for --task {recipe.method.task}, not {options.task}"
        )
    if recipe.method.sees_gold(recipe.settings):
        say(DIAGNOSTIC)
    device, task = find_device(options.device)[0], load_task(recipe.method.task)
    workload = task.open(options.workload)
    selection = Selection(
        candidates=options.candidates or task.usual_candidates,
        documents=options.documents,
        split="train",
        seed=options.seed,
    )
    if options.progress and is_cut_short(workload, selection):
        say(f"Training on the first {options.documents} documents of train")
    origin = train(
        recipe,
        workload,
        selection,
        options.out,
        device=device,
        threads=options.threads,
        progress=options.progress,
    ).origin
    if origin.dev_unknown:
        say(f"warning: on dev, {origin.dev_unknown}")
    return origin.dev_metrics


def _command(options: TrainOptions) -> int:
    name, value = next(iter(_train(options).items()))
    print(f"dev {name} {value:.2%}")
    print(f"The checkpoint is in {options.out}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("train", __doc__, TrainOptions, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
