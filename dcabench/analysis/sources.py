"""The folders that `plot` and `report` are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from dcabench.core.errors import InputError, UsageError
from dcabench.core.records import Run
from dcabench.core.studies import STUDY_FILE, Study, load_study
from dcabench.store import load_run

_RUN_FILE = "run.json"


@dataclass(frozen=True, slots=True)
class Sources:
    runs: list[Run]
    studies: list[Study]
    home: Path  # where output goes by default: the only folder given, or else the current one


def load_sources(paths: Sequence[str | PathLike[str]]) -> Sources:
    """Load runs and studies, or folders of them. One that is named twice counts once."""
    given = [Path(path).expanduser() for path in paths]
    if not given:
        raise UsageError("no folder was given; valid: one or more run or study folders")
    folders = {folder.resolve(): folder for path in given for folder in _within(path)}.values()
    return Sources(
        [load_run(folder) for folder in folders if (folder / _RUN_FILE).is_file()],
        [load_study(folder) for folder in folders if (folder / STUDY_FILE).is_file()],
        given[0] if len(given) == 1 else Path(),
    )


def _within(path: Path) -> list[Path]:
    found = [path] if _holds_results(path) else sorted(filter(_holds_results, path.glob("*")))
    if not found:
        expected = f"{_RUN_FILE}, a study's {STUDY_FILE}, or such folders"
        raise InputError(path, f"not a run folder; expected one that holds {expected}")
    return found


def _holds_results(folder: Path) -> bool:
    return (folder / _RUN_FILE).is_file() or (folder / STUDY_FILE).is_file()
