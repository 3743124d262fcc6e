"""The claim that a method's memory hardly grows with the candidates, unlike its baselines'."""

import math

from dcabench.analysis.claims.experiments import Design, decide
from dcabench.analysis.claims.sweeps import Sweep
from dcabench.analysis.claims.verdicts import (
    Claim,
    Facts,
    Finding,
    Outcome,
    Verdict,
    all_of,
    owned,
    sentence,
)
from dcabench.analysis.energy import on_gpu
from dcabench.analysis.findings.scaling import RESOLVED_BYTES
from dcabench.analysis.formatting import MIB, listed, mean_size, mebibytes
from dcabench.analysis.metrics import PEAK
from dcabench.analysis.names import title
from dcabench.core.declarations import Claims
from dcabench.core.records import Record

_HARDLY, _STEEPLY = 0.5, 1  # slopes of memory against candidates, on logarithmic axes
_FEWEST_CANDIDATES = 1000  # in one call. A score for each pair of them then takes 4 MB


def verdict(paper: Claims, facts: Facts) -> Verdict:
    name = title(paper, paper.subject)
    design = Design(
        methods=(paper.subject, *paper.baselines),
        real=True,
        gpu="memory",
        usable=lambda sweep: any(len(sweep.against(rival)) > 1 for rival in paper.baselines),
        too_small=_too_small,
    )
    claim = Claim(
        key="C4",
        statement=(
            f"{name}'s memory hardly depends on the candidates; the baselines' rises steeply."
        ),
        rule=(
            f"From the fewest to the most candidates. Supported if {name}'s peak grows more slowly "
            "than their square root, and each baseline's at least in proportion to them or until "
            f"it runs out of memory. Not supported if {name}'s grows faster, or a baseline's as "
            f"slowly. A rise under {RESOLVED_BYTES // MIB} MiB counts as none, and a baseline that "
            "stays under it is inconclusive."
        ),
        needs=f"a sweep of {listed(design.methods)} over --candidates",
        experiment=design.words,
    )
    return decide(claim, design, paper, facts, _look, _figure)


def _figure(sweep: Sweep) -> str:
    return "gpu_" * on_gpu(sweep.records[0]) + "memory_vs_candidates"


def _too_small(sweep: Sweep) -> str:
    if max(sweep.sizes.values()) < 2 * min(sweep.sizes.values()):
        return "To decide, a sweep must at least double the candidates."
    planned = max(sweep.sizes) * (sweep.held or 0) * (not sweep.capped)
    calls = (call.candidates for record in sweep.records for call in record.calls)
    if max([planned, *calls]) < _FEWEST_CANDIDATES:
        return f"To decide, the meter needs a document with {_FEWEST_CANDIDATES} candidates in all."
    return ""


def _look(sweep: Sweep) -> Finding:
    subject = sweep.paper.subject
    outcomes = [_against(sweep, rival) for rival in sweep.paper.baselines]
    rises: dict[str, list[str]] = {}  # in words, by the sizes at their ends
    remarks = []
    for method in (subject, *sweep.paper.baselines):
        name = sweep.name(method)
        if len(metered := _metered(sweep, method)) > 1:
            ends = metered[0], metered[-1]
            first, last = (mebibytes(PEAK.value(record) or 0) for record in ends)
            whose = owned(name, "peak memory", not rises) + " goes" * (not rises)
            words = f"{whose} from {first} to {last} MiB"
            rises.setdefault(_span(sweep, *map(sweep.size, ends)), []).append(words)
        else:
            remarks.append(f"{name}'s memory was not measured at two sizes")
        remarks += [sweep.failure(r) for r in sweep.of(method) if r.status == "oom"][:1]
    clauses = [
        f"{'from' if index else 'From'} {span}, {listed(words)}"
        for index, (span, words) in enumerate(rises.items())
    ]
    return Finding(all_of(outcomes), sentence([*clauses, *remarks]))


def _span(sweep: Sweep, low: int, high: int) -> str:
    """The rule uses the candidates that mentions really have, which may be fewer than the cap."""
    fewest, most = sweep.sizes[low], sweep.sizes[high]
    if (fewest, most) == (low, high):
        return f"{low} to {sweep.amount(high)}"
    return (
        f"a mean of {mean_size(fewest)} to {mean_size(most)} candidates (caps of {low} and {high})"
    )


def _metered(sweep: Sweep, method: str) -> list[Record]:
    return [record for record in sweep.of(method) if PEAK.value(record) is not None]


def _against(sweep: Sweep, rival: str) -> Outcome:
    statuses = {(mine.status, other.status) for mine, other in sweep.against(rival)}
    ours, theirs = _slope(sweep, sweep.paper.subject), _slope(sweep, rival)
    if ("oom", "ok") in statuses or (ours is not None and ours >= _HARDLY):
        return "not supported"
    if ours is None:
        return "inconclusive"
    if ("ok", "oom") in statuses or (theirs is not None and theirs >= _STEEPLY):
        return "supported"
    resolved = any((PEAK.value(r) or 0) >= 2 * RESOLVED_BYTES for r in sweep.of(rival))
    flat = theirs is not None and theirs < _HARDLY and resolved
    return "not supported" if flat else "inconclusive"


def _slope(sweep: Sweep, method: str) -> float | None:
    """None unless the candidates double. A rise that the meter barely resolves counts as none."""
    if not (metered := _metered(sweep, method)):
        return None
    ends = metered[0], metered[-1]
    fewest, most = (sweep.sizes[sweep.size(record)] for record in ends)
    if not fewest or most < 2 * fewest:
        return None
    (first, last), step = (PEAK.value(record) or 0 for record in ends), PEAK.resolution(ends[0])
    if last - first < max(RESOLVED_BYTES, 2 * step):
        return 0
    return math.log(last / max(first, step, 1), most / fewest)
