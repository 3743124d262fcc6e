"""Entity vectors, each made when it is first needed, so that nothing grows with the knowledge base.

A vector joins those of the title, the linked entities' titles and the description, and the type.
Axes: `k` entities, `e` the width of their vectors.
"""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from tqdm import tqdm

from dcabench.core.interfaces import TUNED, Runtime
from dcabench.linking.data.text import TYPES, Entity
from dcabench.linking.features.entities import Entities
from dcabench.linking.features.ragged import Floats, Ids
from dcabench.linking.nn.encoder.head import entity_width, unit
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.tokenizer import Tokenizer
from dcabench.linking.nn.encoder.transformer import Passage, Transformer, Variant, open_transformer
from dcabench.linking.nn.encoder.vector_cache import cached_vectors
from dcabench.linking.settings import LocalModelSettings

_TITLE_TOKENS, _DESCRIPTION_TOKENS = 32, 48
_AT_ONCE = 256  # entities
MOST_RECENT = 10_000  # vectors kept in memory besides the prepared ones


class EntityEncoder:
    """Gives entities' vectors: from memory, else from texts' vectors on disk, else by encoding."""

    def __init__(
        self,
        pretrained: Pretrained,
        tokenizer: Tokenizer,
        settings: LocalModelSettings,
        entities: Entities,
        runtime: Runtime,
    ) -> None:
        self._pretrained, self._tokenizer = pretrained, tokenizer
        self._settings, self._entities = settings, entities
        self._runtime = Runtime(backend=TUNED, device=runtime.device, threads=runtime.threads)
        self._transformer: Transformer | None = None
        self._prepared: dict[str, Floats] = {}
        self._recent: OrderedDict[str, Floats] = OrderedDict()
        self._lock = threading.Lock()

    def prepare(self, ids: Iterable[str]) -> None:
        """Make these entities' vectors now, and keep them in memory from now on."""
        with self._lock:
            new = [id_ for id_ in dict.fromkeys(ids) if id_ not in self._prepared]
            starts = range(0, len(new), _AT_ONCE)
            for at in tqdm(starts, "Encoding entities", delay=5, leave=False, disable=None):
                some = new[at : at + _AT_ONCE]
                self._prepared.update(zip(some, self._vectors(some), strict=True))
            # Measured memory must not depend on what was in the cache.
            self._transformer = None
            self._recent.clear()

    def gather(self, ids: Sequence[str]) -> Floats:
        """The vectors of distinct ids, [k, e]. An id that the knowledge base lacks has zeros."""
        table = np.empty((len(ids), self._width), np.float32)
        with self._lock:
            missing = []
            for place, id_ in enumerate(ids):
                if id_ in self._prepared:
                    table[place] = self._prepared[id_]
                elif id_ in self._recent:
                    self._recent.move_to_end(id_)
                    table[place] = self._recent[id_]
                else:
                    missing.append(place)
            for at in range(0, len(missing), _AT_ONCE):
                places = missing[at : at + _AT_ONCE]
                table[places] = self._vectors([ids[place] for place in places])
                self._recent.update((ids[place], table[place].copy()) for place in places)
                while len(self._recent) > MOST_RECENT:
                    self._recent.popitem(last=False)
        return table

    @property
    def _width(self) -> int:
        return entity_width(self._pretrained.shape.width, self._settings.descriptions)

    def _vectors(self, ids: Sequence[str]) -> Floats:
        found = {at: one for at, id_ in enumerate(ids) if (one := self._entities.get(id_))}
        known = list(found.values())
        titles = self._titles([entity.title for entity in known])  # [k, h]
        rows = self._entities.rows([entity.id for entity in known])
        views = [titles, self._neighbourhoods(rows, titles)]
        if self._settings.descriptions:
            views.append(self._descriptions(known))
        types = np.eye(len(TYPES), dtype=np.float32)[[TYPES.index(one.type) for one in known]]
        vectors = np.zeros((len(ids), self._width), np.float32)
        vectors[list(found)] = np.hstack([*views, types])
        return vectors

    def _neighbourhoods(self, rows: Ids, titles: Floats) -> Floats:
        """The weighted mean of each entity's title and its linked entities' titles: [k, h]."""
        graph = self._entities.graph

        def damping(rows: Ids) -> Floats:  # a hub says little about those that link to it
            degrees = graph.offsets[rows + 1] - graph.offsets[rows]
            weights: Floats = (degrees[:, None] + 1).astype(np.float32) ** -0.5
            return weights

        links, _ = graph.select(rows, self._settings.entity_links)
        others, places = np.unique(links.ids, return_inverse=True)
        theirs = damping(others) * self._titles(self._entities.titles(others))
        sums = damping(rows) * titles
        for total, (start, end) in zip(sums, pairwise(links.offsets.tolist()), strict=True):
            total += theirs[places[start:end]].sum(axis=0)
        return unit(sums)

    def _titles(self, titles: Sequence[str]) -> Floats:
        return self._texts([title.replace("_", " ") for title in titles], _TITLE_TOKENS)

    def _descriptions(self, entities: Sequence[Entity]) -> Floats:
        """Zeros for an entity without one."""
        places = [at for at, entity in enumerate(entities) if entity.description]
        vectors = np.zeros((len(entities), self._pretrained.shape.width), np.float32)
        texts = [entities[at].description for at in places]
        vectors[places] = self._texts(texts, _DESCRIPTION_TOKENS)
        return vectors

    def _texts(self, texts: Sequence[str], tokens: int) -> Floats:
        """The unit vector of each text's first `tokens` tokens: [k, h]."""
        file = self._pretrained.cache / f"texts-{tokens}.sqlite"
        vectors = cached_vectors(file, texts, partial(self._encode, tokens))
        return unit(np.array(vectors, np.float32).reshape(-1, self._pretrained.shape.width))

    def _encode(self, tokens: int, texts: Sequence[str]) -> list[Floats]:
        """Each text's mean output, in float32 so that one cache serves every backend."""
        if self._transformer is None:
            self._transformer = open_transformer(Variant(self._pretrained), self._runtime)
        most = min(tokens, self._pretrained.shape.longest - self._tokenizer.specials(1))
        # Nothing is padded, since padding would let the rest of a batch change a text's rounding.
        by_length: defaultdict[int, dict[int, Passage]] = defaultdict(dict)
        for place, text in enumerate(texts):
            ids = self._tokenizer.framed(self._tokenizer.opening(text, most)).ids
            by_length[len(ids)][place] = Passage(ids, range(len(ids)))
        means: dict[int, Floats] = {}
        for passages in by_length.values():
            outputs = self._transformer(list(passages.values()))
            means.update(zip(passages, (one.mean(axis=0) for one in outputs), strict=True))
        return [means[place] for place in range(len(texts))]
