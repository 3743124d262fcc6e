import pytest

from dcabench.core.errors import InputError
from dcabench.linking.data.formats.files import MAX_LINE_BYTES
from dcabench.linking.kb.pprforned import read_collection
from made_up_aida import candidate_line, document_path, mention_line, write_documents

MENTION = mention_line("Arno", "Arno")
FIRST = candidate_line(1, "Arno", 5)
SECOND = candidate_line(2, "Elst", 7, [1, 2])


def refusal(root, documents):
    write_documents(root, documents)
    with pytest.raises(InputError) as caught:
        read_collection((number, document_path(root, number)) for number in documents)
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("MENTION\ttext:Arno", "unknown line kind 'MENTION'"),
        (SECOND.replace("\t", " "), "then a tab"),
        (MENTION.partition("\turl")[0], "missing field 'url'"),
        (MENTION.partition("wiki/")[0], "url must end in /wiki/TITLE"),
        (SECOND.replace("inCount:7\t", ""), "missing field 'inCount'"),
        (SECOND.replace("inCount:7", "inCount 7"), "name:value"),
        (SECOND.replace("inCount:7", "inCount:many"), "inCount must be"),
        (SECOND.replace("inCount:7", "inCount:-7"), "inCount must be"),
        (SECOND.replace("id:2", "id:" + "9" * 19), "id must be 1 to 18 digits"),
        (SECOND.replace("1;2", "1,2"), "links must be"),
        (SECOND.replace(":UNK", ":CAT"), "unknown predictedType 'CAT'"),
        (SECOND + "text:a\ttext:b", "given twice"),
        (MENTION + "\r" + MENTION, "LF or CRLF"),
        (FIRST, "listed twice"),
        (candidate_line(2, "Arno"), "has the url of id 1"),
        pytest.param("x" * MAX_LINE_BYTES, "longer than the limit", id="long line"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, problem):
    message = refusal(tmp_path, {1: [MENTION, "", FIRST, line]})
    assert message.startswith(f"{document_path(tmp_path, 1)}:4: ")
    assert problem in message


def test_a_candidate_needs_a_mention_in_its_own_file(tmp_path):
    message = refusal(tmp_path, {1: [MENTION], 2: [FIRST]})
    assert message == f"{document_path(tmp_path, 2)}:1: CANDIDATE before any ENTITY line"


@pytest.mark.parametrize(
    ("line", "field"),
    [
        (candidate_line(1, "Elst", 5), "url"),
        (candidate_line(1, "Arno", 6), "inCount"),
        (candidate_line(1, "Arno", 5, kind="PER"), "predictedType"),
    ],
)
def test_conflicting_facts_name_both_places(tmp_path, line, field):
    message = refusal(tmp_path, {1: [MENTION, FIRST], 2: [MENTION, SECOND, line]})
    here, there = document_path(tmp_path, 2), document_path(tmp_path, 1)
    assert message == f"{here}:3: id 1 has a different {field} at {there}:2"


def test_lines_as_a_spreadsheet_or_a_person_writes_them(tmp_path):
    lines = [MENTION, FIRST, candidate_line(2, "Elst,_Gelderland", 7, [1, 2])]
    quoted = ["\t".join(f'"{field}"' for field in line.split("\t")) for line in lines]
    typed = [line.replace("CANDIDATE", "candidate").replace("\t", " \t ") for line in lines]
    write_documents(tmp_path, {1: lines, 2: quoted, 3: typed})
    clean, *others = (read_collection([(1, document_path(tmp_path, at))]) for at in (1, 2, 3))
    assert len(clean.entities) == 2
    assert others == [clean, clean]
