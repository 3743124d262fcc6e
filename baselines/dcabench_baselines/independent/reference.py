"""`prior` and `local` in eager PyTorch."""

import torch

from dcabench.linking.api import Document, lap
from dcabench.linking.features.documents import EncodedDocument
from dcabench.linking.nn.reference import ReferenceBackend, Terms


class PriorReference(ReferenceBackend):
    def forward(self, document: Document) -> Terms:
        return {"scores": self.log_priors(document)}


class LocalReference(ReferenceBackend):
    def forward(self, document: Document) -> Terms:
        if isinstance(document, EncodedDocument):  # it reads no other entity vectors
            local = self.encoder_scores(document)
        else:
            local = self.local_scores(document, *self.embed(document.candidates, self.entities))
        if not self.settings.use_prior:
            return {"scores": local, "local_scores": local}
        features = torch.stack([local, self.log_priors(document)], dim=-1)  # [n, c, 2]
        scores = self.score(features)
        lap("scorer")
        return {"scores": scores, "local_scores": local}
