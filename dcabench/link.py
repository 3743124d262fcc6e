"""Find and link the mentions of new text. Prints JSON Lines, or the linked text on a terminal."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec

from dcabench.cli import DONE, run_command
from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import IDS, RAW, SPANS, TEXT
from dcabench.core.options import MOST_CANDIDATES, device_name, option, takes, whole
from dcabench.loading import ChosenMethod, ModelOptions, check_detector, choose_method

if TYPE_CHECKING:
    from dcabench.linking.corpus import Corpus
    from dcabench.linking.new_text import Linked, LoadedLinker
    from dcabench.linking.pipeline.stages import Pipeline

# All but tabs and line feeds, and those that turn the direction of writing.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _workload(given: object, flag: str) -> object:
    return given if hasattr(given, "_corpus") else str(given)


@dataclass(frozen=True, kw_only=True)
class LinkOptions(ModelOptions):
    workload: Any = option(
        help="the data whose knowledge base to use", parse=_workload, metavar="W"
    )
    # Unset, they follow the plug-in that loads the linker, whose point is labelled with them.
    device: Any = option(
        None, "cpu (default), cuda, cuda:N or auto", parse=device_name, metavar="DEVICE"
    )
    threads: Any = option(None, "CPU threads (default: 1)", parse=whole(1, 1024), metavar="N")
    top: int = option(
        5, "candidates to print with their scores", parse=whole(0, MOST_CANDIDATES), metavar="N"
    )


@dataclass(frozen=True, kw_only=True)
class _Flags(LinkOptions):
    file: str | None = option(
        None,
        "JSON Lines documents, or text, with any mentions in [[double brackets]] (default: stdin)",
        metavar="FILE",
        form="positional",
    )
    json: bool = option(False, "print JSON Lines on a terminal too", form="switch")


@takes(LinkOptions, "checkpoint", "workload")
def load_linker(options: LinkOptions) -> "LoadedLinker":
    """Load a linker, as a function from a document to the objects that `link` prints.

    The document is a text, whose mentions may be marked as [[so]], or a `jsonl` document as a dict.
    `workload` gives the knowledge base. A plug-in passes itself in its place, and then also its
    own documents. The other arguments are the command's flags. Bad ones raise `UsageError`.
    """
    return _load(options, (SPANS, RAW) if isinstance(options.workload, str) else (TEXT,))


def _load(options: LinkOptions, expected: Sequence[str]) -> "LoadedLinker":
    """`expected` are the kinds of input to get ready for now. Any other is loaded when it comes."""
    from dcabench.linking.new_text import LoadedLinker
    from dcabench.linking.pipeline.method import LinkingMethod, open_pipeline

    chosen = choose_method(options.checkpoint, options.method, options.settings)
    if not isinstance(method := chosen.method, LinkingMethod):
        raise UsageError(f"{chosen.name} is for {method.task}; valid: an entity linker")
    if (kinds := method.input_kinds(chosen.settings)) == (IDS,):
        raise UsageError(f"{chosen.name} reads only id arrays; valid: a linker that can read text")
    check_detector(options.detector, [chosen])
    start = RAW if options.detector or TEXT not in kinds else TEXT
    outer = getattr(options.workload, "runtime", None)
    device = options.device or (outer.device if outer else "cpu")
    threads = options.threads or (outer.threads if outer else 1)
    runtime = chosen.runtime(options.backend, device, threads, start, options.detector)
    data = _corpus(options, chosen)
    model = chosen.model(data)

    def opened(kind: str) -> "Pipeline":
        return open_pipeline(method, model, data, replace(runtime, input=kind))

    if method.finds_mentions(chosen.settings) and TEXT in kinds and TEXT not in expected:
        # A program is tried at start-up with the input that it is to get, and may know only that.
        return LoadedLinker(opened, kinds, data, options.top)
    pipeline = opened(start)
    for kind in (kind for kind in expected if kind in kinds):
        pipeline.load(kind, confident=True)
    return LoadedLinker(lambda _: pipeline, kinds, data, options.top)


def _corpus(options: LinkOptions, chosen: ChosenMethod) -> "Corpus":
    if not isinstance(options.workload, str):
        data: Corpus = options.workload._corpus
        limit = options.candidates or data.selection.candidates
        return replace(data, selection=replace(data.selection, candidates=limit))
    source: Any = chosen.task.open(options.workload)
    return cast("Corpus", source.for_new_text(options.candidates or chosen.usual_candidates))


def _command(flags: _Flags) -> int:
    path = Path(
        "/dev/stdin" if flags.file is None or flags.file == "-" else flags.file
    ).expanduser()
    if not path.exists():  # before the model, which takes seconds to load
        raise InputError(path, "does not exist")
    linker = _load(flags, [RAW] if flags.detector else [])
    for_person = sys.stdout.isatty() and not flags.json
    for linked in linker.link_file(path):
        try:
            if for_person:
                print(_readable(linked), flush=True)
            else:
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(linked.rows))
                sys.stdout.buffer.flush()
        except BrokenPipeError:  # nobody reads the rest, and the input may be endless
            break
    if linker.warning:
        print(f"warning: {linker.warning}", file=sys.stderr)
    return DONE


def _readable(linked: "Linked") -> str:
    """The text, with each mention as `[Arno → Arno_(river) 93%]`."""
    bold, normal = ("", "") if os.environ.get("NO_COLOR") else ("\x1b[1m", "\x1b[0m")
    parts, shown = [], 0
    for (start, end), row in zip(linked.spans, linked.rows, strict=True):
        answer = row["entity"] or "no entity"
        title = next((one["title"] for one in row["top"] if one["id"] == row["entity"]), answer)
        if title.replace(" ", "_") != answer.replace(" ", "_"):  # as for Q13
            answer = f"{title} ({answer})"
        if row["entity"] and row["confidence"] is not None:
            answer += f" {row['confidence']:.0%}"
        before, name, answer = map(_harmless, (linked.text[shown:start], row["text"], answer))
        parts.append(f"{before}[{bold}{name}{normal} → {answer}]")
        shown = max(shown, end)
    text = "".join([*parts, _harmless(linked.text[shown:])]).removesuffix("\n")
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def _harmless(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("link", __doc__, _Flags, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
