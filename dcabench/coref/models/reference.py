"""The three models in eager PyTorch, used to train and to check the tuned backends.

n mentions choose among 1 + c columns: NEW, then the antecedents, nearest first.
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.coref.data.documents import NEW, Document, Floats, Ids, Indices
from dcabench.coref.data.lexicon import CLASSES, PROPER, Lexicon
from dcabench.coref.models import layout
from dcabench.coref.models.features import Mentions, describe, evidence, likeliest
from dcabench.coref.models.resolver import Explanation, Resolver, rounded_weights

PADDING = -2  # among antecedents, where NEW is -1

FLOOR = 1e-30  # of a message, before its logarithm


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
        *(
            layout.TRAIT_PAIRS + 9 * at + 3 * trait[i] + trait[j]
            for at, trait in enumerate(traits.T)
        ),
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
    counts = (high - low).clamp(max=same_head) * (classes >= PROPER)
    steps = torch.arange(int(counts.max()), device=device)
    far = order[(high[:, None] - 1 - steps).clamp(min=0)].where(steps < counts[:, None], PADDING)
    new = torch.full((n, 1), NEW, device=device)
    return torch.cat([new, near.where(near >= 0, PADDING), far], dim=1)


def link_scores(table: Tensor, graph: Graph) -> Tensor:
    """s_i(a) = w . f(i, a), and -inf for padding: [n, 1 + c]."""
    i, columns = graph.links
    j, classes = graph.antecedents[i, columns], graph.classes
    own, chosen = table[graph.own].sum(dim=1), table[graph.chosen].sum(dim=1)  # [n, COLUMNS]
    joins = [
        torch.full_like(i, layout.LINK),
        layout.LINK_BY_CLASS + classes[i],
        layout.LINK_BY_CLASSES + CLASSES * classes[i] + classes[j],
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


class Reference(Resolver):
    def __init__(self, model: Model, lexicon: Lexicon, runtime: Runtime) -> None:
        super().__init__(model, lexicon, runtime)
        torch.set_num_threads(runtime.threads)
        self.device = torch.device(runtime.device)
        self.weights = {name: self.tensor(value) for name, value in rounded_weights(model).items()}
        self._word_rows = self.tensor(self.word_rows).long()

    def observe(self, document: Document, mentions: Mentions) -> Any:
        """Return the method's evidence about the mentions' properties, if it uses any."""
        return None

    @abstractmethod
    def infer(self, scores: Tensor, graph: Graph, observed: Any) -> Tensor:
        """Turn link scores into final values, of which the largest is chosen: [n, 1 + c]."""

    @abstractmethod
    def loss(self, scores: Tensor, correct: Tensor, graph: Graph, observed: Any) -> Tensor:
        """Return a loss with the gradient of log Z(all choices) - log Z(`correct` choices)."""

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def candidates(self, document: Document, mentions: Mentions) -> Graph:
        return first_pass(mentions, self._word_rows, self.window(document), self.settings.same_head)

    @torch.no_grad()
    def prune(self, document: Document, graph: Graph) -> Graph:
        scores = link_scores(self.weights["pruner"], graph)
        return second_pass(graph, scores, self.settings.gamma, document.candidates)

    def resolve(self, document: Document) -> Ids:
        return self._run(document)[0]

    def explain(self, document: Document) -> Explanation:
        choices, graph, values = self._run(document)
        links = graph.links
        parts = (links[0].int(), graph.antecedents[links].int(), values[links], values[:, 0])
        return Explanation(choices, *(part.cpu().numpy() for part in parts))

    @torch.inference_mode()
    def _run(self, document: Document) -> tuple[Ids, Graph, Tensor]:
        mentions = describe(document, self.lexicon)
        graph = self.prune(document, self.candidates(document, mentions))
        scores = link_scores(self.weights["scorer"], graph)
        observed = self.observe(document, mentions)
        lap("features")
        values = self.infer(scores, graph, observed)
        best = values.argmax(dim=1, keepdim=True)  # the first of equals: NEW, then the nearest
        choices = graph.antecedents.gather(1, best)[:, 0].cpu().numpy().astype(np.int32)
        lap("inference")
        return choices, graph, values


def mention_loss(scores: Tensor, correct: Tensor) -> Tensor:
    """The log loss of a model in which every mention chooses independently."""
    return (scores.logsumexp(dim=1) - scores.where(correct, -torch.inf).logsumexp(dim=1)).sum()


class PairwiseReference(Reference):
    def infer(self, scores: Tensor, graph: Graph, observed: None) -> Tensor:
        return scores

    def loss(self, scores: Tensor, correct: Tensor, graph: Graph, observed: None) -> Tensor:
        return mention_loss(scores, correct)


class CentralizedReference(Reference):
    def observe(self, document: Document, mentions: Mentions) -> Tensor:
        return self.tensor(likeliest(self.settings, document, mentions.traits)).long()  # [n, m]

    def infer(self, scores: Tensor, graph: Graph, observed: Tensor) -> Tensor:
        return self._commit(scores, graph, observed, self._shares(graph, observed))[0]

    def loss(self, scores: Tensor, correct: Tensor, graph: Graph, observed: Tensor) -> Tensor:
        """The mentions' log loss, given the entities that these cost-augmented scores build."""
        shares = self._shares(graph, observed)
        with torch.no_grad():
            buckets = self._commit(scores, graph, observed, shares)[1]
        terms = shares.gather(2, buckets).sum(dim=1)  # [n, 1 + c]
        return mention_loss(scores + terms * (graph.antecedents >= 0), correct)

    def _shares(self, graph: Graph, values: Tensor) -> Tensor:
        """Each mention's weight for each bucket, and 0 where its value is unknown: [n, m, 5]."""
        properties = torch.arange(values.shape[1], device=self.device)
        weights = self.weights["shares"][properties, values, graph.classes[:, None]]
        return weights * (values >= 0)[..., None]

    def _commit(
        self, scores: Tensor, graph: Graph, values: Tensor, shares: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Link left to right; return final scores [n, 1 + c] and their buckets [n, m, 1 + c]."""
        (n, m), linked = values.shape, graph.antecedents >= 0
        own = (values[..., None] == torch.arange(self.settings.k, device=self.device)).long()
        counts = own.clone()  # [n, m, k], by entity, which its first mention names
        entities = torch.arange(n, device=self.device)
        candidates = graph.antecedents.where(linked, entities[:, None])  # NEW joins oneself
        final, buckets = scores.clone(), values.new_empty(n, m, scores.shape[1])
        for i in range(n):
            theirs = entities[candidates[i]]  # [1 + c]
            members = counts[theirs]
            total, same = members.sum(dim=2).T, (members * own[i]).sum(dim=2).T  # [m, 1 + c]
            buckets[i] = total.sign() + same.sign() * (1 + (2 * same > total) + (same == total))
            final[i] += shares[i].gather(1, buckets[i]).sum(dim=0) * linked[i]
            entities[i] = entity = theirs[final[i].argmax()]
            counts[entity] += own[i] * (entity != i)
        return final, buckets


class DecentralizedReference(Reference):
    @staticmethod
    def marginals(
        scores: Floats, antecedents: Indices, phi: Floats, rounds: int, device: str = "cpu"
    ) -> Floats:
        """Belief propagation alone, on a graph given as [n, 1 + c] and [m, k, n], for checks."""
        s, a, p = (torch.as_tensor(array, device=device) for array in (scores, antecedents, phi))
        return propagate(s, a, p.log(), rounds)[0].cpu().numpy()

    def observe(self, document: Document, mentions: Mentions) -> Tensor:
        return self.tensor(evidence(self.settings, document, mentions.traits))  # [n, m, k]

    def infer(self, scores: Tensor, graph: Graph, observed: Tensor) -> Tensor:
        return self._beliefs(scores, graph, self._log_phi(observed))[0]

    def loss(self, scores: Tensor, correct: Tensor, graph: Graph, observed: Tensor) -> Tensor:
        """Return the marginals' log loss, with a gradient in which beliefs stand for log Z's."""
        log_phi = self._log_phi(observed)
        with torch.no_grad():
            a, p = self._beliefs(scores, graph, log_phi)
            gold_a, gold_p = self._beliefs(scores.where(correct, -torch.inf), graph, log_phi)
        linear = ((a - gold_a) * scores.nan_to_num(neginf=0)).sum() + ((p - gold_p) * log_phi).sum()
        return linear - linear.detach() - (a * correct).sum(dim=1).clamp(min=FLOOR).log().sum()

    def _log_phi(self, q: Tensor) -> Tensor:
        """phi_i(x) = sum_y q_i(y) exp(theta[y, x] + [y = x]): [m, k, n]."""
        theta = self.weights["theta"]
        projection = (theta + torch.eye(self.settings.k, device=self.device)).exp()
        return (projection.mT @ q.to(theta.dtype).permute(1, 2, 0)).log()

    def _beliefs(self, scores: Tensor, graph: Graph, log_phi: Tensor) -> tuple[Tensor, Tensor]:
        # Each property makes a link k times less likely even where it says nothing. Undo that.
        boost = self.settings.properties * math.log(self.settings.k)
        boosted = torch.where(graph.antecedents >= 0, scores + boost, scores)
        rounds, damped = self.settings.rounds, self.settings.damped
        return propagate(boosted, graph.antecedents, log_phi, rounds, damped)


def propagate(
    scores: Tensor, antecedents: Tensor, log_phi: Tensor, rounds: int, damped: bool = False
) -> tuple[Tensor, Tensor]:
    """Run belief propagation; return beliefs in antecedents [n, 1 + c] and properties [m, k, n].

        Pr(a, p) ~ prod_i exp s_i(a_i) prod_properties [prod_i phi_i(p_i) prod_(i, j) E_ij]

    E_ij is 0 if a_i = j and p_i != p_j, and otherwise 1. With u from P_i, v from P_j, and the mass
    alpha that A_i puts on j, it sends r = u . v to A_i at j (and 1 elsewhere), 1 - alpha + alpha v
    to P_i, and 1 - alpha + alpha u to P_j. So a factor costs O(k), however many candidates A_i
    has. A choice whose score is -inf is not in the graph.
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
