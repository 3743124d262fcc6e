"""What a linker that reads text sees: documents, their mentions, and entities. No gold labels."""

from msgspec import Struct

TYPES = ("PER", "ORG", "GPE", "UNK")
UNTYPED = "UNK"

Span = tuple[int, int]  # start and end, in characters
Link = tuple[int, int, str | None]  # a span, and the id of its entity


# None of these can be part of a cycle, so the garbage collector need not walk them.
class Candidate(Struct, frozen=True, gc=False):
    id: str
    title: str
    prior: float  # p(entity | mention), from 0.001 to 1


class Mention(Struct, frozen=True, gc=False):
    """A mention to link, with its candidates. `text` is `document.text[start:end]`."""

    start: int
    end: int
    text: str
    candidates: tuple[Candidate, ...] = ()  # by falling prior
    type: str = UNTYPED


class TextDocument(Struct, frozen=True, gc=False):
    id: str
    text: str
    mentions: tuple[Mention, ...]  # in text order
    tokens: tuple[Span, ...] | None = None  # only if the data came tokenised


class Entity(Struct, frozen=True, gc=False, omit_defaults=True):
    id: str
    title: str
    description: str = ""
    aliases: tuple[str, ...] = ()
    links: tuple[str, ...] = ()  # entity ids, the most important first
    type: str = UNTYPED
    popularity: float | None = None  # any count, such as incoming links
    alias_counts: tuple[float, ...] = ()  # how often each alias means it; empty if not counted
    redirects: tuple[str, ...] = ()  # its other ids, which are names too
    neighbours: tuple[str, ...] | None = None  # words that stand in for `links` in DCA's second hop
