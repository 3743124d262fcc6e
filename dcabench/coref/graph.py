"""The reference's features, pruning and link scores, in eager PyTorch.

n mentions choose among 1 + c columns: NEW, then the antecedents, nearest first.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from dcabench.coref import layout
from dcabench.coref.mentions import Mentions

PADDING = -2  # among antecedents, where NEW is -1


class Graph(NamedTuple):
    """A document's candidate links, and the rows of the features that fire on them."""

    antecedents: Tensor  # [n, 1 + c]
    classes: Tensor  # [n]
    own: Tensor  # [n, 6]: as the mention that chooses
    chosen: Tensor  # [n, 5]: as an antecedent
    pairs: Tensor  # [L, 11], for the L real links

    @property
    def links(self) -> tuple[Tensor, Tensor]:
        """The row and the column of each real link."""
        rows, columns = (self.antecedents >= 0).nonzero().T
        return rows, columns


def first_pass(mentions: Mentions, word_rows: Tensor, window: int, same_head: int) -> Graph:
    device = word_rows.device
    slots, classes, traits, strings, lengths, stops, sentences, quoted, marks, contents = (
        torch.as_tensor(field, device=device) for field in mentions
    )
    heads, n, buckets = slots[:, 0], len(slots), torch.as_tensor(layout.BUCKETS, device=device)

    def bucket(value: Tensor) -> Tensor:
        return buckets[value.clamp(max=layout.FAR)].long()

    def holds(mention: Tensor, word: Tensor) -> Tensor:
        key = word * n + mention
        return contents[torch.searchsorted(contents, key).clamp(max=len(contents) - 1)] == key

    antecedents = _candidates(heads, classes, window, same_head)
    i, columns = (antecedents >= 0).nonzero().T
    j = antecedents[i, columns]
    tests = (
        strings[i] == strings[j],
        heads[i] == heads[j],
        holds(j, heads[i]),
        holds(i, heads[j]),
        stops[i] <= stops[j],  # j never starts later
    )
    between = (marks[i] - marks[j]).clamp(max=layout.MOST_MARKS)
    pairs = [
        layout.MENTION_DISTANCE + bucket(i - j),
        layout.SENTENCE_DISTANCE + bucket(sentences[i] - sentences[j]),
        layout.QUOTES + (2 * quoted[i] + quoted[j]) * (layout.MOST_MARKS + 1) + between,
        *(layout.TESTS + 2 * at + test for at, test in enumerate(tests)),
        *(layout.TRAIT_PAIRS + 9 * at + 3 * one[i] + one[j] for at, one in enumerate(traits.T)),
    ]
    words = word_rows[slots] + torch.arange(layout.SLOTS, device=device)  # [n, 4]
    length = bucket(lengths)[:, None]
    own = torch.cat([torch.full_like(length, layout.BIAS), layout.LENGTH + length, words], dim=1)
    chosen = torch.cat([layout.ANTECEDENT_LENGTH + length, layout.SLOTS + words], dim=1)
    return Graph(antecedents, classes, own, chosen, torch.stack(pairs, dim=1))


def _candidates(heads: Tensor, classes: Tensor, window: int, same_head: int) -> Tensor:
    n, device = len(heads), heads.device
    i = torch.arange(n, device=device)
    near = i[:, None] - 1 - torch.arange(window, device=device)  # [n, window]
    # Sorted by head, a mention's far namesakes lie side by side.
    keys, order = (heads * n + i).sort()
    low = torch.searchsorted(keys, heads * n)
    high = torch.searchsorted(keys, heads * n + (i - window).clamp(min=0))
    counts = (high - low).clamp(max=same_head) * (classes >= layout.PROPER)
    steps = torch.arange(int(counts.max()), device=device)
    far = order[(high[:, None] - 1 - steps).clamp(min=0)].where(steps < counts[:, None], PADDING)
    new = torch.full((n, 1), layout.NEW, device=device)
    return torch.cat([new, near.where(near >= 0, PADDING), far], dim=1)


def link_scores(table: Tensor, graph: Graph) -> Tensor:
    """s_i(a) = w . f(i, a), and -inf for padding: [n, 1 + c]."""
    i, columns = graph.links
    j, classes = graph.antecedents[i, columns], graph.classes
    own, chosen = table[graph.own].sum(dim=1), table[graph.chosen].sum(dim=1)  # [n, COLUMNS]
    joins = [
        torch.full_like(i, layout.LINK),
        layout.LINK_BY_CLASS + classes[i],
        layout.LINK_BY_CLASSES + layout.CLASSES * classes[i] + classes[j],
    ]
    rows, links = graph.pairs * layout.COLUMNS, table.new_zeros(len(i))
    for join in joins:
        links = links + own[i, join] + chosen[j, join] + table.take(rows + join[:, None]).sum(dim=1)
    scores = table.new_full(graph.antecedents.shape, -torch.inf)
    scores[i, columns] = links
    scores[:, 0] = (
        own[:, layout.START] + own.gather(1, layout.START_BY_CLASS + classes[:, None])[:, 0]
    )
    return scores


def second_pass(graph: Graph, scores: Tensor, gamma: float, most: int) -> Graph:
    """Keep NEW, and the `most` best links within gamma of the top score. The nearer wins a tie."""
    keep = scores >= scores.amax(dim=1, keepdim=True) - gamma
    keep[:, 1:].scatter_(1, scores[:, 1:].argsort(dim=1, descending=True, stable=True)[:, most:], 0)
    keep[:, 0] = True
    counts = keep.sum(dim=1)
    filled = torch.arange(int(counts.max()), device=keep.device) < counts[:, None]
    antecedents = torch.full_like(filled, PADDING, dtype=torch.long)
    antecedents[filled] = graph.antecedents[keep]
    return graph._replace(antecedents=antecedents, pairs=graph.pairs[keep[graph.links]])
