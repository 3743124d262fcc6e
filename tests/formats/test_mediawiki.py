import bz2
import gzip
import tracemalloc
from collections import Counter
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.formats import mediawiki
from dcabench.linking.data.formats.entity_ids import wikipedia_id
from dcabench.linking.data.formats.wikitext import Wiki, source_of
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.mediawiki import read_kb

WIKI = Wiki([("Datei", 6), ("Kategorie", 14), ("Portal Diskussion", 101)])


def page(title, *texts, extra=""):
    revisions = "".join(f"<revision><text>{escape(text)}</text></revision>" for text in texts)
    return f"<page><title>{escape(title)}</title>{extra}{revisions}</page>\n"


def dump(*pages, case="first-letter", language="de"):
    return (
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" xml:lang="{language}">\n'
        f"<siteinfo><base>https://wiki.example/wiki/Start</base><case>{case}</case><namespaces>"
        '<namespace key="0"/><namespace key="6">Datei</namespace></namespaces></siteinfo>\n'
        f"{''.join(pages)}</mediawiki>\n"
    ).encode()


def saved(folder, content, name="dump.xml"):
    (folder / name).write_bytes(content)
    return folder / name


def entities(folder, content, name="dump.xml"):
    return list(read_kb(saved(folder, content, name), Irregularities()).entities)


def target(id_, *anchors):
    counts = (1,) * len(anchors)
    return Entity(id_, id_.replace("_", " "), aliases=anchors, alias_counts=counts, popularity=1)


def shown(markup):
    """The running text, with each link as <anchor=target>."""
    paragraphs = []
    for text, links in WIKI.paragraphs(source_of(markup)):
        for start, end, id_ in reversed(links):
            text = f"{text[:start]}<{text[start:end]}={id_}>{text[end:]}"
        paragraphs.append(text)
    return "\n".join(paragraphs)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("[[old  mill_pond]], [[Elm|a ''tree'']]", "<old mill pond=Old_mill_pond>, <a tree=Elm>"),
        ("[[elm]]s [[Elm]]'s [[Elm]]<nowiki/>s", "<elms=Elm> <Elm=Elm>'s <Elm=Elm>s"),
        ("[[вяз]]ами [[榆]]是 ''[[Elm]]''s", "<вязами=Вяз> <榆=榆>是 <Elm=Elm>s"),
        ("[[Elm (town)|]] [[Oak, Ohio|]]", "<Elm=Elm_(town)> <Oak=Oak,_Ohio>"),
        ("[[Elm#Use: wood|wood]] [[#Bark|bark]] [[Elm#Bark]]", "<wood=Elm> bark <Elm=Elm>"),
        ("a[[Elm| tree ]]B", "a <tree=Elm> B"),
        ("[[A&amp;B]]&nbsp;&#233; [[Caf%C3%A9|x]] &c", "<A&B=A&B> é <x=Café> &c"),
        ("[[Elm: A Life]] [[ELM:2]]", "<Elm: A Life=Elm:_A_Life> <ELM:2=ELM:2>"),
        ("[[Re:Elm]] [[:Elm]]", "<Re:Elm=Re:Elm> <Elm=Elm>"),
        ("a [[fr:Orme]][[Nl:Iep]][[zh-min-nan:X]][[kategorie:Baum|E]][[Category:Trees]]", "a"),
        ("[[:fr:Orme|a]] [[Wikt:elm|b]] [[doi:1/2|c]] [[portal_Diskussion:X|d]]", "a b c d"),
        ("[[:Datei:E.png|a]] [[User talk:X|b]] [[{{PAGENAME}} (x)|c]]", "a b c"),
        ("[[Datei:E.jpg|mini|An [[elm]] [http://x y]]]a [[Bild:E.JPG|mini]]", "a"),
        ("{{Box|a={{b|[[Oak]]}}\n|c=d\n|}}Elm ({{say|elm}}) grows ({{x}}; old)", "Elm grows (old)"),
        ("a\n{| x\n|\n{|\n|[[Oak]]\n|}\nb\n|}\nc<table><tr><td>d</table>", "a\nc"),
        ("a\n{| never closed\n|-\n! b\n| c\n{{end}}\nd", "a\nd"),
        ('a<ref name="b/c">[[Oak]]</ref><ref name=d /> e<REF>f</REF>', "a e"),
        ("a<!-- [[Oak]] {{ --> b<math>{{x</math> <!-- c", "a b"),
        ("<nowiki>[[Oak]] ''&amp;'' <!--</nowiki> a", "[[Oak]] ''&'' <!-- a"),
        ("'''''Elm''''' l'''Orme'' __NOTOC__<b>a</b><br/>1 < 2", "Elm l'Orme a 1 < 2"),
        ("[https://x.example/a the site][//x.example] of [[Elm]]", "the site of <Elm=Elm>"),
        (":''Not the town.''\na\nb\n\nc\n== Use ==\n* [[Oak]]\n#: d", "a b\nc\n<Oak=Oak>\nd"),
        ("a }} {{ [[Elm]] <ref> [[b", "a }} {{ <Elm=Elm> [[b"),
    ],
)
def test_running_text(markup, text):
    assert shown(markup) == text


def test_links_count_wherever_they_are_seen():
    markup = (
        "{{Box|a=[[Oak|{{b}} oak]]}} [[Datei:E.jpg|An [[elm]]]]<ref>[[Ash]]</ref>\n{|\n|[[Elm]]s"
        "\n|}[[elm]] <!-- [[Fir]] --><nowiki>[[Fir]]</nowiki><pre>[[Fir]]</pre>[[fr:Orme]]"
    )
    anchors = {id_: list(names) for id_, names in WIKI.anchors(source_of(markup)).items()}
    assert anchors == {"Oak": [], "Elm": ["elm", "Elms"], "Ash": ["Ash"]}


PIECES = [
    *["[[", "]]", "[", "]", "{{", "}}", "\n{|", "\n|}", "|", "\n", " ", ":", "#", "*", "=", "_"],
    *["''", "'''", "<ref>", "</ref>", "<ref ", "<!--", "-->", "<nowiki>", "</nowiki>", "<", ">"],
    *["a", "É", "e\u0301", "(", ")", "&", "&#", "&#0;", "&#xD800;", "%25", "9", "[//x ", "[[a]]"],
    *["[[Datei:", "[[a|", "<table>", "__A", "\n:", ", "],
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_markup_gives_clean_text_and_whole_links(markup):
    source = source_of(markup)
    for text, links in WIKI.paragraphs(source):
        assert text == " ".join(text.split())
        assert "\0" not in text
        assert text.encode()
        for start, end, id_ in links:
            assert text[start:end] == text[start:end].strip() != ""
            assert end <= len(text)
            assert id_ == wikipedia_id(id_)
    assert all(id_ == wikipedia_id(id_) for id_ in WIKI.anchors(source))


PAGES = [
    page("Elm", "An old text with [[Fir]].", "The '''elm''' is no [[oak]] or [[Oak|oak]] [[Elm]]."),
    page("Ulm", "#WEITERLEITUNG [[Fir]]", extra=f"<ns>0</ns><redirect title={quoteattr('Elm')}/>"),
    page("Olm tree", " #redirect: [[elm#Bark]] {{old}}"),
    page("Orme", "#ПЕРЕНАПРАВЛЕНИЕ [[Elm]]\n[[Category:X]]"),
    page("Away", "#REDIRECT [[Datei:E.jpg]]"),
    page("Datei:E.jpg", "[[Oak]]"),
    page("Draft:Oak", "[[Oak]]", extra="<ns>118</ns>"),
    page("Steps", "#Plant [[Oak|oaks]]\n#Wait"),
    page("Ash (disambiguation)", "* [[Rowan]], unlike [[oak]]\n{{Disambig}}"),
]


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.xml", lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")),
        ("a.xml.gz", gzip.compress),
        ("a.xml-p1p9.bz2", lambda content: bz2.compress(content[:99]) + bz2.compress(content[99:])),
    ],
)
def test_the_entities_of_a_dump(tmp_path, name, pack):
    assert entities(tmp_path, pack(dump(*PAGES)), name) == [
        Entity("Elm", "Elm", "The elm is no oak or oak Elm.", links=("Oak",)),
        target("Oak", "oak"),
        *(Entity("Elm", "Elm", redirects=(id_,)) for id_ in ("Ulm", "Olm_tree", "Orme")),
        Entity("Steps", "Steps", "Plant oaks Wait", links=("Oak",)),
        target("Oak", "oaks"),
        Entity("Ash_(disambiguation)", "Ash (disambiguation)"),
        target("Rowan", "Rowan", "Ash"),
        target("Oak", "oak"),
    ]


def test_the_newest_revision_is_read(tmp_path):
    content = dump(page("Elm", "new", "old"))
    for year in (2021, 2020):
        stamped = f"<revision><timestamp>{year}-01-01T00:00:00Z</timestamp><text>"
        content = content.replace(b"<revision><text>", stamped.encode(), 1)
    assert entities(tmp_path, content) == [Entity("Elm", "Elm", "new")]


@pytest.mark.parametrize(
    ("header", "link", "id_"),
    [
        ({}, "iğde", "Iğde"),
        ({"language": "tr"}, "iğde", "İğde"),
        ({"case": "case-sensitive"}, "iğde", "iğde"),
        ({"language": "ka"}, "თელა", "თელა"),
    ],
)
def test_the_header_gives_the_rule_for_capitals(tmp_path, header, link, id_):
    assert entities(tmp_path, dump(page("A", f"[[{link}]]"), **header))[0].links == (id_,)


def test_a_description_is_short(tmp_path):
    spaced, unspaced = entities(tmp_path, dump(page("A", "ab\n\n" * 99), page("B", "榆" * 999)))
    assert spaced.description.split() == ["ab"] * 40
    assert len(unspaced.description) == 400


def test_a_page_that_is_left_out_counts_nothing(tmp_path):
    path = saved(tmp_path, dump(page("A", "a [[C]]"), page("B", "b [[C|c]]")))
    assert list(read_kb(path, Irregularities()).leaving_out({"A"})) == [
        Entity("A", "A", "a C"),
        Entity("B", "B", "b c", links=("C",)),
        target("C", "c"),
    ]


WHOLE = dump(*PAGES)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.xml", WHOLE[:-13], r":15: ends before </mediawiki>"),
        ("a.xml", b"", r":1: ends before </mediawiki>"),
        ("a.gz", gzip.compress(WHOLE)[:-9], r":\d+: damaged, or not gzip"),
        ("a.bz2", bz2.compress(WHOLE)[:-20], r":\d+: damaged, or not bzip2"),
        ("a.bz2", WHOLE, ":1: damaged, or not bzip2"),
        ("a.xml", bz2.compress(WHOLE), ":1: not valid XML: .* named .gz or .bz2"),
        ("a.xml", WHOLE.replace(b"Ulm", b"U\xfflm"), ":4: not valid XML"),
        ("a.xml", WHOLE.replace(b"An old", b"<b>An</b>"), ":3: <text> holds the tag <b>"),
        ("a.xml", WHOLE.replace(b"Ulm", b"_"), ":4: a page needs a <title>"),
        ("a.xml", WHOLE.replace(b'"6"', b'"x"'), ":2: the namespace 'Datei' has no number"),
        ("a.xml", b'<!DOCTYPE a [<!ENTITY b "c">]>' + WHOLE, ":1: declares XML entities"),
        ("a.xml", b'<?xml version="1.0" encoding="x"?>' + WHOLE, ":1: unknown encoding"),
        ("a.xml", b"<html/>", ":1: not a MediaWiki dump"),
        ("a.xml", b"<mediawiki>" + b"<a>" * 99, ":1: elements are nested past the limit"),
        ("a.xml", dump(page("Elm", "")), "holds no article with text"),
        ("a.xml", dump(), "holds no article with text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(tmp_path, name, content, problem):
    with pytest.raises(InputError, match=problem):
        entities(tmp_path, content, name)


def test_a_dump_cut_anywhere_is_refused(tmp_path):
    for size in range(0, len(WHOLE) - 1, 7):
        with pytest.raises(InputError, match="cut short"):
            entities(tmp_path, WHOLE[:size])


@pytest.mark.parametrize("start", [b"<text>", b"<!--", b'<a b="'])
def test_an_endless_element_is_refused(tmp_path, monkeypatch, start):
    monkeypatch.setattr(mediawiki, "MAX_ELEMENT_BYTES", 1 << 20)
    with pytest.raises(InputError, match="past the limit of 1 MiB"):
        entities(tmp_path, b"<mediawiki><page><revision>" + start + b"a" * (2 << 20))


def test_pages_are_not_kept(tmp_path):
    pages = [page(f"Page {number}", "Text.\n\n" * 40 + "a" * 50_000) for number in range(200)]
    path = saved(tmp_path, dump(*pages))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_kb(path, Irregularities()).entities) == 200
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


def splits(folder, titles, text="An [[elm]]."):
    path = saved(folder, dump(*(page(title, text) for title in titles)))
    corpus = mediawiki.read_corpus(path, Irregularities())
    assert corpus.origin == read_kb(path, Irregularities()).origin == "wiki.example"
    return {document: corpus.split_of(document.id) for document in corpus.documents}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 10**6), min_size=3, max_size=60))
def test_a_small_dump_has_every_split_and_keeps_most_pages(tmp_path_factory, numbers):
    found = splits(tmp_path_factory.getbasetemp(), [f"Page {number}" for number in numbers])
    assert set(found.values()) == {"train", "dev", "test"}
    assert len(found) <= max(len(numbers) / 5, len(numbers) / 7 + 2, 3)


def test_splits_are_bounded_and_follow_the_title_alone(tmp_path, monkeypatch):
    sizes = {"train": 10, "dev": 4, "test": 4}
    monkeypatch.setattr(mediawiki, "SPLIT_SIZES", sizes)
    titles = [f"Page {number}" for number in range(300)]
    found = splits(tmp_path, titles)
    assert Counter(found.values()) == sizes
    assert splits(tmp_path, titles[::-1] * 2) == found
    fewer = splits(tmp_path, titles[:150])
    assert {found[one] == fewer[one] for one in found.keys() & fewer.keys()} == {True}


@pytest.mark.parametrize(("gap", "size"), [("\n\n", 3000), (" ", 6000)])
def test_a_document_is_the_start_of_an_article(tmp_path, gap, size):
    (document,) = splits(tmp_path, ["Old oak"], f"[[Old oak|It]] is no [[elm]].{gap}" * 999)
    assert document.id == "Old_oak"
    assert size <= len(document.text) < size + 14
    assert len(document.annotations) == document.text.count("elm")
    mentions = {(document.text[one.start : one.end], one.gold) for one in document.annotations}
    assert mentions == {("elm", ("Elm",))}


@pytest.mark.parametrize("text", ["No link.", "{{Box|[[Elm]]}}", "* [[Elm]]\n{{disambiguation}}"])
def test_a_corpus_needs_links_in_articles(tmp_path, text):
    with pytest.raises(InputError, match="no article with a link"):
        splits(tmp_path, ["Oak"], text)
