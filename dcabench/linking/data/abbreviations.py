"""Abbreviations that a document defines as `long form (SF)`, after Schwartz and Hearst (2003)."""

import re

from dcabench.linking.data.annotations import AnnotatedDocument

_DEFINITION = re.compile(r"\(\s?(\w[\w./-]{1,9}(?: \w{1,3})?)\s?[),;]")
_WORD_START = re.compile(r"(?<![^\W_])[^\W_]")
_MAX_LONG_FORM = 200  # characters


def long_forms(document: AnnotatedDocument) -> list[str | None]:
    """For each annotation, its text with the abbreviations spelled out; None if it has none."""
    defined = _definitions(document)
    if not defined:
        return [one.long_form for one in document.annotations]
    longest_first = sorted(defined, key=len, reverse=True)
    short = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")
    found = []
    for one in document.annotations:
        text = document.text[one.start : one.end]
        # A mention that holds the definition itself needs the long form once.
        plain = _DEFINITION.sub(lambda match: "" if match[1] in defined else match[0], text)
        spelled = " ".join(short.sub(lambda match: defined[match[0]], plain).split())
        found.append(one.long_form or (spelled if spelled and short.search(text) else None))
    return found


def _definitions(document: AnnotatedDocument) -> dict[str, str]:
    text, defined = document.text, dict[str, str]()
    spans = sorted(((one.start, one.end) for one in document.annotations), reverse=True)
    starts = {end: start for start, end in spans}  # of the longest mention that ends there
    for match in _DEFINITION.finditer(text):
        short, end = match[1], match.start()
        if short in defined or not any(map(str.isupper, short)):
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
