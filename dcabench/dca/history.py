"""DCA's history in plain NumPy: the entities linked so far, and their neighbours."""

from collections import deque

import numpy as np

from dcabench.dca.settings import DcaSettings
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.ragged import Ids


class _Members:
    """Ids in order of joining. The first is 0, the unknown id, whose vector is zero."""

    def __init__(self) -> None:
        self.ids: Ids = np.zeros(1, np.int32)
        self._known = {0}

    def add(self, ids: list[int]) -> None:
        if fresh := sorted(set(ids) - self._known):
            self._known.update(fresh)
            self.ids = np.concatenate([self.ids, np.array(fresh, np.int32)])


class History:
    """Two sets of ids. Without a `history_limit`, each only grows at its end."""

    def __init__(self, settings: DcaSettings, kb: KnowledgeBase) -> None:
        self._settings, self._neighbours = settings, kb.neighbours
        self._recent: deque[int] = deque(maxlen=settings.history_limit)
        self._entities, self._words = _Members(), _Members()

    @property
    def entities(self) -> Ids:
        """Those linked so far."""
        return self._entities.ids

    @property
    def words(self) -> Ids:
        """Their neighbours."""
        return self._words.ids

    def commit(self, entity: int) -> None:
        if self._settings.hops == 0:
            return
        added = [entity]
        if self._recent.maxlen is not None:  # forget everything, then remember the recent ones
            self._recent.append(entity)
            self._entities, self._words, added = _Members(), _Members(), [*self._recent]
        elif entity in self.entities:
            return
        self._entities.add(added)
        if self._settings.hops == 2:
            limit = self._settings.neighbours_per_entity
            rows = [self._neighbours.row(one)[:limit].tolist() for one in added]
            self._words.add([word for row in rows for word in row])
