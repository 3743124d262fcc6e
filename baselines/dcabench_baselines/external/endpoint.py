"""Posts Turtle to one URL, over a connection that is kept open. No proxy, and no redirects."""

import socket
import ssl
import time
import weakref
from contextlib import suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPSConnection, IncompleteRead
from string import punctuation
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from dcabench.core.errors import UsageError
from dcabench_baselines.external.base import MAX_ANSWER_BYTES, basic_credentials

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
            except (ConnectionError, ssl.SSLEOFError):  # a server may close an idle connection
                pass
        return self._post(body, deadline)

    def _post(self, body: bytes, deadline: float) -> Response:
        connection = self._connection
        try:
            if connection.sock is None:
                connection.sock = self._connect(deadline)
            assert isinstance(connection.sock, _DeadlineSocket)
            connection.sock.deadline = deadline
            connection.request("POST", self._target, body, self._headers)
            with connection.getresponse() as response:
                content = bytearray()
                while part := response.read1(1 << 16):
                    content += part
                    if len(content) > MAX_ANSWER_BYTES:
                        raise HTTPException(f"an answer of over {MAX_ANSWER_BYTES >> 20} MiB")
                if response.length:
                    raise IncompleteRead(bytes(content), response.length)
                return Response(response.status, response.reason, bytes(content))
        except BaseException:
            connection.close()
            raise

    def _connect(self, deadline: float) -> socket.socket:
        """Connect to the first of the host's addresses that accepts."""
        *first, last = self._addresses
        for address in first:
            with suppress(OSError):
                return self._connect_to(address, deadline)
        return self._connect_to(last, deadline)

    def _connect_to(self, address: Any, deadline: float) -> socket.socket:
        family, kind, protocol, _, host_and_port = address
        link = _DeadlineSocket(family, kind, protocol)
        try:
            link.settimeout(_left(deadline))
            link.connect(host_and_port)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not isinstance(self._connection, HTTPSConnection):
                return link
            link.settimeout(_left(deadline))  # for the whole handshake
            return self._tls.wrap_socket(link, server_hostname=self._connection.host)
        except BaseException:
            link.close()
            raise

    @cached_property
    def _addresses(self) -> list[Any]:
        """Looked up once, at start-up, since no timeout can interrupt the resolver."""
        connection = self._connection
        return socket.getaddrinfo(connection.host, connection.port, type=socket.SOCK_STREAM)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        context.sslsocket_class = _DeadlineTlsSocket
        return context


class _DeadlineSocket(socket.socket):
    """A socket whose reads and writes share one deadline. A timeout starts anew with each byte."""

    deadline: float

    def recv_into(self, *arguments: Any, **keywords: Any) -> int:
        self.settimeout(_left(self.deadline))
        return super().recv_into(*arguments, **keywords)

    def send(self, *arguments: Any) -> int:  # which TLS's `sendall` calls in a loop
        self.settimeout(_left(self.deadline))
        return super().send(*arguments)

    def sendall(self, *arguments: Any) -> None:
        self.settimeout(_left(self.deadline))
        super().sendall(*arguments)


class _DeadlineTlsSocket(_DeadlineSocket, ssl.SSLSocket):
    pass


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return seconds
