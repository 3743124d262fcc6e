"""Knowledge bases and splits as folders of `.npy` files, which a worker maps in milliseconds."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcabench.linking.features.documents import Document, KnowledgeBase, no_vectors
from dcabench.linking.features.mapped import map_array, map_lists, save_arrays
from dcabench.linking.features.ragged import Ragged

LAYOUT = 4  # of the cache's folders; raise it when the same data would be stored differently
_MOST_TOUCHED_BYTES = 256 << 20
_BY_SLOT = ("priors", "candidate_types")  # the other flat arrays of a document are by mention


def save_kb(folder: Path, kb: KnowledgeBase) -> None:
    """Store a knowledge base. A table that is the word table's tail is stored as its start row."""
    arrays = {field.name: getattr(kb, field.name) for field in fields(kb)}
    words = kb.word_vectors
    for name in ("entity_vectors", "window_vectors"):
        if np.may_share_memory(arrays[name], words):
            arrays[f"{name}.start"] = np.array([len(words) - len(arrays.pop(name))])
    save_arrays(folder, **{name: value for name, value in arrays.items() if value is not None})


class LazyKnowledgeBase(KnowledgeBase):
    """Gets each table when it is first read, so a method is charged only for those it uses."""

    def __new__(cls, **tables: Any) -> Any:
        """Make a copy, as by `dataclasses.replace` or `copy`, a plain KnowledgeBase."""
        return KnowledgeBase(**tables) if tables else object.__new__(KnowledgeBase)

    def __getattr__(self, name: str) -> Any:  # called only while a field is unset
        if name not in KnowledgeBase.__dataclass_fields__:
            raise AttributeError(name)
        if name.endswith("_vectors") and not self.width:
            raise no_vectors()
        value = self._read(name)
        object.__setattr__(self, name, value)
        return value

    @cached_property
    def width(self) -> int:
        return int(self._word_table.shape[1])

    @property
    def words(self) -> int:
        return int(self._word_table.shape[0])

    @cached_property
    def _word_table(self) -> NDArray[Any]:
        raise NotImplementedError

    def _read(self, name: str) -> Any:
        raise NotImplementedError

    def _forget(self, *names: str) -> None:
        for name in names:
            with suppress(AttributeError):
                object.__delattr__(self, name)


class _MappedKnowledgeBase(LazyKnowledgeBase):
    _folder: Path

    @cached_property
    def _word_table(self) -> NDArray[Any]:
        return map_array(self._folder, "word_vectors")

    def _read(self, name: str) -> NDArray[Any] | Ragged | None:
        file = self._folder / f"{name}.npy"
        if (start := file.with_suffix(".start.npy")).exists():
            row = int(np.load(start)[0])
            return _touched(self._word_table[row:]) if row else self.word_vectors
        if name == "word_vectors":
            return _touched(self._word_table)
        if name == "descriptions" and not file.exists():
            return None
        if name.endswith("_vectors"):
            return _touched(map_array(self._folder, name))
        offsets, ids = map_lists(self._folder, name)
        return Ragged(_touched(offsets), _touched(ids))


def load_kb(folder: Path) -> KnowledgeBase:
    kb = object.__new__(_MappedKnowledgeBase)
    object.__setattr__(kb, "_folder", folder)
    return kb


def save_split(folder: Path, documents: Sequence[Document]) -> None:
    """Store one or more documents as a single long one, with their names and lengths."""
    arrays: dict[str, Any] = {
        "names": np.array([document.name for document in documents]),
        "lengths": np.array([document.mentions for document in documents]),
    }
    for field in fields(Document):
        parts = [getattr(document, field.name) for document in documents]
        if isinstance(parts[0], Ragged):
            lengths = np.concatenate([part.lengths for part in parts])
            ids = np.concatenate([part.ids for part in parts])
            arrays[field.name] = Ragged.from_lengths(lengths, ids)
        elif field.name != "name":
            arrays[field.name] = np.concatenate(parts)
    save_arrays(folder, **arrays)


class Split:
    """A stored split."""

    def __init__(self, folder: Path) -> None:
        arrays = _load(folder)
        self.names: list[str] = arrays.pop("names").tolist()
        self.lengths: list[int] = arrays.pop("lengths").tolist()
        self._joined = Document(name="", **arrays)

    def piece(self, name: str, start: int, length: int, cap: int) -> Document:
        """`length` mentions from the split's `start`-th on, with at most `cap` candidates."""
        # Sliced first: `select` reads all the offsets, which would make a split quadratic to load.
        joined, end = self._joined, start + length
        slots = slice(*joined.candidates.offsets[[start, end]])
        parts: dict[str, Any] = {}
        for field in fields(joined):
            whole = getattr(joined, field.name)
            if isinstance(whole, Ragged):
                offsets = whole.offsets[start : end + 1]
                parts[field.name] = Ragged(
                    offsets - offsets[0], whole.ids[offsets[0] : offsets[-1]]
                )
            elif field.name != "name":
                parts[field.name] = whole[slots if field.name in _BY_SLOT else slice(start, end)]
        return Document(name=name, **parts).select(np.arange(length), cap)


def _load(folder: Path) -> dict[str, Any]:
    arrays: dict[str, Any] = {
        path.stem: _touched(map_array(folder, path.stem)) for path in folder.glob("*.npy")
    }
    for name in [name for name in arrays if f"{name}.offsets" in arrays]:
        arrays[name] = Ragged(arrays.pop(f"{name}.offsets"), arrays[name])
    return arrays


def _touched(array: NDArray[Any]) -> NDArray[Any]:
    """Read every page of an array, so that no meter charges its page faults to a call.

    A large one is left alone: documents read little of it, and no user would load all of it.
    """
    if array.nbytes <= _MOST_TOUCHED_BYTES:
        array.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].sum()
    return array
