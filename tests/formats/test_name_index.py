import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Listed
from dcabench.linking.data.names import canonical, folded
from dcabench.linking.data.short_names import long_forms
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.name_table import as_queries
from made_up_kb import name_index

ENTITIES = [
    Entity("river", "Arno", popularity=50),
    Entity("singer", "Arno (singer)", popularity=5),
    Entity("arnold", "Arnold", popularity=1e9),
    Entity("wd", "Hepatolenticular degeneration", aliases=("Wilson disease",)),
    Entity("wolman", "Wolman disease", aliases=("WD",)),
    Entity("zurich", "Zürich"),
]


def document(marked, gold=None, candidates=None):
    """Mentions are in [brackets]."""
    text, annotations = "", []
    for place, part in enumerate(marked.replace("]", "[").split("[")):
        if place % 2:
            annotations.append(Annotation(len(text), len(text) + len(part), gold, candidates))
        text += part
    return AnnotatedDocument("d", text, tuple(annotations))


def ids(index, source, **options):
    return [one.id for one in index.attach(source, **options).annotations[-1].candidates]


@pytest.fixture(scope="module")
def index():
    return name_index(ENTITIES, [])


def test_exact_matches_come_first_by_popularity(index):
    assert ids(index, document("[ARNO]")) == ["river", "singer", "arnold"]
    assert ids(index, document("[Arno]"), limit=1) == ["river"]
    assert ids(index, document("[Zurich]"))[0] == "zurich"
    assert ids(index, document("[Wilsons diseases]"))[0] == "wd"
    assert ids(index, document("[?]")) == ids(name_index([], []), document("[Arno]")) == []


@pytest.mark.parametrize(
    "names",
    [
        ("パリ", "バリ"),
        ("माली", "माले"),
        ("कमल", "कमला"),
        ("ข้าว", "ขาว"),
        ("Munster", "Münster"),
        ("má", "mà"),
        ("мои", "мой"),
        ("عَلَم", "عِلْم"),
        ("C", "C++"),
        ("Who", "WHO"),
        ("!!!", "?"),
    ],
    ids=ascii,
)
def test_an_exact_spelling_beats_a_more_popular_look_alike(names):
    for popular, rare in (names, names[::-1]):
        index = name_index([Entity(popular, popular, popularity=1e6), Entity(rare, rare)], [])
        assert ids(index, document(f"[{popular}]"))[0] == popular
        assert ids(index, document(f"[{unicodedata.normalize('NFD', rare)}]"))[0] == rare


def test_training_labels_of_one_spelling_do_not_outvote_another():
    entities = [Entity("ie", "Munster"), Entity("de", "Münster")]
    index = name_index(entities, [document("[Munster] " * 9, ("ie",))])
    assert ids(index, document("[MÜNSTER]")) == ["de", "ie"]


def test_optional_marks_may_be_left_out():
    index = name_index([Entity("egypt", "مِصْر"), Entity("other", "مصري", popularity=9)], [])
    assert ids(index, document("[مصر]"))[0] == "egypt"


def test_a_stored_list_that_confuses_marks_is_not_reused():
    entities = [Entity(name, name) for name in ("パリ", "バリ", "パン")]
    stored = (Listed("パリ", 0.8), Listed("バリ", 0.15), Listed("パン", 0.05))
    index = name_index(entities, [document("[バリ] です", ("バリ",), stored)])
    assert ids(index, document("[バリ]"))[0] == "バリ"


def test_a_defined_abbreviation_stands_for_its_long_form(index):
    assert ids(index, document("[WD]"))[0] == "wolman"
    last = index.attach(document("We study Wilson disease (WD). In [WD]")).annotations[-1]
    assert (last.long_form, last.candidates[0].id) == ("Wilson disease", "wd")


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("[myotonic dystrophy] ([DM])", [None, "myotonic dystrophy"]),
        ("of breast cancer (BC), or [familial BC]", ["familial breast cancer"]),
        ("[Wilson disease (WD)]", ["Wilson disease"]),
        ("[Franka Ballancer] ([France])", [None, None]),
        (
            "big cat (BC), big cat 2 (BC-2): [BC-2 BC-3 BCs BC]",
            ["big cat 2 big cat-3 BCs big cat"],
        ),
        ("[Paris] ([AP])", [None, None]),
        ("[mice] (in vivo) and [in vivo]", [None, None]),
    ],
)
def test_long_forms(marked, expected):
    source = document(marked)
    spans = [(one.start, one.end) for one in source.annotations]
    assert long_forms(source.text, spans) == expected


def test_any_limit_may_stand_for_all(index):
    found, usual = (index.look_up("Wolman diseas", [(0, 13)], limit) for limit in (sys.maxsize, 50))
    assert found.rows.ids.tolist() == usual.rows.ids.tolist() != []


def test_a_hidden_documents_labels_weigh_no_near_match():
    twins = [Entity(id_, "Wolman disease") for id_ in "ab"]
    seen = [document("[x] [y] [z] Wolman diseas", ("a",)), document("[q]", ("b",))]
    index, asked = name_index(twins, seen), document("x y z [Wolman diseas]")
    assert ids(index, asked) == ["a", "b"]
    assert ids(index, asked, leave_out=True) == ["b", "a"]


def test_training_labels_count_but_not_for_their_own_document():
    seen = document("[Arno] sang", ("singer",))
    nickname = document("[Le Plat] sang", ("singer",))
    index, untrained = name_index(ENTITIES, [seen, nickname]), name_index(ENTITIES, [])
    assert ids(index, document("[Arno]"))[0] == ids(index, document("[le plat]"))[0] == "singer"
    assert ids(index, seen, leave_out=True) == ids(untrained, seen)
    assert "singer" not in ids(index, nickname, leave_out=True)
    assert ids(index, document("[Arno] too"), leave_out=True)[0] == "singer"


def test_a_list_from_training_is_reused_by_prior_and_a_documents_own_is_kept():
    listed = (Listed("singer", 0.2), Listed("zurich", 0.8))
    training = document("[Arno] sang", ("singer",), listed)
    index = name_index(ENTITIES, [training])
    assert index.attach(document("[Arno]")).annotations[0].candidates == listed[::-1]
    assert index.attach(training) == training
    assert ids(index, document("[Arno]", candidates=())) == []


def test_an_index_over_prepared_training_lists_answers_as_the_one_that_made_them():
    training = [document("[Arno] sang", ("singer",)), document("[Wolman] has", ("wd",))]
    first = name_index(ENTITIES, training)
    second = name_index(ENTITIES, [first.attach(one, leave_out=True) for one in training])
    new = document("[Wolman] and [Arno]")
    assert second.attach(new) == first.attach(new)
    assert ids(second, new)[0] == "singer"


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.text("arnoldW ise", min_size=1, max_size=12), st.permutations(ENTITIES), st.integers(1, 6)
)
def test_lists_are_distributions_that_ignore_gold_and_the_entities_order(index, text, order, limit):
    found = index.attach(document(f"[{text}]", ("singer",)), limit).annotations[0].candidates
    other = name_index(order, []).attach(document(f"[{text}]", ("wd",)), limit)
    assert other.annotations[0].candidates == found
    priors = [one.prior for one in found]
    assert len({one.id for one in found}) == len(found) <= limit
    assert priors == sorted(priors, reverse=True)
    assert not found or sum(priors) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("many", [0, 10**6])
def test_only_a_good_near_match_gives_candidates(monkeypatch, many):
    monkeypatch.setattr("dcabench.linking.kb.name_table.MANY_NAMES", many)
    index = name_index([*ENTITIES, Entity("egypt", "Egypt"), Entity("quay", "Quay of Zorro")])
    assert ids(index, document("[Hepatolenticular degenaration]"))[0] == "wd"
    assert ids(index, document("[ChatGPT]")) == ids(index, document("[Zorblax Quux]")) == []


def test_a_surname_takes_the_full_name_in_its_document():
    people = [Entity("poet", "Mara Quill", popularity=900), Entity("judge", "Odo Quill")]
    index = name_index(people)
    assert ids(index, document("[Quill]"))[0] == "poet"
    assert ids(index, document("[Odo Quill] rose. [Quill] sat.")) == ["judge", "poet"]
    assert ids(index, document("[Odo Quill] took a [quill]"))[0] == "poet"


def test_a_shorter_list_is_the_start_of_the_stored_one(index):
    source = document("[Arno] or [Wolman]")
    stored = [one.candidates for one in index.attach(source).annotations]
    lists = index.look_up(source.text, [(0, 4), (8, 14)], 2)
    assert lists.priors.tolist() == pytest.approx([one.prior for own in stored for one in own[:2]])


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.lists(st.text(min_size=1, max_size=9).map(canonical).filter(bool), unique=True))
def test_every_title_finds_its_entity(titles):
    index = name_index([Entity(str(at), title) for at, title in enumerate(titles)])
    for at, title in enumerate(titles):
        assert index.look_up(title, [(0, len(title))], 1).rows.ids.tolist() == [at + 1]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters(max_codepoint=127) | st.sampled_from("aB +.é"), max_size=6)))
def test_the_kernel_spells_names_as_python_does(names):
    queries = as_queries(names)
    for at, name in enumerate(names):
        assert queries.folded(at).tobytes().decode() == f" {folded(name)} "
    spaced = as_queries([f"{name}\u00a0" for name in names])  # which Python respells
    assert spaced.hashes.tolist() == queries.hashes.tolist()


@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
def test_a_whole_name_beats_parts_of_titles_whatever_the_unit_of_popularity(unit):
    places = [
        Entity("city", "Munich", aliases=("München",), popularity=60 * unit),
        Entity("near", "Ottobrunn bei München", popularity=2 * unit),
        Entity("far", "Grafing bei München", popularity=unit),
    ]
    index = name_index(places, [])
    assert ids(index, document("[München]")) == ["city", "near", "far"]
    assert ids(index, document("[Ottobrunn]"))[0] == "near"
