"""A linker that reads text and learns: a perceptron over pairs of a nearby word and an entity.

dcabench train --method examples.trainable:Perceptron --out checkpoints/perceptron
"""

import zlib
from dataclasses import dataclass

import numpy as np

from dcabench import Schedule, TrainableTextLinker

BUCKETS, REACH = 2**18, 60  # the reach is in characters


@dataclass(frozen=True, kw_only=True)
class PerceptronTraining(Schedule):
    rate: float = 0.2


def features(document, mention, candidate):
    words = document.text[max(0, mention.start - REACH) : mention.end + REACH].lower().split()
    return [zlib.crc32(f"{word} {candidate.id}".encode()) % BUCKETS for word in words]


class Perceptron(TrainableTextLinker):
    training = PerceptronTraining

    def initial_weights(self, settings, rng):
        return {"pairs": np.zeros(BUCKETS, np.float32)}

    def best(self, document, mention):
        def score(one):
            return np.log(one.prior) + self.weights["pairs"][features(document, mention, one)].sum()

        return max(mention.candidates, key=score, default=None)

    def link(self, document):
        chosen = [self.best(document, mention) for mention in document.mentions]
        return [one and one.id for one in chosen]

    def learn(self, document, gold, training, rng):
        mistakes = 0
        for mention, ids in zip(document.mentions, gold, strict=True):
            right = next((one for one in mention.candidates if one.id in (ids or ())), None)
            if right and (chosen := self.best(document, mention)).id not in ids:
                self.weights["pairs"][features(document, mention, right)] += training.rate
                self.weights["pairs"][features(document, mention, chosen)] -= training.rate
                mistakes += 1
        return mistakes
