"""Posts Turtle to one URL, over a connection that is kept open. No proxy, and no redirects."""

import socket
import time
import weakref
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from string import punctuation
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from dcabench.core.errors import UsageError
from dcabench_baselines.external.base import MAX_ANSWER_BYTES
from dcabench_baselines.external.quoting import basic_credentials

_HEADERS = {  # GERBIL's
    "Content-Type": "application/x-turtle;charset=UTF-8",
    "Accept": "application/x-turtle",
    "Accept-Charset": "UTF-8",
}
_SCHEMES: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}


class Response(NamedTuple):
    status: int
    reason: str
    body: bytes


class Endpoint:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            kind = _SCHEMES[parts.scheme]
            host = (parts.hostname or "").encode("idna").decode()
            if not host:
                raise ValueError
            self._connection = kind(host, parts.port or kind.default_port)
        except (KeyError, ValueError, HTTPException):  # not quoted, since it may hold a password
            raise UsageError("bad setting url; valid: http://HOST:PORT/PATH, or https") from None
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._target, self._headers = quote(target, safe=punctuation), dict(_HEADERS)
        if credentials := basic_credentials(url):
            self._headers["Authorization"] = f"Basic {credentials}"
        weakref.finalize(self, self._connection.close)

    def listens(self) -> bool:
        try:
            socket.create_connection((self._connection.host, self._connection.port), 1).close()
        except OSError:
            return False
        return True

    def post(self, body: bytes, seconds: float) -> Response:
        """Post `body`. Raise TimeoutError once `seconds` have passed."""
        deadline = time.monotonic() + seconds
        if self._connection.sock is not None:
            try:
                return self._post(body, deadline)
            except ConnectionError:  # a server may close a connection that has been idle
                pass
        return self._post(body, deadline)

    def _post(self, body: bytes, deadline: float) -> Response:
        connection = self._connection
        try:
            if connection.sock is None:
                connection.timeout = _left(deadline)
                connection.connect()
            link = connection.sock  # the connection forgets it if the server means to close it
            link.settimeout(_left(deadline))
            connection.request("POST", self._target, body, self._headers)
            link.settimeout(_left(deadline))
            with connection.getresponse() as response:
                content = bytearray()
                while part := response.read1(1 << 16):
                    content += part
                    if len(content) > MAX_ANSWER_BYTES:
                        raise HTTPException(f"an answer of over {MAX_ANSWER_BYTES >> 20} MiB")
                    if response.length == 0:
                        break
                    link.settimeout(_left(deadline))
                if response.length:
                    raise IncompleteRead(bytes(content), response.length)
                return Response(response.status, response.reason, bytes(content))
        except BaseException:
            connection.close()
            raise


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return seconds
