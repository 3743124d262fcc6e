"""Turn a corpus and a knowledge base, in the field's own formats, into a workload."""

import json
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.cli import DONE, run_command
from dcabench.core.errors import UsageError
from dcabench.core.options import Options, option, path, takes

if TYPE_CHECKING:
    from dcabench.linking.data.preparation.pipeline import Summary


def _sources(given: str | Sequence[str], flag: str) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(Options):
    corpus: list[str] = option(
        (),
        "documents: mediawiki, aida, wned, nif, elevant, zelda, kilt, pubtator, deep-ed or jsonl; "
        "without SPLIT= they are test, unless the format has its own splits",
        parse=_sources,
        metavar="[SPLIT=]FORMAT:PATH",
        form="list",
    )
    kb: list[str] = option(
        (),
        "entities: mediawiki, csv, pprforned, kilt, ctd, or jsonl (a file, or a folder to share)",
        parse=_sources,
        metavar="FORMAT:PATH",
        form="list",
    )
    vectors: str | None = option(
        None,
        "a Hugging Face model's name or folder, a GloVe or word2vec text file, or none "
        "(default: sentence-transformers/all-MiniLM-L6-v2, or the extended workload's)",
        parse=lambda given, flag: str(given).strip(),
        metavar="MODEL_OR_FILE",
    )
    out: Path = option(help="a new or empty folder", parse=path, metavar="DIR")
    progress: bool = option(True, form="keyword")


@dataclass(frozen=True, kw_only=True)
class _Flags(PrepareOptions):
    json: bool = option(False, "print one JSON object", form="switch")


@takes(PrepareOptions)
def prepare_workload(options: PrepareOptions) -> dict[str, Any]:
    """Convert corpora and a knowledge base into the folder `out`, for `workload="jsonl:OUT"`.

    Returns what `prepare --json` prints.

    The keywords are the command's flags. Bad arguments and files raise `UsageError`.
    """
    return _prepare(options).as_json()


def _prepare(options: PrepareOptions) -> "Summary":
    from dcabench.linking.data.preparation.pipeline import prepare

    if not (options.corpus or options.kb):
        raise UsageError("no --corpus or --kb; valid: one or more [SPLIT=]FORMAT:PATH")
    return prepare(options.corpus, options.kb, options.vectors, options.out, options.progress)


def _command(flags: _Flags) -> int:
    summary = _prepare(flags)
    print(json.dumps(summary.as_json()) if flags.json else "\n".join(summary.lines()))
    flag = "--workload" if flags.corpus else "--kb"
    print(f"Use it as {flag} {shlex.quote(f'jsonl:{flags.out}')}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("prepare", __doc__, _Flags, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
