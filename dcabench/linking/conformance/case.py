"""Reads a conformance case: a document, a model's weights and settings, and expected values."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import Model
from dcabench.core.settings import make_settings, setting_names
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import TYPES
from dcabench.linking.features.documents import NO_CHOICE, Document, KnowledgeBase
from dcabench.linking.features.ragged import Floats, Ids, Mask, Ragged
from dcabench.linking.linker import Linker

BUNDLED = Path(__file__).parent / "cases"
_MOST_BYTES = 2**31
_ANY = -1


@dataclass(frozen=True, slots=True)
class Case:
    """One conformance case. Its shapes and ids are checked when read, as kernels trust them."""

    path: Path
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    @classmethod
    def read(cls, path: Path) -> "Case":
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than {_MOST_BYTES:,} bytes")
            with np.load(path, allow_pickle=False) as file:
                arrays = {name: np.asarray(file[name]) for name in file.files}
            settings = msgspec.json.decode(str(arrays.get("settings", "{}")), type=dict[str, Any])
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, msgspec.DecodeError) as error:
            raise InputError(path, f"not a valid .npz case: {error}") from None
        if not isinstance(settings.get("model"), str):
            raise InputError(path, "not a valid case: no `settings` that name a `model`")
        return cls(path, settings, arrays)

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def mask(self) -> Mask:
        return self.array("candidate_mask", "b", (_ANY, _ANY))

    def model(self, method: Linker) -> Model:
        known = setting_names(method.settings)
        values = {key: value for key, value in self.settings.items() if key in known}
        if "relations" in known:
            values["relations"] = len(self._floats("w_relation_pair", (_ANY, _ANY)))
        try:
            settings = make_settings(method.settings, method.conformance_settings | values)
        except UsageError as error:
            raise InputError(self.path, str(error)) from None
        width = self._floats("entity_vectors", (_ANY, _ANY)).shape[1]
        weights = {}
        for name, usual in method.initial_weights(
            settings, width, np.random.default_rng(0)
        ).items():
            shape = usual.shape
            if name.startswith("mlp_") and shape:  # a case chooses its own hidden size
                shape = (len(self._floats("mlp_b1", (_ANY,))), *shape[1:])
            weights[name] = self._floats(name, shape)
        return Model(settings, weights)

    def corpus(self) -> Corpus:
        kb, mask = self._kb(), self.mask
        n, windows = len(mask), len(kb.window_vectors)
        priors = self._floats("priors", mask.shape)[mask]
        if (priors <= 0).any():
            raise InputError(self.path, "`priors` must be positive")
        if (mask[:, 1:] > mask[:, :-1]).any():
            raise InputError(self.path, "real slots must come first in `candidate_mask`")
        document = Document(
            name=self.name,
            candidates=self._lists("candidate", len(kb.entity_vectors)),
            priors=priors,
            candidate_types=self._types("candidate_types", mask.shape)[mask],
            mention_types=self._types("mention_types", (n,)),
            context=self._lists("context", len(kb.word_vectors)),
            left=self._window("left", windows),
            inside=self._window("mention", windows),
            right=self._window("right", windows),
            gold=np.full(n, NO_CHOICE, np.int32),
        )
        return Corpus(kb, [document])

    def slots(self, name: str) -> Ids:
        """Read the array `name`, which holds an unpadded candidate slot for each mention."""
        slots = self._ids(name, (len(self.mask),), self.mask.shape[1])
        if not self.mask[np.arange(len(slots)), slots].all():
            raise InputError(self.path, f"`{name}` names a padded slot")
        return slots

    def array(self, name: str, kinds: str, shape: tuple[int, ...]) -> NDArray[Any]:
        if name not in self.arrays:
            raise InputError(self.path, f"the array `{name}` is missing")
        array = self.arrays[name]
        sizes = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(want not in (_ANY, have) for want, have in sizes):
            expected = str(shape).replace(str(_ANY), "any")
            raise InputError(self.path, f"`{name}` has shape {array.shape}; expected {expected}")
        if array.dtype.kind not in kinds:
            raise InputError(self.path, f"`{name}` has the wrong type, {array.dtype}")
        return array

    def _kb(self) -> KnowledgeBase:
        entities = self._floats("entity_vectors", (_ANY, _ANY))
        words = windows = self._floats("word_vectors", (_ANY, entities.shape[1]))
        if "encoder_w" in self.arrays:
            windows = self._floats("window_word_vectors", (_ANY, entities.shape[1]))
        neighbours = Ragged.from_lists([[]] * len(entities))
        if "w_neighbour_score" in self.arrays:
            ids = self._ids("neighbour_ids", (_ANY,), len(words))
            offsets = self._ids("neighbour_indptr", (len(entities) + 1,), len(ids) + 1)
            if (np.diff(offsets) < 0).any():
                raise InputError(self.path, "`neighbour_indptr` must not fall")
            neighbours = Ragged(offsets.astype(np.int64), ids)
        descriptions = None
        if "conv_w" in self.arrays:
            ids = self._ids("description_ids", (len(entities), _ANY), len(words))
            lengths = self._ids("description_lengths", (len(entities),), ids.shape[1] + 1)
            descriptions = Ragged.from_padded(ids, np.arange(ids.shape[1]) < lengths[:, None])
        return KnowledgeBase(
            descriptions=descriptions,
            word_vectors=words,
            entity_vectors=entities,
            window_vectors=windows,
            neighbours=neighbours,
        )

    def _floats(self, name: str, shape: tuple[int, ...]) -> Floats:
        array = np.array(self.array(name, "fiu", shape), np.float32, order="C")
        if not array.size or not np.isfinite(array).all():
            raise InputError(self.path, f"`{name}` is empty, or holds NaN or infinity")
        return array

    def _ids(self, name: str, shape: tuple[int, ...], limit: int) -> Ids:
        array = self.array(name, "iu", shape)
        if ((array < 0) | (array >= limit)).any():
            raise InputError(self.path, f"`{name}` holds a value outside 0 to {limit - 1}")
        return array.astype(np.int32)

    def _lists(self, name: str, limit: int) -> Ragged:
        mask = self.array(f"{name}_mask", "b", (len(self.mask), _ANY))
        return Ragged.from_padded(self._ids(f"{name}_ids", mask.shape, limit), mask)

    def _window(self, name: str, limit: int) -> Ragged:
        if "encoder_w" in self.arrays:
            return self._lists(name, limit)
        return Ragged.from_lists([[]] * len(self.mask))

    def _types(self, name: str, shape: tuple[int, ...]) -> Ids:
        if "w_type" not in self.arrays:
            return np.zeros(shape, np.int32)
        one_hot = self.array(name, "fiub", (*shape, len(TYPES)))
        return np.asarray(one_hot.argmax(axis=-1), np.int32)
