"""Runs the conformance cases that fix a sequential linker's decisions and expect a loss."""

from typing import Any

import numpy as np
import torch

from dcabench.core.errors import InputError, WrongAnswerError
from dcabench.linking.backend import Prediction
from dcabench.linking.conformance.case import Case
from dcabench.linking.features.documents import Document
from dcabench.linking.nn.learner import episode_reward, margin_loss, reinforce_loss

_COMMITTED = {"teacher_forced": "gold", "episode": "actions"}


def run_episode(case: Case, backend: Any, document: Document) -> Prediction:
    """Link with the case's decisions as history. Raise WrongAnswerError for a wrong loss."""
    mode, mask = case.settings["mode"], case.mask
    if mode not in _COMMITTED or not hasattr(backend, "steer"):
        raise InputError(case.path, f"mode {mode!r} does not apply; valid: infer")
    committed, gold = case.slots(_COMMITTED[mode]), case.slots("gold")
    bias = np.zeros(document.total_candidates, np.float32)
    bias[document.candidates.offsets[:-1] + committed] = 1e30
    prediction: Prediction = backend.steer(document, bias)
    scores = np.zeros(mask.shape, np.float32)  # [n, c]
    scores[mask] = prediction.scores
    inputs = (torch.from_numpy(scores), torch.from_numpy(mask), torch.from_numpy(committed).long())
    if mode == "episode":
        reward = episode_reward(committed, gold)
        loss = float(reinforce_loss(*inputs, reward, case.settings.get("discount", 0.9)))
    else:
        loss = float(margin_loss(*inputs, case.settings.get("margin", 0.01)))
    if "expected_loss" in case.arrays:
        expected = float(case.array("expected_loss", "f", ()))
        if not abs(loss - expected) <= 1e-4 + 1e-5 * abs(expected):
            raise WrongAnswerError(f"the loss is {loss:.6g}, not {expected:.6g}")
    best = np.where(mask, scores, -np.inf).argmax(axis=1)
    return prediction._replace(choices=best.astype(np.int32))
