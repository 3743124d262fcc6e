import os
import subprocess
import sys
from dataclasses import replace

import pytest

from dcabench.core.statistics import seconds_per_doc
from dcabench.measure.measurement import Measurement
from dcabench.meters.tree import Load, with_load
from made_up_runs import make_energy, make_point, make_record

GPU, QUIET = ("nvml-counter", 100.0, 60.0), [Load(0.02, 1.0)]


def notices(record, loads=QUIET, **state):
    return Measurement(job=None, record=record, loads=loads, **state).complete_record().notices


def kinds(loads=QUIET, **changes):
    return [notice.kind for notice in notices(make_record(**changes), loads)]


def test_a_sound_measurement_has_no_warning():
    assert kinds(energy=make_energy(gpu=GPU)) == []
    assert kinds([Load(0.02, 0.04)], seconds=[1]) == []  # two ticks of the kernel's clock


def test_each_doubt():
    assert kinds(point=make_point(batch_size=64)) == ["small batch"]
    assert kinds([Load(0.1, 1.0), Load(0.9, 1.0)]) == ["busy machine"]
    assert kinds(energy=make_energy(2.0, gpu=GPU)) == ["short energy window"]
    refused = make_energy(0.5, missing={"cpu": "window too short: 0.5 s"})
    assert kinds(energy=refused) == ["short energy window"]
    shared = replace(make_energy(gpu=GPU), gpu_sharing="shared")
    assert kinds(energy=shared) == ["shared GPU"]
    (paused,) = notices(make_record(), longest_pause_s=3, timed_s=12)
    assert str(paused) == "long pauses: one of 3 s is 25% of the time measured"


def test_a_wide_interval_is_the_one_in_the_results():
    record = make_record(seconds=[1, 1.2, 1.5])
    (warning,) = notices(record)
    time = seconds_per_doc(record)
    assert warning.text.endswith(f"a factor of {time.high / time.value:.3g}")


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_another_program_shows_as_load():
    spin = "import time\nwhile time.process_time() < 0.3: pass"
    _, load = with_load(lambda: subprocess.run([sys.executable, "-c", spin], check=True))
    assert 0.2 < load.others_s <= load.capacity_s
