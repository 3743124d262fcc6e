"""What `ablate` stores: accuracies over several seeds. These classes are the file format."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from dcabench.core.declarations import Claims, Term
from dcabench.core.errors import InputError
from dcabench.core.files import write_atomically
from dcabench.core.migration import upgrade_study
from dcabench.core.records import Audit, DocumentScores, Machine

FORMAT_VERSION = 1
STUDY_FILE = "study.json"


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    """One trained model, scored at one candidate count."""

    system: str  # a method, or one way of training it
    variant: str  # "", or the one setting that differs from the default, such as "hops=1"
    seed: int
    candidates: int
    accuracy: float  # on the study's split
    dev_accuracy: float  # at the candidate count of training
    train_seconds: float | None  # CPU time; 0 if nothing was trained, None if it was resumed
    starts_from: str = ""  # the system whose training it goes on from; that time is not in its own
    by_document: DocumentScores | None = None  # of `accuracy`


@dataclass(frozen=True, slots=True, kw_only=True)
class Study:
    format_version: int = FORMAT_VERSION
    command: str  # repeats the study; PATH stands for the data's place
    workload: str
    workload_hash: str
    split: str
    trained_candidates: int
    trials: list[Trial]
    code: str = ""  # a digest; seeds are added only by the same code
    audit: Audit | None = None  # of the split, at the most candidates
    claims: Claims | None = None  # the task's; None only in a file that needs migrating
    terms: list[Term] | None = None  # likewise
    machine: Machine | None = None  # on which it began


def save_study(folder: Path, study: Study) -> None:
    write_atomically(folder / STUDY_FILE, msgspec.json.encode(study) + b"\n")


def load_study(folder: Path) -> Study:
    path = folder / STUDY_FILE
    try:
        study = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Study)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(path, f"damaged: {error}") from None
    if study.format_version > FORMAT_VERSION:
        raise InputError(
            path, f"format {study.format_version} is newer than this dcabench; upgrade"
        )
    return upgrade_study(study)
