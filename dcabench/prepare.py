"""Turn a corpus and a knowledge base, in the field's own formats, into a workload."""

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.cli import DONE, Parser
from dcabench.core.errors import UsageError

if TYPE_CHECKING:
    from dcabench.linking.data.preparation.pipeline import Summary


def prepare_workload(
    *,
    corpus: str | Sequence[str],
    out: str | PathLike[str],
    kb: str | Sequence[str] = (),
    vectors: str | PathLike[str] | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Convert corpora and a knowledge base into the folder `out`, for `workload="jsonl:OUT"`.

    Returns what `prepare --json` prints.

    The arguments are the command's flags. Bad arguments and files raise `UsageError`.
    """
    return _prepare(corpus, kb, vectors, out, progress).as_json()


def _prepare(
    corpus: str | Sequence[str],
    kb: str | Sequence[str],
    vectors: str | PathLike[str] | None,
    out: str | PathLike[str],
    progress: bool,
) -> "Summary":
    from dcabench.linking.data.preparation.pipeline import prepare

    if not corpus:
        raise UsageError("no --corpus; valid: one or more [SPLIT=]FORMAT:PATH")
    return prepare(
        [corpus] if isinstance(corpus, str) else corpus,
        [kb] if isinstance(kb, str) else kb,
        None if vectors is None else fspath(vectors).strip(),
        Path(out).expanduser(),
        progress,
    )


def _command(arguments: argparse.Namespace) -> int:
    summary = _prepare(arguments.corpus, arguments.kb, arguments.vectors, arguments.out, True)
    print(json.dumps(summary.as_json()) if arguments.json else "\n".join(summary.lines()))
    print(f"Use it as --workload {shlex.quote(f'jsonl:{arguments.out}')}", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("prepare", __doc__)
    add = parser.add_argument
    add(
        "--corpus",
        required=True,
        action="extend",
        nargs="+",
        metavar="[SPLIT=]FORMAT:PATH",
        help="documents: aida, wned, nif, zelda, kilt, pubtator, deep-ed or jsonl; "
        "without SPLIT= they are test, and aida's follow their numbers",
    )
    add(
        "--kb",
        action="extend",
        nargs="+",
        default=[],
        metavar="FORMAT:PATH",
        help="entities: pprforned, kilt, ctd, or jsonl (a file, or a workload to extend)",
    )
    add(
        "--vectors",
        metavar="MODEL_OR_FILE",
        help="a Hugging Face model's name or folder, a GloVe or word2vec text file, or none "
        "(default: sentence-transformers/all-MiniLM-L6-v2, or the extended workload's)",
    )
    add("--out", required=True, metavar="DIR", help="a new or empty folder")
    add("--json", action="store_true", help="print one JSON object")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
