"""What only a real GPU can show."""

import numpy as np
import pytest
import torch

import dcabench
from dcabench.core.interfaces import Runtime, Selection
from dcabench.linking.data.workloads.synthetic import open_synthetic
from dcabench.linking.nn.gpu.tensors import Batch
from dcabench.meters.memory import measure_memory
from dcabench.registry import load_method
from gpu.support import NAMES, check_batch, loaded, needs_gpu

pytestmark = needs_gpu


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("this is about the GPU")
    return device


def synthetic(**sizes):
    return open_synthetic().load(Selection(candidates=35, **sizes))


def test_the_reference_passes_every_case():
    verdicts = dcabench.verify_methods(device="cuda", backend="reference")
    assert [one for one in verdicts if one.status == "fail"] == []
    assert any(one.status == "pass" for one in verdicts)


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_at_full_size_agrees_and_repeats_exactly(name, gpu):
    data = synthetic(documents=6)
    backend = check_batch(name, data, gpu)
    for one, other in zip(backend(data.documents), backend(data.documents), strict=True):
        np.testing.assert_array_equal(one.scores, other.scores)


@pytest.mark.parametrize("name", ["dca", "ment-norm"])
@torch.inference_mode()
def test_nothing_synchronises(name, gpu):
    data = synthetic(documents=2, mentions=20)
    backend = loaded(name, data, gpu)
    backend(data.documents)
    torch.cuda.set_sync_debug_mode("error")
    try:
        backend.forward(Batch(data.documents, backend.features, backend.device))
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_table_of_gigabytes_runs_in_one(gpu):
    data = synthetic(documents=1, mentions=1000)
    scores = {}
    for budget in (None, 900 * 2**20):
        backend = loaded("ment-norm", data, gpu, budget, iterations=2)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        scores[budget] = backend.link(data.documents[0]).scores
    assert torch.cuda.max_memory_allocated() - before < 2**30
    np.testing.assert_allclose(*scores.values(), atol=2e-4, rtol=1e-4)


def test_no_cublas_workspace_is_in_dcas_peak(gpu):
    data = synthetic(documents=1, mentions=12)
    backend = loaded("dca", data, gpu, neighbours_per_entity=5)
    memory = measure_memory(lambda: [backend(data.documents) for _ in range(2)], None, "cuda:0")
    assert 0 < memory.gpu_peak_bytes < 8 * 2**20  # the smallest workspace is larger


def test_the_tuned_backend_says_what_runs(gpu):
    data, method = synthetic(documents=1), load_method("dca")
    model = method.build(data, method.settings(), 0)
    backend = method.load(model, data, Runtime(backend="tuned", device=gpu))
    assert backend.implementation == ("triton" if backend.fused else "batched torch + CUDA graphs")


def test_a_sweep_measures_gpu_memory(tmp_path):
    rows = dcabench.run_sweep(
        methods="ment-norm", candidates=8, device="cuda", quick=True, processes=1, out=tmp_path
    )
    assert set(rows.backend) == {"reference", "tuned"}
    assert set(rows.status) == {"ok"}
    assert (rows.gpu_peak_bytes > 0).all()
