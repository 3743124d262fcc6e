"""The claims that a task declares, each judged by a stated rule."""

from collections.abc import Sequence

from dcabench.analysis.claims import accuracy, complexity, costs
from dcabench.analysis.claims.verdicts import Facts, Verdict, judge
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
    claims = *complexity.claims(paper), *costs.claims(paper), *accuracy.claims(paper)
    return [judge(claim, facts) for claim in claims]
