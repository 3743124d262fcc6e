"""What counts as linear and as quadratic growth, by the factor of a doubling."""

from collections.abc import Callable, Mapping

from dcabench.analysis.claims.verdicts import Finding, Outcome, above, all_of, below
from dcabench.analysis.claims.wording import factor, owned
from dcabench.analysis.findings.growth import Growth
from dcabench.analysis.formatting import listed
from dcabench.core.statistics import Estimate

Rule = Callable[[Estimate], Outcome]

# These factors are the exponents 1.25, and 1.5 to 2.5.
LINEAR, QUADRATIC = 2.4, (2.8, 5.7)
# Below these sizes, overhead and linear terms can hide a quadratic one.
REACH = {"candidates": 80, "mentions": 160}


def linear(rise: Estimate) -> Outcome:
    return below(rise, LINEAR)


def quadratic(rise: Estimate) -> Outcome:
    return all_of([above(rise, QUADRATIC[0]), below(rise, QUADRATIC[1])])


def only_if_steep(rule: Rule) -> Rule:
    """For small sizes, which can show that growth is quadratic, but not that it stays gentle."""
    return lambda rise: rule(rise) if quadratic(rise) == "supported" else "inconclusive"


def fitted(rule: Rule, fits: Mapping[str, Growth | None], opening: str) -> Finding | None:
    """Apply the rule to the part of the time that grows. None unless every fit has an exponent."""
    factors = {
        name: Estimate(*(2**end for end in (one.value, one.low, one.high) if end is not None))
        for name, fit in fits.items()
        if fit and (one := fit.exponent)
    }
    if len(factors) < len(fits):
        return None
    words = listed(
        f"{owned(name, 'time', not index)} by {factor(rise, explain=not index)}"
        for index, (name, rise) in enumerate(factors.items())
    )
    text = f"{opening} multiplies {words}, apart from fixed overhead."
    return Finding(all_of(map(rule, factors.values())), text)
