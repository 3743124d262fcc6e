"""A trainable linker of id arrays: a weighted dot product of a candidate and its context.

dcabench train --method examples.trainable_vectors:ContextSum --out checkpoints/context-sum
"""

from typing import ClassVar

import numpy as np

from dcabench import Backend, Linker, ReferenceBackend, Training


class ContextSumReference(ReferenceBackend):
    def forward(self, document):
        candidates, _ = self.embed(document.candidates, self.entities)  # [n, c, d]
        words, _ = self.embed(document.context, self.words)  # [n, l, d]
        context = words.sum(dim=1, keepdim=True) * self.weights["w_context_score"]  # [n, 1, d]
        return {"scores": (candidates * context).sum(dim=2) + self.log_priors(document)}


class ContextSum(Linker):
    training = Training
    backends: ClassVar = {"reference": Backend(f"{__name__}:ContextSumReference", ("cpu", "cuda"))}

    def initial_weights(self, settings, width, rng):
        return {"w_context_score": np.zeros(width, np.float32)}
