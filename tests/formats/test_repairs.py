import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.linking.data.annotations import RAGGED, Irregularities
from dcabench.linking.data.formats.repairs import (
    CRLF,
    LEFT_OUT,
    MAX_SHIFT,
    MOVED,
    RESPELLED,
    TRANSLITERATED,
    UTF8,
    UTF16,
    Marked,
    annotate,
    locate,
)


@pytest.mark.parametrize(
    ("text", "start", "end", "mention", "expected"),
    [
        ("in Rome", 3, 7, "Rome", ((3, 7), None)),
        ("in Rome", 4, 8, "Rome", ((3, 7), MOVED)),
        ("in (Rome)", 3, 9, "Rome", ((4, 8), MOVED)),
        ("A &amp; B", 0, 9, "A & B", ((0, 9), RESPELLED)),
        ("ROME, Rome", 0, 4, "Rome", ((0, 4), RESPELLED)),
        ("in Tölz", 3, 7, "Tolz", ((3, 7), RESPELLED)),
        ("PKC-δ binds", 0, 5, "PKC-d", ((0, 5), TRANSLITERATED)),
        ("PKC-δ binds", 0, 5, "PKC-delta", ((0, 5), TRANSLITERATED)),
        ("PKC-δ binds", 0, 5, "PKA-d", (None, LEFT_OUT)),
        ("北京市", 0, 3, "IBM", (None, LEFT_OUT)),
        ("パリ", 0, 2, "バリ", (None, LEFT_OUT)),
        ("माली", 0, 3, None, ((0, 3), RAGGED)),
        ("USSR and US", 8, 10, "US", ((9, 11), MOVED)),
        ("US and US", 3, 5, "US", (None, LEFT_OUT)),
        ("in Rome", 3, 7, "Pisa", (None, LEFT_OUT)),
        ("Rome" + " " * 40, 30, 34, "Rome", (None, LEFT_OUT)),
        ("in Rome", 3, 7, None, ((3, 7), None)),
        ("in Rome", 2, 6, None, ((2, 6), RAGGED)),
        ("在北京市", 1, 3, None, ((1, 3), None)),
        ("in Rome", -4, 7, None, (None, LEFT_OUT)),
        ("in Rome", 3, 3, "", (None, LEFT_OUT)),
    ],
)
def test_locate(text, start, end, mention, expected):
    assert locate(text, Marked(start, end, mention, None, "")) == expected


@settings(derandomize=True, max_examples=100)
@given(st.text("ab ", max_size=40), st.text("ab ", max_size=40), st.integers(-60, 60))
def test_a_shifted_mention_is_found_or_left_out_and_always_counted(left, right, shift):
    start, irregularities = len(left) + shift, Irregularities()
    marks = [Marked(start, start + 4, "Rome", ("Rome",), "here")]
    found = annotate("d", f"{left}Rome{right}", marks, irregularities).annotations
    near = abs(shift) <= MAX_SHIFT
    assert [(one.start, one.end) for one in found] == [(len(left), len(left) + 4)] * near
    assert irregularities.places == ({MOVED if near else LEFT_OUT: ["here"]} if shift else {})


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_offsets_may_count_the_text_before_or_after_it_was_saved(save, has_text, counted):
    clean, irregularities = "é\n" * 30 + "in Rome and so on " * 9, Irregularities()
    start = (save(clean) if counted else clean).rindex("Rome")
    marks = [Marked(start, start + 4, "Rome" if has_text else None, None, "")]
    document = annotate("d", save(clean), marks, irregularities)
    assert [one.start for one in document.annotations] == [document.text.rindex("Rome")]
    assert ["do not count" in kind for kind in irregularities.places] == [True] * (not counted)


@settings(derandomize=True, max_examples=60)
@given(
    st.text("a é語😀\n", max_size=60),
    st.sampled_from(
        [
            (UTF16, lambda text: len(text.encode("utf-16-le")) // 2),
            (UTF8, lambda text: len(text.encode())),
            (CRLF, lambda text: len(text) + text.count("\n")),
        ]
    ),
)
def test_offsets_in_another_unit_are_converted_and_the_rule_is_named(before, unit):
    (rule, count), irregularities = unit, Irregularities()
    left = f"😀\n\n{before} "
    marks = [Marked(count(left), count(left) + 4, "Rome", None, "")]
    marks.append(Marked(count("😀"), count("😀\n\n"), "\n\n", None, ""))
    found = annotate("d", f"{left}Rome", marks, irregularities).annotations
    assert [(one.start, one.end) for one in found] == [(len(left), len(left) + 4), (1, 3)]
    assert list(irregularities.places) == [rule]
