import os
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA = Path(os.environ.get("DCABENCH_TEST_DATA", _BESIDE_THE_CHECKOUT))

# Shrinking a failure that involves kernels takes minutes.
_PHASES = [Phase.explicit, Phase.generate]
settings.register_profile(
    "dcabench", derandomize=True, deadline=None, database=None, phases=_PHASES
)
settings.load_profile("dcabench")


def pytest_configure(config):
    """A fresh cache for each run: the user's stays untouched, and nothing stale hides a change.

    It is set before collection, because importing a tuned backend already compiles into it.
    """
    cache, patch = tempfile.TemporaryDirectory(prefix="dcabench-tests-"), pytest.MonkeyPatch()
    patch.setenv("DCABENCH_CACHE", cache.name)
    if hasattr(config, "cache"):  # compiled code is keyed by its source, so it cannot go stale
        Path(cache.name, "numba").symlink_to(config.cache.mkdir("numba"))
    config.add_cleanup(cache.cleanup)
    config.add_cleanup(patch.undo)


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
