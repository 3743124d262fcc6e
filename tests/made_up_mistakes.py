"""A made-up workload with a mention of every slice, and answers with a mistake of every kind."""

import json
import os
from dataclasses import dataclass

from dcabench import TextLinker, prepare_workload

LAST = "made_up_mistakes:Last"
MARKUP = "</script><img src=x onerror=alert(1)>"
ENTITIES = [
    {"id": "R1", "title": "Arno (river)", "popularity": 50, "redirects": ["Arnus"]},
    {"id": "S1", "title": "Arno (singer)", "popularity": 1},
    {"id": "T1", "title": "Pisa", "popularity": 40},
    {"id": "T2", "title": "Port Elst", "popularity": 30},
    {"id": "T3", "title": f"Pisa {MARKUP}", "popularity": 1},
    *({"id": f"X{number}", "title": f"Other {number}"} for number in range(8)),
]


@dataclass(frozen=True)
class Place:
    place: int = -1


class Last(TextLinker):
    settings = Place

    def link(self, document):
        listed = (mention.candidates for mention in document.mentions)
        return [own[self.settings.place].id if own else None for own in listed]


@dataclass(frozen=True)
class Login:
    password: str = ""


class Refused(TextLinker):
    settings = Login

    def link(self, document):
        error = f"{self.settings.password} with {os.environ['MADE_UP_TOKEN']} was refused"
        return [error] * len(document.mentions)


def write_objects(path, objects):
    path.write_text("".join(f"{json.dumps(one)}\n" for one in objects), encoding="utf-8")
    return path


def document(id_, *parts):
    """A part is text, or a name with its gold and candidates."""
    text, mentions = "", []
    for part in parts:
        if isinstance(part, tuple):
            part, gold, *listed = part
            span = {"start": len(text), "end": len(text) + len(part)}
            mentions.append(span | {"gold": gold, "candidates": [{"id": one} for one in listed]})
        text += part
    return {"id": id_, "text": text, "mentions": mentions}


def write_workload(folder):
    river, singer = ("Arno", "R1", "R1", "S1"), ("Arno", "S1", "R1", "S1")
    pisa, elst = ("Pisa", "T1", "T1", "T3"), ("Port Elst", "T2", *(f"X{n}" for n in range(8)))
    test = [
        document("one", singer, f" sang {MARKUP} in ", pisa, " with ", ("Zed", None, "X0"), "."),
        document(
            "two", "The ", ("Arno", "S1", "R1", "S1"), " left ", elst, " by ", ("Pisa", "X1", "X1")
        ),
        document("three", *[river, " and "] * 30),
    ]
    train = [document("old", river, ", ", singer, " and ", pisa)]
    corpora = [
        f"{name}=jsonl:{write_objects(folder / f'{name}.jsonl', documents)}"
        for name, documents in (("train", train), ("test", test))
    ]
    kb = f"jsonl:{write_objects(folder / 'kb.jsonl', ENTITIES)}"
    prepare_workload(corpus=corpora, kb=kb, vectors="none", out=folder / "w", progress=False)
    return f"jsonl:{folder / 'w'}"


def write_answers(path):
    at = len(f"Arno sang {MARKUP} in ")
    answers = {
        "one": [
            (0, 4, "Arno (singer)"),
            (5, 9, "X2"),
            (at, at + 4, "T3"),
            (at + 10, at + 13, "X0"),
        ],
        "two": [(4, 8, "S1"), (14, 23, None)],
    }
    lines = [
        {"id": id_, "mentions": [{"start": a, "end": b, "entity": entity} for a, b, entity in own]}
        for id_, own in answers.items()
    ]
    return f"jsonl:{write_objects(path, lines)}"
