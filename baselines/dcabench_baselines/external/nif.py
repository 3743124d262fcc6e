"""`nif`: a web service that speaks GERBIL's NIF protocol (D2KB, or A2KB from raw text)."""

import importlib.util
import itertools
from collections.abc import Callable, Container, Sequence
from typing import Any, ClassVar

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import SPANS, Model, Runtime
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.formats.entity_ids import is_nil, uri_id, wikipedia_title
from dcabench_baselines.external.base import RawText, Sent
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

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> Callable[[Any], Any]:
        if runtime.input == SPANS:  # it is sent no candidates, so it must not pay for their look-up
            return self.set_up_copy(model, data, runtime)
        return super().load(model, data, runtime)

    def setup(self) -> None:
        from dcabench_baselines.external import nif_messages  # rdflib is in an extra

        self._messages, self._numbers = nif_messages, itertools.count()
        super().setup()

    def _valid(self, document: Sent) -> str:
        return "valid: the request's NIF, with an itsrdf:taIdentRef for each linked span"

    def _request(self, document: Sent) -> bytes:
        return self._messages.write_request(document, next(self._numbers))

    def _answer(self, reply: bytes, document: Sent) -> list[Any]:
        found = self._messages.read_response(reply, document)
        if isinstance(document, RawText):
            return [(*span, self._id(iris)) for span, iris in found.items()]
        return [self._id(found.get((one.start, one.end), ())) for one in document.mentions]

    def _id(self, iris: Sequence[str]) -> str | None:
        return entity_id(iris, self.kb, self.settings.prefix)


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
