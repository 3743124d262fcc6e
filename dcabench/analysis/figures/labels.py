"""Names beside the points of a crowded panel, placed so that they cover little."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

_HEIGHT, _MARKER = 8.5, 4.5  # points: of a line, and a marker's radius
_DISTANCES = (8, 14, 22, 32, 44, 58, 74)
_ANGLES = np.radians([0, 180, 30, -30, 150, -150, 60, -60, 120, -120, 90, -90])

Place = tuple[float, float]


class Label(NamedTuple):
    text: str
    place: Place  # in data coordinates
    colour: str


def label_points(
    axes: Axes,
    labels: Sequence[Label],
    markers: Sequence[Place],
    path: np.ndarray,
    points: float,
) -> None:
    """Each name takes the nearest free place, with a line to its point.

    `markers`, and the line through the corners of `path` [n, 2], are to stay in view. `points`
    is the size of the letters. The panel must have its final size.
    """
    axes.autoscale_view()
    size = 72 * axes.bbox.size / axes.figure.dpi
    to_fraction = axes.transScale + axes.transLimits
    dots = to_fraction.transform(np.array(markers)) * size  # [n, 2], in points
    anchors = to_fraction.transform(np.array([label.place for label in labels])) * size
    taken = [Bbox([dot - _MARKER, dot + _MARKER]) for dot in dots]
    names: list[Bbox] = []
    corners = to_fraction.transform(path) * size
    # Points along each line drawn so far.
    lines = [np.linspace(start, end, 100) for start, end in itertools.pairwise(corners)]
    # Those with the closest neighbours have the fewest places to choose from.
    crowding = [np.sum(np.hypot(*(dots - anchor).T) < 30) for anchor in anchors]
    for index in sorted(range(len(labels)), key=lambda index: -crowding[index]):
        label, anchor = labels[index], anchors[index]
        others = dots[np.hypot(*(dots - anchor).T) > 0]
        font = FontProperties(size=points)
        width = text_to_path.get_text_width_height_descent(label.text, font, ismath=False)[0]
        half = np.array([width / 2 + 1.5, _HEIGHT / 2])
        options = []
        for distance, angle in itertools.product(_DISTANCES, _ANGLES):
            way = np.array([math.cos(angle), math.sin(angle)])
            end = anchor + distance * way
            centre = end + half * np.sign(way.round(6)) * (1, abs(way[1]))
            box, line = Bbox([centre - half, centre + half]), np.linspace(anchor, end, 12)
            outside = bool((centre < half).any() or (centre + half > size).any())
            covered = box.count_overlaps(taken) + 3 * box.count_overlaps(names)
            crossed = sum(name.count_contains(line) > 0 for name in names)
            crossed += sum(box.count_contains(other) > 0 for other in lines)
            # A line over another marker would seem to start there.
            passed = np.sum((np.hypot(*(line[2:, None] - others).T) < _MARKER).any(axis=1))
            penalty = 1000 * outside + 100 * covered + 80 * crossed + 30 * passed
            options.append((penalty + distance, box, line))
            if options[-1][0] == distance:
                break
        _, box, line = min(options, key=lambda option: option[0])
        names.append(box)
        lines.append(line)
        ink = tuple(0.7 * level for level in to_rgb(label.colour))  # dark enough to read
        x, y = box.get_points().mean(axis=0) / size
        axes.text(
            x,
            y,
            label.text,
            transform=axes.transAxes,
            size=points,
            ha="center",
            va="center",
            color=ink,
        )
        xs, ys = (line[[0, -1]] / size).T
        axes.plot(xs, ys, transform=axes.transAxes, color=label.colour, lw=0.5, zorder=1.9)
