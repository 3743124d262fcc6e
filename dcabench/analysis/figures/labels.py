"""Names beside the points of a crowded panel, placed so that they cover little."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

_HEIGHT, _MARKER = 8.5, 4.5  # points: of a line, and a marker's radius
_DISTANCES = (8, 13, 19, 26, 34, 44, 58, 74)
_ANGLES = np.radians([0, 180, *(s * a for a in (20, 160, 45, 135, 70, 110, 90) for s in (1, -1))])
_ROUNDS = 4

Place = tuple[float, float]


class Label(NamedTuple):
    text: str
    place: Place  # in data coordinates
    colour: str


class _Options(NamedTuple):
    """The places that one name may take, in points."""

    centres: np.ndarray  # [o, 2]
    half: np.ndarray  # [2], of the name's box
    leaders: np.ndarray  # [o, samples, 2], along the line from its point


def label_points(
    axes: Axes,
    labels: Sequence[Label],
    markers: Sequence[Place],
    paths: Sequence[np.ndarray],
    points: float,
) -> None:
    """Each name takes the nearest free place, with a line to its point.

    `markers`, and the lines through the corners of `paths` (each [n, 2]), are to stay in view.
    `points` is the size of the letters. The panel must have its final size.
    """
    axes.autoscale_view()
    size = 72 * np.array(axes.bbox.size) / axes.figure.dpi
    to_fraction = axes.transScale + axes.transLimits
    dots = to_fraction.transform(np.array(markers)) * size  # [n, 2], in points
    anchors = to_fraction.transform(np.array([label.place for label in labels])) * size
    lines = [
        np.linspace(start, end, 60)
        for path in paths
        for start, end in itertools.pairwise(to_fraction.transform(path) * size)
    ]
    options = [_options(a, label.text, points) for a, label in zip(anchors, labels, strict=True)]
    costs = [_cost(own, dots, lines, size) for own in options]
    # Those with the closest neighbours have the fewest places to choose from.
    crowding = [np.sum(np.hypot(*(dots - anchor).T) < 30) for anchor in anchors]
    order = sorted(range(len(labels)), key=lambda index: -crowding[index])
    chosen = _arrange(options, costs, order)
    for index, label in enumerate(labels):
        own, place = options[index], chosen[index]
        ink = tuple(0.6 * level for level in to_rgb(label.colour))  # dark enough to read
        x, y = own.centres[place] / size
        text = axes.text(x, y, label.text, transform=axes.transAxes, size=points, color=ink)
        text.set(ha="center", va="center")
        xs, ys = (own.leaders[place, [0, -1]] / size).T
        axes.plot(xs, ys, transform=axes.transAxes, color=ink, lw=0.45, zorder=1.9)


def _options(anchor: np.ndarray, text: str, points: float) -> _Options:
    font = FontProperties(size=points)
    width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    half = np.array([width / 2 + 1.5, _HEIGHT / 2])
    distances, angles = np.array(list(itertools.product(_DISTANCES, _ANGLES))).T  # [o]
    ways = np.stack([np.cos(angles), np.sin(angles)], axis=1).round(6)  # [o, 2]
    ends = anchor + distances[:, None] * ways
    centres = ends + half * np.stack([np.sign(ways[:, 0]), ways[:, 1]], axis=1)
    return _Options(centres, half, np.linspace(anchor, ends, 16, axis=1))


def _covers(centres: np.ndarray, half: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether each of the boxes [o] holds each of the places [..., 2]: [o, ...]."""
    offsets = centres.reshape(-1, *[1] * (places.ndim - 1), 2) - places
    return np.asarray((np.abs(offsets) < half).all(axis=-1))


def _cost(
    own: _Options, dots: np.ndarray, lines: Sequence[np.ndarray], size: np.ndarray
) -> np.ndarray:
    """Of each place, whatever the other names do: [o]."""
    centres, half, leaders = own
    anchor = leaders[0, 0]
    outside = ((centres < half) | (centres + half > size)).any(axis=1)
    covered = _covers(centres, half + _MARKER, dots).sum(axis=1)
    crossed = sum(_covers(centres, half, line).any(axis=1) for line in lines)
    # A line over another marker would seem to start there.
    others = dots[np.hypot(*(dots - anchor).T) > 0]
    gaps = np.linalg.norm(leaders[:, 2:, None] - others, axis=-1).min(axis=1)  # [o, n]
    passed = np.maximum(1 - gaps / _MARKER, 0).sum(axis=1)
    length = np.hypot(*(leaders[:, -1] - anchor).T)
    return np.asarray(1000 * outside + 150 * covered + 60 * crossed + 90 * passed + length)


def _clash(own: _Options, other: _Options, place: int) -> np.ndarray:
    """What each place costs, given another name's: [o]."""
    centre, leader = other.centres[[place]], other.leaders[place]
    overlap = _covers(own.centres, own.half + other.half, centre)[:, 0]
    struck = _covers(own.centres, own.half, leader).any(axis=1)
    strikes = _covers(centre, other.half, own.leaders)[0].any(axis=1)
    gaps = np.linalg.norm(own.leaders[:, 5:, None] - leader[5:], axis=-1).min(axis=(1, 2))
    return np.asarray(400 * overlap + 100 * struck + 100 * strikes + 30 * (gaps < 2))


def _arrange(
    options: Sequence[_Options], costs: Sequence[np.ndarray], order: Sequence[int]
) -> dict[int, int]:
    """In turn each name takes its cheapest place. Later rounds let it make way for the others."""
    chosen: dict[int, int] = {}
    for _ in range(_ROUNDS):
        before = dict(chosen)
        for index in order:
            others = ((options[other], place) for other, place in chosen.items() if other != index)
            clashes = sum(_clash(options[index], *other) for other in others)
            chosen[index] = int(np.argmin(costs[index] + clashes))
        if chosen == before:
            break
    return chosen
