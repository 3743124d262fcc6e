import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import ir

from dcabench.kernels import int8
from dcabench.kernels.screening import PANEL, empty_panels, quantise_item, screen, screening_scratch

KINDS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "equal": lambda rng, shape: np.ones(shape),  # every sum is as large as it can be
    "opposite": lambda rng, shape: -np.ones(shape),
    "signs": lambda rng, shape: rng.choice([-1, 1], shape),
    "sparse": lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.03),
    "outliers": lambda rng, shape: rng.standard_cauchy(shape),
    "nearly equal": lambda rng, shape: rng.standard_normal(shape[1]) + rng.normal(0, 1e-3, shape),
    "any length": lambda rng, shape: rng.normal(0, 10 ** rng.uniform(-30, 8, (shape[0], 1)), shape),
    # Each code rounds the same way, so that the errors add up and do not cancel.
    "halfway": lambda rng, shape: np.where(np.arange(shape[1]), 3.499, 126.9) * np.ones(shape),
}


@numba.njit
def _screen(rows, items, panels, out):
    for i in range(len(items)):
        quantise_item(items, i, panels, i)
    screen(rows, panels, np.int64(0), len(items), screening_scratch(*rows.shape), out)


def screened(rows, items):
    panels = empty_panels(*items.shape)
    out = np.empty((3, len(panels) * PANEL), np.float32)
    _screen(rows, items, panels, out)
    estimate, ceiling, flags = out[:, : len(items)]
    return estimate, ceiling, flags.view(np.uint32)


@given(
    kinds=st.tuples(*[st.sampled_from(list(KINDS))] * 2),
    counts=st.tuples(st.integers(1, 70), st.integers(1, 40)),
    width=st.sampled_from([1, 2, 15, 16, 33, 64, 300, 1000]),
    seed=st.integers(0, 99),
)
def test_the_bound_holds_and_the_best_row_is_a_contender(kinds, counts, width, seed):
    rng = np.random.default_rng(seed)
    rows, items = (
        KINDS[kind](rng, (count, width)).astype(np.float32)
        for kind, count in zip(kinds, counts, strict=True)
    )
    estimate, ceiling, flags = screened(rows, items)
    exact = rows.astype(float) @ items.astype(float).T
    assert (np.abs(exact.max(axis=0) - estimate) <= ceiling - estimate).all()
    assert (flags >> exact.argmax(axis=0) % 32 & 1).all()


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("value", [1e25, np.inf, np.nan])
def test_a_row_whose_norm_overflows_rules_out_nothing(value, place):
    rows = np.eye(3, 40, dtype=np.float32)
    rows[place, 7] = value
    _, ceiling, flags = screened(rows, np.ones((2, 40), np.float32))
    assert not (ceiling < np.inf).any()
    assert (flags == 0b111).all()


def test_the_bound_rules_out_most_rows():
    vectors = np.random.default_rng(0).standard_normal((530, 300), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    estimate, ceiling, flags = screened(vectors[:30], vectors[30:])
    assert (ceiling - estimate).max() < 0.03
    assert np.bitwise_count(flags).mean() < 5


def test_a_nan_rules_out_nothing():
    items = np.ones((2, 40), np.float32)
    items[1, 7] = np.nan
    _, ceiling, flags = screened(np.eye(3, 40, dtype=np.float32), items)
    assert (ceiling < np.inf).tolist() == [True, False]
    assert flags[1] == 0b111


@pytest.mark.parametrize(
    ("triple", "features", "lanes", "instruction", "emitted"),
    [
        ("x86_64", "+avx512f,+avx512bw,+avx512vnni", 16, "vpdpbusd", "vpdpbusd"),
        ("x86_64", "+avx2,+avxvnni", 8, "vpdpbusd", "vpdpbusd"),
        ("x86_64", "+avx512f,+avx512bw,-avx512vnni", 16, "vpmaddubsw", "vpmaddubsw"),
        ("x86_64", "+avx2,-avxvnni", 8, "vpmaddubsw", "vpmaddubsw"),
        ("x86_64", "-avx2", 8, "portable", "pmullw"),
        ("aarch64", "+neon,+dotprod", 8, "sdot", "sdot"),
        ("aarch64", "+neon", 8, "portable", "smull"),
    ],
)
def test_each_processor_gets_its_instruction(triple, features, lanes, instruction, emitted):
    assert int8.best_instruction(features, lanes) == instruction
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(f"{triple}-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip(f"this LLVM cannot compile for {triple}")
    module, words = ir.Module(), ir.VectorType(ir.IntType(32), lanes)
    function = ir.Function(module, ir.FunctionType(words, [words] * 3), "dot")
    builder = ir.IRBuilder(function.append_basic_block())
    sums = int8.emit_dot(builder, instruction, *function.args)
    builder.ret(int8.emit_widen(builder, instruction, sums))
    machine = target.create_target_machine(features=features)
    assert emitted in machine.emit_assembly(llvm.parse_assembly(str(module)))
