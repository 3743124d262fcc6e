"""The names that plug-ins use, which `dcabench` exports too.

Each is imported on first use, so that a plug-in loads only what it builds on.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcabench.core.interfaces import Backend, Model, Runtime, Schedule
    from dcabench.core.settings import Public, Secret
    from dcabench.core.stages import lap
    from dcabench.linking.backend import LinkerBackend, Prediction
    from dcabench.linking.data.annotations import (
        AnnotatedDocument,
        Annotation,
        CorpusFile,
        KnowledgeFile,
        Listed,
    )
    from dcabench.linking.data.text import Candidate, Entity, Mention, TextDocument
    from dcabench.linking.features.documents import Document, KnowledgeBase
    from dcabench.linking.features.ragged import Ragged
    from dcabench.linking.linker import Linker
    from dcabench.linking.nn.training import Training
    from dcabench.linking.text_linker import Annotator, TextLinker, TrainableTextLinker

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
    "Runtime",
    "Schedule",
    "Secret",
    "TextDocument",
    "TextLinker",
    "TrainableTextLinker",
    "Training",
    "lap",
]

_HOMES = {
    "AnnotatedDocument": "linking.data.annotations",
    "Annotation": "linking.data.annotations",
    "Annotator": "linking.text_linker",
    "Backend": "core.interfaces",
    "Candidate": "linking.data.text",
    "CorpusFile": "linking.data.annotations",
    "Document": "linking.features.documents",
    "Entity": "linking.data.text",
    "KnowledgeBase": "linking.features.documents",
    "KnowledgeFile": "linking.data.annotations",
    "Linker": "linking.linker",
    "LinkerBackend": "linking.backend",
    "Listed": "linking.data.annotations",
    "Mention": "linking.data.text",
    "Model": "core.interfaces",
    "Prediction": "linking.backend",
    "Public": "core.settings",
    "Ragged": "linking.features.ragged",
    "Runtime": "core.interfaces",
    "Schedule": "core.interfaces",
    "Secret": "core.settings",
    "TextDocument": "linking.data.text",
    "TextLinker": "linking.text_linker",
    "TrainableTextLinker": "linking.text_linker",
    "Training": "linking.nn.training",
    "lap": "core.stages",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"dcabench.{_HOMES[name]}"), name)
