"""The limits on every corpus's documents, which are those of the folder that `prepare` writes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import MAX_MENTIONS, AnnotatedDocument
from dcabench.linking.data.formats.jsonl import MAX_ID_CHARACTERS, MAX_MENTION_CHARACTERS
from dcabench.linking.data.sources import Irregularities

RENAMED = "documents had an earlier one's id, and got a number after it"
EMPTY = "mentions were left out because they have no text"


def within_limits(
    path: Path, documents: Iterable[AnnotatedDocument], irregularities: Irregularities
) -> Iterator[AnnotatedDocument]:
    """Check the documents against the limits, and make their ids unique.

    An odd mention is left out, but a file is refused if that leaves none, or it is empty.
    """
    seen: Counter[str] = Counter()
    mentions, reported = 0, {kind: len(places) for kind, places in irregularities.places.items()}
    for document in documents:
        id_ = document.id
        while id_ in seen:
            seen[document.id] += 1
            id_ = f"{document.id} ({seen[document.id]})"
        seen[id_] = 1
        if id_ != document.id:
            irregularities.add(RENAMED, f"{path}: {document.id}")
        kept = tuple(one for one in document.annotations if one.start < one.end)
        for _ in range(len(document.annotations) - len(kept)):
            irregularities.add(EMPTY, f"{path}: {document.id}")
        mentions += len(kept)
        if problem := _problem(document := replace(document, id=id_, annotations=kept)):
            raise InputError(path, f"document {id_[:60]!r} {problem}")
        yield document
    for kind, places in irregularities.places.items():
        own = places[reported.get(kind, 0) :]
        if not mentions and own and kind.startswith("mentions were left out"):
            raise InputError(
                path, f"no mention is usable: {len(own):,} {kind}; the first: {own[0]}"
            )
    if not seen:
        raise InputError(path, "holds no documents")


def _problem(document: AnnotatedDocument) -> str | None:
    if not 0 < len(document.id) <= MAX_ID_CHARACTERS:
        return f"needs an id of 1 to {MAX_ID_CHARACTERS} characters"
    if len(document.annotations) > MAX_MENTIONS:
        return f"has more than the limit of {MAX_MENTIONS:,} mentions"
    if any(one.end - one.start > MAX_MENTION_CHARACTERS for one in document.annotations):
        return f"has a mention longer than the limit of {MAX_MENTION_CHARACTERS:,} characters"
    return None
