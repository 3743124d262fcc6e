import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import Selection
from dcabench.coref.data.workload import open_conll, read_texts, write_texts
from dcabench.coref.task import Coreference


def row(number, word, misc="_"):
    return "\t".join([str(number), word, *"_" * 7, misc]) + "\n"


HEADER = "# newdoc id = barn\n# global.Entity = eid-etype-head-other\n"
BARN = (
    f"{HEADER}# sent_id = 1\n"
    + row(1, "Ida", "Entity=(e1-person-1)")
    + row(2, "fed")
    + row(3, "them", "Entity=(e2[1/2]-animal-1)")
    + row(4, "today")
    + row(5, "all", "Entity=(e2[2/2]-animal-1")
    + row(6, "three", "Entity=e2[2/2])|SpaceAfter=No")
    + "\n# sent_id = 2\n"
    + row("1-2", "She's")
    + row(1, "She", "Entity=(e1-person-1)")
    + row(2, "'s")
    + row(3, "tired")
    + "\n"
)
VARIANTS = {
    "clean": BARN,
    "byte-order mark and CRLF": "\ufeff" + BARN.replace("\n", "\r\n"),
    "blank rows": "\n" + BARN.replace("\n\n", "\n \n\t\n\n"),
    "a blank row in a sentence": BARN.replace(row(2, "fed"), "\n" + row(2, "fed")),
    "aligned with spaces": BARN.replace("\t", "   "),
    "tabs at line ends": BARN.replace("\n", "\t\n"),
    "letter case": BARN.replace("Entity", "entity").replace("newdoc", "NewDoc"),
    "a title": "# my corpus\n" + BARN,
    "no newdoc or final newline": BARN.partition("\n")[2].rstrip(),
    "numbers for ids": BARN.replace("eid", "GRP").replace("e1", "1").replace("e2", "2"),
    "an equals sign in a name": BARN.replace("person-1)", "person-1-E=mc2)"),
    "an empty node that is no mention": BARN.replace(row(2, "fed"), row(2, "fed") + row(2.1, "x")),
}


def read(folder, content, name="barn.conllu"):
    (folder / name).write_bytes(content.encode())
    return [text for _, text in read_texts(folder / name)]


def entities(text):
    found = {}
    for at, (start, stop, entity) in enumerate(text.spans):
        pieces = (" ".join(text.words[a:b]) for a, b in text.pieces.get(at, [(start, stop)]))
        found.setdefault(entity, []).append(" … ".join(pieces))
    return list(found.values())


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(variant, tmp_path):
    (text,) = read(tmp_path, VARIANTS[variant])
    assert (text.name, text.sentences) == ("barn", [0] * 6 + [1] * 3)
    assert entities(text) == [["Ida", "She"], ["them … all three"]]
    (again,) = read(tmp_path, write_texts([text], [[0, 1, 1]]), "answers.conll")
    assert entities(again) == [["Ida"], ["them … all three", "She"]]


def test_words_lose_a_spreadsheets_quotes_and_separate_accents(tmp_path):
    (text,) = read(tmp_path, HEADER + row(1, '""""') + row(2, "Zoe\u0308") + row(3, '","'))
    assert text.words == ['"', "Zoë", ","]
    (text,) = read(tmp_path, HEADER + row(1, '""""') + row(2, '"'))
    assert text.words == ['""""', '"']
    with pytest.raises(InputError, match=r":3: .*without quotes"):
        read(tmp_path, HEADER + row('"1"', '"Ida"'))


def test_an_empty_node_can_be_a_mention(tmp_path):
    zero = row(0.1, "#PersPron", "Entity=(e1-person-1)") + row("1-2", "She's")
    (text,) = read(tmp_path, BARN.replace(row("1-2", "She's"), zero))
    assert entities(text)[0] == ["Ida", "#PersPron", "She"]
    assert row(0.1, "#PersPron", "Entity=(e3--1)") in write_texts([text], [[0, 1, 2, 0]])


def test_the_id_is_where_the_declaration_says(tmp_path):
    content = "# global.Entity = entity-GRP\n" + row(1, "a", "Entity=(person-1(person-2)")
    (text,) = read(tmp_path, content + row(2, "b", "Entity=person-1)"))
    assert entities(text) == [["a b"], ["a"]]


def test_a_mention_and_a_discontinuous_one_may_share_their_ends(tmp_path):
    content = BARN.replace("(e2[1/2]", "(e3-x-1(e2[1/2]").replace("e2[2/2])", "e2[2/2])e3)")
    (text,) = read(tmp_path, content)
    assert entities(text)[1:] == [["them … all three"], ["them today all three"]]


def test_predictions_keep_all_but_the_gold_entities(tmp_path):
    gold = BARN.replace("(e1-person-1)", "(e1-person-1-identity:Ida)|SplitAnte=e2<e1,e3<e1")
    second = gold.replace(HEADER, "# newdoc id = shed\n")  # the declaration holds for the file
    read(tmp_path, gold + second)
    source, choices = open_conll(tmp_path), np.array([-1, -1, 0])
    found = Coreference().predictions(source, Selection(candidates=5), None, [choices] * 2)
    first = BARN.replace("person", "").replace("animal", "")
    second = first.replace("barn", "shed").replace("e1", "e3").replace("e2", "e4")
    assert found.decode() == first + second


def test_documents_without_names_are_kept_apart(tmp_path):
    texts = read(tmp_path, BARN.replace(" id = barn", "") * 2)
    assert [(one.name, one.part) for one in texts] == [("barn", "000"), ("barn", "001")]


def test_the_content_hash_covers_the_gaps_of_mentions(tmp_path):
    wider = BARN.replace("animal-1)", "animal-1").replace(row(4, "today"), "{}")
    hashes = set()
    for content in (BARN, wider.format(row(4, "today", "Entity=e2[1/2])"))):
        read(tmp_path, content)
        hashes.add(open_conll(tmp_path).content_hash)
    assert len(hashes) == 2


def test_predictions_cannot_mix_formats(tmp_path):
    texts = read(tmp_path, BARN) + read(tmp_path, "#begin document a\nx (1)\n#end document")
    with pytest.raises(UsageError, match="both CoNLL and CoNLL-U"):
        write_texts(texts, [[0, 1, 2], [0]])


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("# global.Entity", "# note", 4, "no '# global.Entity"),
        ("eid-", "", 2, "neither eid nor GRP"),
        ("# sent_id = 2", "# global.Entity = GRP", 11, "changes inside a document"),
        ("fed\t_", "fed", 5, "nine more columns"),
        ("fed\t_", "fed\t_\t_", 5, "nine more columns"),
        ("2\tfed", "two\tfed", 5, "a word's number"),
        ("(e1-person-1)", "e1", 4, "bad Entity=e1"),
        ("(e1-person-1)", "(-person-1)", 4, "has no eid"),
        ("(e1-person-1)", "e1)", 4, "closes no open mention"),
        ("Entity=e2[2/2])|", "", 8, "never closes"),
        ("e2[2/2]", "e3", 6, "has 1 of 2 pieces"),
        ("e2[1/2]", "e3", 8, "follows no earlier piece"),
        (row("1-2", "She's"), row("1-2", "She's", "Entity=(e9)"), 12, "multiword token"),
        ("# newdoc", "# newdoc id = void\n# newdoc", 1, "'void' has no words"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_name_the_file_and_line(old, new, line, problem, tmp_path):
    with pytest.raises(InputError) as raised:
        read(tmp_path, BARN.replace(old, new))
    assert str(raised.value).startswith(f"{tmp_path / 'barn.conllu'}:{line}: ")
    assert problem in str(raised.value)


@settings(max_examples=50)
@given(st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 5)), st.integers(0, 2)))
def test_what_is_written_reads_back(tmp_path_factory, drawn):
    chosen = {}
    for ends, entity in drawn.items():
        a, b = sorted(ends)
        if not any(a < c < b < d or c < a < d < b for c, d in chosen):  # none cross
            chosen[a, b] = entity
    lines = [HEADER]
    for word in range(6):
        opens = "".join(f"(e{a}{b}-x-1" for a, b in chosen if a == word < b)
        closes = "".join(f"e{a}{b})" for a, b in chosen if a < word == b)
        brackets = closes + opens + f"(e{word}{word}-x-1)" * ((word, word) in chosen)
        lines.append(row(word + 1, "w", f"Entity={brackets}" if brackets else "_"))
    folder = tmp_path_factory.getbasetemp()
    (text,) = read(folder, "".join(lines))
    predicted = [chosen[start, stop - 1] for start, stop, _ in text.spans]
    (found,) = read(folder, write_texts([text], [predicted]))
    assert {(start, stop - 1) for start, stop, _ in found.spans} == set(chosen)
    pairs = {(span.entity, one) for span, one in zip(found.spans, predicted, strict=True)}
    assert len(pairs) == len(set(predicted)) == len({span.entity for span in found.spans})
