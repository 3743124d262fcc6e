"""Person coreference: "Adams" takes the candidates of "Tony Adams" in the same document."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Listed, with_priors


def share_candidates(
    document: AnnotatedDocument, is_person: Callable[[str], bool]
) -> AnnotatedDocument:
    """Give a short name the candidates of the persons' names that contain it, priors averaged.

    Only the lists that the mentions came with are read, so their order does not matter.
    """
    mentions = document.annotations
    names = [tuple(document.text[one.start : one.end].lower().split()) for one in mentions]
    # A person's name under each of its words, so that no mention is compared with all the others.
    persons: dict[str, list[tuple[str, Annotation]]] = defaultdict(list)
    for name, mention in zip(names, mentions, strict=True):
        priors = dict(with_priors(mention.candidates or ()))
        if len(name) > 1 and priors and is_person(max(priors, key=priors.__getitem__)):
            padded = _padded(name)
            for word in set(name):
                persons[word].append((padded, mention))

    shared = {}
    for name in filter(None, set(names)):
        part, near = _padded(name), min((persons[word] for word in name), key=len)
        if longer := [(whole, one) for whole, one in near if part in whole and part != whole]:
            long_form = "|".join(dict.fromkeys(whole.strip() for whole, _ in longer))
            candidates = _mean_priors([one for _, one in longer])
            shared[name] = {"candidates": candidates, "long_form": long_form}
    pairs = zip(names, mentions, strict=True)
    annotations = tuple(replace(one, **shared.get(name, {})) for name, one in pairs)
    return replace(document, annotations=annotations)


def _padded(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _mean_priors(mentions: Sequence[Annotation]) -> tuple[Listed, ...]:
    totals: dict[str, float] = defaultdict(float)
    for mention in mentions:
        for id_, prior in with_priors(mention.candidates or ()):
            totals[id_] += prior
    return tuple(Listed(id_, total / len(mentions)) for id_, total in totals.items())
