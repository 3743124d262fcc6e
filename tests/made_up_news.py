"""A made-up corpus of raw text: towns that the knowledge base has, and people that it lacks."""

import itertools
import json
import random

from made_up_data import write_lines

_SYLLABLES = ["Bar", "Cor", "Dun", "Fel", "Gim", "Hal", "Jor", "Kes", "Lum", "Mov"]
TOWNS = [
    f"{first}{second.lower()}{ending}"
    for first, second, ending in itertools.product(_SYLLABLES, _SYLLABLES, ["ton", "by Cross"])
]
UNSEEN = TOWNS[-20:]  # in no split
_SENTENCES = [
    "Yesterday the ferry left {town} for {town} .",
    "{town} beat {town} , said coach {person} .",
    "Rain fell on {town} .",
    "The minister , {person} , will visit {town} .",
]


def id_of(town):
    return town.replace(" ", "_")


def _document(name, rng, case):
    text, mentions = "", []
    for word in " \n ".join(rng.choices(_SENTENCES, k=6)).split(" "):
        if word.startswith("{"):
            town = rng.choice(TOWNS[: -len(UNSEEN)])
            # A person may have a town's name, which must then not be linked.
            surname = rng.choice([town.split()[0], "Quixley", "Zwyrd"])
            shown = case(town if word == "{town}" else surname)
            gold = id_of(town) if word == "{town}" else None
            mentions.append({"start": len(text), "end": len(text) + len(shown), "gold": gold})
            word = shown
        text += f"{word} "
    return {"id": name, "text": text, "mentions": mentions}


def write_news(root, case=str, **sizes):
    """`sizes` are the splits' numbers of documents."""
    rng = random.Random(0)
    for split, size in sizes.items():
        documents = (_document(f"{split}{number}", rng, case) for number in range(size))
        write_lines(root / "splits" / f"{split}.jsonl", map(json.dumps, documents))
    entities = ({"id": id_of(town), "title": town} for town in TOWNS)
    write_lines(root / "entities.jsonl", map(json.dumps, entities))
    return f"jsonl:{root}"
