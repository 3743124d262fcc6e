"""spaCy's recogniser and EntityLinker as a program for `command`: python link.py MODEL_FOLDER"""

# ruff: noqa: E402
import json
import random
import sys

sys.modules["torch"] = None  # or spaCy would import it, unused, and be charged for its memory

import spacy
from spacy.language import Language
from spacy.pipeline import EntityLinker
from spacy.util import filter_spans
from workload import Json, make_doc


def annotate(nlp: Language, text: str) -> list[Json]:
    return [
        {"start": one.start_char, "end": one.end_char, "entity": _id(one.kb_id_)}
        for one in nlp(text).ents
    ]


def link(nlp: Language, document: Json) -> list[str | None]:
    doc, spans = make_doc(nlp, document["text"], document["mentions"])
    doc, linker = nlp.get_pipe("sentencizer")(doc), nlp.get_pipe("entity_linker")
    answers: dict[tuple[int, int], str | None] = {}
    # A Doc's entities may not overlap, so nested mentions take another round.
    while left := [span for span in spans if (span.start, span.end) not in answers]:
        doc.ents = filter_spans(left)
        for span, entity in zip(doc.ents, linker.predict([doc]), strict=True):
            answers[span.start, span.end] = _id(entity)
    return [answers[span.start, span.end] for span in spans]


def _id(entity: str) -> str | None:
    return None if entity == EntityLinker.NIL else entity


if __name__ == "__main__":
    random.seed(0)  # spaCy breaks ties at random
    model = spacy.load(sys.argv[1])
    for line in sys.stdin.buffer:
        document = json.loads(line)
        if "mentions" in document:
            answer = {"entities": link(model, document)}
        else:
            answer = {"mentions": annotate(model, document["text"])}
        print(json.dumps(answer), flush=True)
