"""The order in which live workers take their turns.

Points whose ratio matters form a block, and in each of its rounds they run back to back, in random
order. Every block's rounds are spread over the whole time, so that drift reaches all sizes alike.
"""

import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from dcabench.meters.timing import Effort

_ALIKE = 4  # a point this many times slower than another must not cost that one its rounds


class Entrant(NamedTuple):
    size: Hashable
    budget_s: float
    pass_s: float
    calls: int


class Turn(NamedTuple):
    entrant: int
    part: int
    parts: int  # of one pass


def order_turns(entrants: Sequence[Entrant], effort: Effort, rng: random.Random) -> list[Turn]:
    costs = [effort.warmup_s + max(effort.sample_s, one.pass_s) for one in entrants]
    parts = [max(1, min(one.calls, math.ceil(one.pass_s / effort.turn_s))) for one in entrants]
    rounds: list[tuple[float, list[int]]] = []
    for block in _blocks(entrants, costs):
        count = max(1, round(entrants[block[0]].budget_s / fmean(costs[at] for at in block)))
        rounds += [((number + rng.random()) / count, block) for number in range(count)]
    order: list[Turn] = []
    for _, block in sorted(rounds):
        turns = [Turn(at, part, parts[at]) for at in block for part in range(parts[at])]
        order += sorted(turns, key=lambda turn: (turn.part + rng.random()) / turn.parts)
    return order


def _blocks(entrants: Sequence[Entrant], costs: Sequence[float]) -> Iterator[list[int]]:
    alike = defaultdict(list)
    for at in sorted(range(len(entrants)), key=costs.__getitem__):
        alike[entrants[at].size, entrants[at].budget_s].append(at)
    for rest in alike.values():
        while rest:
            block = [at for at in rest if costs[at] <= _ALIKE * costs[rest[0]]]
            del rest[: len(block)]
            yield block
