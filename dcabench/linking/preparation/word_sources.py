"""What `--vectors` names: a source of word vectors."""

import re
from collections.abc import Set
from pathlib import Path
from typing import Protocol

from dcabench.core.errors import UsageError
from dcabench.linking.features.ragged import Floats
from dcabench.linking.preparation.model_words import ModelWords
from dcabench.linking.preparation.vector_file import VectorFile

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
COMMON_WORDS = 30_000  # kept besides the corpus's own, so that new text can be linked

_MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".bin", ".zip", ".npy")


class WordSource(Protocol):
    model: str | None  # its name on the Hub; never a path, since it is written to the workload

    @property
    def digest(self) -> str:
        """A hash that tells whether another source gives the same vectors."""

    def vectors(self, tokens: Set[str], common: int) -> tuple[list[str], Floats]:
        """Words and their rows: those that `look_up` tries for the tokens, and common ones."""


def open_words(name: str) -> WordSource:
    path = Path(name).expanduser()
    if path.is_dir():
        return ModelWords(path)
    if path.exists():
        return VectorFile(path)
    if _MODEL_NAME.fullmatch(name) and path.suffix not in _FILE_SUFFIXES:
        return ModelWords(name)
    raise UsageError(
        f"--vectors {name} does not exist; valid: a Hugging Face model's name or folder, "
        "a GloVe or word2vec text file, or none"
    )
