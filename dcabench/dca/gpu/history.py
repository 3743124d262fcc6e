"""What a decision adds to DCA's sets, and how large they can grow.

A set is a compact list of ids, id 0 first, each stamped with the latest step that added it. A step
drops the members that are too old or about to be added again, then appends the new ones. That one
rule serves both sets, with or without a history limit.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dcabench.dca.settings import DcaSettings
from dcabench.linking.nn.gpu.backend import Sizes
from dcabench.linking.nn.gpu.tensors import Resident

FEATURES = 5
LOCAL, LOG_PRIOR, LINKED, TYPE, NEIGHBOURS = range(FEATURES)
_NO_LIMIT = 2**30


class HistorySpec:
    """Hop 0 is the set of entities, and hop 1 that of their neighbouring words."""

    def __init__(self, model: Resident) -> None:
        settings: DcaSettings = model.settings
        self.limit = _NO_LIMIT if settings.history_limit is None else settings.history_limit
        self.hops = settings.hops if self.limit else 0
        self.top_ks, self.rule = settings.top_ks, settings.rule
        self.diagonals = model.diagonals("history", "neighbour")
        self.entities, self._words = model.extra_row, len(model.words)
        # Entity e adds list `hop * entities + e`, which is sorted, without repeats and without 0.
        everyone = torch.arange(self.entities, device=model.device)
        owners, ids = _neighbour_lists(model, settings.neighbours_per_entity * (self.hops == 2))
        lengths = torch.cat([(everyone > 0).long(), owners.bincount(minlength=self.entities)])
        self.offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        self.ids = torch.cat([everyone[1:], ids, everyone[:1]]).int()  # a spare, so never empty
        self.longest = (1, int(lengths[self.entities :].max()))

    def capacity(self, hop: int, decisions: Sizes) -> NDArray[np.int64]:
        """The most members that a set can have after that many decisions."""
        added = np.minimum(decisions, self.limit) * self.longest[hop]
        return np.asarray(np.minimum(1 + added, self._words if hop else self.entities))


def _neighbour_lists(model: Resident, most: int) -> tuple[Tensor, Tensor]:
    """The pairs of an entity and one of its first `most` neighbours, sorted."""
    lists = model.kb.neighbours.select(np.arange(model.extra_row), most)[0]
    keys = torch.as_tensor(lists.owners() * len(model.words) + lists.ids, device=model.device)
    keys = torch.unique(keys[keys % len(model.words) != 0])
    return keys // len(model.words), keys % len(model.words)
