"""Train every linker and every ablation of the paper over several seeds, and tabulate accuracy."""

import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, run_command
from dcabench.core.options import (
    MOST_CANDIDATES,
    MOST_DOCUMENTS,
    Options,
    list_of,
    option,
    path,
    public_workload,
    sizes,
    takes,
    text,
    whole,
    word,
)

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True)
class AblateOptions(Options):
    """A study stores these in this order, with the seeds last, and resumes only with the same."""

    out: Path = option(
        help="the study's folder; rerun to resume", parse=path, metavar="DIR", stored=None
    )
    workload: str = option(
        "synthetic",
        "data with train and dev splits",
        parse=text,
        metavar="W",
        stored=lambda workload: [public_workload(workload.strip().lower())],
    )
    split: str = option("test", "the split to score on", parse=word, metavar="NAME")
    candidates: list[int] = option(
        "8,35",
        "candidate counts to score at; training uses the least",
        parse=sizes(MOST_CANDIDATES),
        metavar="SPEC",
        form="words",
    )
    documents: int | None = option(
        None,
        "train on the first N documents (default: all)",
        parse=whole(1, MOST_DOCUMENTS),
        metavar="N",
    )
    epochs: int | None = option(
        None, "epochs for every model (default: its own)", parse=whole(1, 10**6), metavar="N"
    )
    only: list[str] | None = option(
        None,
        "train only these models, as in local 'dca-sl*' (default: all)",
        parse=list_of(word),
        metavar="NAMES",
        form="words",
    )
    seeds: int = option(5, "trainings of each model", parse=whole(1, 1000), metavar="N")
    processes: int = option(
        1, "trainings at a time", parse=whole(1, 1000), metavar="N", stored=None
    )
    progress: bool = option(True, form="keyword")


@takes(AblateOptions)
def run_ablations(options: AblateOptions) -> "DataFrame":
    """Write a study into the folder `out`, and return one row per model and candidate count.

    The keywords are the command's flags. The same call resumes, and more seeds extend a study.
    """
    return _ablate(options)


def _ablate(options: AblateOptions) -> "DataFrame":
    import pandas as pd

    from dcabench.analysis.results import write_frame
    from dcabench.core.audit_text import FIGURES, audit_columns
    from dcabench.core.interfaces import Selection
    from dcabench.meters.machine import describe_machine
    from dcabench.registry import load_task
    from dcabench.training.ablations import TRIALS_FILE, Ablations, matching

    task = load_task("linking")
    source, counts, split = task.open(options.workload), options.candidates, options.split
    study = Ablations(
        experiments=matching(task.experiments, options.only or ["*"]),
        claims=task.claims,
        terms=getattr(task, "terms", ()),
        machine=describe_machine(None),
        workload=source,
        selection=Selection(candidates=counts[0], documents=options.documents),
        split=split,
        candidates=counts,
        seeds=options.seeds,
        epochs=options.epochs,
        command=options.command("python -m dcabench.ablate"),
        out=options.out,
    ).run(options.processes, options.progress)
    # Gold recall depends on the candidate count.
    audits = {n: audit_columns(source.audit(Selection(candidates=n, split=split))) for n in counts}
    frame = pd.DataFrame(asdict(trial) | audits[trial.candidates] for trial in study.trials)
    frame = frame.drop(columns="by_document").astype(dict.fromkeys(FIGURES, "float64"))
    write_frame(frame, options.out / TRIALS_FILE)
    return frame


def _command(options: AblateOptions) -> int:
    from dcabench.analysis.setups import study_cautions
    from dcabench.core.studies import load_study
    from dcabench.report import report_runs
    from dcabench.training.ablations import REPORT_FILE

    frame = _ablate(options)
    means = frame.pivot_table("accuracy", ["system", "variant"], "candidates", sort=False)
    print(f"Mean accuracy over {frame['seed'].nunique()} seeds")
    print(means.to_string(float_format="{:.2%}".format))
    for line in study_cautions(load_study(options.out)):
        print(textwrap.fill(line, 99))
    page = options.out / REPORT_FILE
    report_runs(options.out, out=page)
    print(f"Wrote {page}, with intervals and verdicts", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("ablate", __doc__, AblateOptions, _command, argv)


if __name__ == "__main__":
    sys.exit(main())
