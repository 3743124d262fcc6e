"""Made-up data in PPRforNED's format."""

import random
from pathlib import Path

WIKI = "http://en.wikipedia.org/wiki/"
NUMBERS = (*range(1, 13), *range(947, 951), *range(1163, 1169))  # 12 train, 4 dev, 6 test
NAMES = ("Arno", "Belka", "Corvé", "Dunmore", "Elst", "Farrow", "Gilt", "Hesper")
TOPICS = ("river", "football_club", "poet", "town", "band")


def mention_line(text, title=None):
    """An ENTITY line; without a title, a NIL mention."""
    return (
        f"ENTITY\ttext:{text}\tnormalName:{text.lower()}\tpredictedType:UNK\tq:true\tqid:Q1"
        f"\tdocId:1\torigText:{text}\turl:{WIKI + title if title else 'NIL'}"
    )


def candidate_line(id_, title, in_count=1, links=(), kind="UNK"):
    return (
        f"CANDIDATE\tid:{id_}\tinCount:{in_count}\toutCount:1\tlinks:{';'.join(map(str, links))}"
        f"\turl:{WIKI}{title}\tname:{title}\tnormalName:{title.lower()}"
        f"\tnormalWikiTitle:{title.lower()}\tpredictedType:{kind}\t"
    )


def write_documents(root, documents):
    """Write `{number: lines}` as a copy of PPRforNED under `root`, and return `root`."""
    for number, lines in documents.items():
        path = document_path(root, number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return root


def document_path(root, number):
    part = "PART_1_1000" if number <= 1000 else "PART_1001_1393"
    return Path(root, "AIDA_candidates", part, str(number))


def made_up_documents(numbers=NUMBERS, seed=0):
    """Documents of 3 to 8 in-KB mentions and a NIL one, each mention with 2 to 5 candidates.

    Every name has an entity in every topic, links join a topic's entities, and a document keeps to
    one topic: coherence finds the answer where the prior does not. Gold is listed first.
    """
    rng = random.Random(seed)
    pairs = [(name, topic) for name in NAMES for topic in TOPICS]
    ids = dict(zip(pairs, rng.sample(range(1, 10**6), len(pairs)), strict=True))
    counts = {pair: rng.choice((0, 3, 3, 20, 150)) for pair in pairs}
    kinds = dict(zip(TOPICS, ("UNK", "ORG", "PER", "GPE", "UKN"), strict=True))
    documents = {}
    for number in numbers:
        topic = rng.choice(TOPICS)
        names = rng.choices(NAMES, k=rng.randint(3, 8))
        others = [other for other in TOPICS if other != topic]
        blocks = []
        for name in names:
            block = [mention_line(name, f"{name}_({topic})")]
            for sense in (topic, *rng.sample(others, rng.randint(1, 4))):
                links = [ids[other, sense] for other in dict.fromkeys(names)]
                pair = (name, sense)
                title = f"{name}_({sense})"
                block.append(candidate_line(ids[pair], title, counts[pair], links, kinds[sense]))
            blocks.append(block)
        blocks.insert(rng.randint(0, len(blocks)), [mention_line(topic.replace("_", " "))])
        documents[number] = [line for block in blocks for line in block]
    return documents


def write_made_up_aida(root, numbers=NUMBERS, seed=0):
    """Write a small copy and return its PATH. Unless it has all 1,393 numbers, opening it warns."""
    return write_documents(root, made_up_documents(numbers, seed))


def shuffle_candidates(lines, seed):
    """The same document, with each mention's candidates and each list of links in a new order."""
    rng = random.Random(seed)
    blocks = []
    for line in lines:
        if line.startswith("ENTITY"):
            blocks.append((line, []))
        else:
            head, mark, rest = line.partition("\tlinks:")
            links, tab, tail = rest.partition("\t")
            links = links.split(";")
            turn = rng.randrange(len(links))  # far quicker than a shuffle on the real data
            links = (links[turn:] + links[:turn])[::-1]
            blocks[-1][1].append(head + mark + ";".join(links) + tab + tail)
    return [line for first, rest in blocks for line in (first, *rng.sample(rest, len(rest)))]
