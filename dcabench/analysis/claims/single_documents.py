"""Growth in mentions from one time for each document, as the paper shows it.

It checks a sweep over the mentions, and stands in for one where there is none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dcabench.analysis.claims.experiments import Design, description, nearest_first
from dcabench.analysis.claims.laws import REACH, Rule, fitted, only_if_steep
from dcabench.analysis.claims.sweeps import Sweep
from dcabench.analysis.claims.verdicts import (
    Claim,
    Evidence,
    Facts,
    Finding,
    Verdict,
    basis,
    dissent,
)
from dcabench.analysis.findings.scaling import Scaling
from dcabench.analysis.formatting import mean_size, one_line
from dcabench.core.declarations import Claims


def by_document(
    paper: Claims, facts: Facts, methods: tuple[str, ...], rule: Rule
) -> dict[Sweep, Evidence]:
    """The rule on each run whose documents keep their own lengths, the nearest run first."""
    found = {}
    for sweep in nearest_first(Design(methods=methods, usable=lambda _: True), paper, facts):
        fits = {sweep.name(m): fit for m in methods if (fit := _fit(facts, sweep, m))}
        if len(fits) < len(methods):
            continue
        sizes = next(iter(fits.values())).sizes
        short = sizes[-1] < REACH["mentions"]
        lengths = f"documents of {mean_size(sizes[0])} to {mean_size(sizes[-1])} mentions"
        outcome, text = fitted(
            only_if_steep(rule) if short else rule,
            {name: fit.growth for name, fit in fits.items()},
            f"Over {lengths}, doubling the mentions",
        ) or Finding("inconclusive", f"The times of {lengths} give no clear rate of growth.")
        if short and outcome == "inconclusive":
            text += f" To decide, a sweep must reach {REACH['mentions']} mentions."
        what = one_line(f"single documents on the {sweep.backend} backend")
        unlike = one_line(f"over {what} (the run {sweep.setup.run.name})")
        found[sweep] = Evidence(sweep.setup.label, what, outcome, text, unlike=unlike)
    return found


def stand_in(
    claim: Claim, documents: Mapping[Sweep, Evidence], checks: Sequence[Evidence]
) -> Verdict | None:
    """The verdict of the nearest of `documents` that can decide."""
    chosen = next((sweep for sweep in documents if sweep.can_decide), None)
    if chosen is None:
        return None
    own = documents[chosen]
    others = [check for check in checks if check is not own]
    return Verdict(
        claim,
        own.outcome,
        own.text,
        [replace(own, decides=True, unlike=""), *others],
        basis(description(chosen), ["it fits each document's time, at the most candidates"]),
        dissent(own.outcome, others),
        chosen.setup,
        "time_per_document",
    )


def _fit(facts: Facts, sweep: Sweep, method: str) -> Scaling | None:
    if sweep.setup.sweeps("mentions"):
        return None
    wanted = sweep.setup, sweep.series.get(method), "mentions"
    fits = (s for s in facts.scalings if (s.curve.setup, s.curve.series, s.curve.axis) == wanted)
    return next(fits, None)
