"""The choices that hold for every figure of one drawing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Look:
    paper: bool = False  # for one column of an article, which has its own captions
    linear: bool = False  # costs on a linear axis that starts at 0


DEFAULT = Look()
