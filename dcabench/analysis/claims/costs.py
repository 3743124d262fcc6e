"""The claims that set a method's memory, time, energy and training against its baselines'."""

import math
from collections.abc import Iterator
from functools import partial

from dcabench.analysis.claims.subjects import against, evidence
from dcabench.analysis.claims.verdicts import Claim, Evidence, Facts, Finding, Outcome, above
from dcabench.analysis.energy import total_joules
from dcabench.analysis.findings.crossovers import SPEED, speed_up
from dcabench.analysis.findings.scaling import real_size
from dcabench.analysis.formatting import (
    FAILURES,
    MIB,
    SeriesKey,
    counted,
    mean_size,
    mebibytes,
    rounded,
    size_label,
    with_interval,
)
from dcabench.analysis.quantities import RESOLVED_BYTES, operations, peak_bytes, resolution
from dcabench.analysis.setups import Setup
from dcabench.core.declarations import Claims
from dcabench.core.records import Record

_MUCH_FASTER = 2
_HARDLY, _STEEPLY = 0.5, 1  # slopes of memory against candidates, on logarithmic axes
_SAVES, _FALLS_SHORT = 75, 65  # percent. One window has no interval, so between them is doubt


def _memory(setup: Setup, ours: SeriesKey, theirs: SeriesKey) -> Finding | None:
    for curve in reversed(setup.curves("candidates", ours)):
        pairs = setup.matched(curve.records, theirs)
        both = [pair for pair in pairs if None not in map(peak_bytes, pair)]
        if len(both) < 2:
            continue
        first, last = (real_size(pair[0], "candidates") for pair in (both[0], both[-1]))
        mine, other = ([peak_bytes(both[end][side]) or 0 for end in (0, -1)] for side in (0, 1))
        text = (
            f"From {mean_size(first)} to {mean_size(last)} candidates, at {curve.held}, "
            f"{ours.method} goes from "
            f"{mebibytes(mine[0])} to {mebibytes(mine[1])} MiB, and {theirs.model} from "
            f"{mebibytes(other[0])} to {mebibytes(other[1])} MiB."
        )
        step = resolution(both[0][0])
        if last < 2 * first or not first:
            return "inconclusive", f"{text} The range is too narrow."
        if _slope(mine, last / first, step) >= _HARDLY:
            return "not supported", text
        if any(a.status == "oom" and b.status == "ok" for a, b in pairs):
            return "not supported", f"{text} Only {ours.method} ran out of memory at some size."
        if any(a.status == "ok" and b.status == "oom" for a, b in pairs):
            return "supported", f"{text} Only {theirs.model} ran out of memory at some size."
        slope = _slope(other, last / first, step)
        if slope >= _STEEPLY:
            return "supported", text
        flat = slope < _HARDLY and other[1] >= RESOLVED_BYTES
        return "not supported" if flat else "inconclusive", text
    return None


def _slope(peaks: list[int], span: float, step: int) -> float:
    """A rise that the meter barely resolves counts as none."""
    if peaks[1] - peaks[0] < max(RESOLVED_BYTES, 2 * step):
        return 0
    return math.log(peaks[1] / max(peaks[0], step), span)


def _speed(setup: Setup, factor: float, ours: SeriesKey, theirs: SeriesKey) -> Finding | None:
    pairs = setup.matched(setup.of(ours), theirs)
    gains = [(mine, gain) for mine, other in pairs if (gain := speed_up(mine, other))]
    known = [(mine, other) for mine, other in pairs if SPEED.compare(mine, other) is not None]
    if not known:
        return None
    mine, other = known[-1]
    if mine.status != "ok":
        text = f"{theirs.model} finished where {ours.method} failed: {_failure(mine)}."
        return "not supported", text
    failure = f" Only {theirs.model} failed at {_failure(other)}." if other.status != "ok" else ""
    if not gains:
        return "inconclusive", f"No size gives a ratio.{failure}"
    record, gain = gains[-1]
    outcome = above(gain, factor)
    size = size_label(record.point)
    text = f"{theirs.model} takes {with_interval(gain)} times as long as {ours.method} at {size}."
    if len(gains) > 1:
        holds = sum(above(gain, factor) == "supported" for _, gain in gains)
        text += f" The rule is met at {holds} of {counted(len(gains), 'size')}."
    if failure and outcome == "not supported":
        outcome = "inconclusive"  # the ratio at the larger size is unknown
    return outcome, text + failure


def _failure(record: Record) -> str:
    return f"{size_label(record.point)} ({FAILURES[record.status]})"


def _operations(setup: Setup, ours: SeriesKey, theirs: SeriesKey) -> Finding | None:
    for mine, other in reversed(setup.matched(setup.of(ours), theirs)):
        if (below := operations(mine)) and (count := operations(other)):
            times, size = count / below, size_label(mine.point)
            text = (
                f"{theirs.model} needs {rounded(times)} times the operations of {ours.method} "
                f"at {size}."
            )
            return "supported" if times > _MUCH_FASTER else "not supported", text
    return None


def _energy(setup: Setup, ours: SeriesKey, theirs: SeriesKey) -> Finding | None:
    savings = []
    for pair in setup.matched(setup.of(ours), theirs):
        mine, other = map(total_joules, pair)
        if mine.gross_per_doc and other.gross_per_doc and mine.source == other.source:
            savings.append((100 * (1 - mine.gross_per_doc / other.gross_per_doc), pair))
    if not savings:
        return None
    saving, pair = max(savings, key=lambda item: item[0])
    text = (
        f"At best {ours.method} uses {abs(saving):.0f}% {'less' if saving >= 0 else 'more'} "
        f"energy than {theirs.model}, at {size_label(pair[0].point)} "
        f"({total_joules(pair[0]).source})."
    )
    if any(record.energy and record.energy.gpu_sharing == "shared" for record in pair):
        return "inconclusive", f"{text} Other processes were on the card."
    short: Outcome = "not supported" if saving < _FALLS_SHORT else "inconclusive"
    return "supported" if saving >= _SAVES else short, text


def _inference(facts: Facts) -> list[Setup]:
    return [setup for setup in facts.setups if not setup.training]


def _examine_memory(paper: Claims, facts: Facts) -> Iterator[Evidence]:
    for setup in _inference(facts):
        peaks = against(setup, paper.subject, paper.baselines, partial(_memory, setup))
        yield from evidence(setup, paper.baselines, peaks)


def _examine_speed(paper: Claims, facts: Facts) -> Iterator[Evidence]:
    for setup in _inference(facts):
        counts = against(setup, paper.subject, paper.baselines, partial(_operations, setup))
        yield from evidence(setup, paper.baselines, counts, counted=True)
        times = against(setup, paper.subject, paper.baselines, partial(_speed, setup, _MUCH_FASTER))
        yield from evidence(setup, paper.baselines, times)


def _examine_energy(paper: Claims, facts: Facts) -> Iterator[Evidence]:
    for setup in _inference(facts):
        savings = against(setup, paper.subject, [paper.energy_baseline], partial(_energy, setup))
        yield from evidence(setup, [paper.energy_baseline], savings)


def _examine_training(paper: Claims, facts: Facts) -> Iterator[Evidence]:
    for setup in facts.setups:
        if setup.training:
            times = against(setup, paper.subject, paper.baselines, partial(_speed, setup, 1))
            yield from evidence(setup, paper.baselines, times)


def claims(paper: Claims) -> tuple[Claim, ...]:
    name, rival = paper.title(paper.subject), paper.title(paper.energy_baseline)
    return (
        Claim(
            key="C4",
            statement=(
                f"{name}'s memory hardly depends on the candidates; the baselines' rises steeply."
            ),
            rule=(
                "From the fewest to the most candidates, at least twice as many. Supported if "
                f"{name}'s peak grows more slowly than their square root, and each baseline's at "
                "least in proportion to them or until it runs out of memory. Not supported if "
                f"{name}'s grows faster, or a baseline's as slowly. A rise under "
                f"{RESOLVED_BYTES // MIB} MiB counts as none, and a baseline that stays under it "
                "is inconclusive."
            ),
            needs=f"a sweep of {paper.subject} and the baselines over --candidates",
            examine=partial(_examine_memory, paper),
        ),
        Claim(
            key="C5",
            statement=f"{name} is much faster than both baselines.",
            rule=(
                "At the largest size that both finished. Supported if each baseline's time over "
                f"{name}'s has its interval above {_MUCH_FASTER}. Not supported if one lies below "
                f"{_MUCH_FASTER}, or if only {name} failed at the largest size."
            ),
            needs=f"a run of {paper.subject} and the baselines",
            examine=partial(_examine_speed, paper),
        ),
        Claim(
            key="C6",
            statement=f"{name} uses up to 80% less energy than {rival}.",
            rule=(
                f"At the size where {name} saves most, by the same sensors. Supported if it saves "
                f"{_SAVES}% or more, not supported if under {_FALLS_SHORT}%. A shared GPU is "
                "inconclusive. Energy is never estimated from time."
            ),
            needs=(
                f"a run of {paper.subject} and {paper.energy_baseline} on a "
                "machine with an energy sensor"
            ),
            examine=partial(_examine_energy, paper),
        ),
        Claim(
            key="T1",
            statement=f"{name} is cheaper to train than the baselines.",
            rule=(
                "By the time of an update, at the largest size that both finished. Supported if "
                f"each baseline's time over {name}'s has its interval above 1, not supported if "
                "one lies below. How many updates a method needs is not judged."
            ),
            needs=f"a run of {paper.subject} and the baselines with --phase train",
            examine=partial(_examine_training, paper),
        ),
    )
