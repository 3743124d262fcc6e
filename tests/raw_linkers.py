"""Plug-ins for the tests of raw text."""

import re
from dataclasses import dataclass

from dcabench import Annotator, TextLinker, load_linker

SEEN = []  # the documents that `First` was sent


class First(TextLinker):
    def link(self, document):
        SEEN.append(document)
        return [one.candidates[0].id if one.candidates else None for one in document.mentions]


class Pairs:
    """A detector that takes every two words in a row."""

    def find(self, text):
        return [found.span(1) for found in re.finditer(r"\b(?=(\w+ \w+))", text)]


class Whole(Annotator):
    def annotate(self, text):
        found = ((a, b, self.kb.candidates(text[a:b], 1)) for a, b in Pairs().find(text))
        return [(start, end, listed[0].id) for start, end, listed in found if listed]


class Fixed(Annotator):
    answer = ()

    def annotate(self, text):
        return self.answer


class FixedSpans:
    answer = ()

    def find(self, text):
        return self.answer


class Retrained:
    """A detector whose model changes, and not its code."""

    implementation = r"[A-Z]\w+"

    def find(self, text):
        SEEN.append(text)
        return [found.span() for found in re.finditer(self.implementation, text)]


class Titles(TextLinker):
    """Is calibrated, and answers with titles. It is wrong about the names that start with B."""

    calibration_documents = 30

    def link(self, document):
        SEEN.append(document)
        return [
            one.candidates[0].title if one.candidates and one.text[0] != "B" else "Movmovton"
            for one in document.mentions
        ]


class Shouting(TextLinker):
    def link(self, document):
        return [one.candidates[0].id.upper() for one in document.mentions]


@dataclass
class Checkpoint:
    first: str = ""


class Cascade(TextLinker):
    settings = Checkpoint

    def setup(self):
        self.first = load_linker(self.settings.first, self)

    def link(self, document):
        SEEN.extend(rows := self.first(document))
        return [row["entity"] for row in rows]
