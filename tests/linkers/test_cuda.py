import pytest
import torch

import dcabench

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def test_every_case_passes_on_the_gpu():
    verdicts = dcabench.verify_methods(device="cuda")
    assert [one for one in verdicts if one.status == "fail"] == []
    assert any(one.status == "pass" for one in verdicts)


def test_a_sweep_measures_gpu_memory(tmp_path):
    rows = dcabench.run_sweep(
        methods="ment-norm", candidates=8, device="cuda", quick=True, out=tmp_path
    )
    assert set(rows.status) == {"ok"}
    assert (rows.gpu_peak_bytes > 0).all()
