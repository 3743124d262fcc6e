"""Plug-ins that are slow, or cannot be alive twice. Each call adds a line to the file `log`."""

import fcntl
import os
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from dcabench import Backend, Linker, LinkerBackend, Prediction, TextLinker
from dcabench.core.stages import lap


@dataclass(frozen=True)
class Demand:
    needs: str = "nothing"
    seconds: float = 0.0


def _was_interrupted(log):
    *earlier, own = (line.split()[0] for line in Path(log).read_text().splitlines())
    return own in earlier and earlier[-1] != own


def _work(settings, document):
    with Path(os.environ["MADE_UP_LOG"]).open("a") as log:
        print(os.getpid(), document, file=log)
    time.sleep(settings.seconds)
    if settings.needs == "refreshing" and _was_interrupted(log.name):
        time.sleep(0.05)  # as for a token that expired while another worker had its turn
    lap("waiting")


class ArraysBackend(LinkerBackend):
    def infer(self, document):
        _work(self.settings, document.name)
        np.ones(2**23, np.uint8)
        return Prediction(np.zeros(document.mentions, np.int32), np.log(document.priors))


class Arrays(Linker):
    settings = Demand
    backends: ClassVar = {"reference": Backend("demanding_linkers:ArraysBackend")}

    def initial_weights(self, settings, width, rng):
        return {}


class Text(TextLinker):
    settings = Demand

    def setup(self):
        if self.settings.needs == "port":
            self.held = socket.create_server(("127.0.0.1", int(os.environ["MADE_UP_PORT"])))
        if self.settings.needs == "lock":
            self.held = Path(os.environ["MADE_UP_LOG"]).open("a")  # noqa: SIM115
            fcntl.flock(self.held, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def link(self, document):
        _work(self.settings, document.id)
        np.ones(2**23, np.uint8)
        return [mention.candidates[0].id for mention in document.mentions]


class OtherText(Text):
    pass
