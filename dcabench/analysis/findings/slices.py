"""Where one method gains on another: paired differences in accuracy, slice by slice."""

from collections import Counter
from dataclasses import dataclass

from dcabench.analysis.comparison import accuracy_gap
from dcabench.analysis.findings.headlines import final_race
from dcabench.analysis.formatting import size_label
from dcabench.analysis.setups import Setup
from dcabench.core.declarations import NOT_COLLECTIVE
from dcabench.core.interfaces import RAW
from dcabench.core.records import Record
from dcabench.core.scoring import SLICES_CAUTION, SLICES_RECALL
from dcabench.core.statistics import Estimate


@dataclass(frozen=True, slots=True)
class SliceGaps:
    setup: Setup
    baseline: Record
    gaps: list[tuple[Record, dict[str, Estimate]]]  # in points, by slice

    @property
    def sizes(self) -> dict[str, int]:
        """The mentions of each slice."""
        return {name: scores.mentions for name, scores in self.baseline.slices.items()}

    def name(self, record: Record) -> str:
        return self.setup.model(record)

    @property
    def caption(self) -> str:
        sentences = [
            f"Points ahead of {self.name(self.baseline)} on the same mentions, at "
            f"{size_label(self.baseline.point)}, with 95% intervals from resampling documents."
        ]
        if len(self.sizes) > 1:
            sentences.append(SLICES_CAUTION)
            sentences += [SLICES_RECALL] if self.setup.point.input == RAW else []
        return " ".join(sentences)


def slice_gaps(setup: Setup) -> SliceGaps | None:
    """The other methods against the best that is not collective, or else against the first.

    None unless the final race has two methods that were scored by document. Only those behind the
    commonest detector are compared, since a better detector is no gain of a linker's.
    """
    raced = {record.point for record in final_race(setup)}
    scored = [record for record in setup.records if record.point in raced and record.slices]
    for detector, users in Counter(record.detector for record in scored).most_common(1):
        scored = [record for record in scored if record.detector == detector or users == 1]
    if len(scored) < 2:
        return None
    baseline, *others = scored
    alone = [record for record in scored if record.traits.role == NOT_COLLECTIVE]
    if 0 < len(alone) < len(scored):
        baseline = max(alone, key=lambda record: record.accuracy or 0)
        others = [record for record in scored if record.traits.role != NOT_COLLECTIVE]

    def by_slice(record: Record) -> dict[str, Estimate]:
        gaps = {name: accuracy_gap(record, baseline, name) for name in baseline.slices}
        return {name: gap.scaled(100) for name, gap in gaps.items() if gap}

    return SliceGaps(setup, baseline, [(record, by_slice(record)) for record in others])
