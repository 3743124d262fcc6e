"""Telling whether trained weights suit a knowledge base's vectors.

Weights depend on the space that the vectors lie in, not on which entities and words there are.
So tables that have gained rows, anywhere, still match.
"""

import numpy as np
from numpy.typing import NDArray

from dcabench.linking.corpus import Corpus
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.ragged import Floats

_TABLES, _SAMPLES, _PROJECTIONS = 3, 8, 4
_SUMMARY = 3 * _TABLES  # the rows, width and checksum of each; format 1 may have nothing more
# Vectors that are built again on another machine round differently.
_CHECKSUM_SLACK, _ROW_SLACK = 0.01, 1e-3


def fingerprint(kb: KnowledgeBase) -> list[float]:
    """Summarise the vector tables: each one's shape and checksum, and a few projected rows."""
    tables = _tables(kb)
    numbers = [one for table in tables for one in (*table.shape, _checksum(table))]
    for table in tables:
        rows = np.linspace(0, len(table) - 1, _SAMPLES + 1).astype(int)[1:]
        numbers += _projected(table[rows]).astype(np.float64).round(5).ravel().tolist()
    return numbers


def of_corpus(data: Corpus) -> list[float]:
    if not data.kb.width:
        return []
    return fingerprint(data.kb) if data.fingerprint is None else list(data.fingerprint)


def fits(stored: list[float], data: Corpus) -> bool:
    """Whether weights with this fingerprint suit a corpus. Equal vectors are not read."""
    if not data.kb.width:
        return not stored
    own = data.fingerprint
    if own and len(own) == len(stored) and np.allclose(own, stored, 0, _CHECKSUM_SLACK):
        return True
    return data.text.vectors is None and matches(stored, data.kb)


def matches(stored: list[float], kb: KnowledgeBase) -> bool:
    if not kb.width or len(stored) not in (_SUMMARY, _SUMMARY + _TABLES * _SAMPLES * _PROJECTIONS):
        return False
    summaries = np.reshape(stored[:_SUMMARY], (_TABLES, 3))
    samples = np.reshape(stored[_SUMMARY:], (_TABLES, len(stored[_SUMMARY:]) // _TABLES))
    for table, (rows, width, checksum), sampled in zip(
        _tables(kb), summaries, samples, strict=True
    ):
        if table.shape[1] != width or not 0 < rows <= len(table):
            return False
        unchanged = abs(_checksum(table[: int(rows)]) - checksum) <= _CHECKSUM_SLACK
        if not (unchanged or (len(table) > rows and _holds(table, sampled))):
            return False
    return True


def _tables(kb: KnowledgeBase) -> tuple[Floats, ...]:
    return kb.word_vectors, kb.entity_vectors, kb.window_vectors


def _checksum(table: Floats) -> float:
    """A sum that any change to a row, or to their order, would move."""
    rows, columns = (np.sin(np.arange(1.0, size + 1) ** 2) for size in table.shape)
    return float(rows @ (table @ columns.astype(np.float32)))


def _projected(rows: Floats) -> Floats:
    directions = np.sin(np.arange(1.0, rows.shape[1] * _PROJECTIONS + 1) ** 2)
    return rows @ directions.reshape(-1, _PROJECTIONS).astype(np.float32)  # [rows, projections]


def _holds(table: Floats, sampled: NDArray[np.float64]) -> bool:
    """Whether each sampled row is somewhere in the table."""
    present, rows = _projected(table), sampled.reshape(-1, _PROJECTIONS)
    return len(rows) > 0 and all(
        (np.abs(present - row) <= _ROW_SLACK).all(axis=1).any() for row in rows
    )
