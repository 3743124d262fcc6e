from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.linking.data.formats.entity_ids import (
    uri_id,
    wikipedia_gold,
    wikipedia_id,
    wikipedia_title,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("New York City", "New_York_City"),
        (" new  York_City ", "New_York_City"),
        ("http://en.wikipedia.org/wiki/New_York_City#History", "New_York_City"),
        ("https://en.m.wikipedia.org/wiki/AC/DC", "AC/DC"),
        ("en.wikipedia.org/wiki/Paul_%22Bear%22_Bryant", 'Paul_"Bear"_Bryant'),
        ("http://dbpedia.org/resource/AT%26T", "AT&T"),
        ("http://dbpedia.org/page/Co\u0301rdoba", "C\u00f3rdoba"),
        ("AT&amp;T", "AT&T"),
        ("Orm&#39;s", "Orm's"),
        ("R&D&copy", "R&D&copy"),
        (r"K\u00f6ln \ud83d\ude00", "Köln_😀"),
        ("100% Love", "100%_Love"),
        ("C#", "C#"),
        ("ß", "ß"),
        ("http://de.dbpedia.org/resource/K%C3%B6ln", "de.wikipedia.org/wiki/Köln"),
        ("https://de.wikipedia.org/wiki/Köln", "de.wikipedia.org/wiki/Köln"),
        ("http://www.wikidata.org/entity/Q42", "Q42"),
        ("https://www.wikidata.org/wiki/Q42", "Q42"),
        ("http://wikidata.dbpedia.org/resource/Q42", "Q42"),
    ],
)
def test_one_spelling(text, expected):
    assert wikipedia_id(text) == wikipedia_id(expected) == expected


@settings(derandomize=True, max_examples=100)
@given(st.text("aZé ß_(),'&/?\"Ж語", min_size=1).filter(lambda title: title.strip(" _")))
def test_a_title_and_its_addresses_are_one_entity(title):
    id_ = wikipedia_id(title)
    for prefix in ("https://en.wikipedia.org/wiki/", "http://dbpedia.org/resource/"):
        assert uri_id(prefix + quote(title.replace(" ", "_"))) == id_
    assert wikipedia_id(wikipedia_title(id_)) == id_
    assert uri_id("http://fr.dbpedia.org/resource/" + quote(title)) != id_


def test_titles_nil_and_other_knowledge_bases():
    assert wikipedia_title("de.wikipedia.org/wiki/Bad_Ems") == "Bad Ems"
    assert uri_id("http://example.org/a_b%20c") == "http://example.org/a_b%20c"
    assert wikipedia_gold(["NIL", "", "--NME--", "NIL0012", "*null*"]) is None
    assert wikipedia_gold(["NME", "a b", "A_b"]) == ("NME", "A_b")
