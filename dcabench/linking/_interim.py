"""Gives a stored workload's entities the name index's interface."""

from functools import cached_property
from typing import Any

import numpy as np

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, ranked
from dcabench.linking.data.names import folded
from dcabench.linking.features.entities import Lists
from dcabench.linking.features.ragged import Ragged


class Names:
    def __init__(self, text: Any) -> None:
        self._text = text

    @cached_property
    def _index(self) -> Any:
        from dcabench.linking.kb.name_index import AliasIndex

        training = (
            AnnotatedDocument(
                one.document.id,
                one.document.text,
                tuple(Annotation(label.start, label.end, label.gold) for label in one.labels),
            )
            for one in self._text.training
        )
        return AliasIndex(self._text.entities.values(), training)

    def look_up(self, text: str, spans: Any, limit: int) -> Lists:
        given = AnnotatedDocument("", text, tuple(Annotation(*span) for span in spans))
        rows = self._text.entities._index[0]
        lists = [
            [pair for pair in ranked(one.candidates) if pair[0] in rows][:limit]
            for one in self._index.attach(given, max(limit, 50)).annotations
        ]
        priors = np.array([prior for one in lists for _, prior in one], np.float32).clip(0.001, 1)
        return Lists(
            Ragged.from_lists([[rows[id_] + 1 for id_, _ in one] for one in lists]), priors
        )

    def evidence(self, names: list[str]) -> Any:
        found = np.zeros((len(names), 7), np.float32)
        found[:, 1] = [folded(name) in self._index._named for name in names]
        return found
