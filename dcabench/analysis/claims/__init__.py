"""The DCA paper's claims, each judged by a stated rule."""

from collections.abc import Sequence

from dcabench.analysis.claims import accuracy, complexity, costs
from dcabench.analysis.claims.verdicts import Facts, Verdict, judge
from dcabench.analysis.findings.scaling import scalings
from dcabench.analysis.setups import find_setups
from dcabench.core.records import Run
from dcabench.core.studies import Study


def gather(runs: Sequence[Run], studies: Sequence[Study] = ()) -> Facts:
    setups = find_setups(runs)
    return Facts(setups, [scaling for setup in setups for scaling in scalings(setup)], studies)


def judge_claims(facts: Facts) -> list[Verdict]:
    return [judge(claim, facts) for claim in (*complexity.CLAIMS, *costs.CLAIMS, *accuracy.CLAIMS)]
