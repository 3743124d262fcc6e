"""The entity linking task: its workloads, stages, predictions file and checks."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcabench.core.declarations import GLOBAL_INFERENCE, TRANSFORMER, Stage, Term
from dcabench.core.errors import unknown
from dcabench.core.interfaces import CheckResult, Method, Selection, Tally, Workload
from dcabench.core.records import Labels
from dcabench.linking.answers import Answer, encode_predictions, tally_stored, without_secrets
from dcabench.linking.corpus import Corpus
from dcabench.linking.paper import CLAIMS, EXPERIMENTS

if TYPE_CHECKING:
    from dcabench.linking.data.workloads.stored import StoredWorkload
    from dcabench.linking.data.workloads.synthetic import Synthetic

# Named, so that only the workload that is asked for is imported, with its readers.
_READERS = {
    "aida": "dcabench.linking.data.workloads.aida:open_aida",
    "deep-ed": "dcabench.linking.data.workloads.deep_ed:open_deep_ed",
    "jsonl": "dcabench.linking.data.workloads.jsonl:open_jsonl",
}


class Linking:
    default_methods: tuple[str, ...] = ("dca", "deep-ed", "ment-norm")
    swept_candidates, usual_candidates = "5..35", 8
    labels = Labels()
    claims, experiments = CLAIMS, EXPERIMENTS
    # Mostly Paul Tol's light scheme: dark text reads on it, and no method has these colours.
    stages = (
        Stage("finding mentions", "#AAAA00"),
        Stage("look-up", "#DDBB99"),
        Stage("text to ids", "#CCBBEE"),
        Stage("gathering vectors", "#DDDDDD"),
        Stage("tokenising", "#BBCC33", TRANSFORMER),
        Stage("encoder", "#99DDFF", TRANSFORMER),
        Stage("local scores", "#77AADD"),
        Stage("history", "#EE8866", GLOBAL_INFERENCE),
        Stage("scorer", "#EEDD88"),  # a linker that is not collective has it too
        Stage("pair table", "#44BB99", GLOBAL_INFERENCE),
        Stage("messages", "#FFAABB", GLOBAL_INFERENCE),
        Stage("choosing", "#BBDDCC"),  # what a linker does outside any stage of its own
        Stage("abstaining", "#CC99AA"),
    )
    terms = (
        Term("Local model", "scores each mention from its own context alone."),
        Term("History", "the entities linked earlier in the same document."),
        Term("Hop", "a step from a linked entity to its neighbours in the knowledge base."),
        Term(
            "Attention",
            "how earlier entities are weighted: all of them (soft), or only the k best (top-k).",
        ),
        Term(
            "In-KB accuracy",
            "the share of mentions linked correctly, of those whose entity is in the knowledge "
            "base.",
        ),
    )

    def open(self, workload: str) -> "Synthetic | StoredWorkload":
        kind, _, path = (part.strip() for part in workload.partition(":"))
        if kind.lower() == "synthetic":
            from dcabench.linking.data.workloads.synthetic import open_synthetic, parse_repeats

            return open_synthetic(parse_repeats(path)) if path else open_synthetic()
        if kind.lower() not in _READERS or not path:
            raise unknown("workload", workload, ["synthetic", *(f"{k}:PATH" for k in _READERS)])
        read: Callable[[Path], StoredWorkload] = pkgutil.resolve_name(_READERS[kind.lower()])
        # A shell does not expand the tilde in "aida:~/data".
        return read(Path(path).expanduser())

    def predictions(
        self, workload: Workload, selection: Selection, data: Corpus, answers: Sequence[Answer]
    ) -> bytes:
        return encode_predictions(data, answers)

    def publishable(self, data: Corpus, answers: Sequence[Answer], settings: Any) -> list[Answer]:
        return without_secrets(data, answers, settings)

    def stored_answers(
        self, argument: str, data: Corpus, whole_split: bool
    ) -> tuple[Sequence[Answer], Tally]:
        """Read and count the file that a value of `--answers` names."""
        from dcabench.linking.data.formats.stored_answers import read_answers

        documents = [labelled.document for labelled in data.text.labelled]
        return tally_stored(data, read_answers(argument, documents, whole_split))

    def verify(
        self,
        methods: Mapping[str, Method[Any]],
        cases: Sequence[Path],
        backend: str | None,
        device: str,
        dump: Path | None,
    ) -> list[CheckResult]:
        from dcabench.linking.conformance.checks import verify

        return verify(methods, cases, backend, device, dump)
