"""The driver of the compiled belief propagation: layout, buffers and rounds."""

import math
from typing import NamedTuple

import numpy as np

from dcabench.kernels.simd import LANES
from dcabench.kernels.thread_pool import ThreadPool
from dcabench.linking.api import Ragged, lap
from dcabench.linking.features.ragged import Floats
from dcabench_baselines.lbp import kernels, shortlist_kernels
from dcabench_baselines.lbp.kernels import ABSENT, COUNT, INBOX, LINE, OUTBOX, SLOT, STRIP

_NO_MIXTURE = np.zeros((0, 0, 0), np.float32)
_ROUND_COST = 16  # a table entry costs a round about as much as this many multiply-adds
_MESSAGE_COST = 64  # and one number of a message this many
_WORTH_SHORTLISTS = 12_000_000  # multiply-adds; a smaller table is quicker to compute whole
_MOST_OF_TABLE = 1.0  # the first round's rows may cost this share of the whole table
_MIXED_ROW_COST = 1 / 0.6  # with a mixture, an entry of a row costs this many of the whole table's
_HEADROOM = 1.3  # later rounds seldom add more rows than this allows


class _Job(NamedTuple):
    """The arguments of `Graph.log_beliefs`, with the unary scores [s] in the graph's order."""

    unary: Floats
    diagonals: Floats
    mixture: Floats
    iterations: int
    damping: float
    cavity: bool
    pool: ThreadPool
    budget_bytes: int | None


class Graph:
    """A document's mentions, sorted by candidate count as the kernels need them."""

    def __init__(self, candidates: Ragged, entities: Floats, extra: Floats | None = None) -> None:
        """`extra` is the only candidate of one more node, which comes first, with unary score 0."""
        self.order = candidates.lengths.argsort(kind="stable")
        self._ids, self._extra = candidates.ids, 0 if extra is None else 1
        arranged = kernels.arrange(*candidates, self.order, self._extra, entities)
        self._plan, self._slots, self._vectors = arranged
        if extra is not None:
            self._vectors[0] = extra

    def log_beliefs(
        self,
        local: Floats,
        diagonals: Floats,
        mixture: Floats = _NO_MIXTURE,
        *,
        iterations: int,
        damping: float,
        cavity: bool,
        echo: bool = False,
        pool: ThreadPool,
        budget_bytes: int | None = None,
    ) -> Floats:
        """Normalised log beliefs [s], in the document's order like `local`.

        Between nodes i and j the diagonal is `mixture[i, j] @ diagonals`; [n, n, k] @ [k, d].
        The mixture is symmetric and not negative. `cavity` and `echo` are as in the reference.
        """
        unary = np.zeros(len(self._vectors), np.float32)
        unary[self._extra :] = local[self._slots]
        job = _Job(unary, diagonals, mixture, iterations, damping, cavity, pool, budget_bytes)
        beliefs = None
        if iterations and not echo and len(unary) * self._vectors.size >= 2 * _WORTH_SHORTLISTS:
            beliefs = self._by_shortlists(job)
        if beliefs is None:
            beliefs = self._by_whole_table(job, echo)
        return kernels.restore(self._plan, self._slots, beliefs)

    def _by_shortlists(self, job: _Job) -> Floats | None:
        """Log beliefs from the shortlisted rows of the pair table only.

        None if the whole table fits the budget and is quicker, or if any round's rows do not fit.
        """
        plan, vectors, pool = self._plan, self._vectors, job.pool
        nodes, beliefs = plan.shape[1] - 1, job.unary.copy()
        sharing = not (job.cavity or len(job.mixture) or self._extra)
        ids = self._ids[self._slots] if sharing else self._ids[:0]
        receivers, firsts, index, padding = shortlist_kernels.find_receivers(plan, ids)
        size, bounds = len(padding), self._bounds(job)
        room = math.inf if job.budget_bytes is None else job.budget_bytes // 4 - nodes * size
        if room < len(firsts) * size:  # each receiver needs a row
            return None
        messages, store = np.ones((nodes, size), np.float32), np.zeros((0, size), np.float32)
        table, returning = store, messages if job.cavity else messages[:0]
        incoming = np.zeros((pool.threads, size // LANES, LANES), np.float32)
        anchors, reach = np.full(nodes, -1), np.empty_like(beliefs)
        row_cost = size * (_MIXED_ROW_COST if len(job.mixture) else 1)
        for done in range(job.iterations):
            starts, listed, new = shortlist_kernels.shortlist(
                plan, index, vectors, *bounds, beliefs, returning, anchors, reach, len(table)
            )
            rows = len(table) + len(new)
            if not done and plan[STRIP, -1] * LANES < min(rows * row_cost / _MOST_OF_TABLE, room):
                return None
            grown = min(int(rows * _HEADROOM), receivers[SLOT, -1]) if rows > len(store) else 0
            if (len(store) + grown) * size + 2 * len(listed) * len(firsts) > room:  # and the fields
                return None
            if grown:
                store = np.zeros((grown, size), np.float32)  # unused lanes must be finite
                store[: len(table)] = table
            if len(new):
                table = store[:rows]
                pool.split(
                    pool.parts(len(new) * size * vectors.shape[1]),
                    shortlist_kernels.fill_rows,
                    *(plan, firsts, index, vectors, job.diagonals, job.mixture, new, table),
                )
                lap("pair table")
            fields = shortlist_kernels.fields_of(index, listed, beliefs, returning, len(firsts))
            pool.split(
                pool.parts((len(listed) * _ROUND_COST // 2 + nodes * _MESSAGE_COST) * size),
                shortlist_kernels.broadcast,
                *(receivers, index, padding, table, starts, listed, fields),
                *(job.damping, messages, incoming),
            )
            shortlist_kernels.collect(plan, index, job.unary, messages, incoming, beliefs)
            lap("messages")
        return beliefs

    def _bounds(self, job: _Job) -> tuple[Floats, Floats]:
        """The `peaks` [1, n, k] and `magnitudes` [k, d] that `shortlist` takes."""
        squares = np.vecdot(self._vectors, self._vectors)
        longest = np.sqrt(np.maximum.reduceat(squares, self._plan[SLOT, :-1]))  # [n]
        longest[self._plan[COUNT, :-1] == 1] = 0  # a message to a lone candidate is always 1
        if len(job.mixture):
            peaks = (longest[:, None, None] * job.mixture).max(axis=0, keepdims=True)
        else:
            peaks = np.full((1, len(longest), 1), longest.max())
        return peaks, np.abs(job.diagonals)

    def _by_whole_table(self, job: _Job, echo: bool) -> Floats:
        unary, diagonals, mixture, iterations, damping, cavity, pool, budget_bytes = job
        plan = self._plan
        sizes = plan[:, -1].tolist()
        beliefs = np.empty_like(unary)
        fields = np.full((2, sizes[LINE], LANES), ABSENT, np.float32)
        inbox, outbox = (np.ones(sizes[box] * LANES, np.float32) for box in (INBOX, OUTBOX))
        stored = nodes = plan.shape[1] - 1
        if budget_bytes is not None:
            room = max(0, budget_bytes - inbox.nbytes - outbox.nbytes) // (4 * LANES)
            stored = int(np.searchsorted(plan[STRIP], room, side="right")) - 1
        table = np.zeros(plan[STRIP, stored] * LANES, np.float32)  # unused lanes must be finite
        incoming = np.zeros((pool.threads, sizes[LINE], LANES), np.float32)
        kernels.collect(plan, unary, incoming, fields, beliefs)
        if echo:
            own_pairs = kernels.own_pairs(plan, self._vectors, diagonals, mixture)
            echoes = np.ones_like(unary)
        done = 0
        while done < iterations:
            computing = done == 0 or stored < nodes
            cost = self._vectors.shape[1] if computing else _ROUND_COST
            parts = pool.parts(sizes[STRIP] * LANES * cost)
            # On a small document, a call costs as much as a round.
            rounds = 1 if computing or echo or parts > 1 else iterations - done
            pool.split(
                parts,
                kernels.exchange,
                *(plan, self._vectors, diagonals, mixture, table, stored, done == 0),
                *(damping, cavity, fields, inbox, outbox, incoming, rounds, unary, beliefs),
            )
            done, heard = done + rounds, unary
            if echo and done < iterations:  # the final beliefs leave it out
                kernels.echo(plan, own_pairs, beliefs, damping, echoes)
                heard = unary + np.log(echoes)
            kernels.collect(plan, heard, incoming, fields, beliefs)
            lap("pair table" if computing else "messages")  # filling includes one round
        return beliefs
