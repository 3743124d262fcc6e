"""Loads the GPU backends on any device, and compares whole batches with the reference."""

import copy
import os
from dataclasses import replace

import numpy as np
import pytest
import torch

from dcabench.core.interfaces import Backend, Runtime
from dcabench.linking.agreement import check_agreement
from dcabench.linking.conformance.generated import random_corpus
from dcabench.linking.nn.gpu.backend import BatchedBackend
from dcabench.registry import load_method

NAMES = ["prior", "local", "dca", "deep-ed", "ment-norm", "rel-norm"]
INTERPRETING = os.environ.get("TRITON_INTERPRET") == "1"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def forbid_falling_back(patch):
    """A test of the kernels must fail with Triton's error, and not pass in PyTorch."""

    def refuse(_, error):
        raise error

    patch.setattr(BatchedBackend, "_fall_back", refuse)


def batched(name):
    """The method, with the class that it uses on a GPU as its tuned backend everywhere."""
    method = copy.copy(load_method(name))
    tuned = method.backends["tuned"]
    method.backends = {**method.backends, "tuned": Backend(tuned.cuda_target, tuned.devices)}
    return method


def corpus(documents, seed=0, width=20):
    """One document for each list of candidate counts."""
    whole = random_corpus([count for counts in documents for count in counts], seed, width)
    ends = np.cumsum([len(counts) for counts in documents])
    spans = [np.arange(end - len(counts), end) for end, counts in zip(ends, documents, strict=True)]
    return replace(whole, documents=[whole.documents[0].select(span) for span in spans])


def loaded(name, data, device="cpu", budget=None, **values):
    method = batched(name)
    model = method.build(data, method.settings(**values), 0)
    runtime = Runtime(backend="tuned", device=device, memory_budget_bytes=budget)
    return method.load(model, data, runtime)


def check_batch(name, data, device, budget=None, **values):
    backend, method = loaded(name, data, device, budget, **values), load_method(name)
    model, judge = method.build(data, backend.settings, 0), Runtime(backend="reference")
    for document, prediction in zip(data.documents, backend(data.documents), strict=True):
        check_agreement(prediction, document, model, lambda one: method.load(one, data, judge))
    return backend
