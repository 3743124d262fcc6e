"""Corpora in the NLP Interchange Format, as Turtle or N-Triples."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, product
from pathlib import Path

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import AnnotatedDocument, CorpusFile, Gold, Irregularities
from dcabench.linking.data.formats.entity_ids import is_nil, is_wiki, uri_id
from dcabench.linking.data.formats.files import needs_extra, read_text, whole_number
from dcabench.linking.data.formats.repairs import Marked, annotate, within_limits

MAX_FILE_BYTES = 128 << 20  # the whole graph is held in memory

NO_CONTEXT = "mentions were left out because no context with one text is given for them"
NO_OFFSETS = "mentions were left out because they lack a whole nif:beginIndex or nif:endIndex"
SEVERAL_VALUES = "mentions have several anchors, offsets or contexts, and keep those that agree"
LOCAL_ENTITY = "mentions are NIL because their entity is the corpus's own and has no owl:sameAs"

_NIF = "http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#"
_TEXT, _CONTEXT, _ANCHOR = f"{_NIF}isString", f"{_NIF}referenceContext", f"{_NIF}anchorOf"
_BEGIN, _END, _BROADER = f"{_NIF}beginIndex", f"{_NIF}endIndex", f"{_NIF}broaderContext"
_UNIT = f"{_NIF}annotationUnit"
_ENTITY = "http://www.w3.org/2005/11/its/rdf#taIdentRef"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"
_STRUCTURE = {
    _NIF + one for one in ("Context", "Section", "Paragraph", "Title", "Sentence", "Word")
}
_BLANK = "_:"  # starts the name of a blank node
_RANGE = re.compile(r"#(?:char=|offset_)(\d+)[,_](\d+)$")
_MAX_READINGS = 1000  # combinations of one mention's values
_OTHER_SYNTAXES = (".rdf", ".xml", ".owl", ".json", ".jsonld")  # these may name files to fetch

_Properties = dict[str, list[str]]
_Graph = Mapping[str, _Properties]


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    documents = _documents(path, _parse(path), irregularities)
    return CorpusFile(documents=within_limits(path, documents, irregularities))


def _parse(path: Path) -> _Graph:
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

    def name(node: object) -> str:
        # Java escapes an emoji as two surrogates, which rdflib leaves apart.
        whole = str(node).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return _BLANK + whole if isinstance(node, rdflib.BNode) else whole

    subjects: dict[str, _Properties] = {}
    for subject, predicate, value in graph:
        subjects.setdefault(name(subject), {}).setdefault(str(predicate), []).append(name(value))
    return subjects


def _documents(
    path: Path, graph: _Graph, irregularities: Irregularities
) -> Iterator[AnnotatedDocument]:
    texts = {uri: one[_TEXT][0] for uri, one in graph.items() if len(set(one.get(_TEXT, ()))) == 1}
    marks: dict[str, list[Marked]] = {uri: [] for uri in texts}
    entities = _Entities(graph, texts, irregularities)
    for uri, refs in _mentions(graph):
        place = f"{path}: <{uri}>"
        if reading := _reading(uri, graph[uri], texts, place, irregularities):
            context, start, end, anchor = reading
            marks[context].append(Marked(start, end, anchor, entities.gold(refs, place), place))
    # A whole text that is also given sentence by sentence would be there twice.
    wholes = {whole for uri in texts for whole in graph[uri].get(_BROADER, ())}
    documents = [uri for uri in texts if marks[uri] or uri not in wholes]
    names = Counter(_RANGE.sub("", uri) for uri in documents)
    for uri in sorted(documents, key=_by_numbers):  # a graph has no order
        name = _RANGE.sub("", uri)
        in_order = sorted(marks[uri], key=lambda one: (one.start, one.end, one.gold or ()))
        yield annotate(name if names[name] == 1 else uri, texts[uri], in_order, irregularities)


def _mentions(graph: _Graph) -> Iterator[tuple[str, list[str]]]:
    """Each mention's URI, and the entities that it names itself or in its annotation units."""
    units = {unit for one in graph.values() for unit in one.get(_UNIT, ())}
    for uri, one in sorted(graph.items()):
        holders = [one, *(graph.get(unit, {}) for unit in one.get(_UNIT, ()))]
        refs = [ref for holder in holders for ref in holder.get(_ENTITY, ())]
        is_phrase = _CONTEXT in one and _STRUCTURE.isdisjoint(one.get(_TYPE, ()))
        if (refs or is_phrase) and uri not in units:
            yield uri, refs


def _reading(
    uri: str,
    properties: _Properties,
    texts: Mapping[str, str],
    place: str,
    irregularities: Irregularities,
) -> tuple[str, int, int, str | None] | None:
    """A mention's context, start, end and anchor. Of several values, those that agree are taken."""

    def offsets(predicate: str, group: int) -> list[int]:
        in_uri = _RANGE.search(uri)
        given = properties.get(predicate) or ([in_uri[group]] if in_uri else [])
        return sorted({offset for offset in map(whole_number, given) if offset is not None})

    contexts = sorted(one for one in properties.get(_CONTEXT, [uri]) if one in texts)
    anchors: list[str | None] = [*sorted(set(properties.get(_ANCHOR, ())))]
    combinations = product(contexts, offsets(_BEGIN, 1), offsets(_END, 2), anchors or [None])
    readings = list(islice(combinations, _MAX_READINGS))
    if not readings:
        irregularities.add(NO_OFFSETS if contexts else NO_CONTEXT, place)
        return None
    if len(readings) > 1:
        irregularities.add(SEVERAL_VALUES, place)

    def agreement(reading: tuple[str, int, int, str | None]) -> tuple[bool, bool]:
        context, start, end, anchor = reading
        return texts[context][start:end] == anchor, len(anchor or "") == end - start

    return max(readings, key=agreement)


class _Entities:
    """Turns the objects of `itsrdf:taIdentRef` into gold ids, through `owl:sameAs`."""

    def __init__(
        self, graph: _Graph, contexts: Collection[str], irregularities: Irregularities
    ) -> None:
        self._irregularities = irregularities
        self._same: dict[str, set[str]] = defaultdict(set)
        for uri, properties in graph.items():
            for other in properties.get(_SAME_AS, ()):
                self._same[uri].add(other)
                self._same[other].add(uri)
        # Some corpora name every entity themselves, and map only those that a knowledge base has.
        hosts = set(map(_host, contexts))
        self._own_namespaces = {
            _namespace(uri)
            for uri, others in self._same.items()
            if _host(uri) in hosts and not is_wiki(uri) and not hosts.issuperset(map(_host, others))
        }

    def gold(self, refs: Collection[str], place: str) -> Gold:
        reached, waiting = set(refs), list(refs)
        while waiting:
            new = self._same.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        named = [uri for uri in reached if not uri.startswith(_BLANK) and not is_nil(uri)]
        outside = [uri for uri in named if _namespace(uri) not in self._own_namespaces]
        if named and not outside:
            self._irregularities.add(LOCAL_ENTITY, place)
        return tuple(sorted(set(map(uri_id, outside)) - {""})) or None


def _host(uri: str) -> str:
    return re.split(r"(?<![:/])[/#]", uri, maxsplit=1)[0]


def _namespace(uri: str) -> str:
    return uri[: max(map(uri.rfind, "/#:")) + 1]


def _by_numbers(uri: str) -> tuple[str, str]:
    """Sorts doc/2 before doc/10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), uri), uri
