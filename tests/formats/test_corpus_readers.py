import csv
import gzip
import io
import json
import socket
import sys
import tracemalloc
import unicodedata

import pytest

from dcabench.core.errors import InputError, UsageError
from dcabench.linking.data.annotations import (
    MAYBE_UTF16,
    RAGGED,
    AnnotatedDocument,
    Annotation,
    Irregularities,
    Listed,
)
from dcabench.linking.data.formats import aida, deep_ed, jsonl, kilt, nif, pubtator, wned, zelda
from dcabench.linking.data.formats.link_input import read_brackets
from dcabench.linking.data.formats.repairs import (
    LEFT_OUT,
    MERGED,
    MOVED,
    RENAMED,
    UTF16,
)
from dcabench.linking.kb.kilt import read_kb

TEXT = "In Bad Tölz, Bob swam."
XML = """<?xml version="1.0" encoding="UTF-8"?>
<made.entityAnnotation><document docName="a&amp;b">
<annotation><mention>Bad Tölz</mention><wikiName>Bad Tölz</wikiName>
<offset>3</offset><length>8</length></annotation>
<annotation><mention>Bob</mention><wikiName>NIL</wikiName>
<offset>13</offset><length>3</length></annotation>
</document></made.entityAnnotation>
"""
TURTLE = f"""@prefix nif: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .
@prefix its: <http://www.w3.org/2005/11/its/rdf#> .
<urn:d#char=13,16> nif:referenceContext <urn:d#char=0,22> ;
  its:taIdentRef <http://aksw.org/notInWiki/Bob> .
<urn:d#char=0,22> a nif:Context ; nif:isString "{TEXT}" .
<urn:d#char=0,21> a nif:Sentence ; nif:referenceContext <urn:d#char=0,22> .
<urn:m> nif:anchorOf "Bad Tölz" ; nif:beginIndex 3 ; nif:endIndex "11" ;
  nif:referenceContext <urn:d#char=0,22> ;
  its:taIdentRef <http://dbpedia.org/resource/Bad_T%C3%B6lz> .
"""
PUBTATOR = """7|t|In Bad Tölz,
7|a|Bob swam.
7\t3\t11\tBad Tölz\tPlace\tBad_Tölz
7\t13\t16\tBob\tPerson\t-1
"""


def lines(*objects):
    return "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in objects)


def kilt_line(marked, answer, candidates=None):
    text = marked.replace("<", "[START_ENT] ").replace(">", " [END_ENT]")
    return {"input": text, "output": [{"answer": answer}], "candidates": candidates}


SPANS = [{"start": 3, "end": 11, "gold": "Bad_Tölz"}, {"start": 13, "end": 16}]
FILES = {
    wned: XML,
    nif: TURTLE,
    pubtator: PUBTATOR,
    zelda: lines(
        {"text": TEXT, "index": [[3, 11], [13, 16]], "wikipedia_titles": ["Bad Tölz", None]}
    ),
    kilt: lines(kilt_line("In <Bad Tölz>, Bob", "Bad Tölz"), kilt_line("<Bob> swam", "NIL")),
    jsonl: lines({"id": 1, "text": TEXT, "mentions": SPANS}),
}
each_reader = pytest.mark.parametrize("reader", FILES, ids=lambda one: one.__name__.split(".")[-1])


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    yield
    assert not tried


@pytest.fixture
def read(tmp_path):
    (tmp_path / "RawText").mkdir()
    (tmp_path / "RawText/a&b").write_bytes(TEXT.encode())

    def read(reader, content, name="corpus"):
        path, irregularities = tmp_path / name, Irregularities()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        documents = list(reader.read_corpus(path, irregularities).documents)
        return documents, {kind: len(places) for kind, places in irregularities.places.items()}

    return read


def mentions(documents):
    return [(d.text[one.start : one.end], one.gold) for d in documents for one in d.annotations]


@each_reader
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("plain", str.encode),
        ("windows", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("blank-lines", lambda text: "\n" + text.replace("\n", "\n\n")),
        ("unended", str.rstrip),
        ("packed.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_every_format_gives_the_same_mentions(read, reader, name, save):
    documents, irregular = read(reader, save(FILES[reader]), name)
    assert mentions(documents) == [("Bad Tölz", ("Bad_Tölz",)), ("Bob", None)]
    assert not irregular


@each_reader
def test_a_damaged_file_is_read_or_refused_in_one_line(read, reader):
    content, problems = FILES[reader].encode(), []
    for cut in range(0, len(content), 7):
        for damaged in (content[:cut], content[:cut] + content[cut + 5 :]):
            try:
                documents, _ = read(reader, damaged)
            except InputError as error:
                problems.append(str(error))
            else:
                assert all(text for text, _ in mentions(documents))
    assert problems
    assert not [one for one in problems if "\n" in one]


@each_reader
def test_a_missing_file_is_named(reader, tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        list(reader.read_corpus(tmp_path / "absent", Irregularities()).documents)


@pytest.mark.parametrize(
    ("reader", "old", "new", "kind", "kept"),
    [
        (wned, "<offset>3<", "<offset>4<", MOVED, 2),
        (wned, "<mention>Bob", "<mention>Eve", LEFT_OUT, 1),
        (nif, "beginIndex 3", "beginIndex 1", MOVED, 2),
        (nif, 'anchorOf "Bad', 'anchorOf "Sad', LEFT_OUT, 1),
        (pubtator, "\t13\t16", "\t14\t17", MOVED, 2),
        (pubtator, "7\t13", "7\tCID\tD1\tD2\n7\t13", "relations were left out", 2),
        (pubtator, "\t-1\n", "\t-1\n7|t|Again\n", RENAMED, 2),
        (zelda, "[13, 16]", "[30, 33]", LEFT_OUT, 1),
        (zelda, "[13, 16]", "[13, 99]", "mentions were cut at the end of their text", 2),
        (zelda, "[3, 11]", "[16, 24]", MOVED, 2),
        (zelda, "[13, 16]", "[12, 15]", RAGGED, 2),
        (wned, ">13<", ">x<", wned.BAD_OFFSETS, 1),
        (wned, "<wikiName>NIL</wikiName>", "", wned.NO_TITLE, 2),
        (nif, "beginIndex 3", "beginIndex 2, 3", nif.SEVERAL_VALUES, 2),
        (nif, 'anchorOf "Bad', 'anchorOf "A town", "Bad', nif.SEVERAL_VALUES, 2),
        (nif, "nif:beginIndex 3 ;", "", nif.NO_OFFSETS, 1),
        (pubtator, "\t13\t", "\t13;17\t", pubtator.BAD_OFFSETS, 1),
        (pubtator, "\tPlace\tBad_Tölz", "\tPlace", pubtator.NO_ENTITY, 2),
        (pubtator, "7\t13", "7\t3\t11\tBad Tölz\tSpa\tS1\n7\t13", MERGED, 2),
        (kilt, "Bob [END_ENT]", "Bob", kilt.UNMARKED, 1),
        (jsonl, '"start": 13', '"start": 14', RAGGED, 2),
    ],
)
def test_irregularities_are_counted(read, reader, old, new, kind, kept):
    documents, irregular = read(reader, FILES[reader].replace(old, new))
    assert (irregular, len(mentions(documents))) == ({kind: 1}, kept)
    assert mentions(documents)[0][0] in ("Bad Tölz", "Bob")
    assert len({one.id for one in documents}) == len(documents)


@pytest.mark.parametrize(
    ("reader", "old", "new", "problem"),
    [
        (wned, "</offset><length>3", "<length>3", r":6: not valid XML: mismatched tag"),
        (wned, "a&amp;b", "../corpus", "RawText has no file for the docName"),
        (wned, "<made.", '<!DOCTYPE a [<!ENTITY e SYSTEM "corpus">]><made.', "XML entities"),
        (nif, "a nif:Sentence", "a other:Sentence", r":6: not valid Turtle.*other"),
        (pubtator, "7\t13", "8\t13", r":4: does not follow its document's title"),
        (zelda, ", null", "", ":1: `index` has 2 spans, but `wikipedia_titles` 1"),
        (zelda, '"text"', f'"id": "{"x" * 201}", "text"', "an id of 1 to 200 characters"),
        (zelda, "[3, 11]", "[3, NaN]", ":1: NaN is not JSON"),
        (kilt, '{"input', '[{"input', ":1: is a JSON array"),
        (kilt, "] Bob [", f"] {'x' * 2001} [", "limit of 2,000 characters"),
    ],
    ids=lambda one: str(one)[:20],
)
def test_faults_are_named(read, reader, old, new, problem):
    with pytest.raises(InputError, match=problem):
        read(reader, FILES[reader].replace(old, new, 1))


@pytest.mark.parametrize(("reader", "limit"), [(wned, "MAX_XML_BYTES"), (nif, "MAX_FILE_BYTES")])
def test_a_file_over_the_limit_is_refused(read, monkeypatch, reader, limit):
    monkeypatch.setattr(reader, limit, 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read(reader, FILES[reader])


@pytest.mark.parametrize(("reader", "library"), [(wned, "defusedxml"), (nif, "rdflib")])
def test_a_missing_library_names_the_extra(read, monkeypatch, reader, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UsageError, match=rf"needs {library}: .*dcabench\[prepare\]"):
        read(reader, FILES[reader])


@pytest.mark.parametrize("name", ["a.jsonld", "a.ttl"])
def test_a_json_ld_context_is_not_loaded(read, tmp_path, name):
    (tmp_path / "context.json").write_text('{"@context": {}}')
    with pytest.raises(InputError, match="Turtle or N-Triples"):
        read(nif, lines({"@context": (tmp_path / "context.json").as_uri()}), name)


def test_an_external_dtd_is_not_loaded(read, tmp_path):
    (tmp_path / "bad.dtd").write_text("<<< not a DTD")
    doctype = f'<!DOCTYPE a SYSTEM "{(tmp_path / "bad.dtd").as_uri()}"><made.'
    assert read(wned, XML.replace("<made.", doctype, 1)) == read(wned, XML)


def test_wned_takes_a_sets_folder(read, tmp_path):
    documents, _ = read(wned, XML, "made.xml")
    assert list(wned.read_corpus(tmp_path, Irregularities()).documents) == documents


def test_nif_documents_are_in_numeric_order(read):
    turtle = "".join(TURTLE.replace("urn:", f"urn:{number}/") for number in (10, 2))
    assert [one.id for one in read(nif, turtle)[0]] == ["urn:2/d", "urn:10/d"]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("D1|OMIM:2", ("D1", "OMIM:2")),
        (" D1+OMIM:2 ", ("D1", "OMIM:2")),
        ("D1|OMIM:2|-1\tpart|part", ("D1", "OMIM:2")),
        ("1, 2;3,", ("1", "2", "3")),
        ("Paris,Rome", ("Paris", "Rome")),
        ("p|SUB|K|129|W", ("p|SUB|K|129|W",)),
        ("c|SUB|G|12+1|A", ("c|SUB|G|12+1|A",)),
        ("|DEL|46|", ("|DEL|46|",)),
        ("rs1,c|DEL||3,p|SUB|K|1|W", ("rs1", "c|DEL||3", "p|SUB|K|1|W")),
        ("HGVS:c.12+1del;CorrespondingGene:7;RS#:5", ("HGVS:c.12+1del", "RS#:5")),
        ("Orm,_Kansas|C++", ("Orm,_Kansas", "C++")),
        ("p.R12W|p.G13D", ("p.R12W", "p.G13D")),
        ("D1 D2", ("D1", "D2")),
        ("Type 2", ("Type 2",)),
        ("NIL0007", None),
    ],
)
def test_pubtator_splits_ids_only_where_a_separator_joins_them(read, field, expected):
    documents, _ = read(pubtator, PUBTATOR.replace("-1", field))
    assert mentions(documents)[1] == ("Bob", expected)


@pytest.mark.parametrize(
    ("fifth", "gold", "kind"),
    [("D001249", ("D001249",), pubtator.NO_TYPE), ("T047", None, pubtator.NO_ENTITY)],
)
def test_pubtator_with_five_columns_says_which_is_missing(read, fifth, gold, kind):
    documents, irregular = read(pubtator, f"1|t|Asthma today\n1\t0\t6\tAsthma\t{fifth}\n")
    assert (mentions(documents), irregular) == ([("Asthma", gold)], {kind: 1})


@pytest.mark.parametrize(
    ("reader", "old", "new"),
    [
        (pubtator, "13\t16\tBob\tPerson\t-1", "13.0\t1.60E+01\tBob\tPerson\t-1.0"),
        (wned, ">13<", "> 13.0 <"),
        (nif, '"11"', "11.0"),
    ],
)
def test_whole_numbers_may_be_written_as_floats(read, reader, old, new):
    assert old in FILES[reader]
    assert read(reader, FILES[reader].replace(old, new)) == read(reader, FILES[reader])


def test_a_workload_or_link_is_warned_once_of_spans_inside_words(capsys):
    parse, decomposed = jsonl.DocumentParser({}), unicodedata.normalize("NFD", FILES[jsonl])
    parse(FILES[jsonl])
    assert not capsys.readouterr().err
    parse(decomposed)
    assert capsys.readouterr().err == f"warning: {RAGGED}; the first: document 1, at 3\n"


def test_pubtator_reports_a_number_that_two_types_use(read):
    content = PUBTATOR.replace("Bad_Tölz", "9606").replace("-1", "9606")
    assert read(pubtator, content)[1] == {pubtator.SHARED_NUMBER: 1}


def test_a_file_is_refused_if_all_its_mentions_are_left_out(read):
    with pytest.raises(InputError, match=r"no mention is usable: 1 .*\[START_ENT\].*corpus:1"):
        read(kilt, lines({"input": "No marks"}))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("reader", "content"),
    [
        (aida, '-DOCSTART- (1 A)\n"\nOrm\tB\tOrm\tOrm,_Kansas\n,\n\nsaid\n'),
        (pubtator, '1|t|On "Orm, Inc" now\n1\t3\t13\t"Orm, Inc"\tFirm\t1,2\n'),
        (deep_ed, 'd|d|Orm|"|a, b|CANDIDATES|1,0.7,"Orm"|GT:|1,1,0.7,"Orm"'.replace("|", "\t")),
    ],
    ids=["aida", "pubtator", "deep-ed"],
)
def test_a_spreadsheets_quoting_is_undone(read, reader, content, quoting):
    saved = io.StringIO()
    rows = [line.split("\t") for line in content.splitlines()]
    width = max(map(len, rows))
    writer = csv.writer(saved, delimiter="\t", quoting=quoting)
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    assert read(reader, saved.getvalue()) == read(reader, content)
    assert '"' in read(reader, content)[0][0].text


def test_aida_as_excel_saves_it(read):
    content = '-DOCSTART- (1 A)\t\t\t\n""""\t\t\t\nOrm\tB\tOrm\t"Orm,_Kansas"\n","\t\t\t\n'
    (document,), _ = read(aida, content)
    assert (document.text, mentions([document])) == ('" Orm ,', [("Orm", ("Orm,_Kansas",))])


PREFIXES = """@prefix nif: <http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#> .
@prefix its: <http://www.w3.org/2005/11/its/rdf#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix dbr: <http://dbpedia.org/resource/> .
@prefix own: <http://example.org/corpus/> .
@prefix : <http://example.org/d1#> .
"""
OSLO = "nif:referenceContext :text ; nif:beginIndex 0 ; nif:endIndex 4"
MAPPED = "own:Bergen owl:sameAs dbr:Bergen"


@pytest.mark.parametrize(
    ("statements", "gold"),
    [
        ("its:taIdentRef own:Oslo . own:Oslo owl:sameAs dbr:Oslo", ("Oslo",)),
        ("its:taIdentRef own:Oslo . dbr:Oslo owl:sameAs [ owl:sameAs own:Oslo ]", ("Oslo",)),
        ("its:taIdentRef [ owl:sameAs dbr:Oslo ]", ("Oslo",)),
        (f"its:taIdentRef own:Oslo . {MAPPED}", None),
        ("its:taIdentRef own:Oslo", ("http://example.org/corpus/Oslo",)),
        (f"its:taIdentRef <http://kb.example/1> . {MAPPED}", ("http://kb.example/1",)),
        ("nif:annotationUnit [ its:taIdentRef dbr:Oslo ]", ("Oslo",)),
        ("nif:annotationUnit :u . :u its:taIdentRef dbr:Oslo, dbr:Aker", ("Aker", "Oslo")),
        (f"its:taIdentRef dbr:Oslo . :n {OSLO} ; its:taIdentRef dbr:Aker", ("Aker", "Oslo")),
        (f"its:taIdentRef dbr:Oslo . :n {OSLO} ; its:taIdentRef own:NIL", ("Oslo",)),
        ("its:taIdentRef <http://example.org/NIL/oslo_17>", None),
        ("its:taIdentRef <http://example.org/NIL3>", None),
        ("its:taIdentRef [ a own:Town ], dbr:NotInLexico", None),
        ('its:taIdentRef "--NME--"', None),
        ("its:taIdentRef dbr:Nil", ("Nil",)),
        (r"its:taIdentRef dbr:Oslo_\(city\), dbr:Oslo_%2528city%2529", ("Oslo_(city)",)),
        ("its:taIdentRef < http://dbpedia.org/resource/Oslo>", ("Oslo",)),
    ],
)
def test_nifs_ways_to_give_a_gold(read, statements, gold):
    documents, _ = read(nif, f'{PREFIXES}:text nif:isString "Oslo" . :m {OSLO} ; {statements} .')
    assert mentions(documents) == [("Oslo", gold)]


def test_nif_text_that_is_given_whole_and_by_sentence_is_read_once(read):
    texts = ':all nif:isString "Oslo. Yes." . :text nif:isString "Oslo." ; nif:broaderContext :all'
    assert [one.text for one in read(nif, f"{PREFIXES}{texts} . :m {OSLO} .")[0]] == ["Oslo."]


EMOJI = "😀😀😀 UK vs US"


@pytest.mark.parametrize(
    ("reader", "content"),
    [
        (pubtator, f"1|t|{EMOJI}\n1\t7\t9\tUK\tPlace\tQ1"),
        (
            jsonl,
            lines({"id": 1, "text": EMOJI, "mentions": [{"start": 7, "end": 9, "text": "UK"}]}),
        ),
        (zelda, lines({"text": EMOJI[:6], "index": [[7, 9]], "wikipedia_titles": ["UK"]})),
        (
            nif,
            f"{PREFIXES}:text nif:isString {json.dumps(EMOJI)} . "
            '<urn:m#char=7,9> nif:referenceContext :text ; nif:anchorOf "UK" .',
        ),
    ],
    ids=["pubtator", "jsonl", "zelda", "nif"],
)
def test_utf16_offsets_are_converted_where_the_file_shows_them(read, reader, content):
    (document,), irregular = read(reader, content)
    assert [(one.start, one.end) for one in document.annotations] == [(4, 6)]
    assert (document.text[:6], irregular) == (EMOJI[:6], {UTF16: 1})


def test_offsets_that_may_count_utf16_units_get_a_message(read, capsys):
    def line(start, text=EMOJI):
        return lines({"id": 1, "text": text, "mentions": [{"start": start, "end": start + 2}]})

    spans = lines({"text": EMOJI, "index": [[7, 9]], "wikipedia_titles": ["UK"]})
    assert read(jsonl, line(7))[1] == read(zelda, spans)[1] == {MAYBE_UTF16: 1}
    assert read(jsonl, line(10))[1] == {MAYBE_UTF16: 1}
    assert read(jsonl, line(2, "😀 UK vs US"))[1] == {}  # as UTF-16 units, it starts in a space
    with pytest.raises(InputError, match=r":1: .*may count UTF-16 units.*`text`"):
        read(jsonl, line(7, EMOJI[:6]))
    jsonl.DocumentParser({})(line(7))
    assert MAYBE_UTF16 in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reader", "content"),
    [
        (aida, '-DOCSTART- (1 A)\n\nBad\tB\t"Bad\tTölz"\tBad_Tölz\n'),
        (aida, '-DOCSTART- (1 A)\n\n"Bad"\t"B"\t"""Bad""\tTölz"\t"Bad_Tölz"\n'),
        (pubtator, PUBTATOR.replace("\tBad Tölz\t", '\t"Bad\tTölz"\t')),
        (pubtator, PUBTATOR.replace("\tPlace\t", '\t"Place\tname"\t')),
        (deep_ed, '\n\nd\td\t"Bad\tTölz"\ta\tb\tCANDIDATES\tEMPTYCAND\tGT:\t-1\n'),
    ],
)
def test_a_quoted_tab_is_refused_and_shifts_no_column(read, reader, content):
    with pytest.raises(InputError, match=r":3: the quoted cell .* holds a tab"):
        read(reader, content)


def test_a_quotation_mark_that_is_a_token_of_aida_opens_no_cell(read):
    content = '-DOCSTART- (1 A)\nAl\tB\tAl "\tAl_X\n"\tI\tAl "\tAl_X\n'
    (document,), irregular = read(aida, content)
    assert (document.text, irregular) == ('Al "', {})
    assert document.annotations == (Annotation(0, 4, ("Al_X",)),)


def test_an_unclosed_bracket_is_refused_without_holding_the_text_again():
    text = "[[" + "word " * 1_000_000
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"a \[\[ has no \]\]"):
            read_brackets(text, "d", "new")
        assert tracemalloc.get_traced_memory()[1] < len(text) / 10
    finally:
        tracemalloc.stop()


def test_deep_ed_titles_become_wikipedia_ids(read):
    fields = "d|d|Tölz|In|today|CANDIDATES|1,0.7,Bad Tölz|2,0.2,bad_Tölz|GT:|1,1,0.7,Bad Tölz"
    documents, _ = read(deep_ed, fields.replace("|", "\t"))
    assert mentions(documents) == [("Tölz", ("Bad_Tölz",))]
    assert documents[0].annotations[0].candidates == (Listed("Bad_Tölz", 0.7),)


def test_kilt_keeps_rank_order_and_scores_an_empty_answer_as_a_miss(read):
    (document,), irregular = read(kilt, lines(kilt_line("<Z>", "", ["Z b", "", "A", "Z_b"])))
    assert document.annotations == (Annotation(0, 1, (), (Listed("Z_b"), Listed("A"))),)
    assert sum(irregular.values()) == 1


def test_kilt_as_a_knowledge_base_gives_lists_by_text_and_ignores_answers(tmp_path):
    path, irregularities = tmp_path / "lists.jsonl", Irregularities()
    lists = [["Rome (band)"], ["Rome", "AS Roma"], ["Rome", "AS Roma"]]
    path.write_text(lines(*(kilt_line("<Rome>", "Only gold", one) for one in lists)))
    knowledge = read_kb(path, irregularities)
    assert {one.id: one.title for one in knowledge.entities} == {
        "AS_Roma": "AS Roma",
        "Rome": "Rome",
        "Rome_(band)": "Rome (band)",
    }
    assert list(irregularities.places.values()) == [[f"{path}:2"]]
    spans = (Annotation(0, 4), Annotation(5, 9), Annotation(0, 4, candidates=()))
    attached = knowledge.attach(AnnotatedDocument("d", "ROME Pisa", spans)).annotations
    assert [one.candidates for one in attached] == [(Listed("Rome"), Listed("AS_Roma")), None, ()]
