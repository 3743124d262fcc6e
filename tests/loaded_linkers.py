"""A plug-in for sweeps under load."""

import time
from dataclasses import dataclass

import numpy as np

from dcabench import TextLinker, count

HEALTHY = 8  # answers, which is past the warm-up


@dataclass(frozen=True)
class Habits:
    seconds: float = 0.0
    own_mib: int = 0
    mapped: str = ""  # a file that every worker reads through
    later: str = "same"  # what the last worker does after a while


class Steady(TextLinker):
    settings = Habits

    def setup(self):
        self.own, self.calls = b"x" * (self.settings.own_mib << 20), 0
        if self.settings.mapped:
            self.mapped = np.memmap(self.settings.mapped, mode="r")
            self.mapped[::4096].sum()

    def link(self, document):
        count("tokens", 7)
        if self.settings.seconds:
            time.sleep(self.settings.seconds)
        self.calls += 1
        right = [mention.candidates[0].id for mention in document.mentions]
        match self.settings.later if self.calls > HEALTHY and self.runtime.worker else "same":
            case "gives up":
                return [None] * len(right)
            case "miscounts":
                return right[1:]
            case "hangs":
                time.sleep(600)
        return right
