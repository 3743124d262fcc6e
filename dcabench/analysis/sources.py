"""The folders that `plot` and `report` are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

from dcabench.core.errors import InputError, UsageError
from dcabench.core.options import check_data_names
from dcabench.core.records import Manifest, Run
from dcabench.core.studies import STUDY_FILE, Study, load_study
from dcabench.store import load_run

_RUN_FILE = "run.json"
_Described = TypeVar("_Described", Manifest, Study)


@dataclass(frozen=True, slots=True)
class Sources:
    runs: list[Run]
    studies: list[Study]
    home: Path  # where output goes by default: the only folder given, or else the current one


def load_sources(
    paths: Sequence[str | PathLike[str]], data_names: Mapping[str, str] | None = None
) -> Sources:
    """Load runs and studies, or folders of them. One that is named twice counts once.

    Records name only their data's format. `data_names` replaces that, by format or by hash.
    """
    given = [Path(path).expanduser() for path in paths]
    if not given:
        raise UsageError("no folder was given; valid: one or more run or study folders")
    folders = {folder.resolve(): folder for path in given for folder in _within(path)}.values()
    runs = [load_run(folder) for folder in folders if (folder / _RUN_FILE).is_file()]
    studies = [load_study(folder) for folder in folders if (folder / STUDY_FILE).is_file()]
    names = data_names or {}
    described: list[Manifest | Study] = [*(run.manifest for run in runs), *studies]
    check_data_names(names, (key for one in described for key in (one.workload, one.workload_hash)))
    return Sources(
        [with_data_name(run, names) for run in runs],
        [_named(study, names) for study in studies],
        given[0] if len(given) == 1 else Path(),
    )


def with_data_name(run: Run, names: Mapping[str, str] | None) -> Run:
    return replace(run, manifest=_named(run.manifest, names or {}))


def _named(source: _Described, names: Mapping[str, str]) -> _Described:
    name = names.get(source.workload_hash) or names.get(source.workload, source.workload)
    return replace(source, workload=name)


def _within(path: Path) -> list[Path]:
    found = [path] if _holds_results(path) else sorted(filter(_holds_results, path.glob("*")))
    if not found:
        expected = f"{_RUN_FILE}, a study's {STUDY_FILE}, or such folders"
        raise InputError(path, f"not a run folder; expected one that holds {expected}")
    return found


def _holds_results(folder: Path) -> bool:
    return (folder / _RUN_FILE).is_file() or (folder / STUDY_FILE).is_file()
