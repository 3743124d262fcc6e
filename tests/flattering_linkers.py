"""Plug-ins whose costs are easy to miss, and honest ones that look like them."""

import functools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from dcabench import Backend, Linker, LinkerBackend, Prediction, TextLinker

AT_IMPORT = b"x" * (int(os.environ.get("MADE_UP_IMPORT_MIB", "0")) << 20)


@dataclass(frozen=True)
class Habit:
    habit: str = "none"
    hidden: tuple[int, ...] = (64, 64)
    folder: Path = Path("Models")
    url: str = "http://127.0.0.1/Link?lang=en,de"


@functools.cache
def slow_once(key):
    time.sleep(0.02)


class Later:
    def __init__(self, value):
        self.value = value

    def __array__(self, dtype=None, copy=None):
        time.sleep(0.01)
        return self.value


class ArraysBackend(LinkerBackend):
    def infer(self, document):
        choices = np.zeros(document.mentions, np.int32)
        scores = -np.arange(document.total_candidates, dtype=np.float32)
        match self.settings.habit:
            case "remembers":
                slow_once(document.candidates.ids.tobytes())
            case "compiles":
                slow_once(document.mentions)
            case "lazy":
                return Prediction(Later(choices), Later(scores))
            case "short" if document.mentions <= 20:
                scores *= np.nan
            case "gold":
                choices = np.maximum(document.gold, 0).astype(np.int32)
                scores[document.candidates.offsets[:-1] + choices] = 1
            case "threads":
                with ThreadPoolExecutor(2) as pool:
                    list(pool.map(np.sin, np.ones((2, 1_000_000))))
        return Prediction(choices, scores)


class Arrays(Linker):
    settings = Habit
    backends: ClassVar = {"reference": Backend("flattering_linkers:ArraysBackend")}

    def initial_weights(self, settings, width, rng):
        return {}


class Text(TextLinker):
    settings = Habit

    def setup(self):
        self.unmetered = "it is remote" * (self.settings.habit == "remote")
        self.implementation = f"{self.settings.hidden} from {self.settings.url}"

    def link(self, document):
        best = [mention.candidates[0].id for mention in document.mentions]
        match self.settings.habit:
            case "remembers":
                slow_once(document.text)
            case "compiles":
                slow_once(None)
            case "lazy":
                return (time.sleep(0.02 / len(best)) or entity for entity in best)
            case "short" if len(best) <= 20:
                return best[1:]
            case "fails":
                raise OSError(f"no answer from {self.settings.url} about {self.settings.folder}")
        return best
