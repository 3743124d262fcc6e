"""A made-up corpus, knowledge base and vector file, small enough to prepare in a moment."""

import json
from itertools import count

import numpy as np
import pytest

from dcabench.prepare import prepare_workload

ENTITIES = [
    {"id": "R1", "title": "Arno (river)", "aliases": ["Arnus"], "links": ["T1"]},
    {"id": "S1", "title": "Arno (singer)", "description": "A singer of rock", "links": ["T2"]},
    {"id": "T1", "title": "Florence", "popularity": 9, "type": "GPE"},
    {"id": "T2", "title": "Ostend"},
]
WORDS = "the of arno river singer florence ostend rock flows sang Pisa tower 1996"


class Project:
    def __init__(self, root):
        self.root, self._numbers = root, count()
        self.kb = self.jsonl(ENTITIES)
        rows = np.random.default_rng(0).standard_normal((len(WORDS.split()), 6)).round(3)
        self.rows = dict(zip(WORDS.split(), rows, strict=True))
        self.vectors = self.file(f"{w} {' '.join(map(str, row))}" for w, row in self.rows.items())

    def new_path(self):
        return self.root / f"made-{next(self._numbers)}"

    def file(self, lines):
        (path := self.new_path()).write_bytes("".join(f"{line}\n" for line in lines).encode())
        return path

    def jsonl(self, objects):
        return f"jsonl:{self.file(map(json.dumps, objects))}"

    def corpus(self, *documents):
        """Each is a text, and for each of its mentions the mention's keys or its gold."""
        lines = []
        for number, (text, names) in enumerate(documents):
            mentions = [
                {"start": text.index(name), "end": text.index(name) + len(name)}
                | (given if isinstance(given, dict) else {"gold": given})
                for name, given in names.items()
            ]
            lines.append({"id": number, "text": text, "mentions": mentions})
        return self.jsonl(lines)

    def splits(self):
        river = "The Arno flows by Florence", {"Arno": "R1", "Florence": "T1"}
        singer = "Arno sang of Ostend in 1996", {"Arno": "S1", "Ostend": "T2"}
        later = "Florence on the Arno", {"Florence": "T1", "Arno": "R1"}
        return [f"train={self.corpus(river, singer)}", f"dev={self.corpus(later)}"]

    def prepare(self, corpus=None, **flags):
        """The folder, and the summary."""
        flags = {"kb": self.kb, "vectors": self.vectors, "out": self.new_path()} | flags
        return flags["out"], prepare_workload(
            corpus=corpus or self.splits(), progress=False, **flags
        )

    @staticmethod
    def read(path):
        return [json.loads(line) for line in path.read_bytes().splitlines()]

    @staticmethod
    def contents(folder):
        files = (one for one in folder.rglob("*") if one.is_file())
        return {one.relative_to(folder).as_posix(): one.read_bytes() for one in files}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("prepare"))
