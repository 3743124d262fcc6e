"""Posts to one URL, over a connection that is kept open. No proxy, and no redirects."""

import re
import socket
import ssl
import time
import weakref
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from string import punctuation
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from dcabench.core.errors import UsageError
from dcabench_baselines.external.base import MAX_ANSWER_BYTES

_SCHEMES: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([\t -~]*)", re.ASCII)
_FRAMING = {"content-length", "transfer-encoding"}
_SHORTEST_SECRET = 4  # a shorter value of a header would match a message's words by chance
_QUICK_ACK = getattr(socket, "TCP_QUICKACK", None)  # Linux only


class Response(NamedTuple):
    status: int
    reason: str
    body: bytes


class Endpoint:
    def __init__(
        self, url: str, headers: Mapping[str, str] | str, usual_headers: Mapping[str, str]
    ) -> None:
        """`headers` is the user's setting, which overrides `usual_headers`."""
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
        self._target = quote(target, safe=punctuation)
        private = _parse_headers(headers)
        if parts.username is not None:
            if "authorization" in map(str.lower, private):
                raise UsageError("url has a login, and headers has Authorization; give only one")
            login = unquote(f"{parts.username}:{parts.password or ''}")
            private["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        given = {name.lower() for name in private}
        self._headers = {k: v for k, v in usual_headers.items() if k.lower() not in given} | private
        # A value's last word is the token of a scheme such as Bearer.
        values = (part for value in private.values() for part in (value, *value.split()[-1:]))
        self.secrets = [value for value in values if len(value) >= _SHORTEST_SECRET]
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
        try:
            with self._begin(body, deadline) as response:
                content = bytearray()
                while part := response.read1(1 << 16):
                    content += part
                    if len(content) > MAX_ANSWER_BYTES:
                        raise HTTPException(f"an answer of over {MAX_ANSWER_BYTES >> 20} MiB")
                if response.length:
                    raise IncompleteRead(bytes(content), response.length)
                return Response(response.status, response.reason, bytes(content))
        except BaseException:
            self._connection.close()
            raise

    def _begin(self, body: bytes, deadline: float) -> HTTPResponse:
        """Send the request, and read the response's headers."""
        connection = self._connection
        if connection.sock is not None:
            with suppress(ConnectionError, ssl.SSLEOFError):  # a server may close an idle one
                return self._send(body, deadline)
            connection.close()
        connection.sock = self._connect(deadline)
        return self._send(body, deadline)

    def _send(self, body: bytes, deadline: float) -> HTTPResponse:
        assert isinstance(self._connection.sock, _DeadlineSocket)
        self._connection.sock.deadline = deadline
        self._connection.request("POST", self._target, body, self._headers)
        return self._connection.getresponse()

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


def _parse_headers(given: Mapping[str, str] | str) -> dict[str, str]:
    """Read the setting `headers`. Errors quote none of it, since it may be secret."""
    lines = given.splitlines() if isinstance(given, str) else map(": ".join, given.items())
    headers = {}
    for line in filter(str.strip, lines):
        if not (found := _HEADER.fullmatch(line.strip())):
            raise UsageError(
                """bad setting headers; valid: 'Name: value' or '{"Name": "value"}', in ASCII"""
            )
        if found[1].lower() in _FRAMING:
            raise UsageError(f"headers may not set {found[1]}, which follows from each document")
        headers[found[1]] = found[2]
    return headers


class _DeadlineSocket(socket.socket):
    """A socket whose reads and writes share one deadline. A timeout starts anew with each byte."""

    deadline: float

    def recv_into(self, *arguments: Any, **keywords: Any) -> int:
        self.settimeout(_left(self.deadline))
        if _QUICK_ACK is not None:
            # A server that writes headers and body apart sends the body once the headers are
            # acknowledged, which the kernel puts off for 40 ms. The option does not last.
            self.setsockopt(socket.IPPROTO_TCP, _QUICK_ACK, 1)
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
