"""The page's figures, in groups that make sense side by side."""

import io
from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from dcabench.analysis.figures import Picture, render
from dcabench.analysis.figures.catalogue import run_figures, study_figures
from dcabench.analysis.figures.sheet import DPI
from dcabench.analysis.formatting import one_line
from dcabench.analysis.setups import AXES, Setup
from dcabench.core.studies import Study

_COLOURS = 128  # a palette makes a figure about a quarter of the size


@dataclass(frozen=True, slots=True)
class Plate:
    title: str
    address: str  # a data URL
    inches: float  # its width


def gallery(setups: Sequence[Setup], studies: Sequence[Study]) -> list[tuple[str, list[Plate]]]:
    """Runs of the same sweep share figures, whatever their machines, threads or batch sizes."""
    groups: dict[str, list[Setup]] = defaultdict(list)
    for setup in setups:
        swept = " and ".join(filter(setup.sweeps, AXES))
        words = [setup.labels.task, setup.point.workload, "training" * setup.training]
        groups[", ".join(filter(None, [*words, f"by {swept}" if swept else "one size"]))].append(
            setup
        )
    found = [(one_line(title), plates(render(run_figures(own)))) for title, own in groups.items()]
    found.append(("Ablations", plates(render(study_figures(studies)))))
    return [(title, pictures) for title, pictures in found if pictures]


def plates(pictures: Sequence[Picture]) -> list[Plate]:
    found = []
    for picture in pictures:
        image, small = Image.open(io.BytesIO(picture.png)).convert("RGB"), io.BytesIO()
        image = image.quantize(_COLOURS, Image.Quantize.FASTOCTREE)
        # Averaging leaves the background a shade off the page's white.
        image.putpalette([255 if level > 250 else level for level in image.getpalette() or []])
        image.save(small, "png")
        address = f"data:image/png;base64,{b64encode(small.getvalue()).decode()}"
        found.append(Plate(picture.title, address, image.width / DPI))
    return found
