"""Where the Triton kernels keep pair scores and messages. Nothing is padded.

The table is symmetric, so only half of it exists. Node j's strip holds its scores against the
slots of all earlier nodes of its piece, and against its own if it has an echo, as [slots, b]. Node
i's inbox holds a message from each node of its piece, as [j, a].

Where nodes share their lists, only the leaders have strips, each with its own slots too. A node's
list then never comes before an earlier node's, so its leader's strip has all that it needs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcabench.linking.features.ragged import Ids, Offsets
from dcabench.linking.nn.gpu.tensors import running_total
from dcabench_baselines.lbp.gpu.graph import Graph

TILE = 128  # rows of a strip for one program

# The columns of a node's row. Slots and nodes are numbered through the whole graph.
# LINE is where its candidates start in a strip.
COLUMNS = 10
SLOT, COUNT, ORIGIN, FIRST_NODE, NODES, FIRST_SLOT, STRIP, INBOX, MIXTURE, LINE = range(COLUMNS)


class Span(NamedTuple):
    """The strips of some consecutive nodes."""

    start: int
    end: int
    shift: int  # from a place in the whole table to its place in the buffer


class Layout:
    def __init__(self, graph: Graph, echo: bool) -> None:
        slots, counts = graph.candidates.offsets, graph.candidates.lengths
        first, sizes = (
            np.repeat(graph.starts[:-1], graph.sizes),
            np.repeat(graph.sizes, graph.sizes),
        )
        heights = (slots[1:] if echo else slots[:-1]) - slots[first]
        self._strips, inboxes = running_total(heights * counts), running_total(sizes * counts)
        mixtures = running_total(sizes)
        self.messages, self.pairs = int(inboxes[-1]), int(mixtures[-1])
        columns = [slots[:-1], counts, graph.origins, first, sizes, slots[first]]
        columns += [self._strips[:-1], inboxes[:-1], mixtures[:-1], slots[:-1] - slots[first]]
        self.rows: Offsets = np.stack(columns, axis=1)  # [nodes, COLUMNS]
        everyone, tiles = np.arange(graph.nodes, dtype=np.int32), -(-heights // TILE)
        self.owners: Ids = np.repeat(everyone, counts)  # each slot's node
        self.tile_nodes: Ids = np.repeat(everyone, tiles)
        self.first_tiles = running_total(tiles)  # by node

    @property
    def arrays(self) -> tuple[Offsets, Ids, Ids, Offsets]:
        """The first four arguments of a kernel that works on tiles."""
        return self.rows.ravel(), self.owners, self.tile_nodes, self.first_tiles

    def read_from(self, leaders: "Layout", leads: NDArray[np.bool]) -> None:
        """Use the strips of `leaders`, which lays out the nodes marked in `leads`."""
        self.rows[:, [STRIP, LINE]] = leaders.rows[:, [STRIP, LINE]][leads.cumsum() - 1]
        leaders.rows[:, NODES] = self.rows[leads, NODES]  # which scales the pair scores

    def tiles(self, start: int, end: int) -> tuple[int, int]:
        """The first tile of these nodes, and how many they have."""
        first = int(self.first_tiles[start])
        return first, int(self.first_tiles[end]) - first

    def spans(self, room: int) -> tuple[Span, list[Span], int]:
        """The part of the table to keep, the parts to recompute, and the size of their buffer.

        It has `room` numbers at most, unless a single strip is larger.
        """
        strips, nodes = self._strips, len(self._strips) - 1
        if strips[-1] <= room:
            return self._span(0, nodes, 0), [], int(strips[-1])
        window = max(room // 4, int(np.diff(strips).max()))
        start = int(np.searchsorted(strips, max(0, room - window), side="right")) - 1
        kept, size, others = self._span(0, start, 0), int(strips[start]), []
        while start < nodes:
            end = int(np.searchsorted(strips, strips[start] + window, side="right")) - 1
            others.append(self._span(start, end, size))
            start = end
        return kept, others, size + window

    def _span(self, start: int, end: int, place: int) -> Span:
        return Span(start, end, place - int(self._strips[start]))
