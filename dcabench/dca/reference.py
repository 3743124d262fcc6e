"""DCA in eager PyTorch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dcabench.core.stages import lap
from dcabench.dca.history import History
from dcabench.dca.settings import DcaSettings
from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import Document
from dcabench.linking.features.ragged import Floats, Ids, Mask, Ragged
from dcabench.linking.nn.attention import AVERAGE
from dcabench.linking.nn.reference import (
    ABSENT,
    ReferenceBackend,
    Terms,
    most_relevant,
    row_products,
)


class DcaReference(ReferenceBackend):
    settings: DcaSettings

    def forward(self, document: Document, bias: Floats | None = None) -> Terms:
        """Link the mentions in order. Each takes its best candidate, after adding `bias` [s]."""
        candidates, real = self.embed(document.candidates, self.entities)  # [n, c, d]
        local = self.local_scores(document, candidates, real)  # [n, c]
        log_priors, types = self.log_priors(document), self._type_scores(document)
        biases = None if bias is None else self.padded(bias, document.candidates.mask())
        history = History(self.settings, self.kb)
        features, scores = [], []
        for t, count in enumerate(document.candidates.lengths.tolist()):
            linked, neighbours = self._coherence(candidates[t, :count], history)  # [c] each
            own = [local[t, :count], log_priors[t, :count], linked, types[t, :count], neighbours]
            features.append(torch.stack(own, dim=1))  # [c, 5]
            scores.append(self._score_one(features[-1]))
            choice = (scores[-1] if biases is None else scores[-1] + biases[t, :count]).argmax()
            history.commit(int(document.candidates.row(t)[int(choice)]))
        lap("history")
        return {
            "scores": pad_sequence(scores, batch_first=True),
            "features": pad_sequence(features, batch_first=True),
            "local_scores": local,
        }

    @torch.inference_mode()
    def steer(self, document: Document, bias: Floats) -> Prediction:
        """As `infer`, but `bias` [s] is added to the scores for choosing."""
        return self.prediction(document, self.forward(document, bias), bias)

    def replay(self, document: Document, slots: Ids) -> Terms:
        """The terms that `forward` would give if it committed to `slots` [n], as training needs.

        With the history known, all mentions go at once. A negative slot commits to nothing.
        """
        candidates, real = self.embed(document.candidates, self.entities)
        local = self.local_scores(document, candidates, real)
        history, entities, words = History(self.settings, self.kb), [], []
        for t, slot in enumerate(slots.tolist()):
            entities.append(history.entities)
            words.append(history.words)
            history.commit(int(document.candidates.row(t)[slot]) if slot >= 0 else 0)
        linked = neighbours = torch.zeros_like(local)
        history_k, neighbour_k = self.settings.top_ks
        if self.settings.hops >= 1:
            linked = self._recall(candidates, real, entities, self.entities, "history", history_k)
        if self.settings.hops == 2:
            neighbours = self._recall(candidates, real, words, self.words, "neighbour", neighbour_k)
        own = [local, self.log_priors(document), linked, self._type_scores(document), neighbours]
        features = torch.stack(own, dim=2)  # [n, c, 5]
        return {"scores": self.score(features), "features": features, "local_scores": local}

    def _score_one(self, features: Tensor) -> Tensor:
        """`score` for one mention, [c, 5] -> [c], such that equal candidates tie exactly."""
        w = self.weights
        hidden = (features[:, :, None] * w["mlp_w1"].T).sum(dim=1) + w["mlp_b1"]  # [c, h]
        return row_products(self.drop(hidden.relu()), w["mlp_w2"]) + w["mlp_b2"]

    def _coherence(self, candidates: Tensor, history: History) -> tuple[Tensor, Tensor]:
        history_k, near_k = self.settings.top_ks
        linked = neighbours = candidates.new_zeros(len(candidates))
        if self.settings.hops >= 1:
            linked = self._attend(candidates, history.entities, self.entities, "history", history_k)
        if self.settings.hops == 2:
            neighbours = self._attend(candidates, history.words, self.words, "neighbour", near_k)
        return linked, neighbours

    def _attend(self, candidates: Tensor, members: Ids, table: Tensor, name: str, k: int) -> Tensor:
        """Score one mention's candidates [c, d] against a set's members [m]: [c]."""
        ids = self.tensor(members)
        items = functional.embedding(ids, table)  # [m, d]
        relevance = ((candidates * self.weights[f"w_{name}_select"]) @ items.T).amax(dim=0)  # [m]
        kept = most_relevant(relevance, ids, k)
        average = self.settings.rule == AVERAGE
        pooled = items[kept].mean(0) if average else relevance[kept].softmax(0) @ items[kept]  # [d]
        return row_products(candidates, pooled * self.weights[f"w_{name}_score"])

    def _recall(
        self, candidates: Tensor, real: Tensor, sets: list[Ids], table: Tensor, name: str, k: int
    ) -> Tensor:
        """`_attend` for every mention, each with its own set of ids: [n, c]."""
        union, visible = self._union(sets)  # [m], [n, m]
        ids = self.tensor(union)
        items = functional.embedding(ids, table)  # [m, d]
        with torch.no_grad():  # only the kept items get a gradient
            rows = candidates.where(real[..., None], candidates[:, :1])  # pad with repeats
            relevance = ((rows * self.weights[f"w_{name}_select"]) @ items.T).amax(dim=1)  # [n, m]
            top = most_relevant(relevance.masked_fill_(~self.tensor(visible), ABSENT), ids, k)
        kept, present = ids[top], relevance.gather(1, top) > ABSENT  # [n, k]
        return self.attend(
            candidates, real, table, kept * present, present, name, k, self.settings.rule
        )

    def _union(self, sets: list[Ids]) -> tuple[Ids, Mask]:
        """All the ids that are ever remembered [m], and which of them each set holds [n, m]."""
        if self.settings.history_limit is None:  # each set is the start of the last
            return sets[-1], np.arange(len(sets[-1])) < np.array([[len(one)] for one in sets])
        members = Ragged.from_lists(sets)
        union, places = np.unique(members.ids, return_inverse=True)
        visible = np.zeros((len(sets), len(union)), bool)
        visible[members.owners(), places] = True
        return union, visible

    def _type_scores(self, document: Document) -> Tensor:
        table = self.weights["w_type"]
        mentions = table[self.tensor(document.mention_types)]  # [n, 5]
        candidates = table[self.padded(document.candidate_types, document.candidates.mask())]
        return (candidates * mentions[:, None]).sum(dim=-1)  # [n, c, 5] -> [n, c]
