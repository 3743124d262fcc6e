"""Link the mentions of new documents, and print the answers as JSON Lines."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, Parser, parse_assignments
from dcabench.core.errors import InputError, UsageError
from dcabench.runner.options import MOST_CANDIDATES, check_range

if TYPE_CHECKING:
    from dcabench.linking.new_text import LoadedLinker


def load_linker(
    checkpoint: str | PathLike[str] | None,
    workload: str,
    *,
    top: int = 5,
    candidates: int | None = None,
    method: str | None = None,
    settings: Mapping[str, object] | None = None,
    backend: str | None = None,
    device: str = "cpu",
    threads: int = 1,
) -> "LoadedLinker":
    """Load a linker, as a function from a document to the objects that `link` prints.

    The document is a text with [[mentions]], or a `jsonl` document as a dict. `workload` gives
    the knowledge base. The other arguments are the command's flags. Bad ones raise `UsageError`.
    """
    from dcabench.core.interfaces import TEXT, Selection
    from dcabench.linking.new_text import LoadedLinker
    from dcabench.linking.task import Linking
    from dcabench.loading import choose_method

    check_range("--top", top, 0, MOST_CANDIDATES)
    check_range("--candidates", candidates, 1, MOST_CANDIDATES)
    check_range("--threads", threads, 1, 1024)
    chosen = choose_method(checkpoint, method, settings)
    if not isinstance(chosen.task, Linking):
        raise UsageError(f"{chosen.name} is for {chosen.method.task}; valid: an entity linker")
    runtime = replace(chosen.runtime(backend, device, threads), input=TEXT)
    source, cap = chosen.task.open(workload), candidates or chosen.usual_candidates
    data = source.load(Selection(candidates=cap, documents=1, split=source.splits[0]))
    return LoadedLinker(chosen.method.load(chosen.model(data), data, runtime), data.text, cap, top)


def _command(arguments: argparse.Namespace) -> int:
    import msgspec

    given = {name: value for name, value in vars(arguments).items() if value is not None}
    file, settings = given.pop("file"), parse_assignments(given.pop("set", None))
    path = Path("/dev/stdin" if file == "-" else file).expanduser()
    if not path.exists():  # before the model, which takes seconds to load
        raise InputError(path, "does not exist")
    linker = load_linker(given.pop("checkpoint", None), settings=settings, **given)
    for rows in linker.link_file(path):
        try:
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(rows))
            sys.stdout.buffer.flush()
        except BrokenPipeError:  # nobody reads the rest, and the input may be endless
            break
    if linker.warning:
        print(f"warning: {linker.warning}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("link", __doc__)
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        default="-",
        metavar="FILE",
        help="JSON Lines documents, or text with mentions in [[double brackets]] (default: stdin)",
    )
    add("--checkpoint", metavar="DIR", help="a folder that train wrote")
    add("--workload", required=True, metavar="W", help="the data whose knowledge base to use")
    add("--top", type=int, metavar="N", help="candidates to print with their scores (default: 5)")
    add("--candidates", type=int, metavar="N", help="per mention (default: as in training)")
    add("--method", metavar="NAME", help="a method that needs no training, or module:Class")
    parser.add_words("--set", "KEY=VALUE", "change a setting that no weight's shape depends on")
    add("--backend", metavar="NAME", help="default: tuned")
    add("--device", help="cpu (default), cuda, cuda:N or auto")
    add("--threads", type=int, metavar="N", help="CPU threads (default: 1)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
