"""`prepare` from a MediaWiki dump, and from a table."""

import pytest


def dump(texts):
    pages = [
        f"<page><title>{title}</title><revision><text>{text}</text></revision></page>"
        for title, text in texts.items()
    ]
    return ["<mediawiki>", *pages, "</mediawiki>"]


def test_a_dumps_documents_shape_no_count(project):
    texts = {f"Page {at}": f"An [[Ulm|elm]] by [[Farm {at}|farm]]." for at in range(40)}
    source = f"mediawiki:{project.file(dump(texts | {'Ulm': '#REDIRECT [[Elm]]'}))}"
    out, summary = project.prepare(source, kb=source, vectors="none")
    sizes = {name: split["documents"] for name, split in summary["splits"].items()}
    assert sizes == {"train": 5, "dev": 1, "test": 1}
    entities = {one["id"]: one for one in project.read(out / "entities.jsonl")}
    assert entities["Elm"]["aliases"] == {"elm": 33}
    assert entities["Elm"]["popularity"] == 33
    (document,) = project.read(out / "splits/test.jsonl")
    elm, farm = document["mentions"]
    assert elm["gold"] == elm["candidates"][0]["id"] == "Elm"
    assert farm["gold"] == document["id"].replace("Page", "Farm")
    assert farm["gold"] not in entities


def test_a_cut_dump_leaves_nothing(project):
    whole = dump({f"Page {at}": "An [[elm]]." for at in range(9)})
    corpus, kb = f"mediawiki:{project.file(whole)}", project.file(whole[:-1])
    before = set(kb.parent.iterdir())
    with pytest.raises(ValueError, match=r":11: ends before </mediawiki>"):
        project.prepare(corpus, kb=f"mediawiki:{kb}", vectors="none")
    assert {path for path in kb.parent.iterdir() if path.is_dir()} <= before


def test_a_tables_entities_of_one_title_are_ranked_by_popularity(project):
    table = project.file(["id;title;popularity", "1;Elm;5", "2;Elm;900", "3;Oak;7"])
    corpus = project.jsonl([{"id": "a", "text": "Elm", "mentions": [{"start": 0, "end": 3}]}])
    out, _ = project.prepare(corpus, kb=f"csv:{table}", vectors="none")
    (mention,) = project.read(out / "splits/test.jsonl")[0]["mentions"]
    assert [one["id"] for one in mention["candidates"]] == ["2", "1"]
