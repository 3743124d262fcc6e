"""Entity linking, as the harness sees it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dcabench.core.errors import unknown
from dcabench.core.interfaces import CheckResult, Method, Selection, Workload
from dcabench.core.records import Labels
from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import Corpus
from dcabench.linking.predictions import encode_predictions
from dcabench.linking.workloads.aida import open_aida
from dcabench.linking.workloads.deep_ed import open_deep_ed
from dcabench.linking.workloads.jsonl import open_jsonl
from dcabench.linking.workloads.stored import StoredWorkload, labels_from_ids
from dcabench.linking.workloads.synthetic import open_synthetic

_READERS = {"aida": open_aida, "deep-ed": open_deep_ed, "jsonl": open_jsonl}


class Linking:
    default_methods: tuple[str, ...] = ("dca", "deep-ed", "ment-norm")
    swept_candidates, usual_candidates = "5..35", 8
    labels = Labels()

    def open(self, workload: str) -> Workload:
        kind, _, path = (part.strip() for part in workload.partition(":"))
        if kind.lower() == "synthetic" and not path:
            return open_synthetic()
        if kind.lower() not in _READERS or not path:
            raise unknown("workload", workload, ["synthetic", *(f"{k}:PATH" for k in _READERS)])
        # A shell does not expand the tilde in "aida:~/data".
        return _READERS[kind.lower()](Path(path).expanduser())

    def predictions(
        self, workload: Workload, selection: Selection, data: Corpus, answers: Sequence[Prediction]
    ) -> bytes:
        if isinstance(workload, StoredWorkload):
            # Every selection is a run of mentions from the start of its split.
            labels = workload.labels(selection.split)
        else:
            labels = labels_from_ids(data.documents)
        return encode_predictions(data.documents, answers, labels)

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
