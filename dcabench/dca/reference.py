"""DCA in eager PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from dcabench.dca.history import History
from dcabench.dca.settings import DcaSettings
from dcabench.linking.documents import Document
from dcabench.linking.reference import ReferenceBackend, Terms


class DcaReference(ReferenceBackend):
    settings: DcaSettings

    def forward(self, document: Document) -> Terms:
        candidates, real = self.embed(document.candidates, self.entities)  # [n, c, d]
        local = self.local_scores(document, candidates, real)  # [n, c]
        log_priors, types = self.log_priors(document), self._type_scores(document)
        history = History(self.settings, self.kb)
        features, scores = [], []
        for t, count in enumerate(document.candidates.lengths.tolist()):
            linked, neighbours = self._coherence(candidates[t, :count], history)  # [c] each
            own = [local[t, :count], log_priors[t, :count], linked, types[t, :count], neighbours]
            features.append(torch.stack(own, dim=1))  # [c, 5]
            scores.append(self.score(features[-1]))
            history.commit(int(document.candidates.row(t)[int(scores[-1].argmax())]))
        return {
            "scores": pad_sequence(scores, batch_first=True),
            "features": pad_sequence(features, batch_first=True),
            "local_scores": local,
        }

    def _coherence(self, candidates: Tensor, history: History) -> tuple[Tensor, Tensor]:
        hops, rule = self.settings.hops, self.settings.rule
        history_k, neighbour_k = self.settings.top_ks
        linked = neighbours = candidates.new_zeros(len(candidates))
        if hops >= 1:
            items = functional.embedding(self.tensor(history.entities), self.entities)  # [m, d]
            linked = self.attend(candidates, items, "history", history_k, rule)
        if hops == 2:
            items = functional.embedding(self.tensor(history.words), self.words)
            neighbours = self.attend(candidates, items, "neighbour", neighbour_k, rule)
        return linked, neighbours

    def _type_scores(self, document: Document) -> Tensor:
        table = self.weights["w_type"]
        mentions = table[self.tensor(document.mention_types)]  # [n, 5]
        candidates = table[self.padded(document.candidate_types, document.candidates.mask())]
        return (candidates * mentions[:, None]).sum(dim=-1)  # [n, c, 5] -> [n, c]
