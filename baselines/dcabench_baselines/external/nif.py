"""`nif`: a web service that speaks GERBIL's NIF protocol for disambiguation (D2KB)."""

import importlib.util
import itertools
from collections.abc import Container, Sequence
from typing import ClassVar

from dcabench.core.errors import UsageError
from dcabench.linking.api import TextDocument
from dcabench.linking.data.formats.entity_ids import is_nil, uri_id, wikipedia_title
from dcabench_baselines.external.service import Service, ServiceSettings, without_prefix


class Nif(Service):
    role, title, colour = "not collective", "NIF", "#999933"
    _usual_headers: ClassVar = {  # GERBIL's
        "Content-Type": "application/x-turtle;charset=UTF-8",
        "Accept": "application/x-turtle",
        "Accept-Charset": "UTF-8",
    }

    def validate(self, settings: ServiceSettings) -> None:
        if importlib.util.find_spec("rdflib") is None:
            raise UsageError("nif needs rdflib: pip install 'dcabench[prepare]'")
        super().validate(settings)

    def setup(self) -> None:
        from dcabench_baselines.external import nif_messages  # rdflib is in an extra

        self._messages, self._numbers = nif_messages, itertools.count()
        super().setup()

    @property
    def _valid(self) -> str:
        return "valid: the request's NIF, with an itsrdf:taIdentRef for each linked span"

    def _request(self, document: TextDocument) -> bytes:
        return self._messages.write_request(document, next(self._numbers))

    def _answer(self, reply: bytes, document: TextDocument) -> list[str | None]:
        found = self._messages.read_response(reply, document)
        return [
            entity_id(found.get((mention.start, mention.end), ()), self.kb, self.settings.prefix)
            for mention in document.mentions
        ]


def entity_id(iris: Sequence[str], known: Container[str], prefix: str = "") -> str | None:
    """Choose the entity id for an annotation's equivalent IRIs: the first that is `known`."""
    ids = [
        without_prefix(iri, prefix) or uri_id(iri)
        for iri in iris
        if iri in known or not is_nil(iri)
    ]
    # A workload that `prepare` did not write may use IRIs, or titles with spaces, as its ids.
    spellings = (*ids, *iris, *map(wikipedia_title, ids))
    return next((spelling for spelling in spellings if spelling in known), ids[0] if ids else None)
