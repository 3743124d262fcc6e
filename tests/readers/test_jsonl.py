import copy
import json
import pickle
import re
import runpy
import shlex
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench import sweep
from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import Runtime
from dcabench.linking.data.text import TYPES
from dcabench.linking.data.workloads.jsonl import open_jsonl
from dcabench.linking.features.documents import MISSED, NO_CHOICE
from dcabench.registry import load_method
from judging import scored
from made_up_data import (
    TITLES,
    WORDS,
    labels,
    load,
    made_up_documents,
    mention,
    stored_bytes,
    write_jsonl,
    write_lines,
)

RIVER, CLUB, POET = TITLES[:3]
DOCS = Path(__file__).parents[2] / "docs" / "data.md"


def document(*mentions, tokens=("Arno", "river"), **more):
    return {"id": "d", "tokens": tokens, "mentions": mentions, **more}


def only_document(root, line):
    return load(open_jsonl(write_jsonl(root, [line]))).documents[0]


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    section = DOCS.read_text("utf-8").partition("## Your own data")[2]
    script, command = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text(script, "utf-8")
    runpy.run_path("example.py")
    workload = open_jsonl(Path("mine"))
    assert labels(workload) == [
        ("Arno", ["Arno", "Arno (singer)"], ("Arno",)),
        ("Florence", ["Florence"], None),
    ]
    assert load(workload).documents[0].context.row(0).tolist() == [2, 3, 4]
    assert sweep.main([*shlex.split(command)[2:], "--device", "cpu", "--dry-run"]) == 0
    data, method = load(workload), load_method("dca")
    model = method.build(data, method.settings(), 0)
    assert scored(method, model, data, Runtime(backend="reference"))["gold_recall"] == 1


def test_candidates_gold_and_types(tmp_path, capsys):
    line = document(
        mention(1, {POET: 1}, gold=RIVER, meta={"any": ["thing"]}),
        mention(0, {CLUB: 0.2, RIVER: 0, "Unheard of": "0.8"}, gold=RIVER, type="per"),
        mention(1, gold=None, type=None),
    )
    found = only_document(tmp_path, line)
    assert found.candidates.lengths.tolist() == [3, 1, 0]
    assert found.candidates.ids.tolist() == [0, 2, 1, 3]
    assert found.priors == pytest.approx([0.8, 0.2, 0.001, 1])
    assert [TYPES[t] for t in found.candidate_types] == ["UNK", "ORG", "GPE", "PER"]
    assert [TYPES[t] for t in found.mention_types] == ["PER", "UNK", "UNK"]
    assert found.gold.tolist() == [2, MISSED, NO_CHOICE]
    said = capsys.readouterr().err
    assert "test: 1 documents, 3 mentions, 2 with a gold entity" in said
    assert "0 of 2 content words, 1 of 4 candidates" in said


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["माली", "माले", "river"], [2, 3]), (["म", "ल", "river", "❤\ufe0f"], [1, 2, 3])],
    ids=["whole words", "words cut at marks"],
)
def test_text_is_cut_at_marks_only_if_the_words_were(tmp_path, words, expected):
    line = {"id": "d", "text": "Arno माले ❤\ufe0friver", "mentions": [mention(0, end=4)]}
    write_jsonl(tmp_path, [line])
    write_lines(tmp_path / "words.txt", [*words, *WORDS[len(words) :]])
    assert load(open_jsonl(tmp_path)).documents[0].context.ids.tolist() == expected


def test_context_and_windows(tmp_path):
    tokens = [*WORDS[10:70], "unheard", "Arno", "arno", "RIVER", "unheard", "club", "poet"]
    found = only_document(tmp_path, document(mention(61, end=63), tokens=tokens))
    assert [WORDS[id_ - 1] for id_ in found.context.ids] == [*WORDS[20:70], *WORDS[:3]]
    assert found.words_before.tolist() == [50]
    windows = [window.ids.tolist() for window in (found.left, found.inside, found.right)]
    assert windows == [[69, 70, 0], [4, 0], [1, 0, 2]]


def test_a_document_may_be_empty_and_a_split_have_any_name(tmp_path):
    write_jsonl(tmp_path, [document(tokens=[], id=7)])
    (tmp_path / "splits/test.jsonl").rename(tmp_path / "splits/News.2024.JSONL")
    for stray in ("._test.jsonl", "notes.txt"):
        (tmp_path / "splits" / stray).write_bytes(b"\xff")
    workload = open_jsonl(tmp_path)
    assert [(d.name, d.mentions) for d in load(workload, "news.2024").documents] == [("7", 0)]
    with pytest.raises(UsageError, match=r"unknown split 'test'; valid: news\.2024$"):
        load(workload)


@settings(max_examples=10)
@given(seed=st.integers(0, 99), rng=st.randoms(use_true_random=True))
def test_the_order_of_mentions_and_tied_candidates_reaches_nothing(seed, rng):
    documents, found = made_up_documents(seed), []
    for _ in range(2):
        for each in documents:
            rng.shuffle(each["mentions"])
            for one in each["mentions"]:
                one["candidates"] = [listed | {"prior": 0.25} for listed in one["candidates"]]
                rng.shuffle(one["candidates"])
        with tempfile.TemporaryDirectory() as scratch:
            found.append(open_jsonl(write_jsonl(Path(scratch), documents)))
    assert found[0].folder != found[1].folder
    assert stored_bytes(found[0]) == stored_bytes(found[1])


def test_a_checkpoint_fits_other_documents_with_the_same_vectors(tmp_path):
    one = load(open_jsonl(write_jsonl(tmp_path / "one")))
    other = load(open_jsonl(write_jsonl(tmp_path / "other", [document(mention(0, {POET: 1}))])))
    assert np.array_equal(*map(load_method("dca").fingerprint, (one, other)))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("{", "each line must be one whole JSON object"),
        ("[]", "is a JSON array"),
        ('{"meta": ' + "[" * 10**5, "each line must be one whole JSON object"),
        ({"id": 1, "mentions": []}, "needs `text` or `tokens`"),
        (document(tokens="Arno river"), "got `str` - at `$.tokens`"),
        (document(text="Arno river"), "and not both"),
        (document(mention(9, end=11), tokens=None, text="Arno river"), "count characters"),
        (document(mention(0, text="river")), "count tokens, and hold 'Arno', not 'river'"),
        (document(mention(0) | {"candidates": [{"prior": 1}]}), "needs `id` or `title`"),
        (document(mention(0, {POET: 1, CLUB: None})), "give all or none"),
        (document(id="first"), "id 'first' is also that of line 1"),
        (document(id="x" * 201), "length <= 200"),
        (document(**{"a\nb": 1}), "valid: id, text, tokens, mentions, labels"),
        (document(mention(0, Gold=POET)), "`Gold` - at `$.mentions[0]`; valid: start, end,"),
        (document(mention(0), mention(2)), "0 <= start < end <= 2 - at `$.mentions[1]`"),
        (document(mention(-1)), "0 <= start < end"),
        (document(mention(1, end=1)), "0 <= start < end"),
        (document(mention(0, end=101), tokens=WORDS), "limit of 100 tokens"),
        (document(mention(0, type="LOC")), "unknown type 'LOC'; valid: PER, ORG, GPE, UNK"),
        (document(mention(0, gold="--NIL--")), "write null"),
        (document(mention(0, {POET: 12})), "<= 1.0 - at `$.mentions[0].candidates[0].prior`"),
        (document(mention(0, {POET: -0.1})), ">= 0.0"),
        (document(mention(0, {POET: "nan"})), "candidates[0].prior"),
        (document(mention(0, {POET: float("nan")})), "NaN is not JSON"),
        (document(mention(0) | {"candidates": [{"title": "A", "prior": 1}] * 2}), "listed twice"),
        (document(mention(0, dict.fromkeys(map(str, range(10_001)), 0))), "length <= 10000"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_bad_document_is_named(tmp_path, line, problem):
    text = line if isinstance(line, str) else json.dumps(line)
    lines = [json.dumps(document(id="first")), "", text]
    write_lines(write_jsonl(tmp_path) / "splits/test.jsonl", lines)
    with pytest.raises(InputError, match=r"test\.jsonl:3: [^\n]*$") as caught:
        open_jsonl(tmp_path)
    assert problem in str(caught.value)


@pytest.mark.parametrize(
    ("name", "lines", "problem"),
    [
        ("entities.jsonl", ['{"title": "A"}'] * 2, "entities.jsonl:2: 'A' is listed twice"),
        ("entities.jsonl", ['{"title": "A", "type": "CAT"}'], "entities.jsonl:1: unknown type"),
        ("entities.jsonl", ['{"title": "A"}'], "entities.npy: has 12 rows, but .* lists 1;"),
        ("words.txt", ["a", "b", "a"], "words.txt:3: 'a' is listed twice"),
        ("words.txt", ["word\tcount"], "words.txt:1: only a count may follow a tab"),
        ("splits/dev.jsonl", [""], "dev.jsonl: holds no documents"),
        ("splits/Dev.jsonl.gz", [""], "names the same split"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, lines, problem):
    write_lines(write_jsonl(tmp_path) / name, lines)
    with pytest.raises(InputError, match=problem):
        open_jsonl(tmp_path)


@pytest.mark.parametrize(
    ("name", "problem"),
    [("absent", "does not exist"), ("splits/test.jsonl", "is a file"), ("splits", "holds no")],
)
def test_a_wrong_path_says_what_is_valid(tmp_path, name, problem):
    with pytest.raises(UsageError, match=f"{problem}.*valid: a folder with splits/test.jsonl"):
        open_jsonl(write_jsonl(tmp_path) / name)


def test_a_cached_knowledge_base_can_be_copied_and_changed(tmp_path):
    kb = load(open_jsonl(write_jsonl(tmp_path))).kb
    for other in (replace(kb, descriptions=None), copy.copy(kb), pickle.loads(pickle.dumps(kb))):
        assert (other.width, other.words) == (kb.width, 1 + len(WORDS))


def test_words_with_counts_as_glove_writes_them(tmp_path):
    clean = stored_bytes(open_jsonl(write_jsonl(tmp_path)))
    write_lines(tmp_path / "words.txt", [f"{word} {at}" for at, word in enumerate(WORDS)])
    assert stored_bytes(open_jsonl(tmp_path)) == clean
    write_lines(tmp_path / "words.txt", ["Apollo 11", *WORDS[1:]])
    assert load(open_jsonl(tmp_path)).text.vocabulary.words["Apollo 11"] == 1
