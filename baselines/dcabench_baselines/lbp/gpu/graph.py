"""A batch as the nodes of belief propagation, and the model that runs on them."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from dcabench.linking.features.ragged import Ragged
from dcabench.linking.nn.gpu.batch import Batch, running_total

EXTRA = -1  # as a node's origin: the extra node, whose unary score is 0


class Propagation(NamedTuple):
    """See the reference's `max_product`. Without `select` there is one diagonal, times 2 / n."""

    diagonals: Tensor  # [k, d]
    select: Tensor | None  # [k, d], divided by the root of d
    over_relations: bool  # Rel-Norm's softmax, not Ment-Norm's
    cavity: bool
    echo: bool
    iterations: int
    damping: float
    probabilities: bool

    @property
    def skips_lone_softmax(self) -> bool:
        """As released, a graph of one node gives its unary scores in place of probabilities."""
        return self.probabilities and self.select is not None


class Graph:
    """The nodes of all pieces, end to end. An extra node comes first in its piece."""

    def __init__(self, batch: Batch, extra_entity: int | None) -> None:
        self.candidates = batch.candidates
        self.sizes = batch.lengths  # [p]: nodes
        self.origins = batch.candidates.offsets[:-1]  # by node: its first slot in the batch
        if extra_entity is not None:
            firsts = batch.starts[:-1]
            self.candidates = Ragged.from_lengths(
                np.insert(batch.candidates.lengths, firsts, 1),
                np.insert(batch.candidates.ids, self.origins[firsts], extra_entity),
            )
            self.sizes, self.origins = self.sizes + 1, np.insert(self.origins, firsts, EXTRA)
        self.starts = running_total(self.sizes)  # [p + 1]
        self.nodes = len(self.origins)
