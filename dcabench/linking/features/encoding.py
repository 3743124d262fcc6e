"""From mentions with named candidates to documents of ids, for data that has running text."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dcabench.linking.features.documents import MISSED, NO_CHOICE, UNKNOWN_TYPE, Document
from dcabench.linking.features.ragged import Ids, Ragged
from dcabench.linking.workloads.stored import MentionLabel

# A change to these three lines changes every reader's recipe.
MIN_PRIOR = 0.001
CONTEXT_WORDS, WINDOW_WORDS = 50, 3  # on each side of a mention
DESCRIPTION_WORDS = 500
MAX_MENTIONS = 100_000  # of a document
MAX_CANDIDATES = 10_000  # of a mention


@dataclass(frozen=True, slots=True, kw_only=True)
class Mention:
    text: str
    candidates: Mapping[str, float]  # priors by title; ties stay in this order
    gold: str | None
    scored: bool
    type: int = UNKNOWN_TYPE
    before: Ids  # the context, as word ids
    after: Ids
    left: Ids  # the windows, as window ids
    inside: Ids
    right: Ids


def encode_split(
    split: str,
    named: Iterable[tuple[str, Sequence[Mention]]],
    entity: Callable[[str], tuple[int, int]],
) -> tuple[list[Document], list[MentionLabel]]:
    """Encode documents, given by name, one at a time. `entity` gives a title's id and type."""
    documents, labels = [], []
    for name, mentions in named:
        own = [MentionLabel(each.text, _ranked(each.candidates), each.gold) for each in mentions]
        documents.append(_document(name, mentions, [label.candidates for label in own], entity))
        labels += own
    if documents:
        print(f"  {split}: {_coverage(documents)}", file=sys.stderr)
    return documents, labels


def _ranked(candidates: Mapping[str, float]) -> list[str]:
    return sorted(candidates, key=lambda title: -candidates[title])


def _document(
    name: str,
    mentions: Sequence[Mention],
    ranked: Sequence[list[str]],
    entity: Callable[[str], tuple[int, int]],
) -> Document:
    pairs = list(zip(mentions, ranked, strict=True))
    slots = np.array([entity(title) for titles in ranked for title in titles], np.int32)
    ids, types = slots.reshape(-1, 2).T.copy()  # [s] each
    priors = np.array([mention.candidates[title] for mention, titles in pairs for title in titles])
    return Document(
        name=name,
        candidates=Ragged.from_lengths([len(titles) for titles in ranked], ids),
        priors=priors.clip(MIN_PRIOR, 1).astype(np.float32),
        candidate_types=types,
        mention_types=np.array([each.type for each in mentions], np.int32),
        context=Ragged.from_lists([np.concatenate([each.before, each.after]) for each in mentions]),
        words_before=np.array([len(each.before) for each in mentions], np.int32),
        left=Ragged.from_lists([each.left for each in mentions]),
        inside=Ragged.from_lists([each.inside for each in mentions]),
        right=Ragged.from_lists([each.right for each in mentions]),
        gold=np.array([_gold_slot(*pair) for pair in pairs], np.int32),
    )


def _gold_slot(mention: Mention, titles: list[str]) -> int:
    if not mention.scored:
        return NO_CHOICE
    return titles.index(mention.gold) if mention.gold in titles else MISSED


def _coverage(documents: Sequence[Document]) -> str:
    """Counts that expose titles or words spelled one way in the text and another in the lists."""
    gold = np.concatenate([document.gold for document in documents])
    ids = np.concatenate([document.candidates.ids for document in documents])
    types = np.concatenate([document.mention_types for document in documents])
    bare = sum(int((document.context.lengths == 0).sum()) for document in documents)
    return (
        f"documents {len(documents):,}; mentions {len(gold):,} "
        f"({(gold == NO_CHOICE).sum():,} unscored, {(gold == MISSED).sum():,} with gold unlisted, "
        f"{bare:,} without context, {(types == UNKNOWN_TYPE).sum():,} untyped); "
        f"candidates {len(ids):,} ({(ids == 0).sum():,} unknown)"
    )
