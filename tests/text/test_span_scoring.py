"""Scoring answers from raw text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.scoring import metrics
from dcabench.linking.data.annotations import Extras, Label, Labelled
from dcabench.linking.data.pieces import capped, recut
from dcabench.linking.data.text import Mention, TextDocument
from dcabench.linking.pipeline.scoring import tally_spans

TEXT = "Ada's boat left Port Elst, Arno for Zed."
ADA, PORT, ARNO, PLACE, ZED = (0, 3), (16, 25), (27, 31), (16, 31), (36, 39)


def labelled(mentions, *labels, text=TEXT, **extras):
    own = tuple(Mention(start, end, text[start:end]) for start, end in mentions)
    return Labelled(
        TextDocument("d", text, own), tuple(mentions.values()), Extras(labels, **extras)
    )


def counts(document, *links, resolve=None):
    """Hits, false positives and misses."""
    return tuple(tally_spans([document], [links], resolve).counts[0, :3])


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ([(*ADA, "ada"), (*PORT, "harbour")], (2, 0, 0)),
        ([], (0, 0, 2)),
        ([(*ADA, "other")], (0, 1, 2)),
        ([(0, 5, "ada")], (0, 1, 2)),
        ([(*ZED, "ada")], (0, 1, 2)),
        ([(*ZED, None), (*ADA, None), (6, 10, None)], (0, 0, 2)),
        ([(*ADA, "other"), (*ADA, "ada"), (*ADA, "ada")], (1, 2, 1)),
    ],
)
def test_a_hit_needs_span_and_entity(links, expected):
    document = labelled({ADA: ("ada",), PORT: ("elst", "harbour"), ZED: None})
    assert counts(document, *links) == expected


def test_the_rates_and_the_detectors_own_f1():
    document = labelled({ADA: ("ada",), PORT: ("elst",)}, Label(*ZED))
    links = [(*ADA, "ada"), (*PORT, "other"), (*ZED, None), (6, 10, "boat")]
    assert metrics(tally_spans([document], [links])) == pytest.approx(
        {"f1": 2 / 5, "precision": 1 / 3, "recall": 1 / 2, "mention_f1": 6 / 7}
    )


def test_text_without_gold_has_no_score():
    assert metrics(tally_spans([labelled({ADA: None})], [[(*ADA, "ada")]])) == {}


def test_another_name_of_the_gold_is_a_hit_and_two_unknown_names_are_not():
    resolve = {"ada": "ada", "Lovelace": "ada"}.get
    assert counts(labelled({ADA: ("ada",)}), (*ADA, "Lovelace"), resolve=resolve) == (1, 0, 0)
    assert counts(labelled({ADA: ("Lovelace",)}), (*ADA, "ada"), resolve=resolve) == (1, 0, 0)
    assert counts(labelled({ADA: ("lost",)}), (*ADA, "gone"), resolve=resolve) == (0, 1, 1)


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ([(*PLACE, "elst")], (1, 0, 0)),
        ([(*PORT, "elst"), (*ARNO, "arno")], (1, 0, 0)),
        ([(*PORT, "elst")], (0, 0, 1)),
        ([(*PORT, "elst"), (*ARNO, "other")], (0, 1, 1)),
        ([], (0, 0, 1)),
    ],
)
def test_a_label_and_its_parts_count_once(links, expected):
    parts = Label(*PORT, ("elst",)), Label(*ARNO, ("arno",))
    document = labelled({PLACE: ("elst",)}, Label(*PLACE, ("elst",), parts=parts))
    assert counts(document, *links) == expected


def test_an_optional_label_costs_only_a_wrong_answer():
    document = labelled({}, Label(*ADA, ("ada",), optional=True))
    assert counts(document) == counts(document, (*ADA, "ada")) == (0, 0, 0)
    assert counts(document, (*ADA, "other")) == (0, 1, 0)


def test_answers_in_unlabelled_text_count_for_nothing():
    document = labelled({ADA: ("ada",)}, unlabelled=((11, len(TEXT)),))
    assert counts(document, (*ZED, "zed"), (6, 10, "boat")) == (0, 1, 1)


def test_whole_words_only_if_the_corpus_asks():
    assert counts(labelled({ADA: ("ada",)}, whole_words=True), (0, 5, "ada")) == (1, 0, 0)
    assert counts(labelled({ADA: ("ada",)}, whole_words=True), (0, 10, "ada")) == (0, 1, 1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.booleans(), max_size=6), max_size=4), st.integers(1, 4))
def test_recutting_keeps_every_nil_label(layouts, length):
    documents = []
    for layout in [*layouts, [True] * (length - sum(map(sum, layouts)) % length)]:
        names = [f"{len(documents)} {number}" for number in range(len(layout))]
        spans = [(4 * number, 4 * number + 3) for number in range(len(layout))]
        mentions = {span: ("e",) for span, known in zip(spans, layout, strict=True) if known}
        nil = [Label(*span) for span in spans if span not in mentions]
        documents.append(capped(labelled(mentions, *nil, text=" ".join(names)), 1))

    def shown(documents):
        return [
            (document.document.text[label.start : label.end], label.gold)
            for document in documents
            for label in document.labels
        ]

    assert shown(recut(documents, length)) == shown(documents)
