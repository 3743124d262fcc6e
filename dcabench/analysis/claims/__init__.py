"""The claims that a task declares, each decided by a stated rule on one experiment."""

from collections.abc import Sequence

from dcabench.analysis.claims import accuracy, complexity, energy, memory, speed
from dcabench.analysis.claims.verdicts import Facts, Verdict
from dcabench.analysis.findings.scaling import scalings
from dcabench.analysis.setups import find_setups
from dcabench.core.records import Run
from dcabench.core.studies import Study


def gather(runs: Sequence[Run], studies: Sequence[Study] = ()) -> Facts:
    """The claims are those of the first run or study that has any."""
    setups = find_setups(runs)
    declared = [*(run.manifest.claims for run in runs), *(study.claims for study in studies)]
    growth = [scaling for setup in setups for scaling in scalings(setup)]
    return Facts(setups, growth, studies, next(filter(None, declared), None))


def judge_claims(facts: Facts) -> list[Verdict]:
    if (paper := facts.paper) is None:
        return []
    return [
        *complexity.verdicts(paper, facts),
        memory.verdict(paper, facts),
        speed.inference_verdict(paper, facts),
        energy.verdict(paper, facts),
        speed.training_verdict(paper, facts),
        *accuracy.verdicts(paper, facts),
    ]
