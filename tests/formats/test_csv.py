import csv
import gzip
import io
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.csv import IGNORED, read_kb

ROWS = [
    ["id", "title", "aliases", "redirects", "links", "popularity", "description"],
    ["007", "Elm, Upper", "Elm| U. Elm |Elm|", "old-7", "8|9", "1200", 'The "first" town; small'],
    ["8", "#1 Bay", "", "", "", "", ""],
    ["9", "Elm, Upper", "NA", "", "007", "0.5", "Another"],
]
ENTITIES = [
    Entity(
        "007",
        "Elm, Upper",
        'The "first" town; small',
        ("Elm", "U. Elm"),
        ("8", "9"),
        popularity=1200,
        redirects=("old-7",),
    ),
    Entity("8", "#1 Bay"),
    Entity("9", "Elm, Upper", "Another", ("NA",), ("007",), popularity=0.5),
]


def saved(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read(folder, text, irregularities=None):
    (folder / "kb.csv").write_bytes(text.encode())
    return list(read_kb(folder / "kb.csv", irregularities or Irregularities()).entities)


FORMS = {
    "commas": saved(),
    "semicolons": saved(delimiter=";").replace("0.5", "0,5").replace("1200", "1.200"),
    "tabs": saved(delimiter="\t"),
    "unquoted tabs": "\n".join(map("\t".join, ROWS)),
    "a tab in a cell": saved(delimiter="\t").replace(" town", "\ttown"),
    "a tab and a line break in a cell": saved(delimiter="\t").replace(" town", "\t\ntown"),
    "bars": saved(delimiter="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL).replace("1200", "1,200.00"),
    "a title": "\ufeff" + saved([["Title", "My towns"], [], *ROWS, [""] * 7]),
    "reordered": saved([row[::-1] for row in ROWS]),
    "capitals": saved([[f" {name.title()} " for name in ROWS[0]], *ROWS[1:]]),
    "an index": saved([[str(at or ""), *row] for at, row in enumerate(ROWS)]),
    "a line break": saved().replace(" town", "\r\n\r\ntown"),
    "nulls": saved([[cell or "NULL" for cell in row] for row in ROWS]),
    "short rows": saved().replace("Bay,,,,,", "Bay"),
    "joined twice": saved() * 2,
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_export_gives_the_same_entities(tmp_path, text):
    assert read(tmp_path, text) == ENTITIES


def test_a_title_is_enough(tmp_path):
    titles = ["Elm, Upper", "Oak; Lower", '"Ash" Farm']
    assert read(tmp_path, "\n".join(["title", *titles])) == [Entity(one, one) for one in titles]


def test_ids_that_a_data_frame_made_floats_are_whole_again(tmp_path):
    elm, oak = read(tmp_path, "id,title,links,redirects\n1,Elm,2.0,250.0\n2,Oak,,250.1")
    assert (elm.links, elm.redirects) == ((oak.id,), ("250.0",))


def test_other_columns_are_reported(tmp_path):
    irregularities = Irregularities()
    assert read(tmp_path, "title,synonyms\nElm,Ulm", irregularities) == [Entity("Elm", "Elm")]
    assert irregularities.places == {IGNORED: [f"{tmp_path / 'kb.csv'}:1: 'synonyms'"]}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1\u202f234", "1'234", "12,34,567", "1.2E+03", "NA"], [1234, 1234, 1234567, 1200, None]),
    ],
)
def test_a_column_shows_its_decimal_mark(tmp_path, cells, values):
    text = saved([["title", "popularity"], *enumerate(cells)], delimiter=";")
    assert [entity.popularity for entity in read(tmp_path, text)] == values


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("id,name\n1,Elm", "has no header with a column named title"),
        ("", "has no header"),
        ("id,title\n\n", "holds no entities"),
        ("title,id,Title\n", ":1: the columns 1 and 3 are both title"),
        ("id,title\n1,", ":2: an entity needs a title"),
        ("id,title\n1,Elm, Upper", ":2: has 3 fields, and the header 2"),
        ('id,title\n1,"Elm\n2,Oak', ":2: bad quoting"),
        ("id,title\n1,Elm\n2,Oak\n1,Ash", ":4: '1' is listed twice, .* on line 2$"),
        ("title,links\nElm,a\nElm,b", ":3: 'Elm' is listed twice, .* each need an id"),
        ("title;popularity\nElm;12\nOak;1.234", ":3: the popularity '1.234' may be 1.234 or 1234"),
        *[
            (f"title,popularity\nElm,{cell}", ":2: the popularity .* is no number")
            for cell in ("-1", "many", "inf", "1e999", ".", "e5", "9" * 5000)
        ],
        ("title,aliases\nElm,\"['Ulm', 'Olm']\"", ":2: .* is a printed list; join its items"),
    ],
    ids=lambda value: value[:30],
)
def test_faults_are_named(tmp_path, text, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, text)


def test_a_cell_may_be_long(tmp_path):
    aliases = tuple(f"Elm, {number}" for number in range(20_000))
    (entity,) = read(tmp_path, saved([["title", "aliases"], ["Elm", "|".join(aliases)]]))
    assert entity.aliases == aliases


def test_rows_are_not_kept(tmp_path):
    rows = "".join(f"{number},Town {number}\n" for number in range(20_000))
    (path := tmp_path / "kb.csv.gz").write_bytes(gzip.compress(f"id,title\n{rows}".encode()))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_kb(path, Irregularities()).entities) == 20_000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000  # the rows would take over 3 MB
    finally:
        tracemalloc.stop()


CELLS = st.text(" \n\"',;|#éb", max_size=8).map(lambda text: f"{text}x{text}")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read(tmp_path_factory, cells, delimiter):
    rows = [["id", "title", "description"], *([at, *row] for at, row in enumerate(cells))]
    assert read(tmp_path_factory.getbasetemp(), saved(rows, delimiter=delimiter)) == [
        Entity(str(at), *map(canonical, row)) for at, row in enumerate(cells)
    ]
