"""Train every linker and every ablation of the paper over several seeds, and tabulate accuracy."""

import argparse
import shlex
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from dcabench.cli import DONE, Parser
from dcabench.runner.options import MOST_CANDIDATES, MOST_DOCUMENTS, check_range, public_workload
from dcabench.runner.sizes import Spec, parse_sizes

if TYPE_CHECKING:
    from pandas import DataFrame


def run_ablations(
    *,
    out: str | PathLike[str],
    workload: str = "synthetic",
    split: str = "test",
    candidates: Spec = "8,35",
    seeds: int = 5,
    documents: int | None = None,
    epochs: int | None = None,
    processes: int = 1,
    progress: bool = True,
) -> "DataFrame":
    """Write a study into the folder `out`, and return one row per model and candidate count.

    The arguments are the command's flags. The same call resumes, and more seeds extend a study.
    """
    check_range("--seeds", seeds, 1, 1000)
    check_range("--documents", documents, 1, MOST_DOCUMENTS)
    check_range("--processes", processes, 1, 1000)
    check_range("--epochs", epochs, 1, 10**6)
    counts, split = parse_sizes(candidates, "--candidates", MOST_CANDIDATES), split.strip().lower()

    import pandas as pd

    from dcabench.analysis.results import write_frame
    from dcabench.core.audit_text import FIGURES, audit_columns
    from dcabench.core.interfaces import Selection
    from dcabench.meters.machine import describe_machine
    from dcabench.registry import load_task
    from dcabench.training.ablations import Ablations

    task = load_task("linking")
    source, folder = task.open(workload), Path(out).expanduser()
    flags = {
        "workload": public_workload(workload.strip().lower()),
        "split": split,
        "candidates": ",".join(map(str, counts)),
        "documents": documents,
        "epochs": epochs,
        "seeds": seeds,
    }
    words = [f"--{flag} {shlex.quote(str(value))}" for flag, value in flags.items() if value]
    study = Ablations(
        experiments=task.experiments,
        claims=task.claims,
        machine=describe_machine(None),
        workload=source,
        selection=Selection(candidates=counts[0], documents=documents),
        split=split,
        candidates=counts,
        seeds=seeds,
        epochs=epochs,
        command=" ".join(["python -m dcabench.ablate", *words]),
        out=folder,
    ).run(processes, progress)
    # Gold recall depends on the candidate count.
    audits = {n: audit_columns(source.audit(Selection(candidates=n, split=split))) for n in counts}
    frame = pd.DataFrame(asdict(trial) | audits[trial.candidates] for trial in study.trials)
    frame = frame.astype(dict.fromkeys(FIGURES, "float64"))
    write_frame(frame, folder / "trials.csv")
    return frame


def _command(arguments: argparse.Namespace) -> int:
    from dcabench.analysis.cautions import study_cautions
    from dcabench.core.studies import load_study
    from dcabench.report import report_runs

    frame = run_ablations(**{k: value for k, value in vars(arguments).items() if value is not None})
    means = frame.pivot_table("accuracy", ["system", "variant"], "candidates", sort=False)
    print(f"Mean accuracy over {frame['seed'].nunique()} seeds")
    print(means.to_string(float_format="{:.2%}".format))
    folder = Path(arguments.out).expanduser()
    for line in study_cautions(load_study(folder)):
        print(textwrap.fill(line, 99))
    page = folder / "report.html"
    report_runs(arguments.out, out=page)
    print(f"Wrote {page}, with intervals and verdicts", file=sys.stderr)
    return DONE


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("ablate", __doc__)
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the study's folder; rerun to resume")
    add("--workload", metavar="W", help="data with train and dev splits (default: synthetic)")
    add("--split", metavar="NAME", help="the split to score on (default: test)")
    parser.add_words(
        "--candidates",
        "SPEC",
        "candidate counts to score at; training uses the least (default: 8,35)",
    )
    add("--seeds", type=int, metavar="N", help="trainings of each model (default: 5)")
    add("--documents", type=int, metavar="N", help="train on the first N documents (default: all)")
    add("--epochs", type=int, metavar="N", help="epochs for every model (default: its own)")
    add("--processes", type=int, metavar="N", help="trainings at a time (default: 1)")
    return parser.run(_command, argv)


if __name__ == "__main__":
    sys.exit(main())
