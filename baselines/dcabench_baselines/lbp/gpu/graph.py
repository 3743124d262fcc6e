"""A batch as the nodes of belief propagation, and the model that runs on them."""

import copy
from typing import NamedTuple

import numpy as np
from torch import Tensor

from dcabench.linking.api import Ragged
from dcabench.linking.nn.gpu.tensors import Batch, running_total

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
    def shares_lists(self) -> bool:
        """In Deep-ED, pair scores and messages depend on a receiver's candidates alone."""
        return self.select is None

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
        self.leads = np.ones(self.nodes, bool)  # by node: is it the first to use its pair scores?

    def share_lists(self) -> None:
        """Group a piece's nodes by candidate list. The first of each group is its leader."""
        offsets, raw = self.candidates.offsets.tolist(), self.candidates.ids.tobytes()
        pieces = np.repeat(np.arange(len(self.sizes)), self.sizes).tolist()
        size, seen = self.candidates.ids.itemsize, dict[tuple[int, bytes], int]()
        keys = ((p, raw[size * offsets[j] : size * offsets[j + 1]]) for j, p in enumerate(pieces))
        leaders = np.array([seen.setdefault(key, j) for j, key in enumerate(keys)])
        order = leaders.argsort(kind="stable")
        self.candidates, self.origins = self.candidates.select(order)[0], self.origins[order]
        self.leads = leaders[order] == order

    def leaders(self) -> "Graph":
        """The graph of the leaders only."""
        graph, kept = copy.copy(self), np.flatnonzero(self.leads)
        graph.candidates, graph.origins = self.candidates.select(kept)[0], self.origins[kept]
        graph.starts = np.searchsorted(kept, self.starts)
        graph.sizes, graph.nodes, graph.leads = np.diff(graph.starts), len(kept), self.leads[kept]
        return graph
