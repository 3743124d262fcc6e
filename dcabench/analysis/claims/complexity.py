"""The claims about how time grows, judged by the factor of a doubling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dcabench.analysis.claims.experiments import (
    BY_COUNTS,
    Design,
    decide,
    description,
    nearest_first,
)
from dcabench.analysis.claims.sweeps import Sweep
from dcabench.analysis.claims.verdicts import (
    Claim,
    Evidence,
    Facts,
    Finding,
    Outcome,
    Verdict,
    above,
    all_of,
    basis,
    below,
    dissent,
    factor,
    owned,
    sentence,
)
from dcabench.analysis.findings.growth import FEWEST_POINTS, Growth
from dcabench.analysis.findings.scaling import (
    Ratio,
    Scaling,
    against_exponential,
    doubling,
    operations_ratio,
    timed,
)
from dcabench.analysis.formatting import listed, mean_size, one_line
from dcabench.analysis.metrics import OPERATIONS, TIME
from dcabench.analysis.names import title
from dcabench.core.declarations import Claims
from dcabench.core.statistics import Estimate, time_ratio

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


_STATED = {"candidates": ((5, 160), 100), "mentions": ((50, 1600), 8)}  # sizes, and the other axis

_LINEAR_RULE = (
    f"Supported if doubling the size multiplies the time by less than {LINEAR}, by the whole "
    "interval, and not supported if by more. The factor is the mean of the last two doublings."
)
_QUADRATIC_RULE = (
    f"Supported if doubling the size multiplies each baseline's time by {QUADRATIC[0]} to "
    f"{QUADRATIC[1]}, by the whole interval, and not supported if one lies outside that or grows "
    "exponentially. The factor is the mean of the last two doublings."
)
_EXPONENTIAL_RULE = (
    "Not supported if a baseline's time grows less over the last doubling than an exponential "
    "would, given the doubling before, or if a polynomial fits clearly better. Otherwise supported "
    "if an exponential fits each baseline clearly better."
)


@dataclass(frozen=True, slots=True)
class _Question:
    paper: Claims
    facts: Facts
    methods: tuple[str, ...]
    axis: str
    rule: Rule | None  # on a doubling's factor; None asks "exponential?"
    reach: int  # the size that a sweep must reach

    def too_small(self, sizes: Sequence[float]) -> str:
        span = 4 if self.reach else 2
        if not sizes or max(sizes) < self.reach:
            return f"To decide, a sweep must reach {self.reach} {self.axis}."
        if max(sizes) < span * min(sizes):
            return f"To decide, the {self.axis} must grow at least {span}-fold."
        if self.rule is None and len(sizes) < FEWEST_POINTS:
            return f"To decide, a sweep needs {FEWEST_POINTS} sizes."
        return ""

    def look(self, sweep: Sweep) -> Finding:
        if self.rule is None and not _too_small(self, sweep):
            return self._exponential(sweep)
        return self._doubling(sweep, time_ratio, "time")

    def checks(self, sweep: Sweep | None) -> Iterator[Evidence]:
        """The same rule on the same sweep, by operation counts and by a fit."""
        if self.rule is None or sweep is None or _too_small(self, sweep):
            return
        source = sweep.setup.label
        if all(any(map(OPERATIONS.value, sweep.of(method))) for method in self.methods):
            counts = self._doubling(sweep, operations_ratio, "operations")
            yield Evidence(source, "operation counts", *counts, unlike=BY_COUNTS)
        fits = {sweep.name(method): self._fit(sweep, method) for method in self.methods}
        if found := fitted(self.rule, fits, f"Over {sweep.span}, a doubling"):
            yield Evidence(source, "a fit over all sizes", *found, unlike="by a fit over all sizes")

    def _fit(self, sweep: Sweep, method: str) -> Growth | None:
        records = sweep.of(method)
        fits = (s for s in self.facts.scalings if s.metric is TIME and s.curve.axis == self.axis)
        return next((fit.growth for fit in fits if fit.curve.records == records), None)

    def _doubling(self, sweep: Sweep, ratio: Ratio, noun: str) -> Finding:
        outcomes: list[Outcome] = []
        rises: dict[str, list[str]] = {}  # in words, by the sizes at their ends
        remarks = []
        for method in self.methods:
            points, name = timed(sweep.of(method), self.axis), sweep.name(method)
            outcomes.append("inconclusive")
            if rise := doubling(points, ratio):
                words = (
                    f"{owned(name, noun, not rises)} by {factor(rise.factor, explain=not rises)}"
                )
                means = "means of " * (rise.end not in sweep.sizes)
                ends = f"{means}{mean_size(rise.start)} and {mean_size(rise.end)}"
                rises.setdefault(ends, []).append(words)
                if self.rule and not self.too_small(list(points)):
                    outcomes[-1] = self.rule(rise.factor)
                    fit = self._fit(sweep, method) if ratio is time_ratio else None
                    if self.rule is quadratic and fit and fit.law == "exponential":
                        outcomes[-1] = "not supported"
                        remarks.append(f"an exponential fits {name} best")
            else:
                remarks.append(f"{name} was not measured at two sizes")
            remarks += _failures(sweep, method)
        measured = ", and ".join(f"{listed(w)}, between {ends}" for ends, w in rises.items())
        opening = measured and f"Doubling the {self.axis} multiplies {measured}"
        return Finding(all_of(outcomes), sentence([opening, *remarks]))

    def _exponential(self, sweep: Sweep) -> Finding:
        outcomes: list[Outcome] = []
        clauses: list[str] = []
        remarks, previous = [], ""
        for method in self.methods:
            points, name = timed(sweep.of(method), self.axis), sweep.name(method)
            outcomes.append("inconclusive")
            remarks += _failures(sweep, method)
            if (found := against_exponential(points)) is None:
                remarks.append(f"{name} was not measured at three well-spaced sizes")
                continue
            (rise, least), fit = found, self._fit(sweep, method)
            ends = f"{mean_size(rise.start)} to {mean_size(rise.end)} {self.axis}"
            where = "" if ends == previous else f"{'from' if clauses else 'From'} {ends}, "
            clauses.append(
                f"{where}{owned(name, 'time', not clauses)} grows "
                f"{factor(rise.factor, explain=not clauses)} times, where an exponential would "
                f"give at least {least.value if least.low is None else least.low:.1f}"
            )
            previous, law = ends, fit.law if fit else ""
            if self.too_small(list(points)) or least.low is None:
                continue
            if below(rise.factor, least.low) == "supported":
                outcomes[-1] = "not supported"
            elif law in ("polynomial", "flat", "exponential"):
                outcomes[-1] = "supported" if law == "exponential" else "not supported"
                remarks.append(f"over all sizes, the curve of {name} is {law}")
            else:
                remarks.append(f"a polynomial fits {name} about as well")
        return Finding(all_of(outcomes), sentence([*clauses, *remarks]))


def _failures(sweep: Sweep, method: str) -> list[str]:
    return [sweep.failure(record) for record in sweep.of(method) if record.status != "ok"][:1]


def verdicts(paper: Claims, facts: Facts) -> Iterator[Verdict]:
    ours = f"{title(paper, paper.subject)}'s", (paper.subject,)
    theirs = "The baselines'", paper.baselines
    for key, (whose, methods), law, axis, rule, words in (
        ("C1", ours, "linear", "candidates", linear, _LINEAR_RULE),
        ("C2", ours, "linear", "mentions", linear, _LINEAR_RULE),
        ("C3a", theirs, "quadratic", "candidates", quadratic, _QUADRATIC_RULE),
        ("C3b", theirs, "quadratic", "mentions", quadratic, _QUADRATIC_RULE),
        ("C3c", theirs, "exponential", "candidates", None, _EXPONENTIAL_RULE),
    ):
        # The paper draws C1 from as few as 35 candidates, so a small sweep can test it.
        reach = 0 if key == "C1" else REACH[axis]
        question = _Question(paper, facts, methods, axis, rule, reach)
        sizes, held = _STATED[axis]
        design = Design(
            methods=methods,
            axis=axis,
            sizes=sizes,
            held=held,
            too_small=partial(_too_small, question),
        )
        claim = Claim(
            key=key,
            statement=f"{whose} time is {law} in the number of {axis}.",
            rule=words,
            needs=f"a sweep of {listed(methods)} with --{axis} {sizes[0]}..{sizes[1]}:x2",
            experiment=design.words,
        )
        yield _verdict(claim, design, question)


def _verdict(claim: Claim, design: Design, question: _Question) -> Verdict:
    paper, facts, rule = question.paper, question.facts, question.rule
    if rule is None or question.axis != "mentions":
        return decide(claim, design, paper, facts, question.look, _figure, question.checks)
    documents = by_document(paper, facts, question.methods, rule)

    def checks(sweep: Sweep | None) -> list[Evidence]:
        return [*question.checks(sweep), *documents.values()]

    found = decide(claim, design, paper, facts, question.look, _figure, checks)
    return found if found.source else stand_in(claim, documents, found.evidence) or found


def _too_small(question: _Question, sweep: Sweep) -> str:
    return question.too_small(list(sweep.sizes.values()))


def _figure(sweep: Sweep) -> str:
    return f"time_vs_{sweep.axis}"


def by_document(
    paper: Claims, facts: Facts, methods: tuple[str, ...], rule: Rule
) -> dict[Sweep, Evidence]:
    """The rule on each run whose documents keep their own lengths, the nearest run first.

    One time for each document checks a sweep over the mentions, or stands in for a missing one.
    """
    found = {}
    for sweep in nearest_first(Design(methods=methods, usable=lambda _: True), paper, facts):
        fits = {sweep.name(m): fit for m in methods if (fit := _document_fit(facts, sweep, m))}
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


def _document_fit(facts: Facts, sweep: Sweep, method: str) -> Scaling | None:
    if sweep.setup.sweeps("mentions"):
        return None
    wanted = sweep.setup, sweep.series.get(method), "mentions"
    fits = (s for s in facts.scalings if (s.curve.setup, s.curve.series, s.curve.axis) == wanted)
    return next(fits, None)
