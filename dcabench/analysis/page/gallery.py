"""The page's figures, in groups that make sense side by side."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from urllib.parse import quote

from dcabench.analysis.claims.verdicts import Verdict
from dcabench.analysis.figures import Drawn, Look, Picture, render
from dcabench.analysis.figures.catalogue import Entry, run_figures, study_figures
from dcabench.analysis.formatting import one_line
from dcabench.analysis.page.contents import Contents
from dcabench.analysis.setups import AXES, Setup
from dcabench.core.interfaces import IDS
from dcabench.core.records import Run
from dcabench.core.studies import Study

# What a data URL may hold as it is, within single quotes. Base64 would add a third.
_UNESCAPED = ' !"$()*+,/:;<=>@[]'
_PAPER = Look(paper=True)


@dataclass(frozen=True, slots=True)
class Plate:
    name: str
    anchor: str
    title: str
    address: str  # a data URL of the SVG
    inches: tuple[float, float]
    files: dict[str, bytes]  # to save, by suffix


@dataclass(frozen=True, slots=True)
class Group:
    title: str
    members: Sequence[Setup | Study]
    plates: list[Plate]

    @property
    def sources(self) -> list[Run | Study]:
        found = (one.run if isinstance(one, Setup) else one for one in self.members)
        return list({id(source): source for source in found}.values())


@dataclass(frozen=True, slots=True)
class Gallery:
    leading: list[Group]  # one for each highlight
    groups: list[Group]

    def anchor(self, verdict: Verdict) -> str | None:
        """Of the figure that shows what decided the verdict."""
        groups = (g for g in self.groups if any(member is verdict.source for member in g.members))
        return next((p.anchor for g in groups for p in g.plates if p.name == verdict.figure), None)


def gallery(contents: Contents, drawn: Drawn | None) -> Gallery:
    """Runs of the same sweep share figures, whatever their machines, threads or batch sizes.

    Of many runs it draws what the highlights and verdicts cite, or else one figure of a sweep.
    """
    setups, studies = contents.setups, contents.studies
    if drawn:
        papers = [*run_figures(setups, _PAPER), *study_figures(studies, _PAPER)]
        plates = _plates(drawn.pictures, papers, "figure")
        return Gallery([], [Group("", [*setups, *studies], plates)] * bool(plates))
    leading = [
        _group(one.topic, [one.setup], partial(run_figures, [one.setup]), f"lead-{n}", {one.figure})
        for n, one in enumerate(contents.highlights, start=1)
    ]

    def wanted(members: Sequence[Setup | Study]) -> Collection[str] | None:
        if not contents.many:
            return None
        verdicts = (v for v, _ in contents.verdicts if any(v.source is one for one in members))
        return {verdict.figure for verdict in verdicts if verdict.figure}

    alike: dict[str, list[Setup]] = defaultdict(list)
    for setup in setups:
        swept = "rate" if setup.point.rate else " and ".join(filter(setup.sweeps, AXES))
        start = "" if setup.point.input == IDS else f"from {setup.point.input}"
        words = [setup.labels.task, setup.data, start, "training" * setup.training]
        title = ", ".join(filter(None, [*words, f"by {swept}" if swept else "one size"]))
        alike[one_line(title)].append(setup)
    groups = []
    for number, (title, own) in enumerate(alike.items(), start=1):
        if wanted(own) or not any(one.setup in own for one in contents.highlights):
            prefix = f"figure-{number}" if len(alike) > 1 else "figure"
            if (names := wanted(own)) is not None and all(map(own[0].sweeps, AXES)):
                names = {*names, "time_winners"}
            groups.append(_group(title, own, partial(run_figures, own), prefix, names))
    figures = partial(study_figures, studies)
    groups.append(_group("Ablations", studies, figures, "figure", wanted(studies)))
    return Gallery(leading, [group for group in groups if group.plates])


def _group(
    title: str,
    members: Sequence[Setup | Study],
    figures: Callable[[Look], Iterable[Entry]],
    prefix: str,
    names: Collection[str] | None,
) -> Group:
    """With the figures of these names. None stands for all, and no name for the first."""
    entries = (entry for entry in figures(Look()) if not names or entry.name in names)
    pictures = (picture for entry in entries for picture in render([entry]))
    shown = pictures if names or names is None else islice(pictures, 1)
    return Group(title, members, _plates(shown, figures(_PAPER), prefix))


def _plates(pictures: Iterable[Picture], papers: Iterable[Entry], prefix: str) -> list[Plate]:
    """`papers` holds the same figures in the paper style, which is the one to save."""
    found, entries = [], {entry.name: entry for entry in papers}
    for picture in pictures:
        name, (paper,) = picture.name, render([entries[picture.name]], _PAPER)
        address = f"data:image/svg+xml,{quote(picture.svg, _UNESCAPED)}"
        width, height = picture.figure.get_size_inches()
        files = {"pdf": paper.pdf, "caption.txt": paper.caption, "csv": picture.csv}
        found.append(
            Plate(name, f"{prefix}-{name}", picture.title, address, (width, height), files)
        )
    return found
