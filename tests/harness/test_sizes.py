import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.core.errors import UsageError
from dcabench.core.options import byte_count, duration, sizes


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("20", [20]),
        (20, [20]),
        (range(2, 5), [2, 3, 4]),
        (" 35, 5 ,8,8,", [5, 8, 35]),
        ("5..35", [5, 10, 15, 20, 25, 30, 35]),
        ("5 .. 7", [5, 6, 7]),
        ("5..14:4", [5, 9, 13]),
        ("10..320:x2", [10, 20, 40, 80, 160, 320]),
        ("10..1000 : X10", [10, 100, 1000]),
        ("4..10:x1.5, 1", [1, 4, 6, 9]),
    ],
)
def test_forms(spec, expected):
    assert sizes(1000)(spec, "--candidates") == expected


@pytest.mark.parametrize(
    "spec", ["", "0", "5 8", "5-35", "5...35", "2.5", "1001", "1..9:0", "1..9:x1", "35..5", "1,,2"]
)
def test_refusals_name_the_flag(spec):
    with pytest.raises(UsageError, match="bad --candidates"):
        sizes(1000)(spec, "--candidates")


@given(st.integers(1, 500), st.integers(0, 500))
def test_a_range_has_both_ends_and_up_to_seven_values(low, span):
    found = sizes(1000)(f"{low}..{low + span}", "--mentions")
    assert (found[0], found[-1], len(found)) == (low, low + span, min(7, span + 1))


@pytest.mark.parametrize(
    ("text", "size"),
    [("8GiB", 2**33), (" 1.5 gib", 3 * 2**29), ("2G", 2**31), ("500MB", 5 * 10**8), (2**21, 2**21)],
)
def test_bytes(text, size):
    assert byte_count(text, "--memory-limit") == size


@pytest.mark.parametrize("text", ["", "8", "-1GiB", "1,5GiB", "GiB", "8 gigs", "nan"])
def test_bad_bytes(text):
    with pytest.raises(UsageError, match="bad --memory-limit"):
        byte_count(text, "--memory-limit")


def test_durations():
    assert [duration(given, "") for given in ("5min", "5 MIN", "300s", 300)] == [300] * 4
    for bad in ("", "0", 0.02, "nan", "-5", "5ms"):
        with pytest.raises(UsageError, match="valid"):
            duration(bad, "--max-time")
