"""What `command` and `nif` share: their settings, their stages, and their error messages."""

import re
from base64 import b64encode
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from dcabench.core.errors import WrongAnswerError
from dcabench.core.settings import publishable
from dcabench.linking.api import Model, Public, TextDocument, TextLinker
from dcabench.linking.corpus import Corpus
from dcabench_baselines.external.program import Program, why_unmetered

ADAPTER, LINKER = "adapter", "linker"  # the stages of a call
MAX_ANSWER_BYTES = 64 << 20
# Sent before the clock starts. Its answer shows that the linker has loaded.
PROBE = TextDocument(id="ready", text="Ready?", mentions=())

Seconds = Annotated[float, Meta(gt=0, le=10**6)]

_START_CHARACTERS, _END_CHARACTERS = 200, 600
_CONTROLS = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]")


@dataclass(frozen=True, slots=True, kw_only=True)
class ProgramSettings:
    run: str = ""
    title: Public[str] = ""  # the linker's name in figures and reports
    timeout: Seconds = 60.0  # for each document
    start_timeout: Seconds = 300.0
    metered: bool = True  # false if the program hands its work to a process that it did not start


class LinkerError(OSError):
    """The linker hung, crashed or refused."""


class BadAnswerError(LinkerError, WrongAnswerError):
    """An external linker's output is malformed."""


class External(TextLinker):
    _program: Program | None = None

    def title_for(self, settings: Any) -> str:
        return str(settings.title)

    def validate(self, settings: Any) -> None:
        """Raise UsageError for settings that cannot work."""

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        self.validate(settings)  # here, so that a sweep is refused before it starts
        return super().build(data, settings, seed)

    def _start(self, *, piped: bool) -> Program:
        settings: Any = self.settings
        self.unmetered = why_unmetered(settings.run) if settings.metered else "metered=false is set"
        self._program = Program(settings.run, self.runtime.threads, piped=piped)
        return self._program

    def _quote(self, text: str | bytes) -> str:
        """Quote the start of the linker's output, without private settings."""
        return quote_start(text, self.settings)

    def _failure(self, problem: str, kind: type[LinkerError] = LinkerError) -> Exception:
        """Make an error, and stop the program, whose next answer might be to the wrong document."""
        if self._program and (tail := quote_end(self._program.stop(), self.settings)):
            problem += f"; its stderr ends: {tail}"
        return kind(problem)


def subject(document: TextDocument) -> str:
    return "the empty document sent at start-up" if document is PROBE else f"document {document.id}"


def basic_credentials(url: str) -> str | None:
    """The user and password of a URL, as HTTP's Basic scheme sends them."""
    parts = urlsplit(url)
    if parts.username is None:
        return None
    return b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()


def quote_start(text: str | bytes, settings: Any) -> str:
    text = text[:4096]
    line = _line(text if isinstance(text, str) else text.decode(errors="replace"), settings)
    return line if len(line) <= _START_CHARACTERS else f"{line[:_START_CHARACTERS]}…"


def quote_end(text: str, settings: Any) -> str:
    line = _line(text, settings)
    return line if len(line) <= _END_CHARACTERS else f"…{line[-_END_CHARACTERS:]}"


def _line(text: str, settings: Any) -> str:
    """Reduce a linker's output to one line without secrets. A record keeps only one line.

    A usage message echoes its arguments, and an error page its request. They are taken out before
    the text is cut short, after which half a secret would not be recognised.
    """
    url = getattr(settings, "url", "")
    if credentials := basic_credentials(url):
        text = text.replace(credentials, "…")
    text = publishable(_CONTROLS.sub("", text), settings)
    return " | ".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
