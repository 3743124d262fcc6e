"""The three models in eager PyTorch, used to train and to check the tuned backends."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.coref.documents import Document, Floats, Ids, Indices
from dcabench.coref.graph import Graph, first_pass, link_scores, second_pass
from dcabench.coref.lexicon import Lexicon
from dcabench.coref.mentions import Mentions, describe
from dcabench.coref.propagation import FLOOR, propagate
from dcabench.coref.properties import evidence, likeliest
from dcabench.coref.resolver import Explanation, Resolver, rounded_weights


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
        s, a, p = (torch.as_tensor(one, device=device) for one in (scores, antecedents, phi))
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
