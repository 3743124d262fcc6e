"""The driver of the compiled belief propagation: layout, buffers and rounds."""

import numpy as np

from dcabench.core.stages import lap
from dcabench.kernels.simd import LANES
from dcabench.kernels.thread_pool import ThreadPool
from dcabench.linking.features.ragged import Floats, Ragged
from dcabench_baselines.lbp import kernels
from dcabench_baselines.lbp.kernels import ABSENT, INBOX, LINE, OUTBOX, SLOT, STRIP

_NO_MIXTURE = np.zeros((0, 0, 0), np.float32)
_ROUND_COST = 16  # a table entry costs a round about as much as this many multiply-adds


class Graph:
    """A document's mentions, sorted by candidate count as the kernels need them."""

    def __init__(self, candidates: Ragged, entities: Floats, extra: Floats | None = None) -> None:
        """`extra` is the only candidate of one more node, which comes first, with unary score 0."""
        self.order = candidates.lengths.argsort(kind="stable")
        self._extra = 0 if extra is None else 1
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
        `cavity` and `echo` are as in the reference's `max_product`.
        """
        plan = self._plan
        sizes = plan[:, -1].tolist()
        unary = np.zeros(sizes[SLOT], np.float32)
        unary[self._extra :] = local[self._slots]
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
            lap("pair table" if computing else "messages")  # its round is fused with filling it
        return kernels.restore(plan, self._slots, beliefs)
