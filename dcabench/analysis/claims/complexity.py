"""The claims about how time grows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dcabench.analysis.claims.subjects import Seen, evidence
from dcabench.analysis.claims.verdicts import Claim, Evidence, Facts, Outcome
from dcabench.analysis.findings.growth import Growth
from dcabench.analysis.findings.scaling import OPERATIONS, TIME, Scaling
from dcabench.analysis.formatting import SeriesKey, with_interval
from dcabench.core.declarations import Claims

_LINEAR, _QUADRATIC = 1.25, 2.5  # the largest exponents that still pass for each


def _linear(growth: Growth) -> Outcome:
    if growth.law == "flat":
        return "supported"
    if growth.law == "exponential":
        return "not supported"
    low, high = _ends(growth)
    return "supported" if high <= _LINEAR else "not supported" if low > _LINEAR else "inconclusive"


def _quadratic(growth: Growth) -> Outcome:
    low, high = _ends(growth)
    if growth.law == "exponential" or low > _QUADRATIC:
        return "not supported"
    return "supported" if low > _LINEAR and high <= _QUADRATIC else "inconclusive"


def _exponential(growth: Growth) -> Outcome:
    if growth.law in ("polynomial", "flat"):
        return "not supported"
    return "supported" if growth.law == "exponential" else "inconclusive"


def _ends(growth: Growth) -> tuple[float, float]:
    found = growth.exponent
    if found is None or found.low is None or found.high is None:
        return 0, float("inf")
    return found.low, found.high


def _examine(
    methods: Sequence[str], axis: str, decide: Callable[[Growth], Outcome], facts: Facts
) -> Iterator[Evidence]:
    for setup in facts.setups:
        for quantity in () if setup.training else (OPERATIONS, TIME):
            found = [
                s
                for s in facts.scalings
                if (s.curve.setup, s.curve.axis, s.quantity) == (setup, axis, quantity)
                and s.curve.series.method in methods
            ]
            # The leading term shows best where the other axis is largest, which comes last.
            chosen: dict[SeriesKey, Scaling] = {}
            for scaling in found:
                if scaling.growth.law != "too few points" or scaling.curve.series not in chosen:
                    chosen[scaling.curve.series] = scaling
            seen: list[Seen] = [([k], (decide(s.growth), _words(s))) for k, s in chosen.items()]
            yield from evidence(setup, methods, seen, counted=quantity == OPERATIONS)


def _words(scaling: Scaling) -> str:
    growth, curve = scaling.growth, scaling.curve
    law = "polynomial or exponential" if growth.law == "undecided" else growth.law
    exponent = f"exponent {with_interval(growth.exponent, 2)}, " if growth.exponent else ""
    if not growth.exponent and growth.law in ("polynomial", "undecided"):
        exponent = "noise hides the exponent, "
    return f"{curve.series.model}: {exponent}{law}; {curve.axis} {scaling.span}, at {curve.held}."


_LINEAR_RULE = (
    f"Supported if the exponent's interval ends at or below {_LINEAR}, or the time is flat. "
    f"Not supported if it starts above {_LINEAR}, or the growth is exponential."
)
_QUADRATIC_RULE = (
    f"Supported if each baseline's exponent has its interval above {_LINEAR} and at or below "
    f"{_QUADRATIC}. Not supported if one starts above {_QUADRATIC}, or is exponential. Slower "
    "growth is inconclusive: the quadratic term may show only at larger sizes."
)


def claims(paper: Claims) -> tuple[Claim, ...]:
    name, rivals = paper.title(paper.subject), " and ".join(paper.baselines)
    return (
        Claim(
            key="C1",
            statement=f"{name}'s time is linear in the number of candidates.",
            rule=_LINEAR_RULE,
            needs=f"a sweep of {paper.subject} over --candidates",
            examine=partial(_examine, [paper.subject], "candidates", _linear),
        ),
        Claim(
            key="C2",
            statement=f"{name}'s time is linear in the number of mentions.",
            rule=_LINEAR_RULE,
            needs=f"a sweep of {paper.subject} over --mentions",
            examine=partial(_examine, [paper.subject], "mentions", _linear),
        ),
        Claim(
            key="C3a",
            statement="The baselines' time is quadratic in the number of candidates.",
            rule=_QUADRATIC_RULE,
            needs=f"a sweep of {rivals} over --candidates",
            examine=partial(_examine, paper.baselines, "candidates", _quadratic),
        ),
        Claim(
            key="C3b",
            statement="The baselines' time is quadratic in the number of mentions.",
            rule=_QUADRATIC_RULE,
            needs=f"a sweep of {rivals} over --mentions",
            examine=partial(_examine, paper.baselines, "mentions", _quadratic),
        ),
        Claim(
            key="C3c",
            statement="The baselines' time is exponential in the number of candidates.",
            rule=(
                "Supported if, for each baseline, an exponential fits better than a polynomial by "
                "more than noise explains. Not supported if a polynomial does for one, or its "
                "time is flat."
            ),
            needs=f"a sweep of {rivals} over --candidates",
            examine=partial(_examine, paper.baselines, "candidates", _exponential),
        ),
    )
