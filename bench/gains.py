"""How many times as fast as a release the tuned linkers are. `targets.py` runs this."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from contender import contender
from llvmlite.binding import get_host_cpu_features
from scoreboard import Row, take_turns

from dcabench.analysis.figures.sheet import Sheet
from dcabench.core.interfaces import Selection
from dcabench.linking.features.documents import Document
from dcabench.linking.workloads.synthetic import REPEATS, open_synthetic
from dcabench.meters.machine import processor_name
from dcabench.registry import load_method

METHODS = ("dca", "deep-ed", "ment-norm")
SHARES = (0, 0.2, REPEATS, 0.6, 0.8)
_VNNI = any(get_host_cpu_features().get(name) for name in ("avx512vnni", "avxvnni"))
_LEAST_SAME_CHOICES = 0.995  # rounding may flip a near tie


class Versus:
    """This tree and a release, each in its process."""

    def __init__(self, release: str, processes: ExitStack) -> None:
        self.release = release
        self._both = [processes.enter_context(contender(one)) for one in (release, None)]

    def race(
        self,
        what: str,
        name: str,
        target: float | None,
        rounds: int,
        documents: Sequence[Document] = (),
        workload: str = "synthetic",
    ) -> Row:
        """On `documents`, or else on the workload's test split at 35 candidates."""
        theirs, ours = (one.prepare(name, workload, 35, documents) for one in self._both)
        old, new = take_turns(*(one.seconds for one in self._both), rounds=rounds)
        gain, note = old / new, f"{new * 1e3:.1f} ms a pass against {old * 1e3:.1f}"
        if (same := np.mean(theirs == ours)) < _LEAST_SAME_CHOICES:
            gain, note = np.nan, f"only {same:.1%} of the choices are the same"
        return Row(f"{name}, {what}", gain, f"× {self.release}", at_least=target, note=note)


def _synthetic(mentions: int, candidates: int, share: float = REPEATS) -> Sequence[Document]:
    selection = Selection(candidates=candidates, mentions=mentions, documents=200 // mentions)
    return open_synthetic(share).load(selection).documents


def gains(versus: Versus, aida: str | None) -> Iterator[Row]:
    long = _synthetic(100, 35)
    for name, target in zip(METHODS, (1.8 if _VNNI else 1.3, 2, 1.3), strict=True):
        yield versus.race("100 × 35", name, target, 7, long)
    if aida is None:
        print("left out: AIDA-B, which needs --aida", flush=True)
    else:
        for name, target in zip(METHODS, (1.4 if _VNNI else 1.2, 1.5, 1.2), strict=True):
            yield versus.race("AIDA-B × 35", name, target, 3, workload=f"aida:{aida}")
    for what, rounds, documents in (
        ("20 × 5", 61, _synthetic(20, 5)),
        ("20 × 35, no repeats", 11, _synthetic(20, 35, 0)),
        ("100 × 35, no repeats", 3, _synthetic(100, 35, 0)),
    ):
        for name in METHODS:
            yield versus.race(what, name, 0.95, rounds, documents)


def repeats(versus: Versus, figure: Path | None) -> Iterator[Row]:
    curves: dict[str, list[float]] = {name: [] for name in METHODS}
    for name, curve in curves.items():
        for share in SHARES:
            what = f"100 × 35, repeats={share}"
            yield (row := versus.race(what, name, None, 3, _synthetic(100, 35, share)))
            curve.append(row.value)
    if figure is not None:
        _draw(curves, versus.release, figure)


def _draw(curves: dict[str, list[float]], release: str, file: Path) -> None:
    across = "Mentions that repeat an earlier one's entity and candidates (%)"
    sheet = Sheet(["Gain against repeats"], across, f"Times as fast as release {release}")
    (axes,), legend = sheet.panels, {}
    for (name, curve), marker in zip(curves.items(), "os^", strict=True):
        method = load_method(name)
        legend[method.title] = {"color": method.colour, "marker": marker}
        axes.plot(100 * np.array(SHARES), curve, color=method.colour, marker=marker)
    axes.axhline(1, color="0.4", linewidth=0.8)
    axes.set_ylim(bottom=0)
    caption = (
        "Tuned backends with untrained weights, on synthetic documents of 100 mentions × 35 "
        f"candidates. One thread of {processor_name()}. AIDA-B has {REPEATS:.0%} repeats."
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    sheet.finish(legend, [caption]).savefig(file)
