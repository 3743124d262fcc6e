import tarfile
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def _unpacked(name, tmp_path_factory):
    archive = DATA / f"{name}.tar.xz"
    if not archive.is_file():
        pytest.skip(f"{name} is not at {archive}")
    folder = tmp_path_factory.mktemp(name)
    with tarfile.open(archive) as file:
        file.extractall(folder, filter="data")
    return folder / name


@pytest.fixture(scope="session")
def litbank(tmp_path_factory):
    return _unpacked("litbank-coref", tmp_path_factory)


@pytest.fixture(scope="session")
def scorer_cases(tmp_path_factory):
    return _unpacked("scorer-cases", tmp_path_factory)
