import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dcabench.kernels import simd
from dcabench.linking.nn.kernels import kth_largest


@numba.njit
def exp_and_log(values, exps, logs):
    for at in range(0, len(values), simd.LANES):
        simd.store(exps, at, simd.exp(simd.load(values, at)))
        simd.store(logs, at, simd.log(simd.load(exps, at)))


@numba.njit
def kth(values, k):
    return kth_largest(values, len(values), k, np.empty(len(values), np.int32))


def test_vector_exp_and_log_are_as_good_as_float32_allows():
    values = -np.geomspace(1e-6, 200, 4096).astype(np.float32)
    exps, logs = np.empty_like(values), np.empty_like(values)
    exp_and_log(values, exps, logs)
    expected = np.exp(np.maximum(values.astype(float), simd.EXP_FLOOR))
    np.testing.assert_allclose(exps, expected, rtol=1e-6)
    np.testing.assert_allclose(logs, np.log(exps.astype(float)), rtol=3e-7, atol=1e-7)


@given(st.lists(st.floats(width=32, allow_nan=False) | st.just(0.5), min_size=1), st.data())
def test_kth_largest_equals_sorting(values, data):
    k = data.draw(st.integers(1, len(values)))
    assert kth(np.array(values, np.float32), k) == sorted(values)[-k]
