"""The stages of a linker of id arrays: making its features from text, and running its backend."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from dcabench.core.interfaces import INPUTS, RAW, SPANS, TEXT, Learner, Model, Runtime
from dcabench.core.stages import lap
from dcabench.linking.answers import Links, as_links
from dcabench.linking.backend import MALFORMED, LinkerBackend, check_prediction, realised
from dcabench.linking.corpus import Corpus
from dcabench.linking.features.documents import Document
from dcabench.linking.features.encoding import Vocabulary
from dcabench.linking.pipeline.gathering import Choose
from dcabench.linking.pipeline.stages import Chooser, Draft
from dcabench.linking.settings import on_encoder

if TYPE_CHECKING:  # the encoder's modules are imported only for a model that has one
    from dcabench.linking.nn.encoder.reader import Reader

LoadBackend = Callable[[Model, Corpus, Runtime], LinkerBackend]


class WordFeatures:
    """The ids of words and entities, which a workload also stores ready-made."""

    input_kinds: tuple[str, ...] = INPUTS

    def reads_words(self, settings: Any) -> bool:
        return True

    def later_stages(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        """The stages between the ids and the backend."""
        return Chooser(stages=[])

    def checked(self, model: Model, data: Corpus, runtime: Runtime) -> Corpus:
        """Check those stages, and return documents on which two backends can be compared."""
        return data

    def counted(
        self, model: Model, data: Corpus, runtime: Runtime
    ) -> tuple[int, Iterable[Document]]:
        """The operations of those stages, and the documents as the backend gets them."""
        return 0, (document.without_gold() for document in data.documents)

    def learner(self, own: Learner, data: Corpus, runtime: Runtime, load: LoadBackend) -> Learner:
        return own


class EncoderFeatures(WordFeatures):
    """The ids, and a transformer's vectors for each mention."""

    input_kinds = TEXT, SPANS, RAW

    def reads_words(self, settings: Any) -> bool:
        return settings.prune is not None

    def later_stages(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        reader = _reader(model, data, runtime)

        def encode(drafts: Sequence[Draft]) -> None:
            encoded = reader([draft.document for draft in drafts], [draft.ids for draft in drafts])
            for draft, ids in zip(drafts, encoded, strict=True):
                draft.ids = ids

        name = reader.transformer.implementation
        return Chooser(stages=[encode], prepare=reader.prepare, implementation=name)

    def checked(self, model: Model, data: Corpus, runtime: Runtime) -> Corpus:
        from dcabench.linking.nn.encoder.reader import with_checked_encoder

        return with_checked_encoder(model, data, runtime)

    def counted(
        self, model: Model, data: Corpus, runtime: Runtime
    ) -> tuple[int, Iterable[Document]]:
        reader, texts = _reader(model, data, runtime), [one.document for one in data.text.labelled]
        _, documents = super().counted(model, data, runtime)
        return sum(map(reader.flops, texts)), map(reader.remembered, texts, documents)

    def learner(self, own: Learner, data: Corpus, runtime: Runtime, load: LoadBackend) -> Learner:
        from dcabench.linking.nn.encoder.reader import EncoderLearner

        return EncoderLearner(own, data, runtime, load)


def features_of(settings: object) -> WordFeatures:
    return EncoderFeatures() if on_encoder(settings) else WordFeatures()


def make_ids(vocabulary: Vocabulary, drafts: Sequence[Draft]) -> None:
    for draft in drafts:
        draft.ids = vocabulary.encode(draft.given, draft.spans, draft.lists)
    lap("text to ids")


def run_backend(backend: Choose, drafts: Sequence[Draft]) -> None:
    predictions = list(map(realised, backend([draft.ids for draft in drafts])))
    try:
        for draft, prediction in zip(drafts, predictions, strict=True):
            draft.prediction = prediction
            if draft.lists is None:
                draft.links = as_links(prediction, draft.given)
            else:
                draft.links = Links(_chosen_ids(draft, prediction.choices), prediction.scores)
    except MALFORMED:
        for draft, prediction in zip(drafts, predictions, strict=False):
            check_prediction(prediction, draft.ids)
        raise


def _chosen_ids(draft: Draft, choices: Any) -> list[str | None]:
    """Only the chosen candidates become strings."""
    assert draft.lists is not None
    rows, linked = draft.lists.rows, choices >= 0
    ids = iter(draft.entities.ids(rows.ids[(rows.offsets[:-1] + choices)[linked]]))
    return [next(ids) if is_linked else None for is_linked in linked.tolist()]


def _reader(model: Model, data: Corpus, runtime: Runtime) -> "Reader":
    from dcabench.linking.nn.encoder.reader import Reader

    return Reader(model, data.text, runtime)
