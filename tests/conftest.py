import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

AIDA_ARCHIVE = Path(__file__).resolve().parents[2] / "shared" / "data" / "aida-pprforned.tar.xz"

settings.register_profile("dcabench", derandomize=True, deadline=None, database=None)
settings.load_profile("dcabench")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """A fresh cache for each run: the user's stays untouched, and nothing stale hides a change."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCABENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def aida_path(tmp_path_factory):
    """The real PPRforNED data, unpacked. Tests must not change it."""
    if not AIDA_ARCHIVE.is_file():
        pytest.skip(f"the PPRforNED data is not at {AIDA_ARCHIVE}")
    folder = tmp_path_factory.mktemp("pprforned")
    with tarfile.open(AIDA_ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder
