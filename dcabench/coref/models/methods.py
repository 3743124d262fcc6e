"""The three coreference methods: pairwise, centralized and decentralized."""

import pkgutil
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from dcabench.core.interfaces import (
    REFERENCE,
    TUNED,
    Backend,
    Learner,
    Method,
    Model,
    Runtime,
    Tally,
    Weights,
)
from dcabench.core.scoring import why_incomplete
from dcabench.coref.data.documents import Corpus, entities_of
from dcabench.coref.data.lexicon import CLASSES
from dcabench.coref.models.agreement import check_agreement, check_answers, probe_document, shaken
from dcabench.coref.models.features import choose_vocabulary, used_rows
from dcabench.coref.models.layout import COLUMNS, RECIPE, SHARES, rows_for
from dcabench.coref.models.resolver import TABLES, Resolver, sees_gold
from dcabench.coref.models.settings import (
    CentralizedSettings,
    DecentralizedSettings,
    PairwiseSettings,
    Training,
)
from dcabench.coref.scoring import count, metrics

# Small enough that the default gamma drops no link, so that every mention keeps --candidates.
_UNTRAINED_SPREAD = 0.02
# Additions in one pass: 11 rows into a sum for each class and 6 for NEW; 11 rows and 2 such sums.
_MENTION_FLOPS, _LINK_FLOPS = 11 * CLASSES + 6, 13


def _backends(name: str) -> dict[str, Backend]:
    return {
        REFERENCE: Backend(f"dcabench.coref.models.reference:{name}Reference", ("cpu", "cuda")),
        TUNED: Backend(f"dcabench.coref.models.tuned:{name}Tuned"),
    }


class CoreferenceMethod(Method[Corpus]):
    task = "coref"
    training = Training

    def entity_weights(self, settings: Any) -> Weights:
        return {}

    def sees_gold(self, settings: Any) -> bool:
        return sees_gold(settings)

    def inference_flops(self, settings: Any, mentions: int, links: int) -> int:
        return links

    def link_bytes(self, settings: Any, tuned: bool) -> int:
        """The bytes that inference needs for each link."""
        return 0

    def build(self, data: Corpus, settings: PairwiseSettings, seed: int) -> Model:
        """Return a model with random weights, since tied scores would flatter a timing.

        Training starts from zero instead.
        """
        vocabulary = choose_vocabulary(data, settings.vocabulary, settings.least_count)
        weights = {"vocabulary": vocabulary, "trained": np.zeros(1, np.float32)}
        rng, rows = np.random.default_rng(seed), used_rows(vocabulary)
        for name in TABLES:
            weights[name] = np.zeros((rows_for(settings.vocabulary), COLUMNS), np.float32)
            weights[name][:rows] = rng.normal(0, _UNTRAINED_SPREAD, (rows, COLUMNS))
        return Model(settings, weights | self.entity_weights(settings))

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> Resolver:
        kind = self.backends[runtime.backend].resolve(runtime.device)
        resolver: Resolver = kind(model, data.lexicon, runtime)
        return resolver

    def check_backend(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        """Compare with the reference on the CPU, also with weights that leave no term at zero."""
        if (runtime.backend, runtime.device) == (REFERENCE, "cpu"):
            return
        document = probe_document(data.documents)
        judge = Runtime(backend=REFERENCE, threads=runtime.threads)
        for one in (model, shaken(model)) if document.mentions else ():
            found, expected = (self.load(one, data, r).explain(document) for r in (runtime, judge))
            check_agreement(found, expected, document.name)

    def review(self, model: Model, data: Corpus, runtime: Runtime, answers: Sequence[Any]) -> Tally:
        check_answers(answers, data.documents)
        counts = [
            count(dict(enumerate(document.gold.tolist())), dict(enumerate(entities_of(choices))))
            for document, choices in zip(data.documents, answers, strict=True)
        ]
        incomplete = why_incomplete(data.documents, data.dropped_mentions)
        return Tally(np.array(counts, np.float64), metrics, incomplete=incomplete)

    def flops(self, model: Model, data: Corpus) -> float:
        """Count the operations. This prunes each document, as the weights decide what is left."""
        tuned, total = (
            self.backends[TUNED].resolve()(model, data.lexicon, Runtime(backend=TUNED)),
            0,
        )
        for document in data.documents:
            if n := document.mentions:
                graph = tuned.graph(document)
                links = len(graph.scores)
                total += 2 * n * _MENTION_FLOPS + (graph.first_pass + links) * _LINK_FLOPS
                total += self.inference_flops(model.settings, n, links)
        return total

    def memory_estimate(
        self, settings: Any, mentions: int, candidates: int, runtime: Runtime
    ) -> int:
        links = mentions * min(candidates, mentions // 2)
        if runtime.backend == TUNED:
            return 200 * mentions + links * (8 + self.link_bytes(settings, tuned=True))
        first_pass = mentions * min(max(settings.window, candidates), mentions // 2)
        return max(400 * first_pass, links * (100 + self.link_bytes(settings, tuned=False)))

    def learner(self, model: Model, data: Corpus, runtime: Runtime, training: Any) -> Learner:
        reference = self.backends[REFERENCE].resolve()(model, data.lexicon, runtime)
        kind = pkgutil.resolve_name("dcabench.coref.models.learner:CoreferenceLearner")
        learner: Learner = kind(model, reference, training)
        return learner

    def fingerprint(self, data: Corpus) -> list[float]:
        """Only the feature layout's version. A checkpoint carries its own vocabulary."""
        return [RECIPE]


class Pairwise(CoreferenceMethod):
    """The paper's BASIC model: every mention takes its best antecedent, independently."""

    role, title, colour = "not collective", "Pairwise", "#56B4E9"
    settings = PairwiseSettings
    backends: ClassVar = _backends("Pairwise")


class Centralized(CoreferenceMethod):
    """One pass from left to right, which scores each link against the entity built so far."""

    role, title, colour = "one pass", "Centralized", "#0072B2"
    settings = CentralizedSettings
    backends: ClassVar = _backends("Centralized")

    def entity_weights(self, settings: CentralizedSettings) -> Weights:
        return {"shares": np.zeros((settings.properties, settings.k, CLASSES, SHARES), np.float32)}

    def inference_flops(self, settings: CentralizedSettings, mentions: int, links: int) -> int:
        return links * (1 + settings.properties)


class Decentralized(CoreferenceMethod):
    """Belief propagation between antecedent variables and each mention's own properties."""

    role, title, colour = "propagation", "Decentralized", "#E69F00"
    settings = DecentralizedSettings
    backends: ClassVar = _backends("Decentralized")

    def entity_weights(self, settings: DecentralizedSettings) -> Weights:
        return {"theta": np.zeros((settings.properties, settings.k, settings.k), np.float32)}

    def link_bytes(self, settings: DecentralizedSettings, tuned: bool) -> int:
        messages = 4 * settings.properties * (2 * settings.k + 1)
        return 24 + messages if tuned else 6 * messages

    def inference_flops(self, settings: DecentralizedSettings, mentions: int, links: int) -> int:
        m, k, rounds = settings.properties, settings.k, settings.rounds
        # Each factor takes 8k for u, v and r in every round. The messages to the properties, and
        # their products, take 6k and 5 for alpha, and the last round has no use for them.
        factor = rounds * (8 * k + 1) + (rounds - 1) * (6 * k + 5)
        return mentions * m * k * (2 * k + 2 * rounds) + links * (m * factor + 3 * rounds + 3)
