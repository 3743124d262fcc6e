import json
import pickle
import re
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import Selection
from dcabench.coref.data.conll import read_conll, write_conll
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.data.workload import open_conll
from dcabench.coref.task import Coreference

WORDS = ["Her", "brother", "#", '"', "Zoë"]
CLEAN = (
    "#begin document (tale); part 001\n"
    "tale\t1\t0\tHer\t*\t(3|(4)\n"
    "tale\t1\t1\tbrother\t*\t3)\n"
    "tale\t1\t2\t#\t*\t-\n"
    "\n"
    'tale\t1\t0\t"\t*\t-\n'
    "tale\t1\t1\tZoë\t*\t(4)\n"
    "\n"
    "#end document\n"
)
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "aligned with spaces": CLEAN.replace("\t", "    "),
    "empty last column": CLEAN.replace("\t-", "\t"),
    "underscores": CLEAN.replace("\t-", "\t_"),
    "tabs at line ends": CLEAN.replace("\n", "\t\n"),
    "blank rows": "\n" + CLEAN.replace("\n\n", "\n \n\t\t\n\n").replace("001\n", "001\n\n"),
    "comments": "# a title\n" + CLEAN.replace("\n\n", "\n\n# text = what follows\n"),
    "letter case": CLEAN.replace("#begin document", "# Begin Document").replace("#end", "#END"),
    "no bars": CLEAN.replace("|", ""),
    "no part column": CLEAN.replace("tale\t1\t", "tale\t"),
    "no part or tag column": CLEAN.replace("tale\t1\t", "tale\t").replace("\t*", ""),
    "number first": CLEAN.replace("tale\t1\t", ""),
    "three columns": CLEAN.replace("tale\t1\t", "").replace("\t*", ""),
    "three columns, last empty": re.sub(r"tale\t1\t|\t\*|-$", "", CLEAN, flags=re.M),
    "two columns": re.sub(r"tale\t1\t\d\t|\t\*", "", CLEAN),
    "a column for the sentence": CLEAN.replace("tale\t1\t", "tale\t1\t9\t"),
    "a part that is no number": CLEAN.replace("tale\t1\t", "tale\t-\t"),
    "numbers that do not count": re.sub(r"\t1\t\d", "\t1\t0", CLEAN),
    "typed entities": CLEAN.replace("(3|", "(person-3-Jo%2C_2").replace("3)", "person-3-Jo%2C_2)"),
    "a comment that ends like a word": CLEAN.replace("\n\n", "\n\n# text = and so -\n"),
    "no final newline": CLEAN.rstrip(),
    "spaces around bars": CLEAN.replace("|", " | "),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "a spreadsheet's quotes": CLEAN.replace('"', '""""'),
    "a blank row in a sentence": CLEAN.replace("3)\n", "3)\n\t\t\n"),
}


def save(folder, content, name="tale.conll"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def read(path):
    return [text for _, text in read_conll(path)]


def workload(path):
    return Coreference().open(f"conll:{path}")


def names(source, split):
    return [text.name for text in source.texts(Selection(candidates=5, split=split))]


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(variant, tmp_path):
    (text,) = read(save(tmp_path, VARIANTS[variant]))
    assert (text.name, text.part, text.words) == ("tale", "001", WORDS)
    assert text.sentences == [0, 0, 0, 1, 1]
    assert text.spans == [(0, 2, 3), (0, 1, 4), (4, 5, 4)]
    (again,) = read(save(tmp_path, write_conll(text, [0, 1, 0])))
    assert (again.words, again.spans) == (WORDS, [(0, 2, 0), (0, 1, 1), (4, 5, 0)])


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("\t3)", "\t-", 2, "'(3' opens a mention that never closes"),
        ("(3|", "", 3, "'3)' closes no open mention"),
        ("\t3)", "\t3", 2, "'(3' opens a mention that never closes"),
        ("\t3)", "\t4|3)", 3, "bad coreference column '4|3)'"),
        ("\t(4)", "\t-4", 7, "what a spreadsheet makes of a number in brackets"),
        ("#begin document (tale); part 001", '"#begin document"', 1, "without quotes"),
        ("brother", "brother\0", 3, "NUL byte"),
        ("\t(4)", "\t(four)", 7, "bad coreference column"),
        ("\t(4)", "\t(four)\t", 7, "bad coreference column"),
        ("\t(4)", "\t(" + "4" * 5000 + ")", 7, "bad coreference column"),
        ("\t*\t(4)", "", 7, "expected document, part"),
        ("tale\t1\t1\tZoë", "tale\t1\tZoë", 7, "word (column 4)"),
        ("#\t*\t-", "#\t*\t(a-9)(b-9)", 4, "are a-9 and b-9 one entity or two?"),
        ("(3|(4)", "(3\ntale 1 1 w * 9)", 3, "'9)' closes no open mention"),
        ("\t", ";", 2, "tabs or spaces"),
        ("#end document\n", "", 1, "no '#end document'"),
        ("#end document\n", CLEAN, 9, "began on line 1"),
        ("#begin", "A title\n#begin", 1, "expected '#begin document"),
        ("brother", "x" * 70_000, 3, "longer than the limit"),
        ("\t3)\n", "\t-\n" + "t 1 0 w -\n" * 1000 + "t 1 0 w 3)\n", 2, "over 1,000 words"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_name_the_file_and_line(old, new, line, problem, tmp_path):
    path = save(tmp_path, CLEAN.replace(old, new))
    with pytest.raises(InputError) as raised:
        workload(tmp_path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert problem in str(raised.value)


def test_other_encodings_and_missing_data_are_refused(tmp_path):
    with pytest.raises(InputError, match="no documents"):
        workload(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        workload(tmp_path / "absent")
    with pytest.raises(InputError, match=":7: not UTF-8"):
        workload(save(tmp_path, CLEAN.encode("latin-1")))
    save(tmp_path, CLEAN)
    save(tmp_path, CLEAN, "copy.conll")
    with pytest.raises(InputError, match=r"already at .*copy\.conll:1"):
        workload(tmp_path)


def test_a_repeated_span_stays_in_the_entity_that_appears_first(tmp_path):
    (text,) = read(save(tmp_path, "#begin document (a);\nx (8)\ny (2)|(8)|(8)\n#end document"))
    assert text.spans == [(0, 1, 8), (1, 2, 8)]


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(0, 1000))
def test_what_is_written_reads_back(tmp_path_factory, mentions, seed):
    (text,) = Synthetic().texts(Selection(candidates=1, mentions=mentions, documents=1, seed=seed))
    entities = np.random.default_rng(seed).integers(3, size=mentions).tolist()
    (found,) = read(save(tmp_path_factory.getbasetemp(), write_conll(text, entities)))
    spans = [span._replace(entity=one) for span, one in zip(text.spans, entities, strict=True)]
    assert replace(found, rows=None) == replace(text, spans=spans)


def test_predictions_change_only_the_last_column(tmp_path):
    source, selection = workload(save(tmp_path, CLEAN)), Selection(candidates=5)
    content = Coreference().predictions(source, selection, None, [np.array([-1, -1, 0])])
    expected = CLEAN.replace("(3|(4)", "(0|(1)").replace("3)", "0)").replace("(4)", "(0)")
    assert content.decode() == expected


@pytest.fixture
def three(tmp_path):
    for name in "abc":
        save(tmp_path, CLEAN.replace("tale", name), f"conll/file-{name}.conll")
    return tmp_path


def test_split_json_names_documents_or_files(three):
    before = workload(three).content_hash
    listing = {"Train": ["a"], "development": ["file-b"], "test": ["file-c.conll "]}
    save(three, "\ufeff" + json.dumps(listing), "split.json")
    source = pickle.loads(pickle.dumps(workload(three)))
    assert [names(source, one) for one in ("train", "dev", "TEST")] == [["a"], ["b"], ["c"]]
    assert names(source, "all") == ["a", "b", "c"]
    assert source.content_hash != before
    with pytest.raises(UsageError, match="valid: all, train, dev, test"):
        names(source, "testb")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"train": ["a"],\n"test": ["z"]}', "split.json:2: test lists 'z'"),
        ('{"train": ["a"],\n"test": ["a"]}', "split.json:2: 'a' is in both train and test"),
        ('{"train": ["a"],\ntest}', "split.json:2: not JSON"),
        ('["a"]', "expected UTF-8 text like"),
        ("{}", "lists no document"),
    ],
)
def test_faults_in_split_json(three, content, problem):
    save(three, content, "split.json")
    with pytest.raises(InputError, match=problem):
        workload(three)


def test_without_splits_test_is_everything_and_the_user_is_told(three, caplog):
    source = workload(three)
    assert [names(source, one) for one in ("train", "dev")] == [["a", "b"], ["c"]]
    assert names(source, "test") == ["a", "b", "c"]
    assert "no split.json" in caplog.text


def test_the_layout_of_ontonotes(tmp_path):
    for split in ("train", "development", "test"):
        one = CLEAN.replace("tale", f"bc/{split}").replace("\t", "   ")
        for kind in ("gold", "auto"):
            parts = one + one.replace("part 001", "part 002")
            save(tmp_path, parts, f"data/{split}/english/x.v4_{kind}_conll")
    save(tmp_path, b"\xff", "data/test/._x.v4_gold_conll")
    assert names(workload(tmp_path), "dev") == ["bc/development"] * 2


def test_mentions_cuts_the_joined_split_afresh(three):
    source = workload(three)
    first, second = source.load(Selection(candidates=5, mentions=4)).documents
    assert (first.gold.tolist(), second.gold.tolist()) == ([0, 1, 1, 2], [0, 0, 1, 2])
    assert (second.starts.tolist(), second.stops.tolist()) == ([0, 4, 5, 5], [1, 5, 7, 6])
    with pytest.raises(UsageError, match="valid: 1 to 9"):
        source.validate(Selection(candidates=5, mentions=10))


def test_synthetic_documents_follow_the_seed():
    def texts(**others):
        return Synthetic().texts(Selection(candidates=5, mentions=33, documents=2, **others))

    assert [len(text.spans) for text in texts()] == [33, 33]
    assert texts() == texts()
    assert len({tuple(one[0].words) for one in (texts(), texts(seed=1), texts(split="dev"))}) == 3


def test_litbank(litbank):
    source = workload(litbank)
    assert source.content_hash == "6d97210b54299281"  # which stored runs carry
    sizes = {name: sum(entry.mentions for entry in one) for name, one in source.splits.items()}
    assert sizes == {"all": 29_103, "train": 23_218, "dev": 3_053, "test": 2_832}
    texts = source.texts(Selection(candidates=5, split="all"))
    assert sum(len(text.words) for text in texts) == 210_532
    assert sum(len({span.entity for span in text.spans}) for text in texts) == 7_927
    for text in texts:  # LitBank has the spans in a second format too
        lines = (litbank / "tsv" / f"{text.name}.ann").read_text().splitlines()
        rows = [map(int, line.split("\t")[2:6]) for line in lines if line.startswith("MENTION")]
        first = text.sentences.index
        expected = {(first(s) + start, first(t) + end + 1) for s, start, t, end in rows}
        assert {span[:2] for span in text.spans} == expected


def _document(name):
    return f"#begin document ({name}); part 000\n{name}\t0\t0\tShe\t(1)\n#end document\n"


def test_a_documents_name_wins_over_a_files_however_it_is_composed(tmp_path):
    (tmp_path / "a.conll").write_text("".join(map(_document, ["a", "b", "caf\xe9"])), "utf-8")
    (tmp_path / "split.json").write_text('{"train": ["a"], "valid": ["cafe\\u0301"]}')
    splits = open_conll(tmp_path).splits
    assert [[one.name for one in splits[name]] for name in ("train", "dev")] == [["a"], ["caf\xe9"]]


def test_old_mac_line_ends_are_named(tmp_path):
    (tmp_path / "a.conll").write_bytes(_document("a").replace("\n", "\r").encode())
    with pytest.raises(InputError, match="CR alone"):
        open_conll(tmp_path)


NO_PART_COLUMN = """#begin document (walk); part 000
walk 0 Ida NNP * (1)
walk 1 said VBD * -
walk 2 she PRP * (1)
walk 3 fed VBD * -
walk 4 the DT * (2
walk 5 goat NN * 2)

#end document
""".replace(" ", "\t")
THREE_COLUMNS = (
    "# begin document \n0\tThe\t(animal-1\n1\tgoat\tanimal-1)\n2\tleft\t_\n"
    "3\tOld\t(place-2-Old_Town\n4\tTown\tplace-2-Old_Town)\n5\tbut\t_\n"
    "6\tit\t(animal-1)\n7\t\t_\n8\treturned\t_\n# end document"
)


def entities(text):
    found = {}
    for start, stop, entity in text.spans:
        found.setdefault(entity, []).append(" ".join(text.words[start:stop]))
    return list(found.values())


def test_tags_are_not_taken_for_words(tmp_path):
    (text,) = read(save(tmp_path, NO_PART_COLUMN))
    assert entities(text) == [["Ida", "she"], ["the goat"]]


FOUR_COLUMNS = """#begin document (field.xml);
field.xml 1 Het (7
field.xml 2 witte 7
field.xml 3 paard 7)
field.xml 4 graast _
field.xml 5 en _
field.xml 6 het (7)
field.xml 7 drinkt _

#end document
"""


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize(
    ("inner", "more"), [("7", []), ("7|(8)", [["witte"]]), ("(8)|7", [["witte"]])]
)
def test_words_inside_a_mention_may_repeat_its_number(tmp_path, separator, inner, more):
    header, _, rows = FOUR_COLUMNS.replace("witte 7", f"witte {inner}").partition("\n")
    rows = re.sub(" (?!document)", separator, rows)
    save(tmp_path, f"{header}\n{rows}", "field.coref")
    (text,) = workload(tmp_path).texts(Selection(candidates=5))
    assert entities(text) == [["Het witte paard", "het"], *more]
    written = write_conll(text, range(len(text.spans))).splitlines()
    assert written[2].split()[-1] == ("(1)" if more else "-")


def test_numbers_that_run_through_a_document_leave_its_sentences(tmp_path):
    (text,) = read(save(tmp_path, THREE_COLUMNS.replace("\n3", "\n\n3")))
    assert text.sentences == [0] * 3 + [1] * 6


def test_the_layout_of_gum(tmp_path):
    (text,) = read(save(tmp_path, THREE_COLUMNS))
    assert entities(text) == [["The goat", "it"], ["Old Town"]]
    assert (text.name, text.words[7:]) == ("tale", ["", "returned"])
    assert write_conll(text, [0, 1, 1]).splitlines()[:6] == [
        "#begin document (tale); part 000",  # so that several can share a file
        *("0\tThe\t(0", "1\tgoat\t0)", "2\tleft\t_", "3\tOld\t(1", "4\tTown\t1)"),
    ]


@pytest.mark.parametrize(
    "layout",
    [
        "{word} {tag}",
        "{tag} {word}",
        "walk {word} {tag} *",
        "walk 0 {word} {tag} *",
        "{word} {number} {tag} *",
        "{number} 0 {word} {tag}",
        "walk 0 {number}",
        "{number}",
        "",
    ],
)
def test_a_layout_that_hides_the_word_is_refused(layout, tmp_path):
    rows = [line.split() for line in NO_PART_COLUMN.splitlines()[1:7]]
    lines = [f"{layout.format(number=r[1], word=r[2], tag=r[3])} {r[-1]}" for r in rows]
    path = save(tmp_path, "\n".join(["#begin document a", *lines, "#end document"]))
    with pytest.raises(InputError, match=":2: cannot tell which column holds the word"):
        read(path)


def test_predictions_keep_the_header_that_the_scorer_matches(tmp_path):
    (text,) = read(save(tmp_path, CLEAN.replace("(tale); part 001", "tale; ")))
    assert write_conll(text, [0, 1, 2]).startswith("#begin document tale; \n")


def test_a_mention_that_closes_under_another_number_is_read_with_a_warning(tmp_path, caplog):
    source = workload(save(tmp_path, CLEAN.replace("3)", "4)")))
    assert source.texts(Selection(candidates=5))[0].spans == [(0, 2, 3), (0, 1, 4), (4, 5, 4)]
    assert caplog.text.count(":3: '4)' closes no open mention; read as '3)'") == 1


def test_predictions_that_brackets_cannot_show_come_with_a_warning(tmp_path, caplog):
    content = "#begin document a\nw (1\nx (2\ny 1)\nz 2)\n#end document"
    source, selection = workload(save(tmp_path, content)), Selection(candidates=5)
    for choice, warned in ((-1, False), (0, True)):
        Coreference().predictions(source, selection, None, [np.array([-1, choice])])
        assert ("one predicted entity cross" in caplog.text) == warned
