"""Time, memory and energy benchmarks for collective entity linking.

The names in `__all__` are the public API. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcabench.linking.api import Backend
    from dcabench.linking.api import Candidate
    from dcabench.linking.api import Document
    from dcabench.linking.api import Entity
    from dcabench.linking.api import KnowledgeBase
    from dcabench.linking.api import Linker
    from dcabench.linking.api import LinkerBackend
    from dcabench.linking.api import Mention
    from dcabench.linking.api import Model
    from dcabench.linking.api import Prediction
    from dcabench.linking.api import Ragged
    from dcabench.linking.api import Runtime
    from dcabench.linking.api import TextDocument
    from dcabench.linking.api import TextLinker
    from dcabench.linking.api import lap
    from dcabench.core.errors import UsageError
    from dcabench.compare import compare_runs
    from dcabench.evaluate import evaluate_checkpoint
    from dcabench.plot import plot_runs
    from dcabench.report import report_runs
    from dcabench.ablate import run_ablations
    from dcabench.sweep import run_sweep
    from dcabench.train import train_method
    from dcabench.verify import verify_methods
    from dcabench.link import load_linker

__all__ = [
    "Backend",
    "Candidate",
    "Document",
    "Entity",
    "KnowledgeBase",
    "Linker",
    "LinkerBackend",
    "Mention",
    "Model",
    "Prediction",
    "Ragged",
    "Runtime",
    "TextDocument",
    "TextLinker",
    "UsageError",
    "compare_runs",
    "evaluate_checkpoint",
    "lap",
    "load_linker",
    "plot_runs",
    "report_runs",
    "run_ablations",
    "run_sweep",
    "train_method",
    "verify_methods",
]

# Imported on first use: `python -m dcabench.sweep` must not find itself imported already.
_HOMES = {
    "UsageError": "core.errors",
    "compare_runs": "compare",
    "evaluate_checkpoint": "evaluate",
    "load_linker": "link",
    "plot_runs": "plot",
    "report_runs": "report",
    "run_ablations": "ablate",
    "run_sweep": "sweep",
    "train_method": "train",
    "verify_methods": "verify",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = _HOMES.get(name, "linking.api")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
