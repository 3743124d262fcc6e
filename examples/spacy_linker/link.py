"""spaCy's EntityLinker as a program for `command`: python link.py MODEL_FOLDER"""

import json
import random
import sys

import spacy
from spacy.language import Language
from spacy.util import filter_spans
from workload import Json, make_doc


def link(nlp: Language, document: Json) -> list[str | None]:
    doc, spans = make_doc(nlp, document["text"], document["mentions"])
    doc, linker = nlp.get_pipe("sentencizer")(doc), nlp.get_pipe("entity_linker")
    answers: dict[tuple[int, int], str | None] = {}
    # A Doc's entities may not overlap, so nested mentions take another round.
    while left := [span for span in spans if (span.start, span.end) not in answers]:
        doc.ents = filter_spans(left)
        for span, entity in zip(doc.ents, linker.predict([doc]), strict=True):
            answers[span.start, span.end] = None if entity == linker.NIL else entity
    return [answers[span.start, span.end] for span in spans]


if __name__ == "__main__":
    random.seed(0)  # spaCy breaks ties at random
    model = spacy.load(sys.argv[1])
    for line in sys.stdin.buffer:
        print(json.dumps({"entities": link(model, json.loads(line))}), flush=True)
