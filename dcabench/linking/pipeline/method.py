"""What all linkers share: the pipeline around their own stages, its input, and its scoring."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from dcabench.core.interfaces import IDS, RAW, SPANS, TEXT, Method, Model, Runtime, Tally
from dcabench.linking.answers import Links, tally, tally_raw
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import TextDocument
from dcabench.linking.pipeline.stages import Chooser, Draft, Pipeline
from dcabench.linking.settings import on_encoder

if TYPE_CHECKING:
    from dcabench.linking.pipeline.confidence import Confidence
    from dcabench.linking.pipeline.detectors import Detector

_MOST_DOCUMENTS = 500


class LinkingMethod(Method[Corpus]):
    task = "linking"
    # The most documents of the development split that it is run on, to calibrate its confidence.
    calibration_documents: ClassVar[int] = _MOST_DOCUMENTS

    @abstractmethod
    def chooser(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        """Load the method's own stages."""

    def calibration_key(self, chooser: Callable[[], Chooser]) -> str:
        """What its answers depend on that neither its code nor its settings and weights show."""
        return ""

    def input_kinds(self, settings: Any) -> tuple[str, ...]:
        return TEXT, SPANS, RAW

    def inputs(self, model: Model, data: Corpus, runtime: Runtime) -> Sequence[Any]:
        start = start_of(self, model, runtime)
        if start == IDS:
            return [document.without_gold() for document in data.documents]
        return [as_input(one.document, start) for one in data.text.labelled]

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> Callable[[Any], Any]:
        start = start_of(self, model, runtime)
        pipeline = open_pipeline(self, model, data, runtime)
        pipeline.load(start, confident=start == RAW)
        pipeline.prepare(as_input(one.document, start) for one in data.text.labelled)
        return pipeline

    def has_caches(self, model: Model, runtime: Runtime) -> bool:
        detects = start_of(self, model, runtime) == RAW and not self.finds_mentions(model.settings)
        return detects or on_encoder(model.settings)

    def fill_caches(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        if on_encoder(model.settings):
            self.load(model, data, runtime)  # which also encodes the candidates
        else:
            detector = _detector(data, runtime)
            chooser = cache(partial(self.chooser, model, data, runtime))
            _confidence(self, model, data, runtime, chooser, lambda: detector, RAW)

    def review(self, model: Model, data: Corpus, runtime: Runtime, answers: Sequence[Any]) -> Tally:
        return (tally_raw if start_of(self, model, runtime) == RAW else tally)(data, answers)


def start_of(method: Method[Any], model: Model, runtime: Runtime) -> str:
    """The input that the method starts from: the runtime's, or else the first that it can read."""
    kinds = method.input_kinds(model.settings)
    return runtime.input if runtime.input in kinds else kinds[0]


def as_input(document: TextDocument, start: str) -> TextDocument:
    """A document without what the stages from `start` on must work out."""
    if start == RAW:
        return TextDocument(document.id, document.text, ())
    if start == SPANS:
        mentions = tuple(replace(mention, candidates=()) for mention in document.mentions)
        return replace(document, mentions=mentions)
    return document


def open_pipeline(method: LinkingMethod, model: Model, data: Corpus, runtime: Runtime) -> Pipeline:
    """Load the method. The detector and the confidences are loaded when they are first needed."""
    chooser, detector = (
        method.chooser(model, data, runtime),
        cache(partial(_detector, data, runtime)),
    )
    return Pipeline(
        chooser,
        data,
        start_of(method, model, runtime),
        detector,
        partial(_confidence, method, model, data, runtime, lambda: chooser, detector),
    )


def _detector(data: Corpus, runtime: Runtime) -> "Detector":
    from dcabench.linking.pipeline.detectors import open_detector

    return open_detector(data, runtime)


def _confidence(
    method: LinkingMethod,
    model: Model,
    data: Corpus,
    runtime: Runtime,
    chooser: Callable[[], Chooser],
    detector: Callable[[], "Detector"],
    start: str,
) -> "Confidence":
    """Read the confidence model from the cache, after fitting it on `dev` if it is not there."""
    from dcabench.linking.kb import store
    from dcabench.linking.pipeline import confidence
    from dcabench.linking.pipeline.detectors import detector_key, remembered

    calibrates = method.calibration_documents > 0
    if not data.has_split("dev"):
        return confidence.Confidence.unfitted(own_scores=calibrates)

    def fit(folder: Path) -> None:
        dev = data.split("dev")
        documents = confidence.sample(
            dev.text.labelled, method.calibration_documents or _MOST_DOCUMENTS
        )
        print(f"Calibrating on {len(documents)} documents of dev, once.", file=sys.stderr)
        stages = chooser() if calibrates else Chooser(stages=[_choose_first])
        texts = [one.document.text for one in documents]

        def open_detector() -> "Detector":
            return remembered(dev, runtime, detector(), texts)

        pipeline = Pipeline(stages, dev, start, open_detector, lambda _: NotImplemented)
        if start == SPANS:
            documents = list(map(confidence.with_nil_mentions, documents))
        drafts = [pipeline.choose([as_input(one.document, start)], start)[0] for one in documents]
        confidence.fit(documents, drafts, own_scores=calibrates).save(folder)

    spans = detector_key(runtime, detector()) if start == RAW else ""
    linker = (
        (confidence.model_key(method, model), method.calibration_key(chooser)) if calibrates else ""
    )
    key = start, data.selection.candidates, spans, linker, confidence.RECIPE, store.LAYOUT
    return confidence.Confidence.load(data.cached("confidence", key, fit))


def _choose_first(drafts: Sequence[Draft]) -> None:
    """Stands in for a linker that must not be sent the development split."""
    for draft in drafts:
        listed = (mention.candidates for mention in draft.document.mentions)
        draft.links = Links([candidates[0].id if candidates else None for candidates in listed])
