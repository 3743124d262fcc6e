"""Linkers behind a URL: what they share, and the method `http`, which posts `command`'s JSON."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPException
from typing import Annotated, Any, ClassVar
from urllib.parse import unquote

import psutil
from msgspec import Meta

from dcabench.core.errors import UsageError
from dcabench.linking.api import Secret
from dcabench_baselines.external import json_messages
from dcabench_baselines.external.base import (
    External,
    LinkerError,
    ProgramSettings,
    RawText,
    Sent,
    is_probe,
    subject,
)
from dcabench_baselines.external.endpoint import Endpoint
from dcabench_baselines.external.keeper import GRACE_S
from dcabench_baselines.external.program import split_command

_STILL_LOADING = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_RETRY_S = 0.05
_REMOTE = "the service is not dcabench's own process; give run= or pid= if it is on this machine"


@dataclass(frozen=True, slots=True, kw_only=True)
class ServiceSettings(ProgramSettings):
    url: str = ""
    headers: Secret[dict[str, str] | str] = ""  # an object, or lines of "Name: value"
    pid: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    prefix: str = ""  # what the service puts before an entity's id to make its IRI


class Service(External):
    settings: ClassVar[Any] = ServiceSettings
    _usual_headers: ClassVar[Mapping[str, str]]

    def validate(self, settings: ServiceSettings) -> None:
        if not settings.url:
            raise UsageError("the method needs a service; valid: --set url=http://HOST:PORT/PATH")
        Endpoint(settings.url, settings.headers, self._usual_headers)
        if settings.run and settings.pid:
            raise UsageError("run starts the service and pid names one that runs; give only one")
        if settings.run:
            split_command(settings.run)
        if settings.pid and not psutil.pid_exists(settings.pid):
            raise UsageError(f"pid={settings.pid} is no process on this machine")

    def setup(self) -> None:
        self._endpoint = Endpoint(self.settings.url, self.settings.headers, self._usual_headers)
        self._secrets = self._endpoint.secrets
        if self.settings.run:
            if self.runtime.worker == 0:  # under load, the others are further clients
                self._launch()
        elif self.settings.pid:
            self.pids = (self.settings.pid,)
        else:
            self.unmetered = _REMOTE
        self._ask(self._probe, "start_timeout")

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
        request, deadline = self._request(self._probe), time.monotonic() + seconds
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

    def _exchange(self, request: bytes, document: Sent, limit: str) -> bytes:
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


class Http(Service):
    role, title, colour = "not collective", "HTTP", "#663300"
    _usual_headers: ClassVar = {"Content-Type": "application/json", "Accept": "application/json"}

    def _valid(self, document: Sent) -> str:
        return f"valid: {json_messages.form(document)}"

    def _request(self, document: Sent) -> bytes:
        return json_messages.write_request(document)

    def _answer(self, reply: bytes, document: Sent) -> list[Any]:
        answer: list[Any] = json_messages.read_response(reply, document)
        if not self.settings.prefix or is_probe(document):
            return answer
        if isinstance(document, RawText):
            return [(start, end, self._id(entity)) for start, end, entity in answer]
        return list(map(self._id, answer))

    def _id(self, entity: str | None) -> str | None:
        return entity and (without_prefix(entity, self.settings.prefix) or entity)


def without_prefix(iri: str, prefix: str) -> str | None:
    """The id in an IRI that starts with the setting `prefix`, and None for any other."""
    return unquote(iri.removeprefix(prefix)) if prefix and iri.startswith(prefix) else None
