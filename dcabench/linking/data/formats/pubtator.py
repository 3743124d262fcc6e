"""PubTator files, such as NCBI Disease: a title, an abstract, then a mention a line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument, Gold
from dcabench.linking.data.formats.limits import within_limits
from dcabench.linking.data.formats.lines import BadLineError, parse_lines
from dcabench.linking.data.formats.offsets import Marked, annotate
from dcabench.linking.data.sources import CorpusFile, Irregularities

MAX_LINE_BYTES = 16 << 20  # an "abstract" may be a whole article

_PASSAGE = re.compile(r"\s*([^|\t]+)\|([taTA])\|(.*)", re.DOTALL)
_NIL = ("", "-", "-1", "NIL", "NONE", "CUI-LESS")
_LAYOUT = "ID|t|title, ID|a|abstract, or the tab-separated ID, start, end, text, type and entity"


class _Passage(NamedTuple):
    document: str
    is_title: bool
    text: str


class _Mention(NamedTuple):
    document: str
    mark: Marked


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    documents = _documents(path, irregularities)
    return CorpusFile(documents=within_limits(path, documents, irregularities))


def _documents(path: Path, irregularities: Irregularities) -> Iterator[AnnotatedDocument]:
    id_, texts, marks = "", list[str](), list[Marked]()
    for number, line in parse_lines(path, _parse, MAX_LINE_BYTES):
        if line is None:
            irregularities.add("relations were left out", f"{path}:{number}")
        elif isinstance(line, _Passage) and line.is_title:
            if texts:
                yield annotate(id_, " ".join(texts), marks, irregularities)
            id_, texts, marks = line.document, [line.text], []
        elif not texts or line.document != id_:
            name = line.document[:40]
            raise InputError(path, f"does not follow its document's title, {name}|t|", number)
        elif isinstance(line, _Passage):
            texts.append(line.text)
        else:
            marks.append(line.mark._replace(place=f"{path}:{number}"))
    if texts:
        yield annotate(id_, " ".join(texts), marks, irregularities)


def _parse(line: str) -> _Passage | _Mention | None:
    """Parse a line into a passage or a mention, or None for a relation."""
    if passage := _PASSAGE.fullmatch(line):
        return _Passage(passage[1].strip(), passage[2] in "tT", passage[3].rstrip("\t"))
    fields = line.rstrip("\t ").split("\t")
    if len(fields) < 4:
        raise BadLineError(f"too few tab-separated fields ({len(fields)}); valid: {_LAYOUT}")
    document, start, end = (field.strip() for field in fields[:3])
    if len(fields) <= 5 and re.fullmatch(r"[A-Za-z][A-Za-z_ -]+", start):
        return None
    if not re.fullmatch(r"[0-9]{1,18} [0-9]{1,18}", f"{start} {end}"):
        raise BadLineError(f"start and end must be whole numbers, got {start[:20]!r}, {end[:20]!r}")
    gold = _gold(fields[5] if len(fields) > 5 else "")
    return _Mention(document, Marked(int(start), int(end), fields[3], gold, ""))


def _gold(field: str) -> Gold:
    ids = (one.strip(' "') for one in re.split(r"[|+,;]", field))
    return tuple(dict.fromkeys(one for one in ids if one.upper() not in _NIL)) or None
