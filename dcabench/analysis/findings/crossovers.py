"""Which of two methods is faster, or smaller, and from what size on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from dcabench.analysis.comparison import outcome
from dcabench.analysis.formatting import SeriesKey, ordered_series
from dcabench.analysis.metrics import PEAK, TIME, Metric
from dcabench.analysis.setups import AXES, Curve, Setup
from dcabench.core.declarations import NOT_COLLECTIVE, ONE_PASS
from dcabench.core.records import Record
from dcabench.core.scoring import Outcome
from dcabench.core.statistics import process_values

_BETTER = {TIME: "faster", PEAK: "smaller"}  # the metrics that get crossovers
_LEVEL: dict[Outcome, str] = {"tie": "a tie", "unclear": "unclear"}


@dataclass(frozen=True, slots=True)
class Crossover:
    curve: Curve
    rival: SeriesKey
    metric: Metric
    outcomes: dict[int, Outcome]  # of the curve's method, by rising size

    @property
    def start(self) -> int | None:
        """The smallest size from which the curve's method wins at every measured size."""
        return min(self._last("better"), default=None)

    @property
    def summary(self) -> str:
        found = set(self.outcomes.values())
        better, rival = _BETTER[self.metric], self.curve.setup.names[self.rival]
        if found == {"unclear"} and not has_intervals(self.curve.setup):
            return "untested: needs 2 or more processes"
        if found == {"worse"}:
            return f"never: {rival} is {better} at every size"
        if len(found) == 1:
            return f"{_LEVEL.get(found.pop(), better)} at every size"
        ours, theirs = self._where("better"), self._where("worse")
        parts = (
            ours and f"{better} {'only ' * (self.start is None)}{ours}",
            "never" if theirs and not ours else "",
            theirs and f"{rival} is {better} {theirs}",
            *(f"{word} {where}" for level, word in _LEVEL.items() if (where := self._where(level))),
        )
        return "; ".join(filter(None, parts))

    def _where(self, wanted: Outcome) -> str:
        """Every size with this outcome. "From N" stands for N and all the larger ones."""
        last = self._last(wanted)
        if len(last) == 1 and wanted != "better":
            last = []
        single = [str(n) for n, found in self.outcomes.items() if found == wanted and n not in last]
        parts = [f"at {', '.join(single)}"] * bool(single) + [f"from {n}" for n in last[-1:]]
        return " and ".join(parts)

    def _last(self, wanted: Outcome) -> list[int]:
        return list(takewhile(lambda size: self.outcomes[size] == wanted, reversed(self.outcomes)))


def has_intervals(setup: Setup) -> bool:
    """Without them, no method can be called faster."""
    return any(len(process_values(record)) > 1 for record in setup.records)


def contenders(setup: Setup) -> list[SeriesKey]:
    found = ordered_series(record.point for record in setup.ranked)
    return [series for series in found if setup.traits[series.method].role != NOT_COLLECTIVE]


def pairings(setup: Setup) -> Iterator[tuple[SeriesKey, SeriesKey]]:
    """The one-pass method, or else the first, against each other one in the same race."""
    found = contenders(setup)
    methods = [series.method for series in found]
    leader = min(methods, key=lambda method: setup.traits[method].role != ONE_PASS, default=None)
    for ours in (series for series in found if series.method == leader):
        for method in dict.fromkeys(method for method in methods if method != leader):
            rivals = [s for s in found if s.method == method and _meet(setup, ours, s)]
            alike = [series for series in rivals if _set_alike(setup, ours, series)]
            yield from ((ours, rival) for rival in alike or rivals)


def _meet(setup: Setup, ours: SeriesKey, theirs: SeriesKey) -> bool:
    return ours.backend == theirs.backend or setup.race(ours) == setup.race(theirs)


def _set_alike(setup: Setup, ours: SeriesKey, theirs: SeriesKey) -> bool:
    """Whether they changed the settings that both have in the same way."""
    shared = setup.of(ours)[0].settings.keys() & setup.of(theirs)[0].settings.keys()
    mine, other = (
        {k: v for k, v in setup.changes(s).items() if k in shared} for s in (ours, theirs)
    )
    return mine == other


def crossovers(setup: Setup) -> Iterator[Crossover]:
    for axis in AXES:
        for ours, rival in pairings(setup):
            for curve in setup.curves(axis, ours):
                for metric in _BETTER:
                    outcomes = {
                        getattr(mine.point, axis): found
                        for mine, other in setup.matched(curve.records, rival)
                        if (found := outcome(mine, other, metric))
                    }
                    if len(outcomes) > 1:
                        yield Crossover(curve, rival, metric, outcomes)


def winner(records: Sequence[Record], metric: Metric) -> tuple[Record, bool] | None:
    """The cheapest of the points of one size, and whether it clearly beats all the others."""
    costs = [(cost, record) for record in records if (cost := metric.value(record)) is not None]
    if not costs or len(records) < 2:
        return None
    _, best = min(costs, key=lambda pair: pair[0])
    others = (other for other in records if other is not best)
    return best, all(outcome(best, other, metric) == "better" for other in others)
