"""NIF in Turtle, as GERBIL writes and reads it. Offsets count code points."""

import json
from collections import defaultdict
from typing import Any

from rdflib import RDF, Graph, Namespace
from rdflib.store import Store
from rdflib.term import Node

from dcabench.linking.data.text import Span
from dcabench_baselines.external.base import MalformedError, RawText, Sent

_NIF = Namespace("http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#")
_ITS = Namespace("http://www.w3.org/2005/11/its/rdf#")
_TEXT, _BEGIN, _END, _ANCHOR = _NIF.isString, _NIF.beginIndex, _NIF.endIndex, _NIF.anchorOf
_ENTITY, _CONFIDENCE, _UNIT = _ITS.taIdentRef, _ITS.taConfidence, _NIF.annotationUnit
_DOCUMENT = "http://www.aksw.org/gerbil/NifWebService/request_"
_PREFIXES = f"""\
@prefix rdf: <{RDF}> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
@prefix itsrdf: <{_ITS}> .
@prefix nif: <{_NIF}> .
"""
_quoted = json.JSONEncoder(ensure_ascii=False).encode  # a JSON string is also a Turtle string


def write_request(document: Sent, number: int) -> bytes:
    """Write a NIF request with the text and any spans to link. It has no place for candidates."""
    name, length = f"{_DOCUMENT}{number}", len(document.text)

    def resource(kind: str, start: int, end: int, rest: str) -> str:
        return (
            f"\n<{name}#char={start},{end}>\n"
            f"    a nif:RFC5147String , nif:String , nif:{kind} ;\n"
            f'    nif:beginIndex "{start}"^^xsd:nonNegativeInteger ;\n'
            f'    nif:endIndex "{end}"^^xsd:nonNegativeInteger ;\n'
            f"    {rest} .\n"
        )

    parts = [resource("Context", 0, length, f"nif:isString {_quoted(document.text)}^^xsd:string")]
    context = f"nif:referenceContext <{name}#char=0,{length}>"
    for mention in () if isinstance(document, RawText) else document.mentions:
        rest = f"nif:anchorOf {_quoted(mention.text)}^^xsd:string ;\n    {context}"
        parts.append(resource("Phrase", mention.start, mention.end, rest))
    return "".join([_PREFIXES, *parts]).encode()


class _Triples(Store):
    """Objects by subject and predicate, in the order written. A Graph's indexes cost far more."""

    def __init__(self) -> None:
        super().__init__()
        self.about: dict[Node, dict[Node, list[Node]]] = defaultdict(lambda: defaultdict(list))

    def add(self, triple: Any, context: Any, quoted: bool = False) -> None:
        self.about[triple[0]][triple[1]].append(triple[2])


def read_response(body: bytes, document: Sent) -> dict[Span, list[str]]:
    """The IRIs of each span's most confident annotation, or of its first among equals."""
    triples = _Triples()
    try:
        Graph(triples, bind_namespaces="none").parse(
            data=body.decode("utf-8-sig"), format="turtle", publicID=_DOCUMENT
        )
    except Exception as error:  # the parser raises several kinds, AssertionError among them
        raise MalformedError("it is not Turtle in UTF-8") from error
    resources = list(triples.about.values())
    if not any(_TEXT in resource or _BEGIN in resource for resource in resources):
        raise MalformedError("it holds no NIF document")
    best: dict[Span, tuple[float, list[str]]] = {}
    for resource in resources:
        # NIF 2.1 lets a span hold its annotations in units.
        for unit in (resource, *(triples.about[name] for name in resource[_UNIT])):
            if unit[_ENTITY] and resource[_BEGIN] and resource[_END]:
                span, confidence = _span(resource, document.text), _confidence(unit)
                if span not in best or confidence > best[span][0]:
                    best[span] = confidence, list(map(str, unit[_ENTITY]))
    return {span: iris for span, (_, iris) in best.items()}


def _span(resource: dict[Node, list[Node]], text: str) -> Span:
    try:
        start, end = int(str(resource[_BEGIN][0])), int(str(resource[_END][0]))
    except ValueError:
        raise MalformedError("an offset is not a whole number") from None
    # Shifted spans would match no mention, and pass for a linker that abstains.
    anchors = [str(anchor).split() for anchor in resource[_ANCHOR]]
    if not 0 <= start <= end <= len(text) or (anchors and text[start:end].split() not in anchors):
        raise MalformedError(
            f"the span {start} to {end} does not hold its anchor; offsets count code points, "
            "not bytes or UTF-16 units"
        )
    return start, end


def _confidence(resource: dict[Node, list[Node]]) -> float:
    try:
        return max((float(str(value)) for value in resource[_CONFIDENCE]), default=0.0)
    except ValueError:
        raise MalformedError("a confidence is not a number") from None
