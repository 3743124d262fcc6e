"""Plug-ins that misbehave, each in its tuned backend only."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from dcabench.core.interfaces import Backend
from dcabench.linking.backend import LinkerBackend, Prediction
from dcabench_baselines.independent import Prior


@dataclass(frozen=True)
class Fault:
    fault: str = "none"


class Honest(LinkerBackend):
    def infer(self, document):
        if self.settings.fault == "heavy-judge" and type(self) is Honest:
            np.ones(600 * 2**20, np.uint8)
        return Prediction(np.zeros(document.mentions, np.int32), np.log(document.priors))


class Misbehaving(Honest):
    def __init__(self, model, kb, runtime):
        super().__init__(model, kb, runtime)
        self._kept, self._budget = None, runtime.memory_budget_bytes
        if "MADE_UP_LOG" in os.environ:
            with Path(os.environ["MADE_UP_LOG"]).open("a") as log:
                print(self.settings.fault, os.getpid(), file=log)

    def infer(self, document):
        prediction = super().infer(document)
        match self.settings.fault:
            case "wrong":
                return prediction._replace(scores=prediction.scores * 2)
            case "raises":
                raise KeyError(f"planted in {__file__}")
            case "exits":
                sys.exit(3)
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "segfaults":
                ctypes.string_at(0)
            case "hangs":
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                subprocess.run(["sleep", "600"], check=False)
            case "greedy":
                np.ones(2**60, np.uint8)
            case "swells":
                np.ones(600 * 2**20, np.uint8)
            case "spends":
                np.ones(self._budget, np.uint8)
            case "hoards" if self._kept is None:
                print("chatter")
                self._kept = np.ones(30 * 2**20, np.uint8)
            # In the memory worker, which starts once the smaller point has its memory.
            case "pauses" if (
                document.candidates.lengths[0] == 3 and "memory_profiler" in sys.modules
            ):
                _pause(Path(os.environ["MADE_UP_PAUSE"]))
        return prediction


def _pause(flag):
    """While `flag` exists, wait, and say beside it which process is waiting."""
    if flag.exists():
        flag.with_suffix(".pid").write_text(f"{os.getpid()}\n")
    while flag.exists():
        time.sleep(0.05)


class Faulty(Prior):
    settings = Fault
    backends: ClassVar = {
        "reference": Backend("made_up_linkers:Honest"),
        "tuned": Backend("made_up_linkers:Misbehaving"),
    }


def install(folder, name="faulty", target="made_up_linkers:Faulty"):
    """Register a method as an installed package would. Returns the PYTHONPATH that shows it."""
    info = folder / f"{name}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[dcabench.methods]\n{name} = {target}\n")
    return os.pathsep.join([str(folder), str(Path(__file__).parent)])
