"""Person coreference: "Adams" takes the candidates of "Tony Adams" in the same document."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from dcabench.linking.features.encoding import Mention


def share_candidates(
    mentions: Sequence[Mention], is_person: Callable[[str], bool]
) -> list[Mention]:
    """Give each whole-word part of longer persons' mentions their candidates, priors averaged.

    Only the lists that the mentions came with are read, so their order does not matter.
    """
    names = [tuple(mention.text.lower().split()) for mention in mentions]
    # A person's name under each of its words, so that no mention is compared with all the others.
    persons: dict[str, list[tuple[str, Mention]]] = defaultdict(list)
    for name, mention in zip(names, mentions, strict=True):
        priors = mention.candidates
        if len(name) > 1 and priors and is_person(max(priors, key=priors.__getitem__)):
            padded = _padded(name)
            for word in set(name):
                persons[word].append((padded, mention))

    shared = {}
    for name in filter(None, set(names)):
        part, near = _padded(name), min((persons[word] for word in name), key=len)
        if longer := [mention for whole, mention in near if part in whole and part != whole]:
            shared[name] = _mean_priors(longer)
    return [
        replace(mention, candidates=shared[name]) if name in shared else mention
        for name, mention in zip(names, mentions, strict=True)
    ]


def _padded(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _mean_priors(mentions: Sequence[Mention]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for mention in mentions:
        for title, prior in mention.candidates.items():
            totals[title] += prior
    return {title: total / len(mentions) for title, total in totals.items()}
