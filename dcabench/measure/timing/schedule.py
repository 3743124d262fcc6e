"""How long workers are timed, and the order in which they take their turns.

Points whose ratio matters form a block, and in each of its rounds they run back to back, in random
order. Every block's rounds are spread over the whole time, so that drift reaches all sizes alike.
"""

import math
import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Generic, Protocol, TypeVar

_ALIKE = 4  # a point this many times slower than another must not cost that one its rounds
_LEAST_CALLS = 120  # to meet a pause that comes only now and then
_CALLS_A_TURN, _TURN_OVERHEAD_S = 3, 3e-4
LONGEST_WARMUP_S = 0.1  # a call this long loses little to cold caches


@dataclass(frozen=True, slots=True, kw_only=True)
class Effort:
    """How one worker is timed."""

    budget_s: float  # for all its turns; it always takes one sample
    patience_s: float  # the most that a point's first worker takes to make `_LEAST_CALLS`
    long_pass_s: float  # from here on, the first pass is the only sample
    pause_budget_s: float = 5  # after this long, it takes no further round
    slow_call_s: float = 10  # from here on, no call is made more than three times in all
    warmup_s: float = 0.005  # at the start of each turn, to fill the caches again
    sample_s: float = 0.01  # passes are looped until a sample lasts this long
    turn_s: float = 0.02  # a longer pass is spread over several turns
    brief_warmup: bool = False  # a point's later workers need not make a whole first pass
    pinned: bool = False  # all workers stay on the same processors, which hides extra threads
    profiled: bool = True  # a point's first worker also measures energy and stages
    once: bool = False  # no call may be made again, whether to warm up, to meter or to check

    def minor(self) -> "Effort":
        """The effort for a reference whose tuned backend is measured too."""
        return replace(self, budget_s=0.05, patience_s=0, turn_s=1, brief_warmup=True)

    def loops(self, pass_s: float) -> int:
        """The passes in one sample."""
        return max(1, math.ceil(self.sample_s / max(pass_s, 1e-7)))

    def parts(self, costs_s: Sequence[float]) -> int:
        """The turns in one sample."""
        pass_s, calls = sum(costs_s), len(costs_s)
        # Short turns share more of the machine's changes in speed, but each needs a warm-up.
        turn_s = max(self.turn_s, _CALLS_A_TURN * min(pass_s / calls, LONGEST_WARMUP_S))
        return max(1, min(calls, round(pass_s / turn_s))) if self.turn_s else calls

    def round_s(self, costs_s: Sequence[float]) -> float:
        """What one sample takes, with the warm-ups of its turns."""
        call_s = sum(costs_s) / len(costs_s)
        warmup_s = max(self.warmup_s, call_s) if self.warmup_s and call_s < LONGEST_WARMUP_S else 0
        timed_s = self.loops(sum(costs_s)) * sum(costs_s)
        parts = self.parts(costs_s)
        return parts * warmup_s + max(timed_s, parts * _TURN_OVERHEAD_S)

    def patient_rounds(self, costs_s: Sequence[float]) -> int:
        calls = len(costs_s) * self.loops(sum(costs_s))
        return min(math.ceil(_LEAST_CALLS / calls), int(self.patience_s / self.round_s(costs_s)))


NORMAL = Effort(budget_s=0.3, patience_s=4, long_pass_s=5)
QUICK = Effort(budget_s=0.07, patience_s=1.5, long_pass_s=1)
ONCE = Effort(budget_s=0, patience_s=0, long_pass_s=0, slow_call_s=0, sample_s=0, once=True)


def call_by_call(max_time_s: float) -> Effort:
    """The effort for two versions of one method, which suffer alike from cold caches."""
    return Effort(
        budget_s=max_time_s / 64,
        patience_s=max_time_s / 4,
        pause_budget_s=max_time_s / 4,
        long_pass_s=math.inf,
        slow_call_s=math.inf,
        warmup_s=0,
        sample_s=0,
        turn_s=0,
        brief_warmup=True,
        pinned=True,
        profiled=False,
    )


class Timeable(Protocol):
    @property
    def size(self) -> Hashable: ...

    costs_s: list[float]  # of each call of a pass
    effort: Effort
    least_rounds: int


Member = TypeVar("Member", bound=Timeable)


class Block(Generic[Member]):
    def __init__(self, members: list[Member], rng: random.Random) -> None:
        effort = members[0].effort
        self.members, self._rng = members, rng
        self._parts = [effort.parts(one.costs_s) for one in members]
        self._draws: list[float] = []  # of the latest round, if the next is to mirror it
        round_s = fmean(effort.round_s(one.costs_s) for one in members)
        least = max(one.least_rounds for one in members)
        self.rounds = max(1, least, round(effort.budget_s / round_s))
        self.spare_rounds = int(effort.pause_budget_s / round_s)  # for weighing a pause

    def next_round(self) -> list[tuple[Member, int, int]]:
        """The turns of one round: a member, the part of its pass, and its number of parts.

        Every second round mirrors the one before, since going first or last makes a difference.
        """
        turns = [
            (member, part, parts)
            for member, parts in zip(self.members, self._parts, strict=True)
            for part in range(parts)
        ]
        draws = [1 - draw for draw in self._draws] or [self._rng.random() for _ in turns]
        self._draws = [] if self._draws else draws
        times = [(part + draw) / parts for (_, part, parts), draw in zip(turns, draws, strict=True)]
        return [turns[at] for at in sorted(range(len(turns)), key=times.__getitem__)]


def form_blocks(members: Sequence[Member], rng: random.Random) -> Iterator[Block[Member]]:
    alike = defaultdict(list)
    for member in sorted(members, key=lambda one: sum(one.costs_s)):
        alike[member.size, member.effort].append(member)
    for (_, effort), rest in alike.items():
        while rest:
            most_s = _ALIKE * effort.round_s(rest[0].costs_s)
            block = [one for one in rest if effort.round_s(one.costs_s) <= most_s]
            del rest[: len(block)]
            yield Block(block, rng)


def spread_rounds(blocks: Sequence[Block[Member]], rng: random.Random) -> list[Block[Member]]:
    """List each block once for each of its rounds, evenly through the whole."""
    rounds = [
        ((number + rng.random()) / block.rounds, block)
        for block in blocks
        for number in range(block.rounds)
    ]
    return [block for _, block in sorted(rounds, key=lambda timed: timed[0])]
