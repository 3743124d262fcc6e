"""The built-in workload: made-up narrative with a changing cast.

Its proportions are near LitBank's: half the mentions are pronouns, a quarter start an entity, and
there is one for every seven words.
"""

import random
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from dcabench.core.errors import unknown
from dcabench.core.interfaces import Selection
from dcabench.core.records import Audit
from dcabench.coref.data.documents import Corpus, Span, Text, encode, in_order

_RECIPE = "recipe-1"  # change it with any change to what this file generates
_SPLITS = {"train": 40, "dev": 10, "test": 10}  # documents, unless the user says otherwise
_SHORTEST, _LONGEST, _MEAN = 130, 450, 290  # mentions
_SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprtv", "aeiou")]
_WORDS = ["".join(parts) + "n" for parts in product(_SYLLABLES, repeat=2)]


class _Kind(NamedTuple):
    pronoun: str
    possessive: str
    title: str
    nouns: str
    ending: str = ""  # of its made-up nouns


_KINDS = (
    _Kind("he", "his", "Mr.", "man boy father brother king"),
    _Kind("she", "her", "Mrs.", "woman girl mother sister queen"),
    _Kind("they", "their", "the", "men women children people", ending="s"),
    _Kind("it", "its", "the", "house room town river garden"),
)


class _Entity(NamedTuple):
    number: int
    kind: _Kind
    name: str
    noun: str


@dataclass(frozen=True, slots=True)
class Synthetic:
    name: str = "synthetic"
    content_hash: str = _RECIPE

    def validate(self, selection: Selection) -> None:
        if selection.split.lower() not in _SPLITS:
            raise unknown("split", selection.split, _SPLITS)

    def texts(self, selection: Selection) -> list[Text]:
        self.validate(selection)
        split, length = selection.split.lower(), selection.mentions
        # About as many mentions in all as without --mentions.
        usual = min(_SPLITS[split], max(2, _SPLITS[split] * _MEAN // (length or _MEAN)))
        texts = []
        for number in range(1, 1 + (selection.documents or usual)):
            rng = random.Random(f"{selection.seed} {split} {number}")
            own = rng.randint(_SHORTEST, _LONGEST)
            texts.append(_Story(rng, length or own).tell(f"{split}-{number}"))
        return texts

    def audit(self, selection: Selection) -> Audit:
        return Audit(warnings=["Accuracy on synthetic documents says nothing about real text."])

    def load(self, selection: Selection) -> Corpus:
        return encode(self.texts(selection), selection.candidates)


class _Story:
    def __init__(self, rng: random.Random, mentions: int) -> None:
        self.rng, self.mentions = rng, mentions
        self.words: list[str] = []
        self.spans: list[Span] = []
        self.cast: list[_Entity] = []  # the entity of each mention so far

    def tell(self, name: str) -> Text:
        sentences: list[int] = []
        while len(self.spans) < self.mentions:
            self._sentence()
            sentences += [sentences[-1] + 1 if sentences else 0] * (
                len(self.words) - len(sentences)
            )
        spans = in_order(self.spans)[: self.mentions]
        return Text(name=name, words=self.words, sentences=sentences, spans=spans)

    def _sentence(self) -> None:
        rng = self.rng
        speaker = self._recent() if self.cast and rng.random() < 0.2 else None
        self.words += ["“"] if speaker else []
        for _ in range(rng.randint(1, 5)):
            if speaker and rng.random() < 0.5:
                self._say(speaker, ["I"])
            elif not self.cast or rng.random() < 0.3:
                self._describe(self._invent())
            elif (entity := self._recent()) in self.cast[-6:] and rng.random() < 0.75:
                self._say(entity, [entity.kind.pronoun])
            else:
                self._describe(entity)
            self.words += [self._word() for _ in range(rng.randint(1, 10))]
        if speaker:
            self.words += ["”", "said"]
            self._say(speaker, [speaker.kind.pronoun])
        self.words.append(".")

    def _word(self) -> str:
        """Draw a word by Zipf's law."""
        return _WORDS[int(len(_WORDS) ** self.rng.random()) - 1]

    def _recent(self) -> _Entity:
        return self.cast[-min(len(self.cast), int(self.rng.paretovariate(0.8) * 2) - 1)]

    def _invent(self) -> _Entity:
        rng, kind = self.rng, self.rng.choice(_KINDS)
        noun = rng.choice(kind.nouns.split()) if rng.random() < 0.4 else self._word() + kind.ending
        name = rng.choice(_WORDS).capitalize() if rng.random() < 0.25 else ""
        return _Entity(len(self.cast), kind, name, noun)

    def _describe(self, entity: _Entity) -> None:
        start, draw = len(self.words), self.rng.random()
        if entity.name and draw < 0.8:
            self._say(entity, [entity.kind.title] * (draw < 0.5) + [entity.name])
        elif self.cast and draw > 0.8 and (owner := self._recent()) != entity:
            self._say(owner, [owner.kind.possessive])
            self._say(entity, [entity.noun], start)
        else:
            article = "a" if entity.number == len(self.cast) and draw < 0.6 else "the"
            tail = ["of", self._word(), self._word()] * (self.rng.random() < 0.2)
            self._say(entity, [article, *[self._word()] * (draw < 0.3), entity.noun, *tail])

    def _say(self, entity: _Entity, words: list[str], start: int | None = None) -> None:
        start = len(self.words) if start is None else start
        self.words += words
        self.spans.append(Span(start, len(self.words), entity.number))
        self.cast.append(entity)
