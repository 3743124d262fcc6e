"""Made-up data as a `deep-ed` archive and as a `jsonl` folder, with the same content in both."""

import json
import pickle
import random

import numpy as np

from dcabench.core.interfaces import Selection

NAMES = ("Arno", "Belka", "Corvé", "Dunmore")
TOPICS = ("river", "club", "poet")
TYPES = dict(zip(TOPICS, ("GPE", "ORG", "PER"), strict=True))
TITLES = [f'{name}, "the" {topic}' for name in NAMES for topic in TOPICS]
WORDS = [*TOPICS, *NAMES, "the", "1996", "x", *(f"word{number}" for number in range(120))]
WIDTH = 12

MENTIONS, VECTORS = "generated/test_train_data", "generated/embeddings/word_ent_embs"
FILES = {"train": "aida_train", "dev": "aida_testA", "test": "aida_testB"}


def vectors(rows, seed, width=WIDTH):
    return np.random.default_rng(seed).normal(size=(rows, width))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def load(workload, split="test", candidates=1000):
    return workload.load(Selection(candidates=candidates, split=split))


def labels(workload, split="test"):
    """Each mention's text, candidates and gold."""
    return [
        (mention.text, [candidate.id for candidate in mention.candidates], gold)
        for one in load(workload, split).text.labelled
        for mention, gold in zip(one.document.mentions, one.gold, strict=True)
    ]


def stored_bytes(workload, pattern="*.*"):
    """Without the audit, which is the one part that knows the files' order."""
    files = (
        path
        for path in workload.folder.rglob(pattern)
        if path.name not in ("audit.json", ".contents.json")
    )
    return {path.relative_to(workload.folder): path.read_bytes() for path in files}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def mention(start, candidates=None, **more):
    listed = [{"title": title, "prior": prior} for title, prior in (candidates or {}).items()]
    return {"start": start, "end": start + 1, "candidates": listed, **more}


def made_up_documents(seed, labelled=True):
    """Each has a mention without candidates, an unknown entity and a zero prior."""
    rng, documents = random.Random(seed), []
    for number in range(1, 4):
        topic, tokens, mentions = rng.choice(TOPICS), [], []
        for name in rng.choices(NAMES, k=rng.randint(3, 6)):
            tokens += [*rng.choices(WORDS[10:], k=rng.randint(0, 30)), topic, "unheard", name]
            titles = [*rng.sample([one for one in TITLES if name in one], 3), "Unheard of"]
            priors = dict(zip(titles, (0.5, 0.25, 0.125, 0), strict=True)) if mentions else {}
            gold = f'{name}, "the" {topic}' if labelled else None
            mentions.append(mention(len(tokens) - 1, priors, gold=gold, type=TYPES[topic]))
        documents.append({"id": f"{seed}{number} doc", "tokens": tokens, "mentions": mentions})
    return documents


def entity_lines():
    return [
        {
            "title": title,
            "type": TYPES[title.split()[-1]],
            "neighbours": WORDS[row : row + row % 5],
            "description": [title.split()[-1], "unheard", WORDS[20 + row]],
        }
        for row, title in enumerate(TITLES)
    ]


def write_jsonl(root, documents=None, labelled=True):
    """With `documents`, they are the only split, `test`."""
    splits = {split: made_up_documents(seed, labelled) for seed, split in enumerate(FILES, 1)}
    for split, lines in (splits if documents is None else {"test": documents}).items():
        write_lines(root / "splits" / f"{split}.jsonl", map(_json, lines))
    write_lines(root / "entities.jsonl", map(_json, entity_lines()))
    write_lines(root / "words.txt", WORDS)
    np.save(root / "words.npy", vectors(len(WORDS), 0))
    np.save(root / "entities.npy", vectors(len(TITLES), 1))
    return root


def csv_line(text, candidates=None, gold=None, left="", right="", name="1 doc"):
    candidates = candidates or {}
    listed = [f"7,{prior:.3f},{title}" for title, prior in candidates.items()]
    answer = "-1" if gold is None else f"-1,7,{gold}"
    if gold in candidates:
        rank = list(candidates).index(gold)
        answer = f"{rank + 1},{listed[rank]}"
    sides = [left or "EMPTYCTXT", right or "EMPTYCTXT"]
    fields = [*name.split(), text, *sides, "CANDIDATES", *(listed or ["EMPTYCAND"]), "GT:", answer]
    return "\t".join(fields)


def token(title):
    return "en.wikipedia.org/wiki/" + title.replace(" ", "_").replace('"', "%22")


def write_deep_ed(root, lines=None, labelled=True):
    """With `lines`, they are the only split, `test`. Every optional file is written."""
    types = {}
    if lines is not None:
        write_lines(root / MENTIONS / "aida_testB.csv", lines)
    for seed, stem in enumerate(FILES.values() if lines is None else (), 1):
        documents = made_up_documents(seed, labelled)
        rows = [_csv_line(document, one) for document in documents for one in document["mentions"]]
        write_lines(root / MENTIONS / f"{stem}.csv", rows)
        for document in documents:
            pairs = [
                [document["tokens"][one["start"]], one["type"]] for one in document["mentions"]
            ]
            types[document["id"].split()[0]] = pairs

    folder = root / VECTORS
    write_lines(folder / "dict.word", [f"{word}\t100" for word in WORDS])
    write_lines(folder / "dict.entity", map(token, TITLES))
    write_lines(folder / "glove/dict.word", ["#UNK#", *WORDS[::-1]])
    np.save(folder / "word_embeddings.npy", vectors(len(WORDS), 0))
    np.save(folder / "entity_embeddings.npy", vectors(len(TITLES), 1))
    np.save(folder / "glove/word_embeddings.npy", vectors(1 + len(WORDS), 2))
    write_lines(root / "basic_data/p_e_m_data/persons.txt", ["Tony_Adams", "John Adams"])

    entities = entity_lines()
    links = {row: list(map(WORDS.index, one["neighbours"])) for row, one in enumerate(entities)}
    (root / "entityid_dictid_inlinks_uniq.pkl").write_bytes(pickle.dumps(links))
    kinds = {one["title"]: [one["type"], "UNK"] for one in entities}
    (root / "entity2type.pkl").write_bytes(pickle.dumps(kinds, protocol=0))
    (root / "doc2type.pkl").write_bytes(pickle.dumps(types, protocol=2))
    descriptions = {token(one["title"]): one["description"] for one in entities}
    write_lines(root / "ent2desc.json", [_json(descriptions)])
    return root


def _json(value):
    return json.dumps(value, ensure_ascii=False)


def _csv_line(document, mention):
    tokens, start = document["tokens"], mention["start"]
    candidates = {one["title"]: one["prior"] for one in mention["candidates"]}
    sides = " ".join(tokens[:start]), " ".join(tokens[start + 1 :])
    return csv_line(tokens[start], candidates, mention["gold"], *sides, document["id"])
