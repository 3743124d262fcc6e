"""The stages from raw text to entities, and the `Pipeline` that runs them.

Find mentions, look up candidates, make features, choose, abstain. `--input` says which comes first.
Axes: `n` mentions and `s` candidates, of one document.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dcabench.core.interfaces import RAW, SPANS, TEXT
from dcabench.core.stages import lap
from dcabench.linking.answers import Links, check_links, with_candidates
from dcabench.linking.backend import Prediction, check_prediction
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import TextDocument
from dcabench.linking.features.documents import Document
from dcabench.linking.features.entities import Entities, Lists
from dcabench.linking.features.ragged import Offsets, Ragged

if TYPE_CHECKING:  # a linker that starts from text imports neither, nor Numba with them
    from dcabench.linking.pipeline.confidence import Confidence
    from dcabench.linking.pipeline.detectors import Detector
    from dcabench.linking.pipeline.dictionary import Found


class Draft:
    """A document on its way through the stages, each of which fills in a part."""

    found: "Found | None" = None  # by a detector
    nil_spans: Offsets | None = None  # more that it found, which skip the other stages
    lists: Lists | None = None  # None if the document came with its candidates
    ids: Document
    prediction: Prediction | None = None  # of a linker of id arrays
    links: Links

    def __init__(self, given: TextDocument, entities: Entities) -> None:
        self.given, self.entities = given, entities

    @cached_property
    def spans(self) -> Offsets:
        """The mentions' starts and ends, [n, 2]: the given ones, unless a detector sets them."""
        spans = [(mention.start, mention.end) for mention in self.given.mentions]
        return np.array(spans, np.int64).reshape(-1, 2)

    @cached_property
    def document(self) -> TextDocument:
        """The document with an object for each candidate, which only linkers of text need."""
        if self.lists is None:
            return self.given
        return with_candidates(self.given, self.spans, self.lists, self.entities)

    def take(self, found: "Found") -> None:
        self.found, self.nil_spans = found.without_nil()
        self.spans = self.found.spans

    def with_nil_spans(self, links: Links) -> Links:
        """Put those back in their places in the answer, with no candidate and no entity."""
        if self.nil_spans is None:
            return links
        assert self.lists is not None
        spans, (rows, priors) = np.concatenate([self.spans, self.nil_spans]), self.lists
        order = np.lexsort(spans.T[::-1])
        is_own, offsets = order < len(self.spans), np.zeros(len(spans) + 1, np.int64)
        offsets[1:] = rows.offsets[is_own.cumsum()]
        confidences = np.zeros(len(spans), np.float32)
        confidences[is_own] = links.confidences
        own = iter(links.entities)
        entities = [next(own) if one else None for one in is_own.tolist()]
        lists = Lists(Ragged(offsets, rows.ids), priors)
        return Links(entities, links.scores, spans[order], lists, confidences, from_raw=True)

    def check(self) -> None:
        """Raise WrongAnswerError if the linker's answer is malformed."""
        if self.prediction is None:
            check_links(self.links, self.document)
        else:
            check_prediction(self.prediction, self.ids)


Stage = Callable[[Sequence[Draft]], None]


def link_documents(
    link: Callable[[Sequence[TextDocument]], Sequence[Links]], drafts: Sequence[Draft]
) -> None:
    """The one stage of a linker that reads text."""
    for draft, links in zip(drafts, link([draft.document for draft in drafts]), strict=True):
        draft.links = links


@dataclass(frozen=True, slots=True, kw_only=True)
class Chooser:
    """A loaded method's own stages."""

    stages: Sequence[Stage]  # from candidates to `Draft.links`
    annotate: Callable[[Sequence[TextDocument]], list[Links]] | None = None  # from raw text
    # Makes in advance what it needs for these documents' candidates.
    prepare: Callable[[Iterable[TextDocument]], None] | None = None
    # See `TextLinker`.
    implementation: str = ""
    pids: Sequence[int] = ()
    unmetered: str = ""


class Pipeline:
    """The callable that is timed, and that `evaluate` and `link` run."""

    def __init__(
        self,
        chooser: Chooser,
        data: Corpus,
        start: str,
        open_detector: Callable[[], "Detector"],
        open_confidence: Callable[[str], "Confidence"],
    ) -> None:
        self._chooser, self._start = chooser, start
        self._entities, self._limit = data.text.entities, data.selection.candidates
        self._open_detector, self._open_confidence = open_detector, open_confidence
        self._confidences: dict[str, Confidence] = {}
        self.implementation, self.pids = chooser.implementation, chooser.pids
        self.unmetered = chooser.unmetered

    def __call__(self, documents: Sequence[TextDocument]) -> list[Links]:
        return self.link(documents, self._start)

    def load(self, start: str, *, confident: bool) -> None:
        """Load now what `link` would load at its first call."""
        if start == RAW and self._chooser.annotate:
            return
        if start == RAW:
            self.implementation = "; ".join(
                filter(None, [self._detector.implementation, self._chooser.implementation])
            )
        if start != TEXT:
            _ = self._entities.names
        if confident:
            self.confidence(start)

    def prepare(self, documents: Iterable[TextDocument]) -> None:
        """Get ready for these inputs' candidates, as a deployed system is for every entity."""
        if self._chooser.prepare:
            self._chooser.prepare(self._listed([one], self._start)[0].document for one in documents)

    def link(
        self, documents: Sequence[TextDocument], start: str, *, checked: bool = False
    ) -> list[Links]:
        """Run the stages from `start` on. Only what was found in raw text may be dropped again.

        `checked` is for answers that no `review` follows. They all get their confidence.
        """
        if start == RAW and self._chooser.annotate:
            return self._chooser.annotate(documents)
        drafts = self.choose(documents, start)
        for draft in drafts if checked else ():
            draft.check()
        if start != RAW and not checked:
            return [draft.links for draft in drafts]
        abstain = self.confidence(start).apply
        answers = [draft.with_nil_spans(abstain(draft)) for draft in drafts]
        lap("abstaining")
        return answers

    def choose(self, documents: Sequence[TextDocument], start: str) -> list[Draft]:
        """Run every stage but the last."""
        drafts = self._listed(documents, start)
        for stage in self._chooser.stages:
            stage(drafts)
        if start in (SPANS, RAW):
            for draft in drafts:
                draft.links = Links(
                    *draft.links[:2], draft.spans, draft.lists, from_raw=start == RAW
                )
            lap("choosing")
        return drafts

    def _listed(self, documents: Sequence[TextDocument], start: str) -> list[Draft]:
        """Run the stages that give the documents their mentions and candidates."""
        drafts = [Draft(document, self._entities) for document in documents]
        if start == RAW:
            for draft in drafts:
                draft.take(self._detector(draft.given.text))
            lap("finding mentions")
        if start in (SPANS, RAW):
            look_up = self._entities.names.look_up
            for draft in drafts:
                draft.lists = look_up(draft.given.text, draft.spans.tolist(), self._limit)
            lap("look-up")
        return drafts

    def confidence(self, start: str) -> "Confidence":
        if start not in self._confidences:
            self._confidences[start] = self._open_confidence(start)
        return self._confidences[start]

    @cached_property
    def _detector(self) -> "Detector":
        return self._open_detector()
