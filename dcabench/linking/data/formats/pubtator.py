"""PubTator files, such as NCBI Disease and BioRED: a title, an abstract, then a mention a line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument, CorpusFile, Gold, Irregularities
from dcabench.linking.data.formats.entity_ids import OMIM, is_nil
from dcabench.linking.data.formats.files import (
    BadLineError,
    parse_lines,
    refuse_quoted_tab,
    tab_fields,
    whole_number,
)
from dcabench.linking.data.formats.repairs import Marked, annotate, within_limits

MAX_LINE_BYTES = 16 << 20  # an "abstract" may be a whole article

RELATION = "relations were left out"
BAD_OFFSETS = "mentions were left out because their start or end is not a whole number"
NO_TYPE = "mentions lack the type column, so their fifth column was read as the entity"
NO_ENTITY = "mentions lack the sixth column, the entity, and are not scored"
SHARED_NUMBER = "mentions have a number that another type's mentions use too, as one entity"

_PASSAGE = re.compile(r"\s*([^|\t]+)\|([taTA])\|(.*)", re.DOTALL)
_LAYOUT = "ID|t|title, ID|a|abstract, or the tab-separated ID, start, end, text, type and entity"
_NIL = ("", "-", "-1", "NIL", "NONE", "CUI-LESS")
_DISEASE_TYPE = re.compile(r"(?i)disease|disorder|phenotyp|^modifier$|^compositemention$")
_ID_NOT_TYPE = re.compile(r"(?!T\d{3}\b)\S*\d\S*")  # T047 is a type of UMLS
# A sequence variant's id holds separators: tmVar's `c|SUB|G|1092+1|A`, or HGVS's `c.1092+1G>A`.
_VARIANT = re.compile(r"(?:\w+:)?[cgmnpr]?\|[A-Za-z]\w*\||(?:[\w.]+:)*[cgmnpr]\.")
_NEXT_VARIANT = re.compile(r",\s*(?=[cgmnpr]?\||rs\d)|[,|]\s*(?=[cgmnpr]\.)")
_ABOUT_VARIANT = re.compile(r"(?:VariantGroup|Corresponding\w+):")  # not the variant's own id
_PLAIN_ID = re.compile(r"-1?|[^\W_][\w:.#()-]*")


class _Passage(NamedTuple):
    document: str
    is_title: bool
    text: str


class _Row(NamedTuple):
    """A line of tab-separated fields."""

    document: str
    mark: Marked | None
    irregularity: str | None = None


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    documents = _documents(path, irregularities)
    return CorpusFile(documents=within_limits(path, documents, irregularities))


def _documents(path: Path, irregularities: Irregularities) -> Iterator[AnnotatedDocument]:
    id_, texts, marks = "", list[str](), list[Marked]()
    spaces: dict[str, str | None] = {}  # the first id space of each bare number
    for number, line in parse_lines(path, _parse, MAX_LINE_BYTES):
        place = f"{path}:{number}"
        if isinstance(line, _Row) and line.irregularity:
            irregularities.add(line.irregularity, place)
        if isinstance(line, _Passage) and line.is_title:
            if texts:
                yield annotate(id_, " ".join(texts), marks, irregularities)
            id_, texts, marks = line.document, [line.text], []
        elif isinstance(line, _Row) and line.mark is None:
            continue
        elif not texts or line.document != id_:
            name = line.document[:40]
            raise InputError(path, f"does not follow its document's title, {name}|t|", number)
        elif isinstance(line, _Passage):
            texts.append(line.text)
        elif mark := line.mark:
            numbers = filter(str.isdigit, mark.gold or ())
            if any(spaces.setdefault(one, mark.id_space) != mark.id_space for one in numbers):
                irregularities.add(SHARED_NUMBER, place)
            marks.append(mark._replace(place=place))
    if texts:
        yield annotate(id_, " ".join(texts), marks, irregularities)


def _parse(line: str) -> _Passage | _Row:
    refuse_quoted_tab(line)
    fields = tab_fields(line)
    if passage := _PASSAGE.fullmatch("\t".join(fields)):
        return _Passage(passage[1].strip(), passage[2] in "tT", passage[3].rstrip("\t"))
    if (count := len(line.rstrip("\t ").split("\t"))) < 4:
        raise BadLineError(f"too few tab-separated fields ({count}); valid: {_LAYOUT}")
    document, first, last, _, type_, entity, *_ = (field.strip() for field in [*fields, "", ""])
    if count <= 5 and re.fullmatch(r"[A-Za-z][A-Za-z_ -]+", first):
        return _Row(document, None, RELATION)
    start, end = whole_number(first), whole_number(last)
    if start is None or end is None:
        return _Row(document, None, BAD_OFFSETS)
    irregularity = None
    if not entity and _ID_NOT_TYPE.fullmatch(type_):
        type_, entity, irregularity = "", type_, NO_TYPE
    elif len(fields) < 6:
        irregularity = NO_ENTITY
    text = line.split("\t")[3]  # the quotes around a mention may be its own
    text = text if len(text) == end - start else fields[3]
    space = OMIM if _DISEASE_TYPE.search(type_) else type_.lower() or None
    return _Row(document, Marked(start, end, text, _gold(entity), "", space), irregularity)


def _gold(field: str) -> Gold:
    field = re.sub(r"^(-?\d+)\.0$", r"\1", field)  # a data frame's column with gaps holds floats
    ids = (id_.strip(' "') for part in field.split(";") for id_ in _split_ids(part.strip(' "')))
    kept = (id_ for id_ in ids if id_.upper() not in _NIL and not is_nil(id_))
    return tuple(dict.fromkeys(kept)) or None


def _split_ids(text: str) -> Iterator[str]:
    """Split at `|`, `+`, `,` and spaces where they join ids, and not where they are part of one."""
    for part in _NEXT_VARIANT.split(text):
        if _VARIANT.match(part):
            yield part
        elif not _ABOUT_VARIANT.match(part):
            for piece in part.split("|"):
                ids = re.split(r"\s*[+,]\s*", piece.strip(" ,"))
                if len(ids) == 1 and all(re.search(r"\d", word) for word in ids[0].split()):
                    ids = ids[0].split() or ids
                yield from ids if all(map(_PLAIN_ID.fullmatch, ids)) else [piece]
