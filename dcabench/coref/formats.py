"""Reads a file in whichever format it has, and writes predictions in that format."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dcabench.core.errors import UsageError
from dcabench.coref.conll import MARKER, read_conll, write_conll
from dcabench.coref.conllu import ConlluText, read_conllu, write_conllu
from dcabench.coref.documents import Text
from dcabench.coref.lines import read_lines, uncompressed

_CONLLU_ROW = re.compile(r"[0-9][0-9.-]*(?:(?:\t| {2,}+)\S++(?: \S++)*+){9}")


def read_texts(path: Path) -> Iterator[tuple[int, Text]]:
    """Yield each document of a CoNLL or CoNLL-U file, with the line on which it begins."""
    return read_conllu(path) if _is_conllu(path) else read_conll(path)


def write_texts(texts: Sequence[Text], entities: Sequence[Sequence[int]]) -> str:
    """Format documents and their predicted entities, each numbered from 0, as one file."""
    if len({isinstance(text, ConlluText) for text in texts}) > 1:
        raise UsageError("--predictions is one file, but the split has both CoNLL and CoNLL-U")
    written, used = [], 0
    for text, found in zip(texts, entities, strict=True):
        if _has_crossing(text, found):
            message = "%s: two mentions of one predicted entity cross, which brackets cannot show"
            logging.getLogger(__name__).warning(message, text.name)
        if isinstance(text, ConlluText):
            written.append(write_conllu(text, [used + entity for entity in found]))
            used += max(found, default=-1) + 1
        else:
            written.append(write_conll(text, found))
    return "".join(written)


def _is_conllu(path: Path) -> bool:
    """Whether a file is CoNLL-U. Content counts first, since many such files are named .conll."""
    for _, line in read_lines(path):
        content = line.strip()
        if MARKER.match(content):
            return False
        if content and not content.startswith("#"):
            named = uncompressed(path).suffix.lower().endswith("conllu")
            return named or bool(_CONLLU_ROW.fullmatch(content))
    return False


def _has_crossing(text: Text, entities: Sequence[int]) -> bool:
    """Whether two mentions of an entity share words or gaps, and neither is inside the other."""
    around: dict[tuple[int, bool], list[int]] = {}  # the stops of the mentions still open
    for at, ((start, stop, _), entity) in enumerate(zip(text.spans, entities, strict=True)):
        stops = around.setdefault((entity, at in text.pieces), [])
        while stops and stops[-1] <= start + 1:  # one may close on the word where the next opens
            stops.pop()
        if stops and stops[-1] < stop:
            return True
        stops.append(stop)
    return False
