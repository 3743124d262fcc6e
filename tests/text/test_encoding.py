"""From text to id arrays, and cutting documents with their text."""

import re
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench import Document, Mention, TextDocument
from dcabench.core.interfaces import Selection
from dcabench.linking.data.annotations import Labelled
from dcabench.linking.data.pieces import recut
from dcabench.linking.features.documents import KnowledgeBase
from dcabench.linking.features.encoding import CONTEXT_WORDS, Vocabulary
from dcabench.linking.features.made_up_text import MadeUpText
from dcabench.linking.task import Linking
from made_up_aida import write_made_up_aida
from made_up_data import write_deep_ed, write_jsonl

WRITERS = {"aida": write_made_up_aida, "deep-ed": write_deep_ed, "jsonl": write_jsonl}
NOBODY = MadeUpText(KnowledgeBase.without_vectors(1), []).entities
ROWS = {"a": 1, "b": 2, "é": 3, "ab": 4}


@st.composite
def documents(draw):
    text = draw(st.text("aAbéx ,\n", min_size=1, max_size=400))
    starts = st.integers(0, len(text) - 1)
    spans = sorted(draw(st.lists(st.tuples(starts, st.integers(1, 9)), max_size=6)))
    mentions = [Mention(at, min(at + n, len(text)), text[at : at + n]) for at, n in spans]
    return TextDocument("d", text, tuple(mentions))


@given(documents(), st.sampled_from([None, 0, 1]))
def test_contexts_and_windows_match_a_plain_reading(document, lines):
    found = Vocabulary(words=ROWS, entities=NOBODY, context_lines=lines).encode(document)
    text, reach = document.text, 10**6 if lines is None else lines
    tokens = [(one, ROWS.get(one[0].lower(), 0)) for one in re.finditer(r"\w+", text)]
    for place, mention in enumerate(document.mentions):
        before, inside, after = [], [], []
        for token, row in tokens:
            if token.end() <= mention.start:
                before += [row] * (text.count("\n", token.end(), mention.start) <= reach)
            elif token.start() >= mention.end:
                after += [row] * (text.count("\n", mention.end, token.start()) <= reach)
            else:
                inside.append(row)
        left = [row for row in before if row][-CONTEXT_WORDS:]
        right = [row for row in after if row][:CONTEXT_WORDS]
        assert found.context.row(place).tolist() == left + right
        assert found.words_before[place] == len(left)
        windows = [one.row(place).tolist() for one in (found.left, found.inside, found.right)]
        assert windows == [before[-3:], inside, after[:3]]


@pytest.mark.parametrize("kind", ["synthetic", *WRITERS])
def test_a_workloads_text_gives_its_arrays(tmp_path, kind):
    name = f"{kind}:{WRITERS[kind](tmp_path)}" if kind in WRITERS else kind
    data = Linking().open(name).load(Selection(candidates=3, documents=3))
    for stored, labelled in zip(data.documents, data.text.labelled, strict=True):
        encoded = data.text.vocabulary.encode(labelled.document)
        for field in fields(Document):
            expected = getattr(stored.without_gold(), field.name)
            np.testing.assert_equal(getattr(encoded, field.name), expected, field.name)
        for mention in labelled.document.mentions:
            assert labelled.document.text[mention.start : mention.end] == mention.text
            assert all(data.text.entities[one.id].title == one.title for one in mention.candidates)


@given(st.lists(documents(), max_size=4), st.integers(1, 5))
def test_recut_documents_keep_their_mentions_text_and_gold(whole, length):
    labelled = [Labelled(one, tuple((m.text,) for m in one.mentions)) for one in whole]
    pieces = list(recut(labelled, length))
    texts = [mention.text for one in whole for mention in one.mentions]
    assert [len(piece.gold) for piece in pieces] == [length] * (len(texts) // length)
    found = [
        (piece.document.text[mention.start : mention.end], *gold)
        for piece in pieces
        for mention, gold in zip(piece.document.mentions, piece.gold, strict=True)
    ]
    assert found == [(text, text) for text in texts[: len(found)]]


def test_recutting_shares_out_the_text_between_mentions():
    text = "Up the Arno we went to old Pisa by boat"
    whole = TextDocument("d", text, (Mention(7, 11, "Arno"), Mention(27, 31, "Pisa")))
    pieces = recut([Labelled(whole, (None, None))], 1)
    assert [one.document.text for one in pieces] == ["Up the Arno we went", " to old Pisa by boat"]
