"""Word and entity vectors in one space: columns from the link graph, then columns from text.

With S the normalised adjacency matrix of features/graph_vectors.py, an entity's place in the graph
is its row of S⁴ G, centred, where G has random signs that its id seeds. A word's graph columns are
the mean place of the entities that it names or describes. Each half of an entity's vector joins its
own words with what its links say: its place, and two steps of S over the others' words. An entity
without links is the sum of its words.

Products with S are made a few columns at a time and kept on disk, so memory stays small.

Axes: `e` entities and `w` words, each with the unknown one as row 0; `k` entities with links; `g`
and `t` columns.
"""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dcabench.core.errors import UsageError
from dcabench.linking.data.names import canonical
from dcabench.linking.data.preparation.word_sources import COMMON_WORDS, WordSource
from dcabench.linking.data.text import Entity
from dcabench.linking.features.encoding import DESCRIPTION_WORDS
from dcabench.linking.features.entity_vectors import MOST_NEIGHBOURS
from dcabench.linking.features.graph_vectors import WIDTH, count_matrix
from dcabench.linking.features.mapped import array_writer, hashed, map_array, save_arrays
from dcabench.linking.features.ragged import Floats, Ids, Ragged
from dcabench.linking.features.tokens import STOP_WORDS, in_any_case, is_content_word, word_pattern
from dcabench.linking.kb.store import EntityStore

MOST_WORDS = 100_000  # from a large knowledge base's titles and descriptions,
_WORDS_FROM = 500_000  # of this many entities, the best known
_NEIGHBOUR_ENTITIES = 50_000  # the most popular entities, which can be neighbours
_TITLE_WORDS = 255
# Chosen on AIDA-A.
_GRAPH_STEPS, _TEXT_STEPS = 4, 2
_OWN_WORDS, _LINKED_WORDS = 2, 2  # their weights, in the graph's columns and in the text's
_DESCRIBING, _POPULARITY_POWER = np.float32(0.3), 0.25  # weigh an entity in its words' means
_FEW_ENTITIES = 100  # a smaller graph is hardly centred, since little would be left of it
_BLOCK_VALUES, _ROWS_AT_ONCE = 1 << 24, 1 << 14

Progress = Callable[[Iterable[Entity]], Iterable[Entity]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Embedding:
    """Word and entity vectors as the files hold them: without rows for the unknown ones."""

    words: list[str]
    word_vectors: Floats
    entity_vectors: Floats
    graph_columns: int


@dataclass(frozen=True, slots=True)
class Words:
    """The rows of a word table. Those that may be context come first; names need the others."""

    spellings: list[str]
    context: int  # how many may be context


def embed(
    folder: Path,
    entities: EntityStore,
    source: WordSource,
    texts: Sequence[str] | None,
    progress: Progress,
) -> tuple[Words, int]:
    """Write what `EntityVectors` reads, and return the words and the number of graph columns.

    With `texts`, all their words and the entities' get vectors. Without, only common ones do.
    """
    words, word_text = _word_table(_tokens(entities, texts), source)  # [w, t]
    own, title_lengths = write_entity_words(folder, progress(entities.in_order()), words.spellings)
    linked = np.flatnonzero(entities.graph.lengths).astype(np.int32)  # [k]
    slots = np.zeros(len(entities.types), np.int32)
    slots[linked] = np.arange(1, len(linked) + 1)
    titles, descriptions = _word_counts(own, title_lengths, linked, len(word_text))  # [k, w]
    del own, title_lengths
    step = _step(entities.graph, linked, slots)  # [k, k]
    seeds = np.array([hashed(id_) for some in _chunks(linked) for id_ in entities.ids(some)], "u8")
    mixture = _mixture(titles, descriptions, word_text)  # [k, w]

    def smoothed(vectors: Floats, steps: int) -> Floats:
        for _ in range(steps):
            vectors = step @ vectors
        return vectors

    def graph_columns(columns: range) -> Floats:
        return smoothed(_signs(seeds, columns), _GRAPH_STEPS)

    def text_columns(columns: range) -> Floats:
        return smoothed(mixture @ np.ascontiguousarray(word_text[:, columns]), _TEXT_STEPS)

    graph = _OnDisk(folder / "graph", len(linked), WIDTH * bool(len(linked)), graph_columns)
    text = _OnDisk(folder / "text", len(linked), word_text.shape[1], text_columns)
    total = sum(graph.unit_rows(some).sum(axis=0) for some in _slices(len(linked)))
    centre = total / (len(linked) + _FEW_ENTITIES)  # [g]
    popularity = entities.array("popularity")
    word_graph = np.zeros((len(word_text), graph.width), np.float32)  # [w, g]
    for some in _slices(len(linked)):
        weights = popularity[linked[some], None].clip(1) ** _POPULARITY_POWER
        uses = (titles[some] + _DESCRIBING * descriptions[some]).T.tocsr()
        used = np.flatnonzero(np.diff(uses.indptr))
        word_graph[used] += uses[used] @ (weights * _unit(graph.unit_rows(some) - centre))
    word_graph = _unit(word_graph)

    def entity_rows(some: slice) -> Floats:
        by_words = _unit(_unit(titles[some] @ word_graph) + _unit(descriptions[some] @ word_graph))
        in_graph = _unit(graph.unit_rows(some) - centre) + _OWN_WORDS * by_words
        in_text = mixture[some] @ word_text + _LINKED_WORDS * text.unit_rows(some)
        return _side_by_side(_unit(in_graph), _unit(in_text))

    popular = np.sort(np.argsort(-popularity[linked], kind="stable")[:_NEIGHBOUR_ENTITIES])
    width = graph.width + text.width
    with (
        array_writer(folder / "table.npy", "<f4", len(word_text) + len(popular), width) as table,
        array_writer(folder / "codes.npy", "|i1", len(linked), width) as codes,
    ):
        for some in _slices(len(word_text)):
            table.write(_side_by_side(word_graph[some], word_text[some]))
        for some in _slices(len(linked)):
            vectors = entity_rows(some)
            first, last = popular.searchsorted([some.start, some.stop])
            table.write(vectors[popular[first:last] - some.start])
            vectors *= 127 / np.abs(vectors).max(axis=1, keepdims=True).clip(1e-30)
            codes.write(vectors.round().astype(np.int8))
    graph.delete()
    text.delete()
    table_rows = np.zeros(len(slots), np.int32)
    table_rows[linked[popular]] = np.arange(len(word_text), len(word_text) + len(popular))
    save_arrays(folder, slots=slots, neighbours=_neighbours(entities.graph, table_rows))
    return words, graph.width


def extend_compact(
    folder: Path, old: Path, entities: EntityStore, words: Sequence[str], progress: Progress
) -> None:
    """Write the small files of `EntityVectors` again, for entities that begin with those of `old`.

    A new entity is the sum of its words.
    """
    write_entity_words(folder, progress(entities.in_order()), words)
    slots, offsets = map_array(old, "slots"), map_array(old, "neighbours.offsets")
    added = 0, len(entities.types) - len(slots)
    neighbours = Ragged(np.pad(offsets, added, "edge"), map_array(old, "neighbours"))
    save_arrays(folder, slots=np.pad(slots, added), neighbours=neighbours)


def extend(
    old: Embedding, texts: Sequence[str], entities: EntityStore, source: WordSource | None
) -> Embedding:
    """Add vectors for new words and entities, and leave the old rows unchanged.

    `entities` begin with those of `old`, and `source` is the one that made it.

    Without a source there are no new words, and all columns are filled as the graph's are: a new
    entity is the sum of its known words and of the known entities that it is linked with.
    """
    known, everyone = len(old.entity_vectors), np.arange(len(entities.types), dtype=np.int32)
    new = list(map(entities.at, range(1 + known, len(everyone))))
    columns = old.graph_columns if source else old.entity_vectors.shape[1]
    step = _step(entities.graph, everyone, everyone + 1)[1 + known :, 1 : 1 + known]  # [new, known]
    by_words = _from_words(new, old.words, _with_unknown(old.word_vectors[:, :columns]))
    added = _unit(by_words + _unit(step @ old.entity_vectors[:, :columns]))  # [new, g]
    new_words: dict[str, int] = {}
    word_vectors = old.word_vectors
    if source is not None:
        names = [text for entity in new for text in (entity.title, entity.description)]
        words, word_text = _word_table(_counted([*texts, *names]), source)
        if columns + word_text.shape[1] != word_vectors.shape[1]:
            raise UsageError(
                "the vectors of the --kb folder were replaced after prepare made them; "
                "remove its prepared.json to extend it as it is"
            )
        own = _from_words(new, words.spellings, word_text)  # [new, t]
        added = _side_by_side(added, _unit(own + step @ _unit(old.entity_vectors[:, columns:])))
        context, present = enumerate(words.spellings[: words.context], 1), set(old.words)
        new_words = {word: row for row, word in context if word not in present}
        padded = np.pad(word_text[list(new_words.values())], ((0, 0), (columns, 0)))
        word_vectors = np.concatenate([word_vectors, padded])
    return Embedding(
        words=[*old.words, *new_words],
        word_vectors=word_vectors,
        entity_vectors=np.concatenate([old.entity_vectors, added]),
        graph_columns=old.graph_columns,
    )


def _tokens(entities: EntityStore, texts: Sequence[str] | None) -> Iterable[str]:
    fame = entities.array("popularity")[1:] + entities.graph.lengths[1:]
    rows = 1 + np.sort(np.argsort(-fame, kind="stable")[:_WORDS_FROM])
    best = map(entities.at, rows.tolist())
    names = [text for entity in best for text in (entity.title, entity.description) if text]
    entities.release()
    if texts is not None:
        return _counted([*texts, *names])
    return [token for token, _ in _counted(names).most_common(MOST_WORDS)]


def _counted(texts: Sequence[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(re.compile(word_pattern(texts)).findall, texts)))


def _word_table(tokens: Iterable[str], source: WordSource) -> tuple[Words, Floats]:
    """The words that have a vector, and their table. Stop words and numbers are no context."""
    words, vectors = source.vectors(set(map(canonical, tokens)), COMMON_WORDS)
    filled = np.flatnonzero(vectors.any(axis=1)).tolist()
    context = [row for row in filled if is_content_word(words[row])]
    rows = context + [row for row in filled if not is_content_word(words[row])]
    return Words([words[row] for row in rows], len(context)), _with_unknown(vectors[rows])


def _entity_words(
    entities: Iterable[Entity], words: Sequence[str]
) -> tuple[Ragged, NDArray[np.uint8]]:
    """Each row's known words, of its title and then its description, and the title's number."""
    rows = {word: row for row, word in enumerate(words, 1)}
    find_tokens, find = re.compile(word_pattern(words)).findall, rows.get

    def known(text: str) -> list[int]:
        tokens = find_tokens(text)
        tokens = [token for token in tokens if token.lower() not in STOP_WORDS] or tokens
        return [row for token in tokens if (row := find(token) or in_any_case(token, rows))]

    ids, offsets, title_lengths = array("i"), array("q", [0, 0]), array("B", [0])
    for entity in entities:
        ids.extend(title := known(entity.title)[:_TITLE_WORDS])
        if entity.description:
            ids.extend(known(entity.description)[:DESCRIPTION_WORDS])
        offsets.append(len(ids))
        title_lengths.append(len(title))
    return Ragged(np.asarray(offsets), np.asarray(ids)), np.asarray(title_lengths)


def write_entity_words(
    folder: Path, entities: Iterable[Entity], words: Sequence[str]
) -> tuple[Ragged, NDArray[np.uint8]]:
    own, title_lengths = _entity_words(entities, words)
    save_arrays(folder, words=own, title_lengths=title_lengths)
    return own, title_lengths


def _word_counts(
    own: Ragged, title_lengths: NDArray[np.uint8], rows: Ids, words: int
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """How often the title and the description of each of these rows hold each word."""
    lists = own.select(rows)[0]
    middles = lists.offsets[:-1] + title_lengths[rows]
    halves = np.insert(lists.offsets, np.arange(1, len(rows) + 1), middles)
    counts = count_matrix(Ragged(halves, lists.ids), words)
    return counts[0::2], counts[1::2]


def _mixture(
    titles: sparse.csr_array, descriptions: sparse.csr_array, table: Floats
) -> sparse.csr_array:
    """The words' weights in a unit vector that is half a title's and half a description's."""
    scales = np.empty((2, titles.shape[0]), np.float32)
    for some in _slices(titles.shape[0]):
        sums = np.array([titles[some] @ table, descriptions[some] @ table])  # [2, rows, t]
        scales[:, some] = _inverse_norms(sums)
        scales[:, some] *= _inverse_norms(np.einsum("hr,hrt->rt", scales[:, some], sums))
    return sparse.csr_array(titles * scales[0, :, None] + descriptions * scales[1, :, None])


def _from_words(entities: Sequence[Entity], words: Sequence[str], table: Floats) -> Floats:
    rows = np.arange(1, len(entities) + 1, dtype=np.int32)
    counts = _word_counts(*_entity_words(entities, words), rows, len(table))
    return np.asarray(_mixture(*counts, table) @ table, np.float32)


def _step(graph: Ragged, rows: Ids, slots: Ids) -> sparse.csr_array:
    """S among `rows`, which include all that have links. `slots` gives their places, from 1."""
    offsets = np.append(graph.offsets[rows], len(graph.ids))
    looped = count_matrix(Ragged(offsets, slots[graph.ids] - 1), len(rows))
    looped += sparse.diags_array(np.ones(len(rows), np.float32), format="csr")
    looped.sort_indices()  # which fixes the order of every sum
    scale = np.diff(looped.indptr).astype(np.float32) ** -0.5
    looped.data *= scale[looped.indices]
    looped.data *= scale.repeat(np.diff(looped.indptr))
    return looped


def _signs(seeds: NDArray[np.uint64], columns: range) -> Floats:
    """Random signs [k, columns], each a bit of SplitMix64's output for an entity's seed."""
    signs = np.empty((len(seeds), len(columns)), np.float32)
    for word in range(columns.start // 64, (columns.stop + 63) // 64):
        state = seeds + np.uint64((word + 1) * 0x9E3779B97F4A7C15 % 2**64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
        bits = np.unpackbits(state.astype("<u8").view(np.uint8).reshape(-1, 8), axis=1)
        first, last = max(columns.start, 64 * word), min(columns.stop, 64 * word + 64)
        own = bits[:, first - 64 * word : last - 64 * word]
        signs[:, first - columns.start : last - columns.start] = own
    signs -= 0.5
    return signs


def _neighbours(graph: Ragged, table_rows: Ids) -> Ragged:
    """Each entity's most popular links, as rows of the word table, of those that have one."""
    rows = table_rows[graph.ids]
    kept = np.flatnonzero(rows)
    lists = Ragged(kept.searchsorted(graph.offsets), rows[kept])
    having = np.flatnonzero(lengths := lists.lengths.clip(max=MOST_NEIGHBOURS))
    return Ragged.from_lengths(lengths, lists.select(having, MOST_NEIGHBOURS)[0].ids)


class _OnDisk:
    """A matrix that is computed by columns and read by rows."""

    def __init__(self, path: Path, rows: int, width: int, make: Callable[[range], Floats]) -> None:
        self._path, self._rows, self.width = path, rows, width
        step = min(max(_BLOCK_VALUES // max(rows, 1), 4), 64)
        self._blocks = [range(at, min(at + step, width)) for at in range(0, width, step)]
        with path.open("wb") as file:
            for columns in self._blocks if rows else ():
                file.write(make(columns).astype(np.float16, order="C").data)

    def unit_rows(self, some: slice) -> Floats:
        count = some.stop - some.start
        found = np.empty((count, self.width), np.float32)
        for columns in self._blocks:
            start = self._rows * columns.start + some.start * len(columns)
            values = np.fromfile(self._path, np.float16, count * len(columns), offset=2 * start)
            found[:, columns.start : columns.stop] = values.reshape(count, -1)
        return _unit(found)

    def delete(self) -> None:
        self._path.unlink()


def _slices(count: int) -> Iterator[slice]:
    return (slice(at, min(at + _ROWS_AT_ONCE, count)) for at in range(0, count, _ROWS_AT_ONCE))


def _chunks(rows: Ids) -> Iterator[Ids]:
    return (rows[some] for some in _slices(len(rows)))


def _with_unknown(vectors: Floats) -> Floats:
    return np.pad(_unit(vectors), ((1, 0), (0, 0)))


def _side_by_side(graph: Floats, text: Floats) -> Floats:
    return _unit(np.hstack([graph, text]))


def _inverse_norms(vectors: Floats) -> Floats:
    norms = np.sqrt(np.einsum("...d,...d->...", vectors, vectors, dtype=np.float64))
    inverses = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return np.asarray(inverses, np.float32)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors * _inverse_norms(vectors)[..., None], np.float32)
