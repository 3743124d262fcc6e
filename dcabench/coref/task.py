"""The coreference task: its workloads, predictions file and checks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dcabench.core.declarations import Stage
from dcabench.core.errors import UsageError, unknown
from dcabench.core.interfaces import CheckResult, Method, Selection, Workload
from dcabench.core.records import Labels
from dcabench.coref.checks import verify
from dcabench.coref.data.documents import entities_of
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.data.workload import ConllWorkload, open_conll, write_texts


class Coreference:
    default_methods: tuple[str, ...] = ("pairwise", "centralized", "decentralized")
    swept_candidates, usual_candidates = "5..35", 20
    labels = Labels(
        task="Coreference",
        candidates="Antecedents per mention",
        accuracy="CoNLL F1",
        given="finding mentions",
    )
    stages = (Stage("features", "#77AADD"), Stage("inference", "#EE8866"))

    def open(self, workload: str) -> Workload:
        kind, _, path = (part.strip() for part in workload.partition(":"))
        if kind.lower() == "synthetic" and not path:
            return Synthetic()
        if kind.lower() != "conll" or not path:
            raise unknown("workload", workload, ["synthetic", "conll:PATH"])
        # A shell does not expand the tilde in "conll:~/data".
        return open_conll(Path(path).expanduser())

    def predictions(
        self, workload: Workload, selection: Selection, data: Any, answers: Any
    ) -> bytes:
        assert isinstance(workload, Synthetic | ConllWorkload)
        entities = [entities_of(choices) for choices in answers]
        return write_texts(workload.texts(selection), entities).encode()

    def publishable(self, data: Any, answers: Any, settings: Any) -> Any:
        return answers  # they hold no text

    def verify(
        self,
        methods: Mapping[str, Method[Any]],
        cases: Sequence[Path],
        backend: str | None,
        device: str,
        dump: Path | None,
    ) -> list[CheckResult]:
        if cases or dump:
            raise UsageError("coreference has no case files; valid: no CASE.npz and no --dump")
        return verify(methods, backend, device)
