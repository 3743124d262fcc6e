"""The page's figures, in groups that make sense side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from dcabench.analysis.claims.verdicts import Verdict
from dcabench.analysis.figures import Drawn, Picture, render
from dcabench.analysis.figures.catalogue import run_figures, study_figures
from dcabench.analysis.formatting import one_line
from dcabench.analysis.setups import AXES, Setup
from dcabench.core.interfaces import IDS
from dcabench.core.records import Run
from dcabench.core.studies import Study

# What a data URL may hold as it is, within single quotes. Base64 would add a third.
_UNESCAPED = ' !"$()*+,/:;<=>@[]'


@dataclass(frozen=True, slots=True)
class Plate:
    name: str
    anchor: str
    title: str
    address: str  # a data URL of the SVG
    inches: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Group:
    title: str
    members: Sequence[Setup | Study]
    plates: list[Plate]

    @property
    def sources(self) -> list[Run | Study]:
        found = (one.run if isinstance(one, Setup) else one for one in self.members)
        return list({id(source): source for source in found}.values())


class Gallery(list[Group]):
    def anchor(self, verdict: Verdict) -> str | None:
        """Of the figure that shows what decided the verdict."""
        groups = (g for g in self if any(member is verdict.source for member in g.members))
        return next((p.anchor for g in groups for p in g.plates if p.name == verdict.figure), None)


def gallery(setups: Sequence[Setup], studies: Sequence[Study], drawn: Drawn | None) -> Gallery:
    """Runs of the same sweep share figures, whatever their machines, threads or batch sizes."""
    if drawn:
        groups = [Group("", [*setups, *studies], _plates(drawn.pictures, "figure"))]
        return Gallery(group for group in groups if group.plates)
    alike: dict[str, list[Setup]] = defaultdict(list)
    for setup in setups:
        swept = "rate" if setup.point.rate else " and ".join(filter(setup.sweeps, AXES))
        start = "" if setup.point.input == IDS else f"from {setup.point.input}"
        words = [setup.labels.task, setup.point.workload, start, "training" * setup.training]
        title = ", ".join(filter(None, [*words, f"by {swept}" if swept else "one size"]))
        alike[one_line(title)].append(setup)
    groups = []
    for number, (title, own) in enumerate(alike.items(), start=1):
        prefix = f"figure-{number}" if len(alike) > 1 else "figure"
        groups.append(Group(title, own, _plates(render(run_figures(own)), prefix)))
    groups.append(Group("Ablations", studies, _plates(render(study_figures(studies)), "figure")))
    return Gallery(group for group in groups if group.plates)


def _plates(pictures: Iterable[Picture], prefix: str) -> list[Plate]:
    found: list[Plate] = []
    for picture in pictures:
        repeats = sum(plate.name == picture.name for plate in found)  # one for each task
        anchor = f"{prefix}-{picture.name}" + f"-{repeats + 1}" * bool(repeats)
        address = f"data:image/svg+xml,{quote(picture.svg, _UNESCAPED)}"
        width, height = picture.figure.get_size_inches()
        found.append(Plate(picture.name, anchor, picture.title, address, (width, height)))
    return found
