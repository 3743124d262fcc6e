"""Sum-product belief propagation on the decentralized model, in eager PyTorch.

    Pr(a, p) ~ prod_i exp s_i(a_i) prod_properties [prod_i phi_i(p_i) prod_(i, j) E_ij]

E_ij is 0 if a_i = j and p_i != p_j, and otherwise 1. With u from P_i, v from P_j, and the mass
alpha that A_i puts on j, it sends r = u . v to A_i at j (and 1 elsewhere), 1 - alpha + alpha v to
P_i, and 1 - alpha + alpha u to P_j. So a factor costs O(k), however many candidates A_i has.
"""

import torch
from torch import Tensor

FLOOR = 1e-30


def propagate(
    scores: Tensor, antecedents: Tensor, log_phi: Tensor, rounds: int, damped: bool = False
) -> tuple[Tensor, Tensor]:
    """Run belief propagation; return beliefs in antecedents [n, 1 + c] and properties [m, k, n].

    A choice whose score is -inf is not in the graph.
    """
    i, columns = ((antecedents >= 0) & (scores > -torch.inf)).nonzero().T
    j, (m, k, _) = antecedents[i, columns], log_phi.shape
    # Messages are kept as logarithms.
    to_a, to_i, to_j = (scores.new_zeros(m, size, len(i)) for size in (1, k, k))
    b, log_p = scores.softmax(dim=1), log_phi
    for _ in range(rounds):
        u = (log_p.index_select(2, i) - to_i).softmax(dim=1)  # [m, k, L]
        v = (log_p.index_select(2, j) - to_j).softmax(dim=1)
        here, elsewhere = b[i, columns], to_a.exp() * _complement(b)[i, columns]  # both times r
        alpha, rest = here / (here + elsewhere), elsewhere / (here + elsewhere)  # [m, 1, L]
        sent = ((u * v).sum(dim=1, keepdim=True), rest + alpha * v, rest + alpha * u)
        logs = [message.clamp(min=FLOOR).log() for message in sent]
        if damped:
            logs = [(old + new) / 2 for old, new in zip((to_a, to_i, to_j), logs, strict=True)]
        to_a, to_i, to_j = logs
        b = scores.index_put((i, columns), to_a.sum(dim=(0, 1)), accumulate=True).softmax(dim=1)
        log_p = log_phi.index_add(2, i, to_i).index_add(2, j, to_j)
    return b, log_p.softmax(dim=1)


def _complement(b: Tensor) -> Tensor:
    """1 - b. Subtraction would round it to 0 for a near-certain choice, so sum the others there."""
    top = b.argmax(dim=1, keepdim=True)
    return (1 - b).scatter(1, top, b.scatter(1, top, 0).sum(dim=1, keepdim=True))
