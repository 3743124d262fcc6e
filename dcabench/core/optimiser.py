"""Adam for the learners. This imports torch, so only they import it."""

import torch


class Adam(torch.optim.Adam):
    """Leaves CUDA alone when the weights are on the CPU.

    Before each step torch asks whether a CUDA graph is being captured, which starts CUDA on any
    machine that has a GPU. No learner captures one. The check's name depends on torch's version.
    """

    def _accelerator_graph_capture_health_check(self) -> None:
        pass

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check
