"""DCA's history in plain NumPy: the entities linked so far, and their neighbours."""

from collections import deque

import numpy as np

from dcabench.dca.settings import DcaSettings
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.ragged import Ids


class History:
    """Two sets of ids. Both always hold 0, the unknown id, whose vector is zero."""

    def __init__(self, settings: DcaSettings, kb: KnowledgeBase) -> None:
        self._settings, self._neighbours = settings, kb.neighbours
        self._recent: deque[int] = deque(maxlen=settings.history_limit)
        self.entities: Ids = np.zeros(1, np.int32)  # those linked so far
        self.words: Ids = np.zeros(1, np.int32)  # their neighbours

    def commit(self, entity: int) -> None:
        if self._settings.hops == 0:
            return
        added = [entity]
        if self._recent.maxlen is not None:  # forget everything, then remember the recent ones
            self._recent.append(entity)
            self.entities, self.words, added = self.entities[:1], self.words[:1], [*self._recent]
        elif entity in self.entities:
            return
        self.entities = _extend(self.entities, [np.array(added, np.int32)])
        if self._settings.hops == 2:
            limit = self._settings.neighbours_per_entity
            self.words = _extend(self.words, [self._neighbours.row(one)[:limit] for one in added])


def _extend(members: Ids, lists: list[Ids]) -> Ids:
    return np.append(members, np.setdiff1d(np.concatenate([members[:1], *lists]), members))
