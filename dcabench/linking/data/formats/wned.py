"""The cross-domain sets of Guo and Barbosa (2018): an XML file of mentions beside `RawText/`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument, CorpusFile, Irregularities
from dcabench.linking.data.formats.entity_ids import wikipedia_gold
from dcabench.linking.data.formats.files import needs_extra, read_text, read_whole, whole_number
from dcabench.linking.data.formats.repairs import Marked, annotate, within_limits
from dcabench.linking.data.names import canonical

MAX_XML_BYTES, MAX_DOCUMENT_BYTES = 256 << 20, 16 << 20
_TEXTS = "RawText"

BAD_OFFSETS = "mentions were left out because <offset> or <length> is not a whole number"
NO_TITLE = "mentions have no <wikiName>, and are not scored"


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    """Read one set. `path` is its XML file, or the folder that holds it."""
    if path.is_dir():
        found = [one for one in path.iterdir() if re.match(r"(?i)[^.].*\.xml(\.gz)?$", one.name)]
        if len(found) != 1:
            problem = f"holds {len(found)} XML files; give one set's XML file, or its own folder"
            raise InputError(path, problem)
        path = found[0]
    root = _parse(path)
    folders = [one for one in path.parent.iterdir() if one.name.lower() == _TEXTS.lower()]
    if not folders or not folders[0].is_dir():
        raise InputError(path, f"has no folder {_TEXTS} beside it, for the documents' text")
    # Looked up and not joined, so that a name cannot lead out of the folder.
    texts = {canonical(one.name.removesuffix(".gz")): one for one in sorted(folders[0].iterdir())}
    documents = _documents(path, root, texts, irregularities)
    return CorpusFile(documents=within_limits(path, documents, irregularities))


def _parse(path: Path) -> Element:
    with needs_extra("wned"):
        from defusedxml import DefusedXmlException, ElementTree
    content = bytes(read_whole(path, MAX_XML_BYTES))
    try:
        root: Element = ElementTree.fromstring(content.lstrip())
    except ParseError as error:
        skipped = content[: len(content) - len(content.lstrip())].count(b"\n")
        problem = f"not valid XML: {str(error).rpartition(': line')[0]}"
        raise InputError(path, problem, error.position[0] + skipped) from None
    except DefusedXmlException:
        raise InputError(path, "declares XML entities, which are not read; remove them") from None
    except (LookupError, ValueError) as error:
        raise InputError(path, f"{error}; save the file as UTF-8") from None
    return root


def _documents(
    path: Path, root: Element, texts: Mapping[str, Path], irregularities: Irregularities
) -> Iterator[AnnotatedDocument]:
    for document in root.iterfind(".//{*}document"):
        name = canonical(document.get("docName", ""))
        if name not in texts:
            raise InputError(path, f"{_TEXTS} has no file for the docName {name[:200]!r}")
        marks = []
        for number, annotation in enumerate(document.iterfind(".//{*}annotation"), 1):
            place = f"{path}: document {name!r}, annotation {number}"
            if mark := _mark(annotation, place, irregularities):
                marks.append(mark)
        yield annotate(name, read_text(texts[name], MAX_DOCUMENT_BYTES), marks, irregularities)


def _mark(annotation: Element, place: str, irregularities: Irregularities) -> Marked | None:
    mention, title, offset, length = (
        annotation.findtext(f"{{*}}{name}") for name in ("mention", "wikiName", "offset", "length")
    )
    start, size = whole_number(offset), whole_number(length)
    if start is None or size is None:
        irregularities.add(BAD_OFFSETS, place)
        return None
    if title is None:
        irregularities.add(NO_TITLE, place)
    return Marked(start, start + size, mention, wikipedia_gold([title or ""]), place)
