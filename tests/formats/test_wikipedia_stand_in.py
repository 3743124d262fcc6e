"""bench/wikipedia.py, on made-up copies of its four sources."""

import gzip
import json
import subprocess
import tarfile
import zipfile

import wikipedia

from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.kb.mediawiki import read_kb

DUMP = b"""<mediawiki><page><title>Fir</title><revision><text>A [[McElm]].</text></revision></page>
<page><title>Cut"""
FILES = {
    "page/1.json": json.dumps({"title": "Old oak"}),
    "page/1.html": '<a href="/wiki/Ulm">elms</a><a href="/wiki/File:A">a</a>' * 2,
    "data/traindev_tables_tok/1.json": json.dumps(
        {
            "title": "Trees",
            "data": [[["elms", ["/wiki/Elm"]], ["both", ["/wiki/Elm", "/wiki/Ash"]]]],
        }
    ),
    "data/traindev_request_tok/1.json": json.dumps({"/wiki/Elm": "A  tree ."}),
}


def sources(folder):
    (folder / "enwik8.gz").write_bytes(gzip.compress(DUMP))
    with tarfile.open(folder / "source.tar.gz", "w:gz") as archive:
        archive.add(folder / "enwik8.gz", "data/enwik8.gz")
    with zipfile.ZipFile(folder / "titles.whl", "w") as wheel:
        wheel.writestr("trie_1.py", "d_1 = {'a': ['mcelm', 'red-fir_tree', 'ulm']}")
        wheel.writestr("rev_1.py", "d_2 = {'ulm': 'elm', 'ash': 'unseen'}")
    for name, text in FILES.items():
        (folder / "git" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "git" / name).write_text(text)
    git = ["git", "-C", folder / "git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    tags = [["tag", wikipedia.QUESTIONS_COMMIT], ["tag", wikipedia.TABLES_COMMIT]]
    for command in (["init"], ["add", "."], ["commit", "-m", "a"], *tags):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return [str(folder / name) for name in ("source.tar.gz", "titles.whl", "git", "git")]


def test_the_sources_are_joined(tmp_path):
    wikipedia.main([*sources(tmp_path), str(out := tmp_path / "out")])
    dump = read_kb(out / "enwiki-sample.xml.bz2", Irregularities())
    assert [entity.id for entity in dump.entities] == ["Fir", "McElm"]
    assert list(
        map(json.loads, gzip.decompress((out / "entities.jsonl.gz").read_bytes()).splitlines())
    ) == [
        {"id": "Ash", "title": "Ash", "popularity": 1},
        {
            "id": "Elm",
            "title": "Elm",
            "popularity": 2,
            "aliases": {"elms": 2},
            "redirects": ["Ulm"],
            "description": "A tree .",
        },
        {"id": "McElm", "title": "McElm"},
        {"id": "Old_oak", "title": "Old oak", "links": ["Elm"]},
        {"id": "Red-Fir_Tree", "title": "Red-Fir Tree"},
        {"id": "Trees", "title": "Trees", "links": ["Elm", "Ash"]},
    ]
