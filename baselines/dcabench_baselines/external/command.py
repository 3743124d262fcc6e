"""The method `command`: a program that reads a JSON document a line, and answers in a line."""

import fcntl
import os
import select
import sys
import time
from contextlib import suppress
from typing import Any

from dcabench.core.errors import UsageError
from dcabench_baselines.external import json_messages
from dcabench_baselines.external.base import (
    MAX_ANSWER_BYTES,
    BadAnswerError,
    External,
    ProgramSettings,
    Sent,
    is_probe,
    subject,
)
from dcabench_baselines.external.program import split_command

_PIPE_BYTES = 1 << 20  # so that a document goes in one write
_READ_BYTES = 1 << 16


class Command(External):
    role, title, colour = "not collective", "Command", "#332288"
    settings = ProgramSettings
    _unanswered = False

    def validate(self, settings: ProgramSettings) -> None:
        if not settings.run:
            raise UsageError("command needs a program; valid: --set run='PROGRAM ARGS'")
        split_command(settings.run)

    def setup(self) -> None:
        self._running = self._start(piped=True)
        process = self._running.process
        assert process.stdin is not None
        assert process.stdout is not None
        self._stdin, self._stdout = process.stdin.fileno(), process.stdout.fileno()
        os.set_blocking(self._stdin, False)
        if sys.platform == "linux":
            with suppress(OSError):  # past the system's limit
                fcntl.fcntl(self._stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._events = select.poll()
        for source in (self._stdout, self._running):
            self._events.register(source, select.POLLIN)
        self._ask(self._probe, "start_timeout")

    def _valid(self, document: Sent) -> str:
        return f"valid: one line of {json_messages.form(document)}, with logs on stderr"

    def _request(self, document: Sent) -> bytes:
        if self._unanswered:  # its next line might be the answer to that one
            raise self._failure("the program was stopped after an earlier failure or interrupt")
        self._unanswered = True
        # An extra line would pass for the next document's answer.
        if not is_probe(document) and self._stdout in dict(self._events.poll(0)):
            self._refuse_extra(self._read(document), document)
        return json_messages.write_request(document) + b"\n"

    def _answer(self, reply: bytes, document: Sent) -> list[Any]:
        answer = json_messages.read_response(reply, document)
        self._unanswered = False
        return answer

    def _exchange(self, request: bytes, document: Sent, limit: str) -> bytes:
        """Send a document and return the reply. Reads while it writes: either pipe may fill."""
        seconds = getattr(self.settings, limit)
        deadline, answer = time.monotonic() + seconds, bytearray()
        if unsent := self._write(memoryview(request), document):
            self._events.register(self._stdin, select.POLLOUT)
        while True:
            left = deadline - time.monotonic()
            if left <= 0 or not (ready := dict(self._events.poll(1000 * left))):
                raise self._failure(
                    f"the program did not answer {subject(document)} within {limit}={seconds:g} s "
                    "(it must end each answer with a newline, and flush)"
                )
            if self._stdin in ready and not (unsent := self._write(unsent, document)):
                self._events.unregister(self._stdin)
            if self._stdout in ready:
                answer += (part := self._read(document))
                if len(answer) > MAX_ANSWER_BYTES:
                    problem = f"over {MAX_ANSWER_BYTES >> 20} MiB to {subject(document)}"
                    raise self._failure(f"{problem}; {self._valid(document)}", BadAnswerError)
                if b"\n" in part and b"\n" in (answer := answer.lstrip()):
                    break
            elif self._running.fileno() in ready:
                if self._running.ending():
                    raise self._ended(document)
                self._events.unregister(self._running)  # it was only a launcher
        if unsent:
            problem = (
                f"{self._quote(bytes(answer))!r} came before all of {subject(document)} was read"
            )
            raise self._failure(f"{problem}; {self._valid(document)}", BadAnswerError)
        return bytes(answer)  # a second line fails to decode

    def _refuse_extra(self, extra: bytes, document: Sent) -> None:
        if extra.strip():
            problem = f"{self._quote(extra)!r} came after the answer; {self._valid(document)}"
            raise self._failure(problem, BadAnswerError)

    def _write(self, data: memoryview, document: Sent) -> memoryview:
        """Write to the program's stdin, and return what did not fit."""
        try:
            return data[os.write(self._stdin, data) :]
        except BlockingIOError:
            return data
        except BrokenPipeError:
            raise self._ended(document) from None

    def _read(self, document: Sent) -> bytes:
        if part := os.read(self._stdout, _READ_BYTES):
            return part
        raise self._ended(document)

    def _ended(self, document: Sent) -> Exception:
        how = self._running.ending(wait_s=2) or "closed its stdin or stdout"
        return self._failure(f"the program {how} before it answered {subject(document)}")
