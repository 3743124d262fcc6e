import csv
import io

import pytest

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.ctd import read_kb

ROWS = [
    ["DiseaseName", "DiseaseID", "AltDiseaseIDs", "Definition", "ParentIDs", "Synonyms"],
    ["Chill, mild", "MESH:D1", "OMIM:5|DO:7|OMIM:9", '"Cold" hands', "MESH:D2|MESH:C", "A|B b"],
    ["Ailment", "MESH:D2", "DO:7", "", "", ""],
    ["Rare chill", "OMIM:9", "", "", "MESH:D1", ""],
]
TSV = "# Made up\n#\n# Fields:\n# " + "\n#\n".join("\t".join(row) for row in ROWS) + "\n"


def saved(delimiter, rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["My list"], [], *rows, [""] * 6])
    return "\ufeff" + text.getvalue()


def read(tmp_path, text):
    (tmp_path / "kb").write_bytes(text.encode())
    return read_kb(tmp_path / "kb", Irregularities())


@pytest.mark.parametrize(
    "text",
    [
        TSV,
        saved("\t"),
        saved(","),
        saved(";"),
        saved(",", [row[::-1] for row in ROWS]),
        TSV.replace("Disease", "CHEMICAL"),
        saved(",").replace(" hands", "\n\nhands"),
        saved("\t").replace(" hands", "\r\nhands"),
    ],
    ids=["ctd", "tabs", "commas", "semicolons", "reordered", "chemicals", "csv-break", "tsv-break"],
)
def test_entities_and_their_other_ids(tmp_path, text):
    knowledge = read(tmp_path, text)
    assert knowledge.entities == [
        Entity("MESH:D1", "Chill, mild", '"Cold" hands', ("A", "B b"), ("MESH:D2",)),
        Entity("MESH:D2", "Ailment"),
        Entity("OMIM:9", "Rare chill", links=("MESH:D1",)),
    ]
    assert knowledge.other_ids == {
        "D1": "MESH:D1",
        "D2": "MESH:D2",
        "OMIM:5": "MESH:D1",
        "5": "MESH:D1",
        "9": "OMIM:9",
    }


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("DiseaseID\t", "Key\t", "has no header with DiseaseName and DiseaseID"),
        ("Ailment\t", "\t", ":8: an entity needs a name and an id"),
        ("\tOMIM:9\t", "\tMESH:D2\t", ":10: 'MESH:D2' is listed twice"),
        ("B b", "B\tb", ":6: has 7 fields, and the header 6"),
    ],
)
def test_faults_are_named(tmp_path, old, new, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, TSV.replace(old, new, 1))
