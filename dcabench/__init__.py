"""Time, memory and energy benchmarks for collective entity linking.

The names in `__all__` are the public API. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcabench.ablate import run_ablations
    from dcabench.compare import compare_runs
    from dcabench.core.counters import count
    from dcabench.core.errors import UsageError
    from dcabench.duel import run_duel
    from dcabench.evaluate import evaluate_checkpoint
    from dcabench.fixtures import benchmark_method
    from dcabench.link import load_linker
    from dcabench.linking.api import (
        AnnotatedDocument,
        Annotation,
        Annotator,
        Backend,
        Candidate,
        CorpusFile,
        Document,
        Entity,
        KnowledgeBase,
        KnowledgeFile,
        Linker,
        LinkerBackend,
        Listed,
        Mention,
        Model,
        Prediction,
        Public,
        Ragged,
        Runtime,
        Schedule,
        Secret,
        TextDocument,
        TextLinker,
        TrainableTextLinker,
        Training,
        lap,
    )
    from dcabench.linking.nn.reference import ReferenceBackend
    from dcabench.plot import plot_runs
    from dcabench.prepare import prepare_workload
    from dcabench.report import report_runs
    from dcabench.sweep import run_sweep
    from dcabench.train import train_method
    from dcabench.verify import verify_methods

__all__ = [
    "AnnotatedDocument",
    "Annotation",
    "Annotator",
    "Backend",
    "Candidate",
    "CorpusFile",
    "Document",
    "Entity",
    "KnowledgeBase",
    "KnowledgeFile",
    "Linker",
    "LinkerBackend",
    "Listed",
    "Mention",
    "Model",
    "Prediction",
    "Public",
    "Ragged",
    "ReferenceBackend",
    "Runtime",
    "Schedule",
    "Secret",
    "TextDocument",
    "TextLinker",
    "TrainableTextLinker",
    "Training",
    "UsageError",
    "benchmark_method",
    "compare_runs",
    "count",
    "evaluate_checkpoint",
    "lap",
    "load_linker",
    "plot_runs",
    "prepare_workload",
    "report_runs",
    "run_ablations",
    "run_duel",
    "run_sweep",
    "train_method",
    "verify_methods",
]

# Imported on first use: `python -m dcabench.sweep` must not find itself imported already.
_HOMES = {
    "ReferenceBackend": "linking.nn.reference",
    "UsageError": "core.errors",
    "benchmark_method": "fixtures",
    "compare_runs": "compare",
    "count": "core.counters",
    "evaluate_checkpoint": "evaluate",
    "load_linker": "link",
    "plot_runs": "plot",
    "prepare_workload": "prepare",
    "report_runs": "report",
    "run_ablations": "ablate",
    "run_duel": "duel",
    "run_sweep": "sweep",
    "train_method": "train",
    "verify_methods": "verify",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # In a duel, `linking` may be another version's, which alone knows where it keeps a name.
    home = _HOMES.get(name, "linking.api")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
