"""Link the mentions of new documents, and print the answers as JSON Lines."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from dcabench.cli import DONE, run_command
from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import TEXT, Selection
from dcabench.core.options import MOST_CANDIDATES, option, takes, text, whole
from dcabench.loading import ModelOptions, choose_method

if TYPE_CHECKING:
    from dcabench.linking.new_text import LoadedLinker


@dataclass(frozen=True, kw_only=True)
class LinkOptions(ModelOptions):
    workload: str = option(help="the data whose knowledge base to use", parse=text, metavar="W")
    top: int = option(
        5, "candidates to print with their scores", parse=whole(0, MOST_CANDIDATES), metavar="N"
    )


@dataclass(frozen=True, kw_only=True)
class _Flags(LinkOptions):
    file: str | None = option(
        None,
        "JSON Lines documents, or text with mentions in [[double brackets]] (default: stdin)",
        metavar="FILE",
        form="positional",
    )


@takes(LinkOptions, "checkpoint", "workload")
def load_linker(options: LinkOptions) -> "LoadedLinker":
    """Load a linker, as a function from a document to the objects that `link` prints.

    The document is a text with [[mentions]], or a `jsonl` document as a dict. `workload` gives
    the knowledge base. The other arguments are the command's flags. Bad ones raise `UsageError`.
    """
    return _load(options)


def _load(options: LinkOptions) -> "LoadedLinker":
    from dcabench.linking.new_text import LoadedLinker
    from dcabench.linking.task import Linking

    chosen = choose_method(options.checkpoint, options.method, options.settings)
    if not isinstance(chosen.task, Linking):
        raise UsageError(f"{chosen.name} is for {chosen.method.task}; valid: an entity linker")
    if TEXT not in chosen.method.input_kinds(chosen.settings):
        raise UsageError(f"{chosen.name} reads only id arrays; valid: a linker that can read text")
    runtime = replace(chosen.runtime(options.backend, options.device, options.threads), input=TEXT)
    source, cap = chosen.task.open(options.workload), options.candidates or chosen.usual_candidates
    data = source.load(Selection(candidates=cap, documents=1, split=source.splits[0]))
    answer = chosen.method.load(chosen.model(data), data, runtime)
    return LoadedLinker(answer, data.text, cap, options.top)


def _command(flags: _Flags) -> int:
    path = Path(
        "/dev/stdin" if flags.file is None or flags.file == "-" else flags.file
    ).expanduser()
    if not path.exists():  # before the model, which takes seconds to load
        raise InputError(path, "does not exist")
    linker = _load(flags)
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
    return run_command("link", __doc__, _Flags, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
