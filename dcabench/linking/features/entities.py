"""The interface of a knowledge base's entities, which a plug-in has as `self.kb`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dcabench.linking.data.text import Candidate, Entity, Span
from dcabench.linking.features.ragged import Floats, Ids, Ragged

USUAL_LIMIT = 50  # candidates of a mention
# The columns of `Names.evidence`. All but `anchors`, `popularity` and `entities` are 0 or 1.
EVIDENCE = ("anchors", "title", "alias", "part", "as_written", "popularity", "entities")


class Lists(NamedTuple):
    """Each mention's candidates, by falling prior."""

    rows: Ragged
    priors: Floats  # [s]


class Names(Protocol):
    def look_up(
        self, text: str, spans: Sequence[Span], limit: int, *, leave_out: bool = False
    ) -> Lists:
        """Find up to `limit` candidates for each mention of a document.

        `leave_out` is for training documents: it hides the labels of the one with this text.
        """

    def evidence(self, names: Sequence[str]) -> Floats:
        """What the knowledge base, without any training label, knows of names: [n, EVIDENCE]."""


class Entities(Mapping[str, Entity]):
    """Entities by id. There may be millions. Rows count from 1, and 0 is the unknown entity."""

    @property
    @abstractmethod
    def types(self) -> NDArray[np.integer]:
        """The place in TYPES of each row's type."""

    @property
    @abstractmethod
    def names(self) -> Names: ...

    @property
    @abstractmethod
    def graph(self) -> Ragged:
        """Each row's links in both directions, the most popular first."""

    @abstractmethod
    def rows(self, ids: Sequence[str]) -> Ids: ...

    @abstractmethod
    def ids(self, rows: Ids) -> list[str]: ...

    def titles(self, rows: Ids) -> list[str]:
        return [self[id_].title for id_ in self.ids(rows)]

    def named(self, name: str) -> list[str]:
        """The ids of the entities that have this id, or else this redirect, or else this title."""
        return [name] if name in self else []

    def resolve(self, name: str) -> str | None:
        """The id for an id, a redirect or a title, or None unless exactly one entity fits."""
        return name if name in self else None

    def candidates(self, name: str, limit: int = USUAL_LIMIT) -> tuple[Candidate, ...]:
        """Look a name up. One that matches nothing well gets no candidates."""
        return self.listed(self.names.look_up(name, [(0, len(name))], limit))[0]

    def listed(self, lists: Lists) -> list[tuple[Candidate, ...]]:
        rows = lists.rows.ids
        found = tuple(map(Candidate, self.ids(rows), self.titles(rows), lists.priors.tolist()))
        return [found[start:end] for start, end in pairwise(lists.rows.offsets.tolist())]
