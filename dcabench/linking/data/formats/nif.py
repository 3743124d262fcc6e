"""Corpora in the NLP Interchange Format, as Turtle or N-Triples."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument
from dcabench.linking.data.formats.entity_ids import uri_id
from dcabench.linking.data.formats.files import needs_extra, read_text
from dcabench.linking.data.formats.limits import within_limits
from dcabench.linking.data.formats.offsets import Marked, annotate
from dcabench.linking.data.sources import CorpusFile, Irregularities

MAX_FILE_BYTES = 128 << 20  # the whole graph is held in memory

_NIF = "http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#"
_TEXT, _CONTEXT, _ANCHOR = f"{_NIF}isString", f"{_NIF}referenceContext", f"{_NIF}anchorOf"
_ENTITY = "http://www.w3.org/2005/11/its/rdf#taIdentRef"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_STRUCTURE = {
    _NIF + one for one in ("Context", "Section", "Paragraph", "Title", "Sentence", "Word")
}
_NIL = re.compile(r"(?i)(^|[/#:])(notInWiki|unknown_entity)([/#]|$)|(^|[/#:])(?-i:NIL)$")
_RANGE = re.compile(r"#(?:char=|offset_)(\d+)[,_](\d+)$")
_OTHER_SYNTAXES = (".rdf", ".xml", ".owl", ".json", ".jsonld")  # these may name files to fetch

_Properties = dict[str, list[str]]


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    documents = _documents(path, _parse(path), irregularities)
    return CorpusFile(documents=within_limits(path, documents, irregularities))


def _parse(path: Path) -> dict[str, _Properties]:
    """Parse a NIF file into each RDF subject's values, by predicate."""
    if path.name.lower().removesuffix(".gz").endswith(_OTHER_SYNTAXES):
        raise InputError(path, "NIF is read as Turtle or N-Triples only; convert it with rdfpipe")
    with needs_extra("nif"):
        import rdflib
        from rdflib.plugins.parsers.notation3 import BadSyntax
    # As data and not by its path, which rdflib may take for a URL.
    text = read_text(path, MAX_FILE_BYTES).removeprefix("\ufeff")
    graph = rdflib.Graph("SimpleMemory")
    logger = logging.getLogger("rdflib.term")  # it logs a traceback for each odd literal
    was_disabled, logger.disabled = logger.disabled, True
    try:
        graph.parse(data=text + "\n", format="turtle", publicID="file:///")
    except BadSyntax as error:
        why = re.search(r"Bad syntax \((.*)\) at \^", str(error))
        problem = f"not valid Turtle or N-Triples: {why[1][:100] if why else 'bad syntax'}"
        raise InputError(path, problem, error.lines + 1) from None
    except MemoryError:
        raise
    except Exception:  # on a file that is cut short, the parser fails in many ways
        raise InputError(path, "not valid Turtle or N-Triples; is it cut short?") from None
    finally:
        logger.disabled = was_disabled
    subjects: dict[str, _Properties] = defaultdict(dict)
    for subject, predicate, value in graph:
        subjects[str(subject)].setdefault(str(predicate), []).append(str(value))
    return subjects


def _documents(
    path: Path, subjects: dict[str, _Properties], irregularities: Irregularities
) -> Iterator[AnnotatedDocument]:
    marks: dict[str, list[Marked]] = {uri: [] for uri, one in subjects.items() if _TEXT in one}
    for uri, one in sorted(subjects.items()):
        if _ENTITY in one or (_CONTEXT in one and _STRUCTURE.isdisjoint(one.get(_TYPE, ()))):
            context = _only(path, uri, one, _CONTEXT) or uri
            if context in marks:
                marks[context].append(_mark(path, uri, one))
            else:
                kind = "mentions were left out because no context with text is given for them"
                irregularities.add(kind, f"{path}: <{uri}>")
    names = Counter(_RANGE.sub("", uri) for uri in marks)
    for uri in sorted(marks, key=_by_numbers):  # a graph has no order
        name = _RANGE.sub("", uri)
        text = _only(path, uri, subjects[uri], _TEXT) or ""
        in_order = sorted(marks[uri], key=lambda one: (one.start, one.end))
        yield annotate(name if names[name] == 1 else uri, text, in_order, irregularities)


def _mark(path: Path, uri: str, properties: _Properties) -> Marked:
    offsets, in_uri = [], _RANGE.search(uri)
    for place, name in enumerate(("beginIndex", "endIndex"), 1):
        given = _only(path, uri, properties, _NIF + name) or (in_uri[place] if in_uri else "")
        if not re.fullmatch(r"[0-9]{1,18}", given.strip()):
            raise InputError(path, f"<{uri[:200]}> needs a whole number as its nif:{name}")
        offsets.append(int(given))
    entities = {uri_id(one) for one in properties.get(_ENTITY, ()) if not _NIL.search(one)}
    gold = tuple(sorted(entities - {""})) or None
    anchor = _only(path, uri, properties, _ANCHOR)
    return Marked(offsets[0], offsets[1], anchor, gold, f"{path}: <{uri}>")


def _only(path: Path, uri: str, properties: _Properties, predicate: str) -> str | None:
    values = set(properties.get(predicate, ()))
    if len(values) > 1:
        name = predicate.removeprefix(_NIF)
        raise InputError(path, f"<{uri[:200]}> has {len(values)} values for nif:{name}")
    return values.pop() if values else None


def _by_numbers(uri: str) -> tuple[str, str]:
    """Sorts doc/2 before doc/10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), uri), uri
