"""Several knowledge bases become one: counts add up, and redirects are followed."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench import Entity, KnowledgeFile, UsageError
from dcabench.linking.data.preparation.readers import Input, read_knowledge
from dcabench.linking.kb.merge import Merger
from made_up_kb import new_folder, stored


def merged(*sources):
    merger = Merger(new_folder())
    for source in sources:
        merger.add(source)
    return {entity.id: entity for entity in merger.merged()}


def link(id_, anchor):
    return Entity(id_, id_, aliases=(anchor,), alias_counts=(1,), popularity=1)


def test_counts_and_links_follow_a_chain_of_redirects():
    source = [link("A", "a"), link("C", "a"), Entity("B", "B", redirects=("A",))]
    source += [Entity("C", "C", "Text", redirects=("B",)), Entity("D", "D", links=("E", "A", "C"))]
    assert merged(source) == {
        "C": Entity("C", "C", "Text", ("a",), (), "UNK", 2, (2,), ("A", "B")),
        "D": Entity("D", "D", links=("E", "C")),
    }


@pytest.mark.parametrize("own", [{"description": "Text"}, {"popularity": 3}, {}])
def test_a_redirect_yields_to_an_entity_that_another_source_knows(own):
    found = merged(
        [Entity("New", "New", redirects=("Old_one",))], [Entity("Old_one", "Old one", **own)]
    )
    assert ("Old_one" in found) == bool(own)
    assert (found["New"].aliases, found["New"].redirects) == (
        (("Old one",), ()) if own else ((), ("Old_one",))
    )


def test_redirects_in_a_circle_lose_no_entity():
    assert set(
        merged([Entity("A", "A", redirects=("B", "A")), Entity("B", "B", redirects=("A",))])
    ) == {"A", "B"}


IDS = st.sampled_from(["A", "B", "b", "É", "[*]", "it's"])
PARTS = st.builds(link, IDS, st.sampled_from("xyz")) | st.builds(
    lambda id_, other: Entity(id_, id_, redirects=(other,)), IDS, IDS
)


@settings(max_examples=15)
@given(st.lists(st.lists(PARTS, max_size=8), min_size=1, max_size=3))
def test_no_count_or_id_is_lost(sources):
    found, parts = merged(*sources), [part for source in sources for part in source]
    store, counts = stored(found.values()), Counter()
    for entity in found.values():
        counts.update(dict(zip(entity.aliases, entity.alias_counts, strict=False)))
    assert +counts == Counter(alias for part in parts for alias in part.aliases)
    assert list(found) == sorted(found) == list(store)
    assert all(store.resolve(part.id) in found for part in parts)
    assert dict(store) == found


def test_a_name_is_resolved_by_id_then_redirect_then_title_then_case():
    store = stored(
        [
            Entity("Red_meat", "Red meat", redirects=("Beef",)),
            Entity("Red_Meat", "Red Meat"),
            Entity("Q1", "Beef", redirects=("Old_name",)),
            Entity("Q2", "Twin"),
            Entity("Q3", "Twin"),
        ]
    )
    names = ["Red_Meat", "Beef", "Red meat", "q1", "OLD_NAME", "RED_MEAT", "Twin", "Nothing"]
    expected = ["Red_Meat", "Red_meat", "Red_meat", "Q1", "Q1", None, None, None]
    assert list(map(store.resolve, names)) == expected


def test_jsonl_gives_counts_and_redirects_to_priors_and_labels(project):
    entities = [
        {
            "id": "Town",
            "title": "Springfield",
            "aliases": {"Spring": 1},
            "redirects": ["Old_Field"],
        },
        {"id": "Season", "title": "Springtime", "aliases": {"Spring": 3}},
    ]
    corpus = project.corpus(("Spring, Old Field", {"Spring": "season", "Old Field": "Old_Field"}))
    out = project.prepare(corpus, kb=project.jsonl(entities), vectors="none")[0]
    spring, field = project.read(out / "splits/test.jsonl")[0]["mentions"]
    assert spring["candidates"] == [{"id": "Season", "prior": 0.75}, {"id": "Town", "prior": 0.25}]
    assert (spring["gold"], field["gold"], field["candidates"][0]["id"]) == (
        "Season",
        "Town",
        "Town",
    )


def test_an_id_that_one_file_lists_twice_is_refused_with_its_line(project):
    with pytest.raises(UsageError, match=r":3: 'A' is listed twice"):
        project.prepare(kb=project.jsonl([{"title": name} for name in "ABA"]), vectors="none")


def test_a_folder_may_have_a_name_like_a_pattern(project, tmp_path):
    assert project.prepare(out=tmp_path / "it's [a]*", vectors="none")[1]["entities"] == 4


@pytest.mark.parametrize("field", ["aliases", "links"])
def test_an_entity_past_the_limit_is_refused(field):
    with pytest.raises(UsageError, match="entity 'A' is larger than the limit of 8 MiB"):
        merged([Entity("A", "A", **{field: ("x" * 2**20,) * 40})])


def from_plug_in(entity, path):
    given = Input(reader=lambda *_: KnowledgeFile(entities=[entity]), path=path, split=None)
    return merged(read_knowledge(given, None).entities)


def test_a_plug_in_may_write_an_entity_as_a_line_may(tmp_path):
    found = from_plug_in(Entity(7, "Arno", None, ["Arnus"], type="per"), tmp_path)
    assert found == {"7": Entity("7", "Arno", "", ("Arnus",), type="PER")}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"title": " "}, "title"),
        ({"type": "drug"}, "unknown type"),
        ({"popularity": -4}, "popularity"),
        ({"aliases": ("x", "y"), "alias_counts": (1,)}, "one count for each alias"),
    ],
)
def test_a_plug_ins_bad_entity_is_named(tmp_path, fields, problem):
    with pytest.raises(UsageError, match=f"entity 'A': .*{problem}"):
        from_plug_in(Entity(**{"id": "A", "title": "A"} | fields), tmp_path)
