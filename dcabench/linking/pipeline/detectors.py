"""Opens the detector that `--detector` names: the built-in one, a transformer or a user's class."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np

from dcabench.core.digests import detector_digests
from dcabench.core.errors import UsageError
from dcabench.core.interfaces import DICTIONARY, Runtime
from dcabench.core.plugins import import_class, names_class
from dcabench.linking.answers import checked_spans
from dcabench.linking.corpus import Corpus
from dcabench.linking.kb import store
from dcabench.linking.pipeline import tagger
from dcabench.linking.pipeline.dictionary import Dictionary, Found, linked_names

_BUILT_IN = tagger.RECIPE, store.LAYOUT  # it learns from the name index too
_UNSCORED = 3.0  # the log odds of a span that comes without any
_FOUND, _NAMES = "found.npz", "names.msgpack"


class Detector(Protocol):
    implementation: str

    def __call__(self, text: str) -> Found: ...


def open_detector(data: Corpus, runtime: Runtime) -> Detector:
    if runtime.detector == DICTIONARY:
        return _built_in(data)
    if names_class(runtime.detector):
        return _UsersDetector(runtime.detector)
    from dcabench.linking.pipeline.token_classifier import TokenClassifier

    return TokenClassifier(runtime.detector, runtime)


def detector_key(runtime: Runtime, detector: Detector) -> object:
    """Identifies the answers, on one workload, of the detector that was opened for `runtime`."""
    if runtime.detector == DICTIONARY:
        return _BUILT_IN
    if names_class(runtime.detector):  # only its `implementation` tells of a model that it loads
        return runtime.detector, detector_digests(runtime.detector), detector.implementation
    from dcabench.linking.pipeline import token_classifier

    return token_classifier.find_classifier(runtime.detector).revision, token_classifier.RECIPE


def _built_in(data: Corpus) -> Detector:
    """The tagger, learned once, or the dictionary where there is too little to learn from."""
    entities = data.text.entities
    if not data.has_split("train"):
        return Dictionary(entities)

    def learn(folder: Path) -> None:
        training = data.text.training
        if not tagger.train_tagger(training, entities.names, folder):
            (folder / _NAMES).write_bytes(msgspec.msgpack.encode(linked_names(training)))

    folder = data.cached("detector", _BUILT_IN, learn)
    if (folder / _NAMES).exists():
        return Dictionary(entities, msgspec.msgpack.decode((folder / _NAMES).read_bytes()))
    return tagger.Tagger(folder, entities.names)


def remembered(
    data: Corpus, runtime: Runtime, detector: Detector, texts: Sequence[str]
) -> Detector:
    """A detector for just these texts, which a slow one reads only once for all linkers."""
    if runtime.detector == DICTIONARY:
        return open_detector(data, runtime)  # each synthetic split has names of its own

    def detect(folder: Path) -> None:
        spans, log_odds, _ = zip(*map(detector, texts), strict=True)
        ends = np.cumsum([len(one) for one in spans])
        np.savez(folder / _FOUND, ends=ends, spans=np.vstack(spans), log_odds=np.vstack(log_odds))

    key = detector_key(runtime, detector), texts
    with np.load(data.cached("mentions", key, detect) / _FOUND) as file:
        parts = (np.split(file[name], file["ends"][:-1]) for name in ("spans", "log_odds"))
        return _Stored(zip(texts, map(Found, *parts), strict=True))


class _Stored(dict[str, Found]):
    implementation = ""

    def __call__(self, text: str) -> Found:
        return self[text]


class _UsersDetector:
    """A class whose `find(text)` returns each mention's start and end."""

    def __init__(self, name: str) -> None:
        try:
            self._find = (detector := import_class(name, "detector")()).find
        except UsageError:
            raise
        except Exception as error:  # a plug-in can raise anything
            raise UsageError(
                f"detector {name!r} does not load: {error!r}; valid: a class with find(text)"
            ) from error
        self.implementation = str(getattr(detector, "implementation", ""))

    def __call__(self, text: str) -> Found:
        found = checked_spans(self._find(text), text, "find", ("start", "end"))
        spans = np.array(sorted(set(found)), np.int64).reshape(-1, 2)
        return Found(spans, np.full(spans.shape, _UNSCORED, np.float32))
