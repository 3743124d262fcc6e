import tracemalloc

import numpy as np
import pytest

from dcabench.core.errors import InputError
from dcabench.linking.features.vectors import Tokens, Vectors
from made_up_data import unit, vectors, write_lines


def saved(tmp_path, array):
    np.save(tmp_path / "array.npy", array)
    return tmp_path / "array.npy"


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "i1"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_array_of_numbers_gives_unit_rows(tmp_path, dtype, order):
    path = saved(tmp_path, np.array([[3, -4], [0, 0], [0, 2]], dtype, order=order))
    assert np.allclose(Vectors(path).table(unit=True), [[0, 0], [0.6, -0.8], [0, 0], [0, 1]])


def test_extreme_lengths_still_become_one(tmp_path):
    path = saved(tmp_path, np.float32([[3e37, 4e37], [3e-30, 4e-30]]))
    assert np.allclose(Vectors(path).table(unit=True)[1:], [0.6, 0.8])


def test_an_array_is_converted_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr("dcabench.linking.features.vectors._BLOCK_VALUES", 7000)
    array = vectors(5000, 0, width=100)
    path = saved(tmp_path, array)
    tracemalloc.start()
    table = Vectors(path).table(unit=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 4
    assert np.allclose(table[1:], unit(array), atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_a_bad_value_is_named_by_its_row(tmp_path, value):
    array = np.ones((300, 4096))
    array[290, 7] = value
    with pytest.raises(InputError, match=r"array\.npy: row 290 \(from 0\) holds NaN"):
        Vectors(saved(tmp_path, array)).table(unit=False)


@pytest.mark.parametrize(
    ("array", "problem"),
    [
        (np.zeros(3), "must be a 2-d array"),
        (np.array([["a"]]), "must be a 2-d array of numbers"),
        (np.array([[{}]]), "not a whole .npy array"),
        (np.zeros((1, 4097)), "1 to 4,096 columns"),
        (np.zeros((1, 0)), "1 to 4,096 columns"),
    ],
)
def test_a_wrong_array_is_refused(tmp_path, array, problem):
    with pytest.raises(InputError, match=problem):
        Vectors(saved(tmp_path, array))


@pytest.mark.parametrize("size", [0, 5, 40, 200])
def test_a_cut_array_is_refused(tmp_path, size):
    path = saved(tmp_path, np.ones((9, 9)))
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=r"not a whole \.npy array"):
        Vectors(path)


def test_tokens_keep_case_and_unusual_spaces(tmp_path):
    write_lines(tmp_path / "list", ["a\t12", "", "A \t", "\u00a0", "b c\t1.0", "a", "e\u0301"])
    tokens = Tokens(tmp_path / "list", unique=False)
    assert tokens.count == 6
    assert tokens.ids == {"a": 5, "A": 2, "\u00a0": 3, "b c": 4, "e\u0301": 6, "\u00e9": 6}
