"""A workload's entities, by the name index and the vectors that dcabench's own linkers use.

spaCy's own knowledge base would hold a vector for each of millions of entities in memory.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dcabench.core.interfaces import Selection
from dcabench.linking.task import Linking

CANDIDATES = 30  # of a mention that comes without any


class Knowledge:
    def __init__(self, workload: Path) -> None:
        selection = Selection(candidates=1, documents=1, split="dev")
        data = Linking().open(f"jsonl:{workload}").load(selection)
        self._entities = data.text.entities
        self._table = data.kb.entity_vectors if data.text.vectors is None else data.text.vectors
        self.width: int = self._table.shape[1]

    def look_up(self, text: str, spans: Sequence[tuple[int, int]]) -> list[list[tuple[str, float]]]:
        """Each mention's candidates, as ids and priors."""
        lists = self._entities.listed(self._entities.names.look_up(text, spans, CANDIDATES))
        return [[(one.id, one.prior) for one in candidates] for candidates in lists]

    def vectors(self, ids: Sequence[str]) -> np.ndarray:
        found = np.array(self._table[self._entities.rows(ids)])  # [entities, width]
        found[~found.any(axis=1)] = self.width**-0.5  # a cosine needs a direction
        return found
