"""Which of two methods is faster, or smaller, and from what size on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import geometric_mean

from dcabench.analysis.formatting import SeriesKey, ordered_series
from dcabench.analysis.quantities import peak_bytes, resolution
from dcabench.analysis.setups import AXES, Curve, Setup
from dcabench.core.declarations import NOT_COLLECTIVE, ONE_PASS
from dcabench.core.records import Record
from dcabench.core.statistics import Estimate, process_values, time_ratio

_MEMORY_MARGIN = 0.1  # memory is measured once, so it has no interval


@dataclass(frozen=True, slots=True)
class Measure:
    name: str
    better: str
    cost: Callable[[Record], float | None]
    clear: Callable[[Record, Record], bool]  # whether two finished points differ beyond noise
    defeats: tuple[str, ...]  # the failures that lose to a finished point

    def compare(self, ours: Record, theirs: Record) -> int | None:
        """1 if ours wins, -1 if it loses, 0 if neither clearly does, None if nothing is known."""
        mine, other = self.cost(ours), self.cost(theirs)
        if mine is not None and other is not None:
            return (1 if mine < other else -1) if self.clear(ours, theirs) else 0
        if mine is not None and theirs.status in self.defeats:
            return 1
        return -1 if other is not None and ours.status in self.defeats else None


def speed_up(ours: Record, theirs: Record) -> Estimate | None:
    return time_ratio(theirs, ours)


def _seconds(record: Record) -> float | None:
    values = process_values(record)
    return geometric_mean(values) if values else None


def _times_differ(ours: Record, theirs: Record) -> bool:
    gain = speed_up(ours, theirs)
    return bool(gain and gain.low and gain.high and not gain.low <= 1 <= gain.high)


def _peaks_differ(ours: Record, theirs: Record) -> bool:
    low, high = sorted(peak_bytes(record) or 0 for record in (ours, theirs))
    return high - low > max(2 * resolution(ours), _MEMORY_MARGIN * high)


SPEED = Measure("time", "faster", _seconds, _times_differ, ("oom", "timeout"))
SIZE = Measure("memory", "smaller", peak_bytes, _peaks_differ, ("oom",))


@dataclass(frozen=True, slots=True)
class Crossover:
    curve: Curve
    rival: SeriesKey
    measure: Measure
    outcomes: dict[int, int]  # by rising size, as `Measure.compare` gives them

    @property
    def start(self) -> int | None:
        """The smallest size from which the curve's method wins at every measured size."""
        return min(self._last(1), default=None)

    @property
    def summary(self) -> str:
        found = set(self.outcomes.values())
        better, rival = self.measure.better, self.rival.model
        if found == {0} and self.measure is SPEED and not has_intervals(self.curve.setup):
            return "untested: needs 2 or more processes"
        if found == {0}:
            return "no clear difference"
        if found == {1}:
            return f"{better} at every size"
        if found == {-1}:
            return f"never: {rival} is {better} at every size"
        ours, theirs, level = map(self._where, (1, -1, 0))
        parts = (
            f"{better} {'only ' * (self.start is None)}{ours}" if ours else "never",
            theirs and f"{rival} is {better} {theirs}",
            level and f"no clear difference {level}",
        )
        return "; ".join(filter(None, parts))

    def _where(self, outcome: int) -> str:
        """Every size with this outcome. "From N" stands for N and all the larger ones."""
        last = self._last(outcome)
        if len(last) == 1 and outcome != 1:
            last = []
        single = [
            str(n) for n, found in self.outcomes.items() if found == outcome and n not in last
        ]
        parts = [f"at {', '.join(single)}"] * bool(single) + [f"from {n}" for n in last[-1:]]
        return " and ".join(parts)

    def _last(self, outcome: int) -> list[int]:
        return list(takewhile(lambda size: self.outcomes[size] == outcome, reversed(self.outcomes)))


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
                for measure in (SPEED, SIZE):
                    outcomes = {
                        getattr(mine.point, axis): outcome
                        for mine, other in setup.matched(curve.records, rival)
                        if (outcome := measure.compare(mine, other)) is not None
                    }
                    if len(outcomes) > 1:
                        yield Crossover(curve, rival, measure, outcomes)


def winner(records: Sequence[Record], measure: Measure) -> tuple[Record, bool] | None:
    """The cheapest of the points of one size, and whether it clearly beats all the others."""
    costs = [(cost, record) for record in records if (cost := measure.cost(record)) is not None]
    if not costs or len(records) < 2:
        return None
    _, best = min(costs, key=lambda pair: pair[0])
    return best, all(measure.compare(best, other) == 1 for other in records if other is not best)
