"""Prunes a document's candidates, splits it into runs of mentions, and orders each run."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dcabench.linking.features.documents import MISSED, Document, EncodedDocument
from dcabench.linking.features.ragged import Floats, Offsets, Ragged
from dcabench.linking.settings import LinkerSettings

_NEAR_WORDS = 25  # on each side of a mention, for pruning

# The product of each candidate with the sum of its mention's given words, [s]. Backends add up in
# float64 and round once, so that they all prune alike.
Affinity = Callable[[Document, Ragged], Floats]


class Piece(NamedTuple):
    document: Document  # has mentions, and each of them has candidates
    mentions: Offsets  # where its mentions
    slots: Offsets  # and its slots are in the whole document


def arrange(document: Document, settings: LinkerSettings, affinity: Affinity) -> list[Piece]:
    kept = np.arange(document.total_candidates)
    if settings.prune is not None and (document.candidates.lengths > settings.prune).any():
        fit = affinity(document, _near_words(document))
        kept = _prune(document, fit, settings.prune, settings.prune_by_context)
        document = _keep_slots(document, kept)
    counts = document.candidates.lengths
    linkable, pieces = np.flatnonzero(counts), []
    length = settings.piece_length or len(counts) + 1
    for start in range(0, len(linkable), length):
        mentions = linkable[start : start + length]
        mentions = mentions[settings.decision_order(counts[mentions])]
        slots = document.candidates.select(mentions)[1]
        pieces.append(Piece(document.select(mentions), mentions, kept[slots]))
    return pieces


def _near_words(document: Document) -> Ragged:
    context = document.context
    owners = context.owners()
    places = np.arange(len(owners)) - (context.offsets[:-1] + document.words_before)[owners]
    near = (places >= -_NEAR_WORDS) & (places < _NEAR_WORDS)
    return Ragged.from_lengths(
        np.bincount(owners[near], minlength=document.mentions), context.ids[near]
    )


def _prune(document: Document, fit: Floats, keep: int, by_context: int) -> Offsets:
    """Choose the slots to keep: the best context fits, then the highest priors, earlier first."""
    owners = document.candidates.owners()
    ranks = np.arange(len(owners)) - document.candidates.offsets[owners]
    priority = document.priors.copy()
    priority[np.lexsort((-fit, owners))[ranks < min(by_context, keep)]] = np.inf
    return np.sort(np.lexsort((-priority, owners))[ranks < keep])


def _keep_slots(document: Document, kept: Offsets) -> Document:
    old = document.candidates
    new = Ragged(np.searchsorted(kept, old.offsets), old.ids[kept])
    slots = old.offsets[:-1] + document.gold
    gold = np.where(np.isin(slots, kept), np.searchsorted(kept, slots) - new.offsets[:-1], MISSED)
    if isinstance(document, EncodedDocument):
        document = replace(document, rows=document.rows[kept])
    return replace(
        document,
        candidates=new,
        priors=document.priors[kept],
        candidate_types=document.candidate_types[kept],
        gold=np.where(document.gold < 0, document.gold, gold).astype(np.int32),
    )
