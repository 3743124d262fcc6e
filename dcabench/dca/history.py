"""What DCA remembers of its earlier decisions, in plain Python."""

import numpy as np

from dcabench.dca.settings import DcaSettings
from dcabench.linking.documents import KnowledgeBase


class History:
    """Two sets of ids. Both always hold 0, the unknown id, whose vector is zero."""

    def __init__(self, settings: DcaSettings, kb: KnowledgeBase) -> None:
        self._settings, self._neighbours = settings, kb.neighbours
        self.entities = np.zeros(1, np.int32)  # those linked so far
        self.words = np.zeros(1, np.int32)  # their neighbours

    def commit(self, entity: int) -> None:
        if self._settings.hops == 0 or entity in self.entities:
            return
        self.entities = np.append(self.entities, np.int32(entity))
        if self._settings.hops == 2:
            added = self._neighbours.row(entity)[: self._settings.neighbours_per_entity]
            self.words = np.append(self.words, np.setdiff1d(added, self.words))
