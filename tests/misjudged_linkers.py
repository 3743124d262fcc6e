"""Plug-ins whose answers, settings or files are easy to misjudge, and a workload for them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from dcabench import Backend, Linker, LinkerBackend, Prediction, TextLinker, TrainableTextLinker


def write_ten(folder):
    """Ten documents of one mention, whose first candidate is right. Returns the `--workload`."""
    titles = {"Lake_Orm": "Lake Orm", "Orm_River": "Orm River", "Q7": "Orm Hill"}
    entities = [{"id": id_, "title": title} for id_, title in titles.items()]
    candidates = [{"id": "Lake_Orm", "prior": 0.6}, {"id": "Orm_River", "prior": 0.4}]
    mentions = [{"start": 0, "end": 3, "gold": "Lake_Orm", "candidates": candidates}]
    documents = [{"id": n, "text": f"Orm froze, day {n}.", "mentions": mentions} for n in range(10)]
    (folder / "splits").mkdir(parents=True)
    files = {f"splits/{split}": documents for split in ("train", "dev", "test")}
    for name, rows in (files | {"entities": entities}).items():
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return f"jsonl:{folder}"


@dataclass(frozen=True)
class Says:
    says: str = "Lake Orm"


class Fixed(TrainableTextLinker):
    """Gives one answer to everything."""

    settings = Says

    def needs_training(self, settings):
        return False

    def initial_weights(self, settings, rng):
        return {"unused": np.zeros(1)}

    def learn(self, document, gold, training, rng):
        return 0.0

    def link(self, document):
        return np.array([self.settings.says] * len(document.mentions))


class WrongInBatches(TextLinker):
    def link(self, document):
        return [mention.candidates[0].id for mention in document.mentions]

    def link_batch(self, documents):
        return [[m.candidates[len(documents) > 1].id for m in d.mentions] for d in documents]


class MalformedBackend(LinkerBackend):
    def infer(self, document):
        choices, scores = np.zeros(document.mentions, np.int32), document.priors
        return {
            "nan": Prediction(choices, scores * np.nan),
            "second": Prediction(choices + 1, scores),
            "beyond": Prediction(choices + 9, scores),
            "negative": Prediction(choices - 2, scores),
            "floats": Prediction(choices + 0.0, scores),
            "short": Prediction(choices, scores[:1]),
            "tuple": (choices, scores),
            "terms": Prediction(choices, scores, {"unpicklable": lambda: None}),
        }[self.settings.says]


class Malformed(Linker):
    settings = Says
    backends: ClassVar = {"reference": Backend("misjudged_linkers:MalformedBackend")}

    def initial_weights(self, settings, width, rng):
        return {}


class Tells(TextLinker):
    def link(self, document):
        raise RuntimeError(f"Incorrect key: {os.environ['SERVICE_API_KEY']}")


@dataclass(frozen=True)
class FileSettings:
    model: str = ""
    sort_key: str = "prior"
    subscriptionKey: str = ""


class FromFile(Fixed):
    """Takes the candidate whose position is in the file `model`."""

    settings = FileSettings

    def setup(self):
        self.position = int(Path(self.settings.model).read_text()) if self.settings.model else 0

    def link(self, document):
        return [mention.candidates[self.position].id for mention in document.mentions]
