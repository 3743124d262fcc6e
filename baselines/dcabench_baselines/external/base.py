"""What `command`, `http` and `nif` share: settings, the steps of a call, and error messages."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta, Struct

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import RAW
from dcabench.core.settings import publishable
from dcabench.linking.api import Annotator, Model, Public, TextDocument, lap
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.text import Link
from dcabench_baselines.external.program import Program, why_unmetered

ADAPTER, LINKER = "adapter", "linker"  # the stages of a call
MAX_ANSWER_BYTES = 64 << 20

Seconds = Annotated[float, Meta(gt=0, le=10**6)]

_START_CHARACTERS, _END_CHARACTERS = 200, 600
_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]")


class RawText(Struct, frozen=True):
    """A document whose mentions the linker is to find."""

    id: str
    text: str


Sent = TextDocument | RawText
# One is sent before the clock starts. Its answer shows that the linker has loaded.
_PROBE, _RAW_PROBE = TextDocument("ready", "Ready?", ()), RawText("ready", "Ready?")


@dataclass(frozen=True, slots=True, kw_only=True)
class ProgramSettings:
    run: str = ""
    title: Public[str] = ""  # the linker's name in figures and reports
    timeout: Seconds = 60.0  # for each document
    start_timeout: Seconds = 300.0
    metered: bool = True  # false if the program hands its work to a process that it did not start
    annotates: bool = True  # false if, in raw text, `--detector` is to find the mentions for it


class LinkerError(OSError):
    """The linker hung, crashed or refused."""


class BadAnswerError(LinkerError, WrongAnswerError):
    """An external linker's output is malformed."""


class MalformedError(ValueError):
    """What is wrong with a reply, from a function that reads one."""


class External(Annotator):
    """A linker in another process. A call writes a request, exchanges it, and reads the reply."""

    _program: Program | None = None
    _secrets: Sequence[str] = ()  # as they are sent, which may differ from how they were set

    def title_for(self, settings: Any) -> str:
        return str(settings.title)

    def finds_mentions(self, settings: Any) -> bool:
        return bool(settings.annotates)

    def validate(self, settings: Any) -> None:
        """Raise UsageError for settings that cannot work."""

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        self.validate(settings)  # here, so that a sweep is refused before it starts
        return super().build(data, settings, seed)

    def link(self, document: TextDocument) -> list[str | None]:
        return self._ask(document, "timeout")

    def annotate(self, text: str) -> list[Link]:
        return self._ask(RawText("1", text), "timeout")

    def annotate_batch(self, documents: Sequence[TextDocument]) -> list[list[Link]]:
        return [self._ask(RawText(one.id, one.text), "timeout") for one in documents]

    @property
    def _probe(self) -> Sent:
        raw = self.runtime.input == RAW and self.finds_mentions(self.settings)
        return _RAW_PROBE if raw else _PROBE

    def _ask(self, document: Sent, limit: str) -> list[Any]:
        """Get a document's entities, or a raw text's links, within the setting `limit`."""
        request = self._request(document)
        lap(ADAPTER)
        reply = self._exchange(request, document, limit)
        lap(LINKER)
        try:
            answer = self._answer(reply, document)
        except MalformedError as error:
            problem = f"{self._quote(reply)!r} to {subject(document)}: {self._quote(str(error))}"
            raise self._failure(f"{problem}; {self._valid(document)}", BadAnswerError) from None
        lap(ADAPTER)
        return answer

    @abstractmethod
    def _valid(self, document: Sent) -> str:
        """What a reply should be, for the end of a message."""

    @abstractmethod
    def _request(self, document: Sent) -> bytes: ...

    @abstractmethod
    def _exchange(self, request: bytes, document: Sent, limit: str) -> bytes: ...

    @abstractmethod
    def _answer(self, reply: bytes, document: Sent) -> list[Any]:
        """Read a reply, or raise MalformedError."""

    def _start(self, *, piped: bool) -> Program:
        settings: Any = self.settings
        self.unmetered = why_unmetered(settings.run) if settings.metered else "metered=false is set"
        self._program = Program(settings.run, self.runtime.threads, piped=piped)
        return self._program

    def _quote(self, text: str | bytes) -> str:
        """Quote the start of the linker's output, without private settings."""
        text = text[:4096]
        line = self._line(text if isinstance(text, str) else text.decode(errors="replace"))
        return line if len(line) <= _START_CHARACTERS else f"{line[:_START_CHARACTERS]}…"

    def _failure(self, problem: str, kind: type[LinkerError] = LinkerError) -> Exception:
        """Make an error, and stop the program, whose next answer might be to the wrong document."""
        if self._program and (tail := self._line(self._program.stop())):
            cut = "…" if len(tail) > _END_CHARACTERS else ""
            problem += f"; its stderr ends: {cut}{tail[-_END_CHARACTERS:]}"
        return kind(problem)

    def _line(self, text: str) -> str:
        """Reduce a linker's output to one line without secrets. A record keeps only one line.

        A usage message echoes its arguments, and an error page its request. They are taken out
        before the text is cut short, after which half a secret would not be recognised.
        """
        for secret in self._secrets:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "…", text)
        text = publishable(_CONTROLS.sub("", text), self.settings)
        return " | ".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def is_probe(document: Sent) -> bool:
    return document is _PROBE or document is _RAW_PROBE


def subject(document: Sent) -> str:
    if document is _RAW_PROBE:
        return "the raw text sent at start-up (with annotates=false, it gets the mentions too)"
    return (
        "the empty document sent at start-up" if document is _PROBE else f"document {document.id}"
    )
