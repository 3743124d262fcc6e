"""Word and entity vectors in one space: columns from the link graph, then columns from text.

The graph's columns are those of features/graph_vectors.py, and exist only if there are links. In
the text's columns an entity is the sum of its words, plus one step of S over its neighbours'.

Axes: `e` entities and `w` words, each with the unknown one as row 0; `g` and `t` columns.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from dcabench.core.errors import UsageError
from dcabench.linking.data.names import canonical
from dcabench.linking.data.preparation.word_sources import COMMON_WORDS, WordSource
from dcabench.linking.data.text import Entity
from dcabench.linking.features.graph_vectors import build_kb, count_matrix, link_graph
from dcabench.linking.features.ragged import Floats, Ragged
from dcabench.linking.features.tokens import (
    STOP_WORDS,
    is_content_word,
    look_up,
    split_tokens,
    word_pattern,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Embedding:
    """Word and entity vectors as the files hold them: without rows for the unknown ones."""

    words: list[str]
    word_vectors: Floats
    entity_vectors: Floats
    graph_columns: int


def embed(texts: Iterable[str], entities: Sequence[Entity], source: WordSource) -> Embedding:
    words, word_text = _word_table(texts, entities, source)  # [w, t]
    titles, entity_text = _from_words(entities, words, word_text)  # [e, t]
    word_graph, entity_graph = word_text[:, :0], entity_text[:, :0]
    links, popularity = link_graph(entities)
    if len(links.ids):
        graph = build_kb(links, titles, popularity)
        entity_graph = graph.entity_vectors  # [e, g]
        in_titles = titles.ids.max(initial=0) + 1  # the table's later rows are entities
        word_graph = np.zeros((len(word_text), graph.width), np.float32)  # [w, g]
        word_graph[:in_titles] = graph.word_vectors[:in_titles]
        entity_text = _unit(entity_text + _step(links) @ entity_text)
    kept = _context_words(words, word_text)
    return Embedding(
        words=list(kept),
        word_vectors=_side_by_side(word_graph, word_text)[list(kept.values())],
        entity_vectors=_side_by_side(entity_graph, entity_text)[1:],
        graph_columns=entity_graph.shape[1],
    )


def extend(
    old: Embedding, texts: Iterable[str], entities: Sequence[Entity], source: WordSource | None
) -> Embedding:
    """Add vectors for new words and entities, and leave the old rows unchanged.

    `entities` begin with those of `old`, and `source` is the one that made it.

    Without a source there are no new words, and all columns are filled as the graph's are: a new
    entity is the sum of its known words and of the known entities that it is linked with.
    """
    known, new = len(old.entity_vectors), entities[len(old.entity_vectors) :]
    columns = old.graph_columns if source else old.entity_vectors.shape[1]
    rows = {word: row for row, word in enumerate(old.words, 1)}
    step = _step(link_graph(entities)[0])[1 + known :, 1 : 1 + known]  # [new, known]
    by_words = _from_words(new, rows, _with_unknown(old.word_vectors[:, :columns]))[1][1:]
    added = _unit(by_words + _unit(step @ old.entity_vectors[:, :columns]))  # [new, g]
    new_words: dict[str, int] = {}
    word_vectors = old.word_vectors
    if source is not None:
        words, word_text = _word_table(texts, new, source)
        if columns + word_text.shape[1] != word_vectors.shape[1]:
            raise UsageError(
                "the vectors of the --kb folder were replaced after prepare made them; "
                "remove its prepared.json to extend it as it is"
            )
        own = _from_words(new, words, word_text)[1][1:]  # [new, t]
        added = _side_by_side(added, _unit(own + step @ _unit(old.entity_vectors[:, columns:])))
        new_words = _context_words(words, word_text)
        new_words = {word: row for word, row in new_words.items() if word not in rows}
        padded = np.pad(word_text[list(new_words.values())], ((0, 0), (columns, 0)))
        word_vectors = np.concatenate([word_vectors, padded])
    return Embedding(
        words=[*old.words, *new_words],
        word_vectors=word_vectors,
        entity_vectors=np.concatenate([old.entity_vectors, added]),
        graph_columns=old.graph_columns,
    )


def _word_table(
    texts: Iterable[str], entities: Sequence[Entity], source: WordSource
) -> tuple[dict[str, int], Floats]:
    names = (text for entity in entities for text in (entity.title, entity.description))
    pattern = word_pattern(texts := [*texts, *names])
    tokens = {token for text in texts for token in split_tokens(text, pattern)[0]}
    words, vectors = source.vectors(set(map(canonical, tokens)), COMMON_WORDS)
    return {word: row for row, word in enumerate(words, 1)}, _with_unknown(vectors)


def _context_words(words: Mapping[str, int], table: Floats) -> dict[str, int]:
    """The words that may be context: those with a vector that are no stop word or number."""
    filled = np.asarray(table.any(axis=1))
    return {word: row for word, row in words.items() if filled[row] and is_content_word(word)}


def _from_words(
    entities: Sequence[Entity], words: Mapping[str, int], table: Floats
) -> tuple[Ragged, Floats]:
    """Each entity's title words, and a unit vector from the words of its title and description."""
    pattern = word_pattern(words)

    def lists(texts: Iterable[str]) -> Ragged:
        found = []
        for text in ("", *texts):
            tokens = split_tokens(text, pattern)[0]
            tokens = [token for token in tokens if token.lower() not in STOP_WORDS] or tokens
            ids = look_up(tokens, words, "any case")
            found.append(ids[ids > 0])
        return Ragged.from_lists(found)

    titles = lists(entity.title for entity in entities)
    vectors = _unit(count_matrix(titles, len(table)) @ table)  # [e, w] @ [w, t]
    descriptions = lists(entity.description for entity in entities)
    vectors += _unit(count_matrix(descriptions, len(table)) @ table)
    return titles, _unit(vectors)


def _step(links: Ragged) -> sparse.csr_array:
    """The normalised adjacency matrix S of `graph_vectors`: [e, e]."""
    size = len(links.lengths)
    graph = count_matrix(links, size)
    looped = (graph + graph.T + sparse.eye_array(size, dtype=np.float32)).sign()
    scale = sparse.diags_array(looped.sum(axis=1) ** -0.5)
    return (scale @ looped @ scale).tocsr().sorted_indices()


def _with_unknown(vectors: Floats) -> Floats:
    return np.pad(_unit(vectors), ((1, 0), (0, 0)))


def _side_by_side(graph: Floats, text: Floats) -> Floats:
    return _unit(np.hstack([graph, text]))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(normalize(vectors) if vectors.size else vectors, np.float32)
