import os
import signal
import sys
import time
from contextlib import closing

import psutil
import pytest

from dcabench.measure.workers.limits import Limits
from dcabench.measure.workers.processes import Server
from dcabench.meters.tree import ProcessTree


@pytest.fixture(scope="module")
def workers():
    with closing(Server(1)) as workers:
        yield workers


def others(_):
    return ProcessTree().others()


def started(workers, **how):
    worker = workers.fork(**how)
    worker.begin_hold(list, "ab")
    assert worker.result(Limits()) is None
    return closing(worker)


@pytest.mark.parametrize("cuda", [False, True])
def test_a_worker_keeps_what_it_holds_even_after_an_exception(workers, cuda):
    with started(workers, cuda=cuda) as worker:
        worker.call(list.append, "c")
        assert worker.call(list.index, "z").detail.startswith("ValueError")
        assert worker.call(list.index, "c") == 2
    assert not psutil.pid_exists(worker.pid)


def test_a_crash_or_a_limit_ends_one_worker_only(workers):
    with started(workers) as crashes, started(workers) as hangs, started(workers) as sound:
        assert "SIGSEGV" in crashes.ask(signal.raise_signal, signal.SIGSEGV).detail
        assert hangs.ask(time.sleep, 60, Limits(seconds=0.05)).status == "timeout"
        assert hangs.call(list.index, "b").status == "timeout"
        assert sound.call(list.index, "b") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_an_idle_worker_is_suspended_and_no_part_of_another_s_tree(workers):
    with started(workers) as idle, closing(workers.fork()) as other:
        assert other.ask(others, None) == []
        assert psutil.Process(idle.pid).status() == psutil.STATUS_STOPPED


def test_a_server_has_its_own_folder_and_our_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "only_here.py").write_text("")
    with closing(Server(1, folder=tmp_path)) as workers:
        assert workers.preload("only_here") is not None
        assert workers.run(os.path.abspath, "x") == str(tmp_path.resolve() / "x")
