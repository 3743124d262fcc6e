"""Latent-antecedent likelihood with softmax-margin, by AdaGrad with L1.

The first updates train the pruner, a pairwise model over the first pass's links. The rest train
the method itself, from zero, over the links that the pruner leaves.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dcabench.core.interfaces import Model, Weights
from dcabench.coref.data.documents import NEW, Document
from dcabench.coref.models.features import describe
from dcabench.coref.models.reference import PADDING, Reference, link_scores, mention_loss
from dcabench.coref.models.resolver import learnt_weights
from dcabench.coref.models.settings import Training


class CoreferenceLearner:
    def __init__(self, model: Model, reference: Reference, training: Training) -> None:
        self._model, self.reference, self.training = model, reference, training
        trained = model.weights["trained"].any()
        self.weights = reference.weights = {
            name: reference.tensor(value.copy() if trained else np.zeros_like(value))
            for name, value in learnt_weights(model).items()
        }
        self._squares = {name: torch.zeros_like(value) for name, value in self.weights.items()}
        for value in self.weights.values():
            value.requires_grad_()

    def loss(self, document: Document, of_pruner: bool) -> Tensor:
        reference, mentions = self.reference, describe(document, self.reference.lexicon)
        graph = reference.candidates(document, mentions)
        if not of_pruner:
            graph = reference.prune(document, graph)
        gold = reference.tensor(document.gold)
        correct, costs = supervision(gold, graph.antecedents, self.training)
        scores = link_scores(self.weights["pruner" if of_pruner else "scorer"], graph) + costs
        if of_pruner:
            return mention_loss(scores, correct)
        return reference.loss(scores, correct, graph, reference.observe(document, mentions))

    def step(self, documents: Sequence[Document], seed: int, progress: float, best: float) -> float:
        total = 0.0
        for document in documents:
            if document.mentions:
                loss = self.loss(document, of_pruner=progress < self.training.pruner_share)
                loss.backward()  # type: ignore[no-untyped-call]
                total += loss.item()
        with torch.no_grad():
            for name, value in self.weights.items():
                if value.grad is not None:
                    adagrad(value, value.grad, self._squares[name], self.training)
                    value.grad = None
        return total

    def model(self) -> Model:
        weights = self._model.weights | {"trained": np.ones(1, np.float32)}
        for name, value in self.weights.items():
            weights[name] = np.zeros_like(weights[name])
            weights[name][: len(value)] = value.detach().cpu().numpy()
        return Model(self._model.settings, weights)

    def moments(self) -> Weights:
        return {name: value.cpu().numpy().copy() for name, value in self._squares.items()}

    def restore(self, moments: Weights) -> None:
        self._squares = {name: self.reference.tensor(moments[name].copy()) for name in self.weights}


def supervision(gold: Tensor, antecedents: Tensor, training: Training) -> tuple[Tensor, Tensor]:
    """Which choices count as correct, and what each one costs: both [n, 1 + c]."""
    # Entities are numbered as they appear, so a first mention raises the running maximum.
    first = (gold.cummax(dim=0).values.diff(prepend=gold[:1] - 1) > 0)[:, None]
    new, real = antecedents == NEW, antecedents != PADDING
    correct = torch.where(new, first, real & (gold[antecedents.clamp(min=0)] == gold[:, None]))
    link_cost = torch.where(first, training.false_link_cost, training.wrong_link_cost)
    costs = torch.where(new, training.false_new_cost, link_cost) * ~correct
    # A mention whose correct choices were all pruned teaches nothing.
    return correct.where(correct.any(dim=1, keepdim=True), real), costs


def adagrad(weights: Tensor, gradient: Tensor, squares: Tensor, training: Training) -> None:
    """Take one AdaGrad step with L1 soft thresholding. Changes `weights` and `squares`."""
    rates = training.rate / (1 + squares.addcmul_(gradient, gradient).sqrt())
    weights.addcmul_(rates, gradient, value=-1)
    limits = rates.mul_(training.l1)
    weights.sub_(weights.clamp(-limits, limits))
