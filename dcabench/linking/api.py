"""The names that plug-ins use, which `dcabench` exports too. This module imports no torch."""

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
from dcabench.linking.text_linker import TextLinker, TrainableTextLinker

__all__ = [
    "AnnotatedDocument",
    "Annotation",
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
