"""Which points' times are set against each other.

The terminal and the report take their ratios from here, and `--margin` narrows `rivals`, which
lists them all. Only ranked, timed points that differ in nothing but their series can be rivals.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dcabench.core.declarations import NOT_COLLECTIVE, ONE_PASS
from dcabench.core.interfaces import REFERENCE
from dcabench.core.records import Point, Record
from dcabench.core.statistics import seconds_per_doc


class Yardsticks(NamedTuple):
    """What a table's row is compared with. None where there is no such other point."""

    reference: Record | None = None  # its own method's reference backend
    first: Record | None = None  # the first method on the same backend
    fastest_first: Record | None = None  # the first method on its fastest backend


def rivals(records: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Every pair of points whose time ratio is printed, once each. `records` are in plan order."""
    by_point = {record.point: record for record in records}
    pairs = [
        (by_point[point], other)
        for point, others in yardsticks(records).items()
        for other in others
        if other
    ]
    # Crossovers follow the one-pass method or, without one, the first.
    ranked = (r for r in records if not r.unranked and r.traits.role != NOT_COLLECTIVE)
    leader = min(ranked, key=lambda record: record.traits.role != ONE_PASS, default=None)
    for peers in same_size(records):
        fastest = podium(peers)
        pairs += [(other, fastest[0]) for other in fastest[1:]]
        pairs += _races(peers, leader.point.method) if leader else []
    return list({frozenset((a.point, b.point)): (a, b) for a, b in pairs}.values())


def same_size(records: Iterable[Record]) -> list[list[Record]]:
    """Group the ranked, timed points by size and setup. In each group the fastest comes first."""
    groups: dict[Point, list[tuple[float, Record]]] = defaultdict(list)
    for record in records:
        if not record.unranked and (time := seconds_per_doc(record)):
            size = replace(record.point, method="", variant="", backend="")
            groups[size].append((time.value, record))
    return [
        [record for _, record in sorted(group, key=lambda timed: timed[0])]
        for group in groups.values()
    ]


def first_method(records: Sequence[Record]) -> Point:
    """A point of the first method in the plan, passing over any that is unranked throughout."""
    return next((record for record in records if not record.unranked), records[0]).point


def yardsticks(records: Sequence[Record]) -> dict[Point, Yardsticks]:
    """What each ranked, timed point of a run is compared with."""
    found = {}
    for peers in same_size(records):
        first = _model(first_method(records))
        by_series = {(_model(peer.point), peer.point.backend): peer for peer in peers}
        fastest = next((peer for peer in peers if _model(peer.point) == first), None)
        for record in peers:
            model, backend = _model(record.point), record.point.backend
            others = by_series.get((model, REFERENCE)), by_series.get((first, backend)), fastest
            found[record.point] = Yardsticks(*(None if o is record else o for o in others))
    return found


def podium(peers: Sequence[Record]) -> list[Record]:
    """Each model of one `same_size` group on its fastest backend, in order. Oracles stay out."""
    best: dict[tuple[str, str], Record] = {}
    for record in peers:
        if not record.diagnostic:
            best.setdefault(_model(record.point), record)
    return list(best.values())


def _races(peers: Sequence[Record], leader: str) -> Iterator[tuple[Record, Record]]:
    """The pairs behind the claims, the crossovers and the maps of winners, backend by backend."""
    contenders = [record for record in peers if record.traits.role != NOT_COLLECTIVE]
    for backend in dict.fromkeys(record.point.backend for record in contenders):
        own = [record for record in contenders if record.point.backend == backend]
        race = [r for r in contenders if r.point.backend == backend or r.traits.single_backend]
        yield from ((field[1], field[0]) for field in (own, race) if len(field) > 1)
        for ours in (record for record in race if record.point.method == leader):
            yield from ((other, ours) for other in race if other.point.method != leader)


def _model(point: Point) -> tuple[str, str]:
    return point.method, point.variant
