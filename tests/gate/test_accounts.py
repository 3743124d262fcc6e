"""Known loads, through a real sweep."""

import sys

import pytest
from calibrate import PLACES, load_errors, processor_errors

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's"),
]


def test_a_load_is_counted_once_wherever_it_is_held(undrawn):
    rows = load_errors([100])
    assert {row.where for row in rows} == set(PLACES)
    assert [row for row in rows if not row.within_target] == []


def test_processor_time_covers_every_process_and_no_sleep(undrawn):
    for row in processor_errors(processes=1):
        assert 0.9 * row.known < row.measured < 1.6 * row.known, row
