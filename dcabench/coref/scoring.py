"""MUC, B³, CEAF-e and their mean, as defined by Pradhan et al. (2014). Singletons count."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Mention = TypeVar("Mention", bound=Hashable)
Doubles = NDArray[np.float64]

MEASURES = ("muc", "b_cubed", "ceaf_e")


def count(key: Mapping[Mention, int], response: Mapping[Mention, int]) -> list[float]:
    """Count one document's scores from each mention's entity in the key and in the response.

    The two may have different mentions.

    For each measure: recall's numerator and denominator, then precision's.
    """
    keys, responses = Counter(key.values()), Counter(response.values())
    shared = Counter(
        (entity, response[mention]) for mention, entity in key.items() if mention in response
    )
    links = shared.total() - len(shared)
    squares = [(size**2 / keys[k], size**2 / responses[r]) for (k, r), size in shared.items()]
    aligned = _best_alignment(
        {(k, r): 2 * size / (keys[k] + responses[r]) for (k, r), size in shared.items()}
    )
    return [
        *(links, len(key) - len(keys), links, len(response) - len(responses)),
        *(
            sum(square for square, _ in squares),
            len(key),
            sum(square for _, square in squares),
            len(response),
        ),
        *(aligned, len(keys), aligned, len(responses)),
    ]


def metrics(sums: Doubles) -> dict[str, Doubles]:
    """Compute recall, precision and F1 from `count` summed over documents, [..., 12]. 0/0 is 0."""
    found = {}
    for place, measure in enumerate(MEASURES):
        recall, precision = (
            _ratio(sums[..., at], sums[..., at + 1]) for at in (4 * place, 4 * place + 2)
        )
        found[f"{measure}_f1"] = _ratio(2 * recall * precision, recall + precision)
        found[f"{measure}_recall"], found[f"{measure}_precision"] = recall, precision
    return {"conll_f1": np.mean([found[f"{measure}_f1"] for measure in MEASURES], axis=0), **found}


def _ratio(above: Doubles, below: Doubles) -> Doubles:
    return above / np.where(below > 0, below, 1)


def _best_alignment(similarity: Mapping[tuple[int, int], float]) -> float:
    """The greatest total similarity of a one-to-one pairing. Sparse, to suit many entities."""
    from scipy.sparse import csgraph, csr_array, eye_array, hstack

    if not similarity:
        return 0.0
    rows, columns = (np.unique(side, return_inverse=True)[1] for side in np.array([*similarity]).T)
    # The solver pairs every row and takes no zeros: so add 1, and give each row a spare column.
    real = csr_array((1 + np.array([*similarity.values()]), (rows, columns)))
    graph = csr_array(hstack([real, eye_array(real.shape[0])]))
    chosen = csgraph.min_weight_full_bipartite_matching(graph, maximize=True)
    return float((graph[chosen] - 1).sum())
