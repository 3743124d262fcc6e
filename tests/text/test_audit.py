import pytest

from dcabench.core.interfaces import Selection
from dcabench.linking.data.workloads.jsonl import open_jsonl
from made_up_data import TITLES, mention, write_jsonl, write_lines

RIVER, CLUB, POET = TITLES[:3]


def audit(root, mentions, candidates=35, split="test"):
    """Each mention is a word, a gold and a list, in a document of its own."""
    documents = [
        {"id": at, "tokens": [word, "the"], "mentions": [mention(0, listed, gold=gold)]}
        for at, (word, gold, listed) in enumerate(mentions)
    ]
    (write_jsonl(root, documents) / "splits/test.jsonl").rename(root / f"splits/{split}.jsonl")
    return open_jsonl(root).audit(Selection(candidates=candidates, split=split))


def test_every_figure_on_a_worked_example(tmp_path):
    mentions = [
        ("Arno", RIVER, {CLUB: 0.1, RIVER: 0.9}),
        ("Arno", CLUB, {CLUB: 0.1, RIVER: 0.9}),
        ("Belka", POET, {"Unheard of": 1}),
        ("unheard", "Nowhere", {}),
        ("unheard", None, {}),
    ]
    assert audit(tmp_path, mentions).figures == {
        "gold_recall": 2 / 4,
        "gold_listed_first": 1 / 2,
        "gold_dependent_lists": 0,
        "golds_missing_from_kb": 1 / 4,
        "tokens_without_vectors": 2 / 5,
        "entities_without_vectors": 1 / 5,
    }
    assert audit(tmp_path, mentions, candidates=1).figures["gold_recall"] == 1 / 4


@pytest.mark.parametrize(
    ("lists", "flagged"),
    [
        pytest.param([[RIVER, CLUB]] * 4, False, id="by name"),
        pytest.param([[RIVER, CLUB], [RIVER, CLUB], [CLUB], [CLUB]], True, id="by gold"),
        pytest.param([[RIVER, CLUB], [RIVER], [CLUB], [CLUB, POET]], False, id="by document"),
    ],
)
def test_lists_are_flagged_only_if_they_follow_the_gold(tmp_path, lists, flagged):
    golds = [RIVER, RIVER, CLUB, CLUB]
    mentions = [("Arno", g, dict.fromkeys(own, 0.5)) for g, own in zip(golds, lists, strict=True)]
    assert any("depend on the gold" in one for one in audit(tmp_path, mentions).warnings) == flagged


@pytest.mark.parametrize(("first", "flagged"), [(30, True), (25, False)])
def test_gold_first_is_judged_on_the_files_order(tmp_path, first, flagged):
    golds = [CLUB] * first + [RIVER] * (30 - first)
    found = audit(tmp_path, [("Arno", gold, {CLUB: 0.1, RIVER: 0.9}) for gold in golds])
    assert any("gold candidate first" in one for one in found.warnings) == flagged


@pytest.mark.parametrize(("split", "share"), [("train", 0), ("test", 1)])
def test_only_training_lists_may_hide_their_own_gold(tmp_path, split, share):
    mentions = [("Arno", RIVER, {RIVER: 0.5, CLUB: 0.5}), ("Arno", CLUB, {RIVER: 1})]
    assert audit(tmp_path, mentions, split=split).figures["gold_dependent_lists"] == share


def test_a_list_may_change_with_the_longer_names_in_its_document(tmp_path):
    def document(first, gold):
        whole = mention(0, {gold: 1}, gold=gold) | {"end": 2}
        mentions = [whole, mention(2, {gold: 1}, gold=gold)]
        return {"id": gold, "tokens": [first, "Arno", "Arno"], "mentions": mentions}

    def share(folder, *firsts):
        folder.mkdir()
        write_jsonl(folder, list(map(document, firsts, [RIVER, CLUB])))
        return open_jsonl(folder).audit(Selection(candidates=8)).figures.get("gold_dependent_lists")

    assert not share(tmp_path / "other", "River", "Club")
    assert share(tmp_path / "same", "River", "River") == 1


def test_a_folders_notes_come_first(tmp_path):
    write_lines(tmp_path / "notes.txt", ["Labelled by a model.", ""])
    assert audit(tmp_path, [("Arno", RIVER, {RIVER: 1})]).warnings == ["Labelled by a model."]
