"""The Triton kernels without a GPU: interpreted, and compiled."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpu.support import NAMES, check_batch, corpus, forbid_falling_back, loaded

triton = pytest.importorskip("triton")

HERE = Path(__file__).parent
# The interpreter is slow. docs/gpu.md gives the command for all the cases.
CASES = [
    "local_attention_ragged",
    "dca_average_over_100",
    "deep_ed_short_run",
    "rel_norm_single_mention",
]
SHARED_BYTES = 48 * 1024  # what every GPU grants a program
STACK_BYTES = 128  # compilers differ by a few spilled registers; a spilled tile is far more


@pytest.fixture
def break_kernel(monkeypatch):
    """Launches do nothing, except that the named kernel fails as in Triton's compiler."""

    def install(broken):
        def launch(kernel, *_, **__):
            if kernel.__name__ == broken:
                raise RuntimeError("PassManager::run failed")

        monkeypatch.setattr(triton.JITFunction, "run", launch)
        monkeypatch.setattr("dcabench.linking.nn.gpu.backend.triton_serves", lambda _: True)

    return install


@pytest.mark.parametrize(
    ("kernel", "failing"),
    [
        ("_decide", ["dca"]),
        ("weigh_relations", ["ment-norm", "rel-norm"]),
        ("finish", ["deep-ed", "ment-norm", "rel-norm"]),
    ],
)
def test_only_the_methods_whose_kernel_fails_fall_back(kernel, failing, break_kernel, capsys):
    break_kernel(kernel)
    data = corpus([[2, 3, 1], [4]])
    for name in NAMES:
        if name in failing:
            assert check_batch(name, data, "cpu").implementation == "batched torch (Triton failed)"
            assert "since Triton failed: PassManager::run failed" in capsys.readouterr().err
        else:
            assert loaded(name, data).implementation == "triton"
            assert not capsys.readouterr().err


@pytest.mark.slow
def test_the_interpreted_kernels_give_the_right_answers():
    cases = [f"{HERE}/test_answers.py::test_conformance[cpu-triton-{case}]" for case in CASES]
    tests = [HERE / "test_sanitizer.py", HERE / "test_edges.py", *cases]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *tests]
    environment = os.environ | {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@pytest.mark.parametrize("capability", [80, 90], ids="sm_{}".format)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_kernels_compile_once_and_fit(name, capability, monkeypatch, tmp_path):
    from gpu import compiler

    launches = compiler.install(monkeypatch, capability)
    forbid_falling_back(monkeypatch)
    data = corpus([[3, 5, 2], [1], [16] * 16, [70, 1] * 9], width=300)
    backend = loaded(name, data)
    assert backend.implementation == "triton"
    kernels = {kernel for kernel, _ in launches}
    assert kernels
    for kernel in kernels:
        assert compiler.resources(kernel, tmp_path)["STACK"] <= STACK_BYTES, kernel.name
        assert kernel.metadata.shared <= SHARED_BYTES
        assert "tf32" not in kernel.asm["ptx"]

    # Or a timed call would compile.
    for documents in (data.documents, *([one] for one in data.documents)):
        backend(documents)
    assert {kernel for kernel, _ in launches} == kernels
    assert all(type(size) is int for _, grid in launches for size in grid)


@pytest.mark.slow
def test_dca_takes_two_launches_a_step_for_the_whole_batch(monkeypatch):
    from gpu import compiler

    launches = compiler.install(monkeypatch, 90)
    data = corpus([[2], [2] * 3, [2] * 2], width=300)
    backend = loaded("dca", data)
    launches.clear()
    backend(data.documents)
    pieces = [(kernel.name, grid[0]) for kernel, grid in launches[1:]]
    assert pieces == [(name, count) for count in (3, 2, 1) for name in ("_relate", "_decide")]
