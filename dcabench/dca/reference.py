"""DCA in eager PyTorch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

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


class _Vectors:
    """The vectors of a set's members. While the set only grows, each is looked up once."""

    def __init__(self, table: Tensor, most: int, grows: bool) -> None:
        self._table, self._grows, self._held = table, grows, 0
        self._rows = table.new_empty(min(most, len(table)), table.shape[1])

    def of(self, ids: Tensor) -> Tensor:
        start, self._held = self._held if self._grows else 0, len(ids)
        torch.index_select(self._table, 0, ids[start:], out=self._rows[start : self._held])
        return self._rows[: self._held]


class DcaReference(ReferenceBackend):
    settings: DcaSettings

    def forward(self, document: Document, bias: Floats | None = None) -> Terms:
        """Link the mentions in order. Each takes its best candidate, after adding `bias` [s]."""
        candidates, real = self.embed(document.candidates, self.entities)  # [n, c, d]
        local = self.local_scores(document, candidates, real)  # [n, c]
        zeros = torch.zeros_like(local)
        own = [local, self.log_priors(document), zeros, self._type_scores(document), zeros]
        features, scores = torch.stack(own, dim=2), torch.zeros_like(local)  # [n, c, 5], [n, c]
        biases = None if bias is None else self.padded(bias, document.candidates.mask())
        history, (history_k, neighbour_k) = History(self.settings, self.kb), self.settings.top_ks
        entities, words = self._vectors(document.mentions)
        for t, count in enumerate(document.candidates.lengths.tolist()):
            rivals, row = candidates[t, :count], features[t, :count]  # [c, d], [c, 5]
            if self.settings.hops >= 1:
                row[:, 2] = self._attend(rivals, history.entities, entities, "history", history_k)
            if self.settings.hops == 2:
                row[:, 4] = self._attend(rivals, history.words, words, "neighbour", neighbour_k)
            scores[t, :count] = score = self._score_one(row)
            choice = (score if biases is None else score + biases[t, :count]).argmax()
            history.commit(int(document.candidates.row(t)[int(choice)]))
        lap("history")
        return {"scores": scores, "features": features, "local_scores": local}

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

    def _vectors(self, mentions: int) -> tuple[_Vectors, _Vectors]:
        """Room for the linked entities' vectors, and for their neighbours'."""
        limit, hops = self.settings.history_limit, self.settings.hops
        held = mentions if limit is None else min(mentions, limit)
        words = held * self.settings.neighbours_per_entity
        return (
            _Vectors(self.entities, 1 + held * (hops >= 1), grows=limit is None),
            _Vectors(self.words, 1 + words * (hops == 2), grows=limit is None),
        )

    def _attend(self, rivals: Tensor, members: Ids, vectors: _Vectors, name: str, k: int) -> Tensor:
        """Score one mention's candidates [c, d] against a set's members [m]: [c]."""
        ids = self.tensor(members)
        items = vectors.of(ids)  # [m, d]
        relevance = ((rivals * self.weights[f"w_{name}_select"]) @ items.T).amax(dim=0)  # [m]
        if len(ids) > k:
            kept = most_relevant(relevance, ids, k)
            items, relevance = items.index_select(0, kept), relevance[kept]
        pooled = items.mean(0) if self.settings.rule == AVERAGE else relevance.softmax(0) @ items
        return row_products(rivals, pooled * self.weights[f"w_{name}_score"])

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
