"""The AIDA-YAGO TSV, and its join to PPRforNED."""

import pytest

from dcabench import UsageError
from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.formats.aida import NO_BEGINNING, NO_ENTITY, read_corpus
from made_up_aida import (
    WIKI,
    candidate_line,
    made_up_documents,
    mention_line,
    shuffle_candidates,
    write_documents,
)

TSV = f"""\
-DOCSTART- (1 Arno)
Arno\tB\tArno\t--NME--
and
St.\tB\tSt. Elst\tSt\\u002e_Elst\t{WIKI}St._%C3%89lst\t7\t/m/0a
Elst\tI\tSt. Elst\tSt\\u002e_Elst\t{WIKI}St._%C3%89lst\t7\t/m/0a

"
Arno\tB\tArno\tArno\\u0027s

-DOCSTART- (947testa None)
None
-DOCSTART- (1163testb Gilt)
Gilt\tB\tGilt\tGilt
"""


def read(project, text):
    found = Irregularities()
    return list(read_corpus(project.file([text]), found).documents), found.places


@pytest.mark.parametrize(
    "text",
    [
        TSV,
        "\ufeff\n" + TSV.replace("\n", "\r\n"),
        TSV.replace("\n", "\t\t\n").replace("\tB", "\tb"),
    ],
)
def test_text_mentions_and_gold(project, text):
    (first, second, _), irregularities = read(project, text)
    assert (first.id, first.text) == ("1 Arno", 'Arno and St. Elst\n" Arno')
    assert [(first.text[one.start : one.end], one.gold) for one in first.annotations] == [
        ("Arno", None),
        ("St. Elst", ("St._Élst",)),
        ("Arno", ("Arno's",)),
    ]
    assert (second.text, second.annotations, irregularities) == ("None", (), {})


@pytest.mark.parametrize(
    ("old", "new", "kind"), [("\t--NME--", "", NO_ENTITY), ("St.\tB", "St.\tI", NO_BEGINNING)]
)
def test_an_odd_mention_is_reported_and_kept(project, old, new, kind):
    documents, irregularities = read(project, TSV.replace(old, new))
    assert (documents, list(irregularities)) == (read(project, TSV)[0], [kind])


def test_a_mention_that_is_not_its_tokens_is_reported(project):
    ((kind, places),) = read(project, TSV.replace("Gilt\tB", "Gold\tB"))[1].items()
    assert "differ from their tokens" in kind
    assert [place.rpartition(":")[2] for place in places] == ["13"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no documents"),
        (f"A title\n{TSV}", ":1: the file must begin with"),
        ("-DOCSTART- -X- -X- O", ":1: a document needs its number"),
        (TSV.replace("\t", " "), ":2: .* separated by tabs"),
        (TSV.replace("\t", ","), "separated by tabs"),
        (TSV.replace("\t", ";"), "separated by tabs"),
        (TSV.replace("Arno\tB", "Arno\tNNP"), ":2: a mention's line needs"),
        (TSV + TSV, ":14: document 1 is also at line 1"),
    ],
)
def test_bad_files(project, text, message):
    with pytest.raises(UsageError, match=message):
        read(project, text)


def test_the_join_keeps_what_both_have_and_counts_the_rest(project):
    arno = [candidate_line(1, "Arno_(poet)", 0, [2]), candidate_line(2, "Arno_%28river%29", 2)]
    longer = mention_line("Arno", "Arno_(poet)").replace("text:Arno", "text:Arno Holz")
    copy = write_documents(
        project.new_path(),
        {
            1: [mention_line("Arno"), *arno, longer, *arno, mention_line("Lost", "Lost"), *arno],
            1163: [mention_line("GILT", "Renamed"), candidate_line(3, "Renamed")],
        },
    )
    out, summary = project.prepare(f"aida:{project.file([TSV])}", kb=f"pprforned:{copy}")
    assert list(summary["splits"]) == ["train", "dev", "test"]
    listed = [{"id": "Arno_(river)", "prior": 0.75}, {"id": "Arno_(poet)", "prior": 0.25}]
    assert project.read(out / "splits/train.jsonl")[0]["mentions"] == [
        {"start": 20, "end": 24, "text": "Arno", "gold": "Arno_(poet)", "candidates": listed}
    ]
    assert project.read(out / "splits/train.jsonl")[0]["labels"] == [
        {"start": 0, "end": 4, "text": "Arno"},
        {"start": 9, "end": 17, "text": "St. Elst", "gold": "St._Élst"},
    ]
    assert project.read(out / "splits/test.jsonl")[0]["mentions"][0]["gold"] == "Renamed"
    assert project.read(out / "entities.jsonl")[0]["links"] == ["Arno_(river)"]
    assert [(one["count"], one["kind"]) for one in summary["irregularities"]] == [
        (1391, "documents of PPRforNED are missing or empty"),
        (1, "in-KB mentions are not in PPRforNED, and count from raw text only"),
        (1, "in-KB mentions of PPRforNED are not in the text"),
    ]
    assert "not comparable with the paper's" in (out / "notes.txt").read_text()


def test_gold_first_is_reported_and_leaves_no_trace(project):
    documents, lines = made_up_documents(), []
    for number, theirs in documents.items():
        lines.append(f"-DOCSTART- ({number} Made)")
        mentions = (one for one in theirs if one.startswith("ENTITY") and WIKI in one)
        names = (one.split("\t")[1].removeprefix("text:") for one in mentions)
        lines += [f"{name}\tB\t{name}\t{name}" for name in names]
    shuffled = {number: shuffle_candidates(one, number) for number, one in documents.items()}
    (first, summary), (second, other) = (
        project.prepare(
            f"aida:{project.file(lines)}",
            kb=f"pprforned:{write_documents(project.new_path(), copy)}",
        )
        for copy in (documents, shuffled)
    )
    assert summary["splits"]["train"]["gold_listed_first"] == 1
    assert other["splits"]["train"]["gold_listed_first"] < 0.6
    assert project.contents(first) == project.contents(second)
