"""Which entity of a knowledge base a corpus's id names."""

import pytest

DISEASES = ["# DiseaseName\tDiseaseID\tAltDiseaseIDs", "Marsh Fever\tMESH:D900001\tOMIM:123456"]


def gold(project, type_, id_, kb):
    corpus = project.file(["1|t|ABC9 in mice.", f"1\t0\t4\tABC9\t{type_}\t{id_}"])
    out, summary = project.prepare(f"pubtator:{corpus}", kb=kb, vectors="none")
    (mention,) = project.read(out / "splits/test.jsonl")[0]["mentions"]
    return mention["gold"], summary["splits"]["test"]["golds_missing_from_kb"]


@pytest.mark.parametrize(
    ("type_", "expected"), [("Gene", ("123456", 1)), ("SpecificDisease", ("MESH:D900001", 0))]
)
def test_only_a_diseases_number_is_omims(project, type_, expected):
    assert gold(project, type_, "123456", f"ctd:{project.file(DISEASES)}") == expected


def test_a_genes_number_is_an_id_and_not_a_title(project):
    kb = project.jsonl([{"id": "novel", "title": "1984"}, {"id": 7, "title": "A", "popularity": 0}])
    assert gold(project, "Gene", "1984", kb) == ("1984", 1)
    assert gold(project, "Gene", "7", kb) == ("7", 0)


@pytest.mark.parametrize(("given", "own"), [("K%C3%B6ln", "Köln"), ("Köln", "K%C3%B6ln")])
def test_a_uri_matches_with_or_without_its_escapes(project, given, own):
    kb = project.jsonl([{"id": f"http://kb.example/{own}", "title": "Cologne"}])
    found = gold(project, "Town", f"http://kb.example/{given}", kb)
    assert found == (f"http://kb.example/{own}", 0)
