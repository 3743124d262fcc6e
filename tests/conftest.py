import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings

AIDA_ARCHIVE = Path(__file__).resolve().parents[2] / "shared" / "data" / "aida-pprforned.tar.xz"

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


@pytest.fixture(scope="session")
def aida_path(tmp_path_factory):
    """The real PPRforNED data, unpacked. Tests must not change it."""
    if not AIDA_ARCHIVE.is_file():
        pytest.skip(f"the PPRforNED data is not at {AIDA_ARCHIVE}")
    folder = tmp_path_factory.mktemp("pprforned")
    with tarfile.open(AIDA_ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder
