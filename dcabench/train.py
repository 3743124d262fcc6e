"""Train a method, select it on the development split, and write a checkpoint."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from dcabench.arguments import find_device, method_key
from dcabench.cli import DONE, Parser, parse_assignments
from dcabench.core.errors import UsageError
from dcabench.core.records import DIAGNOSTIC
from dcabench.runner.options import MOST_CANDIDATES, MOST_DOCUMENTS, check_range


def train_method(
    *,
    method: str,
    out: str | PathLike[str],
    workload: str = "synthetic",
    task: str | None = None,
    settings: Mapping[str, object] | None = None,
    preset: str | None = None,
    init: str | PathLike[str] | None = None,
    candidates: int | None = None,
    documents: int | None = None,
    device: str = "cpu",
    threads: int = 1,
    seed: int = 0,
    progress: bool = True,
) -> dict[str, float]:
    """Train into the folder `out`, and return the checkpoint's metrics on the development split.

    The arguments are the command's flags; `settings` is `--set`. The same call resumes an
    interrupted training. Bad arguments raise `UsageError`.
    """
    from dcabench.checkpoints import load_checkpoint
    from dcabench.core.interfaces import Selection
    from dcabench.core.scoring import is_cut_short
    from dcabench.registry import load_task
    from dcabench.training.session import make_recipe, train

    check_range("--candidates", candidates, 1, MOST_CANDIDATES)
    check_range("--documents", documents, 1, MOST_DOCUMENTS)
    check_range("--threads", threads, 1, 1024)
    check_range("--seed", seed, 0, 2**32 - 1)
    start = None if init is None else load_checkpoint(Path(init).expanduser())
    name = method_key(method)
    recipe = make_recipe(name, settings or {}, preset and preset.strip().lower(), start)
    if task is not None and task.strip().lower() != recipe.method.task:
        raise UsageError(f"method {name!r} is for --task {recipe.method.task}, not {task}")
    if progress and recipe.method.sees_gold(recipe.settings):
        print(DIAGNOSTIC, file=sys.stderr)
    device, kind = find_device(device), load_task(recipe.method.task)
    source, count = kind.open(workload), candidates or kind.usual_candidates
    selection = Selection(candidates=count, documents=documents, split="train", seed=seed)
    if progress and is_cut_short(source, selection):
        print(f"Training on the first {documents} documents of train", file=sys.stderr)
    checkpoint = train(
        recipe,
        source,
        selection,
        Path(out).expanduser(),
        device=device,
        threads=threads,
        progress=progress,
    )
    if progress and checkpoint.origin.dev_unknown:
        print(f"warning: on dev, {checkpoint.origin.dev_unknown}", file=sys.stderr)
    return checkpoint.origin.dev_metrics


def _command(arguments: argparse.Namespace) -> int:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    metrics = train_method(settings=parse_assignments(given.pop("set", None)), **given)
    name, value = next(iter(metrics.items()))
    print(f"dev {name} {value:.2%}")
    print(f"The checkpoint is in {arguments.out}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("train", __doc__)
    add = parser.add_argument
    add("--method", required=True, metavar="NAME", help="dca, local, deep-ed, ment-norm, ...")
    add("--out", required=True, metavar="DIR", help="the checkpoint; the same command resumes it")
    add("--workload", metavar="W", help="data with train and dev splits (default: synthetic)")
    parser.add_words("--set", "KEY=VALUE", "a setting of the model or of training")
    add("--preset", metavar="NAME", help="paper: the authors' training settings")
    add("--init", metavar="DIR", help="start from this checkpoint, as DCA-RL can from DCA-SL")
    add("--candidates", type=int, metavar="N", help="per mention (default for linking: 8)")
    add("--documents", type=int, metavar="N", help="train on the first N documents (default: all)")
    add("--device", help="cpu (default), cuda, cuda:N or auto")
    add("--threads", type=int, metavar="N", help="CPU threads (default: 1)")
    add("--seed", type=int, metavar="N", help="the random seed (default: 0)")
    add("--task", metavar="NAME", help="default: the method's own")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
