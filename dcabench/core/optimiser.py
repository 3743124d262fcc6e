"""The Adam optimiser for training. This module imports torch, so only learners import it."""

import torch


class Adam(torch.optim.Adam):
    """torch's Adam, changed so that it does not start CUDA when the weights are on the CPU.

    Before each step torch asks whether a CUDA graph is being captured, which starts CUDA on any
    machine that has a GPU. No learner captures one. The check's name depends on torch's version.
    """

    def _accelerator_graph_capture_health_check(self) -> None:
        pass

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check
