"""Plain text with its mentions in [[double brackets]]."""

import re

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import MAX_MENTIONS, AnnotatedDocument, Annotation
from dcabench.linking.data.formats.jsonl import MAX_MENTION_CHARACTERS

# The innermost pair opens a mention and the first pair closes it, so "[[[Arno]]]" is "[Arno]".
_MARK = re.compile(r"\[\[(?!\[)((?:(?!\[\[).)*?)\]\]|\[\[(?!\[)", re.DOTALL)


def read_brackets(marked: str, name: str, source: str) -> AnnotatedDocument:
    """Parse a text with [[mentions]]. Offsets omit the brackets; `source` names it in errors."""
    parts: list[str] = []
    annotations: list[Annotation] = []
    read = length = 0
    for found in _MARK.finditer(marked):
        if problem := _problem(found[1], len(annotations)):
            raise InputError(source, problem, 1 + marked.count("\n", 0, found.start()))
        before, mention = marked[read : found.start()], found[1]
        start = length + len(before) + len(mention) - len(mention.lstrip())
        annotations.append(Annotation(start, start + len(mention.strip())))
        parts += [before, mention]
        read, length = found.end(), length + len(before) + len(mention)
    return AnnotatedDocument(name, "".join([*parts, marked[read:]]), tuple(annotations))


def _problem(mention: str | None, earlier: int) -> str:
    if mention is None:
        return "a [[ has no ]] before the next [[ or the end"
    if not mention.strip():
        return "a mention in [[ ]] is empty"
    if len(mention) > MAX_MENTION_CHARACTERS:
        return f"a mention is longer than the limit of {MAX_MENTION_CHARACTERS:,} characters"
    if earlier == MAX_MENTIONS:
        return f"more than the limit of {MAX_MENTIONS:,} mentions"
    return ""
