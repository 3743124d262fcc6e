"""DCA-SL learns from the gold history, and DCA-RL from histories that it samples itself."""

import numpy as np
from torch import Tensor

from dcabench.core.interfaces import Runtime
from dcabench.dca.reference import DcaReference
from dcabench.dca.settings import DcaTraining
from dcabench.dca.tuned import DcaTuned
from dcabench.linking.features.documents import Document
from dcabench.linking.nn.learner import LinkerLearner, episode_reward, reinforce_loss


class DcaLearner(LinkerLearner):
    backend: DcaReference
    training: DcaTraining

    def loss(self, document: Document, rng: np.random.Generator) -> Tensor:
        if self.training.loss != "reinforce":
            return self.supervised(self.backend.replay(document, document.gold)["scores"], document)
        # Dropout is drawn once for the episode and folded into the weights, so that the policy
        # that acts is the policy that is differentiated.
        backend, weights, dropout = self.backend, self.backend.weights, self.training.dropout
        kept = (rng.random(len(weights["mlp_w2"])) >= dropout) / (1 - dropout)
        backend.weights = weights | {"mlp_w2": weights["mlp_w2"] * backend.tensor(kept).float()}
        backend.dropout = 0
        try:
            return self._episode(document, rng)
        finally:
            backend.weights = weights

    def _episode(self, document: Document, rng: np.random.Generator) -> Tensor:
        backend = self.backend
        actor: DcaReference | DcaTuned = backend
        if backend.device.type == "cpu":  # acting needs no gradient
            actor = DcaTuned(self.model(), backend.kb, Runtime(backend="tuned"))
        # The best of the scores plus Gumbel noise is a sample from their softmax.
        noise = rng.gumbel(size=document.total_candidates).astype(np.float32)
        actions = actor.steer(document, noise).choices
        reward = episode_reward(actions, document.gold)
        if self.training.baseline:
            reward -= episode_reward(actor.infer(document).choices, document.gold)
        scores = backend.replay(document, actions)["scores"]
        real, taken = backend.tensor(document.candidates.mask()), backend.tensor(actions).long()
        return reinforce_loss(scores, real, taken, reward, self.training.discount)
