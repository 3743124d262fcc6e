import importlib
import os
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import filelock
import pytest
from hypothesis import Phase, settings

from dcabench.store import load_run

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA = Path(os.environ.get("DCABENCH_TEST_DATA", _BESIDE_THE_CHECKOUT))

_MAX_WORKERS = 4  # each holds torch, and starts processes that do too
# Importing these compiles every kernel. The first holds those that the last shares with it.
_COMPILED = ["dcabench.dca.tuned", "dcabench.coref.models.tuned", "dcabench_baselines.lbp.tuned"]

# Shrinking a failure that involves kernels takes minutes.
_PHASES = [Phase.explicit, Phase.generate]
settings.register_profile(
    "dcabench", derandomize=True, deadline=None, database=None, phases=_PHASES
)
settings.load_profile("dcabench")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Without a path, run the quick tests on several cores. `-m` and `-n` choose otherwise."""
    option = config.option
    if not _names_a_path(config):
        option.markexpr = option.markexpr or "not slow"
        unchosen = getattr(option, "numprocesses", 0) is None
        if unchosen and not (option.usepdb or _is_worker(config)):
            option.numprocesses, option.dist = min(_cores(), _MAX_WORKERS), "worksteal"
    if getattr(option, "numprocesses", 0) or _is_worker(config):
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores
        option.benchmark_disable = True  # as pytest-benchmark would, with a warning
    return (yield)


def _cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _names_a_path(config):
    return config.args_source == pytest.Config.ArgsSource.ARGS


def _is_worker(config):
    return hasattr(config, "workerinput")


def pytest_configure(config):
    """A fresh cache for each run: the user's stays untouched, and nothing stale hides a change.

    It is set before collection, because importing a tuned backend already compiles into it.
    """
    cache, patch = tempfile.TemporaryDirectory(prefix="dcabench-tests-"), pytest.MonkeyPatch()
    patch.setenv("DCABENCH_CACHE", cache.name)
    # Or pytest-benchmark would measure nothing in a pytest that a test starts.
    patch.delenv("PYTEST_XDIST_WORKER", raising=False)
    if hasattr(config, "cache"):  # compiled code is keyed by its source, so it cannot go stale
        Path(cache.name, "numba").symlink_to(config.cache.mkdir("numba"))
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(patch.undo)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session):
    """Workers share out the compiling of kernels, which each would otherwise do in full."""
    config = session.config
    if _names_a_path(config) or not (_is_worker(config) and hasattr(config, "cache")):
        return
    locks = config.cache.mkdir("compiling")
    for timeout in (0, -1):  # first take what nobody has begun, then wait for the rest
        for module in _COMPILED:
            # A module that does not import is reported by its own tests.
            with suppress(Exception), filelock.FileLock(locks / module, timeout=timeout):
                importlib.import_module(module)


@pytest.fixture
def undrawn(monkeypatch):
    """`run_sweep` returns the stored run and draws nothing, which would take longer than it."""
    monkeypatch.setattr("dcabench.sweep._publish", lambda folder, options: load_run(folder))


def _unpacked(name, tmp_path_factory):
    """Real data, which tests must not change."""
    archive = DATA / f"{name}.tar.xz"
    if not archive.is_file():
        pytest.skip(f"the real data is not at {archive}")
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(archive) as file:
        file.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def aida_path(tmp_path_factory):
    return _unpacked("aida-pprforned", tmp_path_factory)


@pytest.fixture(scope="session")
def litbank(tmp_path_factory):
    return _unpacked("litbank-coref", tmp_path_factory) / "litbank-coref"


@pytest.fixture(scope="session")
def scorer_cases(tmp_path_factory):
    return _unpacked("scorer-cases", tmp_path_factory) / "scorer-cases"
