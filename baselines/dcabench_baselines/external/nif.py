"""`nif`: a web service that speaks GERBIL's NIF protocol for disambiguation (D2KB)."""

import importlib.util
import itertools
import time
from collections.abc import Container, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from typing import Annotated, Any, ClassVar
from urllib.parse import unquote

import psutil
from msgspec import Meta

from dcabench.core.errors import UsageError
from dcabench.linking.api import TextDocument, lap
from dcabench.linking.data.formats.entity_ids import is_nil, uri_id, wikipedia_title
from dcabench_baselines.external.base import (
    ADAPTER,
    LINKER,
    PROBE,
    BadAnswerError,
    External,
    LinkerError,
    ProgramSettings,
    subject,
)
from dcabench_baselines.external.endpoint import Endpoint
from dcabench_baselines.external.keeper import GRACE_S
from dcabench_baselines.external.program import split_command

_STILL_LOADING = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_RETRY_S = 0.05
_REMOTE = "the service is not dcabench's own process; give run= or pid= if it is on this machine"


@dataclass(frozen=True, slots=True, kw_only=True)
class NifSettings(ProgramSettings):
    url: str = ""
    pid: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    prefix: str = ""  # what the service puts before an entity's id to make its IRI


class Nif(External):
    role, title, colour = "not collective", "NIF", "#999933"
    settings: ClassVar[Any] = NifSettings

    def validate(self, settings: NifSettings) -> None:
        if importlib.util.find_spec("rdflib") is None:
            raise UsageError("nif needs rdflib: pip install 'dcabench[prepare]'")
        if not settings.url:
            raise UsageError("nif needs a service; valid: --set url=http://HOST:PORT/PATH")
        Endpoint(settings.url)
        if settings.run and settings.pid:
            raise UsageError("run starts the service and pid names one that runs; give only one")
        if settings.run:
            split_command(settings.run)
        if settings.pid and not psutil.pid_exists(settings.pid):
            raise UsageError(f"pid={settings.pid} is no process on this machine")

    def setup(self) -> None:
        from dcabench_baselines.external import nif_messages  # rdflib is in an extra

        self._messages, self._numbers = nif_messages, itertools.count()
        self._endpoint = Endpoint(self.settings.url)
        if self.settings.run:
            self._launch()
        elif self.settings.pid:
            self.pids = (self.settings.pid,)
        else:
            self.unmetered = _REMOTE
        self._ask(PROBE, "start_timeout")

    def link(self, document: TextDocument) -> list[str | None]:
        return self._ask(document, "timeout")

    def _launch(self) -> None:
        """Start the service, and wait until it answers."""
        # The service of a worker that was just killed may still be stopping.
        deadline = time.monotonic() + GRACE_S + 1
        while self._endpoint.listens():
            if time.monotonic() > deadline:
                raise LinkerError(
                    "something already listens at url, and would be timed in place of run; "
                    "stop it, or name it with pid="
                )
            time.sleep(_RETRY_S)
        program, seconds = self._start(piped=False), self.settings.start_timeout
        request, deadline = self._messages.write_request(PROBE, 0), time.monotonic() + seconds
        last = "not tried"
        while (left := deadline - time.monotonic()) > 0:
            if ending := program.ending():
                raise self._failure(f"the service {ending} before it was ready")
            try:
                if (status := self._endpoint.post(request, left).status) not in _STILL_LOADING:
                    return
                last = f"HTTP {status}"
            except (OSError, HTTPException) as error:
                last = self._cause(error)
            time.sleep(_RETRY_S)
        raise self._failure(f"the service was not ready within start_timeout={seconds:g} s: {last}")

    def _ask(self, document: TextDocument, limit: str) -> list[str | None]:
        request = self._messages.write_request(document, next(self._numbers))
        lap(ADAPTER)
        body = self._post(request, document, limit)
        lap(LINKER)
        try:
            found = self._messages.read_response(body, document)
        except self._messages.BadNifError as error:
            problem = f"{self._quote(body)!r} to {subject(document)}: {error}"
            raise self._failure(problem, BadAnswerError) from None
        entities = [
            entity_id(found.get((mention.start, mention.end), ()), self.kb, self.settings.prefix)
            for mention in document.mentions
        ]
        lap(ADAPTER)
        return entities

    def _post(self, request: bytes, document: TextDocument, limit: str) -> bytes:
        seconds = getattr(self.settings, limit)
        try:
            status, reason, body = self._endpoint.post(request, seconds)
        except TimeoutError:
            problem = f"did not answer {subject(document)} within {limit}={seconds:g} s"
        except (OSError, HTTPException) as error:
            problem = f"did not answer {subject(document)}: {self._cause(error)}"
            program = self._program
            if program and not program.stopped and (ending := program.ending(wait_s=1)):
                problem = f"{ending} before it answered {subject(document)}"
        else:
            if 200 <= status < 300:
                return body
            problem = f"gave HTTP {status} {self._quote(reason)} for {subject(document)}"
            problem += f": {self._quote(body)}" if body.strip() else ""
        raise self._failure(f"the service {problem}")

    def _cause(self, error: Exception) -> str:
        return self._quote(getattr(error, "strerror", None) or f"{type(error).__name__}: {error}")


def entity_id(iris: Sequence[str], known: Container[str], prefix: str = "") -> str | None:
    """Choose the entity id for an annotation's equivalent IRIs: the first that is `known`."""
    ids = [
        unquote(iri.removeprefix(prefix)) if prefix and iri.startswith(prefix) else uri_id(iri)
        for iri in iris
        if iri in known or not is_nil(iri)
    ]
    # A workload that `prepare` did not write may use IRIs, or titles with spaces, as its ids.
    spellings = (*ids, *iris, *map(wikipedia_title, ids))
    return next((spelling for spelling in spellings if spelling in known), ids[0] if ids else None)
