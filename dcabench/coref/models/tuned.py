"""The compiled coreference backends. Each sums weights that fire together once, on loading."""

import math
import threading
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dcabench.core.interfaces import Model, Runtime
from dcabench.core.stages import lap
from dcabench.coref.data.documents import Document, Floats, Ids, Indices
from dcabench.coref.data.lexicon import CLASSES, PRONOUN_TRAITS, TRAITS, Bytes, Lexicon
from dcabench.coref.models import inference_kernels as inference
from dcabench.coref.models import layout
from dcabench.coref.models.feature_kernels import FACTS, HALF, describe, score_links
from dcabench.coref.models.features import evidence, likeliest
from dcabench.coref.models.resolver import TABLES, Explanation, Resolver, rounded_weights
from dcabench.kernels.thread_pool import ThreadPool


class Workspace(threading.local):
    """Scratch arrays that outlive a call, so that a long document's pages fault in only once.

    Each thread has its own. No call reads what an earlier one wrote.
    """

    def __init__(self) -> None:
        self.buffers: dict[str, NDArray[Any]] = {}

    def __call__(self, name: str, dtype: type, *shape: int) -> NDArray[Any]:
        """Like `np.empty`, valid until `name` is asked for again."""
        size, buffer = math.prod(shape), self.buffers.get(name)
        if buffer is None or len(buffer) < size:
            buffer = self.buffers[name] = np.empty(size, dtype)
        return buffer[:size].reshape(shape)


class Graph(NamedTuple):
    """The L links that survive pruning. The first four fields start every kernel's arguments."""

    offsets: Indices  # [n + 1]
    antecedents: NDArray[np.uint32]  # [L]
    scores: Floats  # [L]
    new: Floats  # [n]
    classes: Bytes  # [n]
    traits: Bytes  # [n, 3]
    first_pass: int  # how many links the pruner scored


class Tuned(Resolver):
    def __init__(self, model: Model, lexicon: Lexicon, runtime: Runtime) -> None:
        super().__init__(model, lexicon, runtime)
        self.weights = rounded_weights(model)
        self._tables = _fold(np.stack([self.weights.pop(name) for name in TABLES], axis=-1))
        self._lexicon = np.stack(lexicon[:-1])
        self._pool, self.scratch = ThreadPool(runtime.threads), Workspace()

    def observe(self, document: Document, graph: Graph) -> Any:
        return None

    @abstractmethod
    def infer(self, graph: Graph, observed: Any, choices: Ids) -> None:
        """Fill `choices`, and leave the values that decided them in the graph's scores."""

    def graph(self, document: Document) -> Graph:
        """Prune and score a document's links. The result is valid until the next call."""
        n, words, scratch = document.mentions, document.words, self.scratch
        facts, sketches = scratch("facts", np.uint32, n, FACTS), np.empty(n, np.uint64)
        traits, classes = np.empty((n, TRAITS), np.uint8), np.empty(n, np.uint8)
        text = (words, document.capitalised, document.sentences, document.starts, document.stops)
        known = (self._lexicon, PRONOUN_TRAITS, self.word_rows)
        describe(*text, *known, facts, sketches, traits, classes)
        room = document.total_candidates + 1
        offsets, new = np.empty(n + 1, np.int64), np.empty(n, np.float32)
        antecedents, scores = scratch("links", np.uint32, room), scratch("scores", np.float32, room)
        first = (self.window(document), min(self.settings.same_head, n))
        second = (self.settings.gamma, document.candidates)
        found = (scratch("sums", np.float32, n, 2 * HALF), offsets, antecedents, scores, new)
        scored = score_links(words, facts, sketches, *self._tables, *first, *second, *found)
        links = offsets[n]
        return Graph(offsets, antecedents[:links], scores[:links], new, classes, traits, scored)

    def resolve(self, document: Document) -> Ids:
        return self._run(document)[0]

    def explain(self, document: Document) -> Explanation:
        choices, graph = self._run(document)
        owners = np.repeat(np.arange(len(choices), dtype=np.int32), np.diff(graph.offsets))
        antecedents = graph.antecedents.astype(np.int32)
        return Explanation(choices, owners, antecedents, graph.scores.copy(), graph.new)

    def __call__(self, documents: Sequence[Document]) -> list[Ids]:
        """Resolve a batch. Threads take whole documents, since one is too little work to split."""
        if self._pool.threads > 1 and len(documents) > 1:
            return self._pool.map(self.answer, documents)
        return super().__call__(documents)

    def _run(self, document: Document) -> tuple[Ids, Graph]:
        graph = self.graph(document)
        observed = self.observe(document, graph)
        lap("features")
        choices = np.empty(document.mentions, np.int32)
        self.infer(graph, observed, choices)
        lap("inference")
        return choices, graph


class PairwiseTuned(Tuned):
    def infer(self, graph: Graph, observed: None, choices: Ids) -> None:
        inference.choose(*graph[:4], choices)


class CentralizedTuned(Tuned):
    def observe(self, document: Document, graph: Graph) -> NDArray[np.int8]:
        return likeliest(self.settings, document, graph.traits)

    def infer(self, graph: Graph, observed: NDArray[np.int8], choices: Ids) -> None:
        shares = self.weights["shares"]
        counts = self.scratch("counts", np.int32, *observed.shape, shares.shape[1] + 1)
        inference.commit(*graph[:4], graph.classes, observed, shares, counts, choices)


class DecentralizedTuned(Tuned):
    def __init__(self, model: Model, lexicon: Lexicon, runtime: Runtime) -> None:
        super().__init__(model, lexicon, runtime)
        self._projection = np.exp(self.weights["theta"] + np.eye(self.settings.k, dtype="f4")).mT

    @staticmethod
    def marginals(
        scores: Floats, antecedents: Indices, phi: Floats, rounds: int, device: str = "cpu"
    ) -> Floats:
        """Belief propagation alone, in the reference's layout, for checks."""
        real, beliefs = antecedents >= 0, np.zeros_like(scores)
        offsets, links, new = np.append(0, real.sum(1).cumsum()), scores[real], scores[:, 0].copy()
        graph = (offsets, antecedents[real].astype(np.uint32), links, new)
        inference.propagate(*graph, phi, 0, rounds, False, *_room(Workspace(), len(links), phi))
        beliefs[real], beliefs[:, 0] = links, new
        return beliefs

    def observe(self, document: Document, graph: Graph) -> Floats:
        return evidence(self.settings, document, graph.traits)

    def infer(self, graph: Graph, observed: Floats, choices: Ids) -> None:
        phi = np.ascontiguousarray(self._projection @ observed.transpose(1, 2, 0))  # [m, k, n]
        (m, k, _), settings = phi.shape, self.settings
        room = _room(self.scratch, len(graph.scores), phi)
        schedule = (settings.rounds, settings.damped)
        inference.propagate(*graph[:4], phi, m * math.log(k), *schedule, *room)
        inference.choose(*graph[:4], choices)


def _room(scratch: Workspace, links: int, phi: Floats) -> tuple[NDArray[Any], ...]:
    """The scratch arrays of `propagate`."""
    (m, k, n), blocks = phi.shape, -(-links // inference.BLOCK)
    padded = blocks * inference.BLOCK
    return (
        scratch("messages", np.float32, blocks, m, 2 * k + 1, inference.BLOCK),
        scratch("ends", np.uint32, 2, padded),
        scratch("priors", np.float64, padded),
        scratch("weights", np.float64, padded),
        scratch("beliefs", np.float32, m, k, n),
        scratch("products", np.float64, m, k, n),
    )


def _fold(tables: Floats) -> tuple[Floats, Floats, Floats]:
    """Sum in advance what always fires together. `tables` is [row, column, pass].

    A link's 66 weights become 7 look-ups; `score_links` gives the shapes.
    """
    rows = len(tables)
    links = (  # [row, class, the antecedent's class, pass]
        tables[:, layout.LINK, None, None]
        + tables[:, layout.LINK_BY_CLASS : layout.LINK_BY_CLASSES, None]
        + tables[:, layout.LINK_BY_CLASSES : layout.START].reshape(rows, CLASSES, CLASSES, 2)
    )

    singles = np.zeros((rows, CLASSES, 2, HALF), np.float32)
    singles[..., :CLASSES] = links.transpose(0, 1, 3, 2)
    singles[..., CLASSES] = tables[:, layout.START, None] + tables[:, layout.START_BY_CLASS :]
    words = np.arange(layout.WORDS, rows).reshape(-1, 2, layout.SLOTS)
    theirs = np.append(np.arange(layout.ANTECEDENT_LENGTH, layout.MENTION_DISTANCE), words[:, 1])
    singles[theirs, ..., :CLASSES] = links[theirs].transpose(0, 2, 3, 1)

    outcomes = np.indices((2,) * 5).reshape(5, -1)  # [test, all 32 combinations]
    tests = links[layout.TESTS + 2 * np.arange(5)[:, None] + outcomes].sum(axis=0)
    pairs = np.concatenate([links[layout.MENTION_DISTANCE : layout.TESTS], tests])

    values = np.indices((3,) * TRAITS).reshape(TRAITS, -1)  # [trait, all 27]
    kinds = sum(
        links[layout.TRAIT_PAIRS + 9 * trait + 3 * value[:, None] + value]
        for trait, value in enumerate(values)
    )
    return (
        singles.reshape(rows, CLASSES, 2 * HALF),
        np.ascontiguousarray(pairs.transpose(1, 2, 0, 3)),
        np.ascontiguousarray(np.transpose(kinds, (2, 0, 3, 1, 4))).reshape(27 * CLASSES, -1, 2),
    )
