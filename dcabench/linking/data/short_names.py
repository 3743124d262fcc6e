"""Short names that a document spells out elsewhere, and so gives better candidates.

An abbreviation is defined as `long form (SF)`, and found after Schwartz and Hearst (2003). A part
of a person's name, such as "Adams", takes the candidates of "Tony Adams".
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Listed, with_priors
from dcabench.linking.data.text import Span

_DEFINITION = re.compile(r"\(\s?(\w[\w./-]{1,9}(?: \w{1,3})?)\s?[),;]")
_WORD = re.compile(r"\w+")
_WORD_START = re.compile(r"(?<![^\W_])[^\W_]")
_MAX_LONG_FORM = 200  # characters
MOST_LONGER_NAMES = 8


def long_forms(text: str, spans: Sequence[Span]) -> list[str | None]:
    """For each mention, its text with the abbreviations spelled out; None if it has none."""
    defined = _definitions(text, spans)
    if not defined:
        return [None] * len(spans)
    lengths = sorted(set(map(len, defined)), reverse=True)

    def shorts(name: str) -> Iterator[Span]:
        # One pattern of all the abbreviations would take their number times as long.
        end = 0
        for start in (word.start() for word in _WORD.finditer(name)):
            for stop in (start + length for length in lengths if start >= end):
                if (
                    stop <= len(name)
                    and name[start:stop] in defined
                    and not _WORD.match(name, stop)
                ):
                    yield start, (end := stop)
                    break

    found: list[str | None] = []
    for start, end in spans:
        name = text[start:end]
        if not any(shorts(name)):
            found.append(None)
            continue
        # A mention that holds the definition itself needs the long form once.
        plain = _DEFINITION.sub(lambda match: "" if match[1] in defined else match[0], name)
        parts, done = list[str](), 0
        for first, last in shorts(plain):
            parts += plain[done:first], defined[plain[first:last]]
            done = last
        found.append(" ".join("".join([*parts, plain[done:]]).split()) or None)
    return found


def longer_names(names: Iterable[str]) -> dict[str, list[str]]:
    """By word, the first few of a document's folded names that end with it and are longer."""
    longer: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        rest, _, last = name.rpartition(" ")
        if rest and len(found := longer.setdefault(last, [])) < MOST_LONGER_NAMES:
            found.append(name)
    return longer


def _definitions(text: str, spans: Sequence[Span]) -> dict[str, str]:
    defined: dict[str, str] = {}
    if not _DEFINITION.search(text):
        return defined
    # The start of the longest mention that ends at each place.
    starts = {end: start for start, end in sorted(spans, reverse=True)}
    for match in _DEFINITION.finditer(text):
        short, end = match[1], match.start()
        is_word = len(short) > 3 and short.isalpha() and short.istitle()  # as in "(France)"
        if short in defined or is_word or not any(map(str.isupper, short)):
            continue
        before = text[max(end - _MAX_LONG_FORM, 0) : end]
        end -= len(before) - len(before.rstrip())
        # A mention just before the bracket marks the long form's extent better than letters do.
        mention = text[starts.get(end, end) : end]
        if len(mention) > len(short) and _abbreviates(short, mention):
            defined[short] = mention
        elif long := _shortest_long_form(short, before.rstrip()):
            defined[short] = long
    return defined


def _abbreviates(short: str, mention: str) -> bool:
    """Whether `short` abbreviates `mention`, with its letters in any order.

    "DM" abbreviates "myotonic dystrophy", but "AP" does not abbreviate "Paris".
    """
    letters = [letter for letter in short.lower() if letter.isalpha()]
    initials = _WORD_START.findall(mention.lower())
    return bool(letters) and letters[0] in initials and set(letters) <= set(mention.lower())


def _shortest_long_form(short: str, before: str) -> str | None:
    """The end of `before` that has the letters of `short` in order, the first starting a word."""
    letters = [letter for letter in short.lower() if letter.isalnum()]
    words = re.split(r"[.;:()]\s", before)[-1].split()
    window = " ".join(words[-min(len(letters) + 5, 2 * len(letters)) :])
    at = len(window)
    for place, letter in reversed(list(enumerate(letters))):
        at -= 1
        while at >= 0 and not (
            window[at].lower() == letter and (place or _WORD_START.match(window, at))
        ):
            at -= 1
        if at < 0:
            return None
    long = window[at:]
    return long if letters and len(long) > len(short) and short not in long.split() else None


def share_candidates(
    document: AnnotatedDocument, is_person: Callable[[str], bool]
) -> AnnotatedDocument:
    """Give a short name the candidates of the persons' names that contain it, priors averaged.

    Only the lists that the mentions came with are read, so their order does not matter.
    """
    mentions = document.annotations
    names = [tuple(document.text[one.start : one.end].lower().split()) for one in mentions]
    # A person's name under each of its words, so that no mention is compared with all the others.
    persons: dict[str, list[tuple[str, Annotation]]] = defaultdict(list)
    for name, mention in zip(names, mentions, strict=True):
        priors = dict(with_priors(mention.candidates or ()))
        if len(name) > 1 and priors and is_person(max(priors, key=priors.__getitem__)):
            padded = _padded(name)
            for word in set(name):
                persons[word].append((padded, mention))

    shared = {}
    for name in filter(None, set(names)):
        part, near = _padded(name), min((persons[word] for word in name), key=len)
        if longer := [(whole, one) for whole, one in near if part in whole and part != whole]:
            long_form = "|".join(dict.fromkeys(whole.strip() for whole, _ in longer))
            candidates = _mean_priors([one for _, one in longer])
            shared[name] = {"candidates": candidates, "long_form": long_form}
    pairs = zip(names, mentions, strict=True)
    annotations = tuple(replace(one, **shared.get(name, {})) for name, one in pairs)
    return replace(document, annotations=annotations)


def _padded(words: Sequence[str]) -> str:
    return f" {' '.join(words)} "


def _mean_priors(mentions: Sequence[Annotation]) -> tuple[Listed, ...]:
    totals: dict[str, float] = defaultdict(float)
    for mention in mentions:
        for id_, prior in with_priors(mention.candidates or ()):
            totals[id_] += prior
    return tuple(Listed(id_, total / len(mentions)) for id_, total in totals.items())
