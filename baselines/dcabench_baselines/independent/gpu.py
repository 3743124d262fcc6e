"""`prior` and `local` on a GPU."""

from typing import ClassVar

from dcabench.linking.nn.gpu.backend import BatchedBackend
from dcabench.linking.nn.gpu.tensors import Batch


class PriorBatched(BatchedBackend):
    features = 1

    def forward(self, batch: Batch) -> None:
        batch.put_log_priors(0)
        self.score(batch)


class LocalBatched(BatchedBackend):
    features = 2
    terms: ClassVar = {"local_scores": 0}

    def forward(self, batch: Batch) -> None:
        self.local_scores(batch)
        batch.put_log_priors(1)
        self.score(batch)
