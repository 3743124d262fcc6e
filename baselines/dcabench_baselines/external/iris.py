"""Turns the IRIs that a NIF service answers into a workload's entity ids."""

import re
from collections.abc import Container, Sequence
from urllib.parse import unquote

from dcabench.linking.data.formats.entity_ids import uri_id, wikipedia_title

# GERBIL's IRIs for an entity that no knowledge base has, and the usual word for one.
_NO_ENTITY = re.compile(r"/notInWiki/|[/#]-*NIL-*$")


def entity_id(iris: Sequence[str], known: Container[str], prefix: str = "") -> str | None:
    """Choose the entity id for an annotation's equivalent IRIs: the first that is `known`."""
    ids = [
        unquote(iri.removeprefix(prefix)) if prefix and iri.startswith(prefix) else uri_id(iri)
        for iri in iris
        if iri in known or not _NO_ENTITY.search(iri)
    ]
    # A workload that `prepare` did not write may use IRIs, or titles with spaces, as its ids.
    spellings = (*ids, *iris, *map(wikipedia_title, ids))
    return next((one for one in spellings if one in known), ids[0] if ids else None)
