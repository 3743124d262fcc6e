"""`link` and `load_linker`, and checkpoints on a knowledge base that has grown."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench import UsageError, evaluate_checkpoint, link, load_linker, train_method
from dcabench.linking.data.formats.link_input import read_brackets
from made_up_data import TITLES, WORDS, made_up_documents, vectors, write_jsonl, write_lines

RELEASED = Path(__file__).parents[1] / "fixtures" / "jsonl-format-1"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("link")
    workload = f"jsonl:{write_jsonl(root / 'data')}"
    train_method(method="dca", workload=workload, out=root / "dca", progress=False)
    return root / "dca", workload


def flags(trained):
    return ["--checkpoint", str(trained[0]), "--workload", trained[1]]


def test_link_agrees_with_evaluate(trained, tmp_path, capsys):
    file = tmp_path / "answers.jsonl"
    evaluate_checkpoint(checkpoint=trained[0], workload=trained[1], predictions=file)
    expected = [json.loads(line) for line in file.read_text().splitlines()]
    documents = made_up_documents(3, labelled=False)
    write_lines(tmp_path / "new.jsonl", map(json.dumps, documents))
    assert link.main([*flags(trained), str(tmp_path / "new.jsonl"), "--top", "2"]) == 0
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(one["document"], one["entity"]) for one in found] == [
        (one["document"], one["predicted"]) for one in expected
    ]
    assert (found[0]["top"], len(found[1]["top"])) == ([], 2)
    assert found[1]["top"][0]["score"] == expected[1]["score"] > found[1]["top"][1]["score"]
    assert found[1]["start"] == documents[0]["mentions"][1]["start"]  # tokens, as it came


def test_a_new_paragraph_gets_candidates_and_offsets_and_leaves_no_trace(trained):
    linker, cache = load_linker(*trained), Path(os.environ["DCABENCH_CACHE"])
    before = sorted(cache.rglob("*"))
    rows = linker("🙂 The poet [[Belka]] met\n[[ Dunmore]].")
    assert [(one["start"], one["end"], one["text"]) for one in rows] == [
        (11, 16, "Belka"),
        (22, 29, "Dunmore"),
    ]
    assert all(one["entity"] in TITLES and one["text"] in one["entity"] for one in rows)
    document = {"text": "🙂 The poet Belka met\n Dunmore."}
    spans = [{"start": one["start"], "end": one["end"]} for one in rows]
    assert linker(document | {"mentions": spans}) == rows
    assert sorted(cache.rglob("*")) == before


@pytest.mark.slow
def test_standard_input_as_windows_saves_it(trained):
    command = [sys.executable, "-m", "dcabench", "link", "--method", "prior", *flags(trained)[2:]]
    done = subprocess.run(command, input="\ufeffA\r\n[[Corvé]]\r\n".encode(), capture_output=True)
    row = json.loads(done.stdout)
    assert (row["start"], row["end"], row["text"]) == (2, 7, "Corvé")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("\n[[Arno]] and\n[[Pisa", "new:3: a [[ has no ]]"),
        ("[[ ]]", "new:1: a mention in [[ ]] is empty"),
        (" \n", "holds no text"),
        ('{"text": "a", "mentions": []}\n{"tokens": []}', "new:2: a document without `mentions`"),
        ('[{"text": "Arno"}]', "new:1: is a JSON array"),
        ('[\n  {"text": "Arno"}\n]', "new:1: is a JSON array"),
        ('{"text": null}', "needs a string as `text`"),
    ],
)
def test_bad_input_is_one_line(trained, tmp_path, capsys, content, problem):
    (tmp_path / "new").write_text(content)
    assert link.main([*flags(trained), str(tmp_path / "new")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line


def test_a_file_named_as_json_is_never_linked_as_prose(trained, tmp_path):
    (file := tmp_path / "new.jsonl").write_text('// exported\n{"text": "Arno"}')
    assert link.main([*flags(trained), str(file)]) == 2


@given(st.lists(st.tuples(st.text("a ]\n🙂"), st.text("ab🙂", min_size=1)), max_size=5))
def test_brackets_mark_spans_of_the_text_without_them(parts):
    found = read_brackets("".join(f"{gap}[[{name}]]" for gap, name in parts), "d", "test")
    assert found.text == "".join(gap + name for gap, name in parts)
    assert [found.text[one.start : one.end] for one in found.annotations] == [n for _, n in parts]


def grow(root, place):
    """Add a word and an entity at this row."""
    for listing, array, line in (
        ("words.txt", "words.npy", "newword"),
        ("entities.jsonl", "entities.npy", '{"title": "New"}'),
    ):
        lines = (root / listing).read_text("utf-8").splitlines()
        at = min(place, len(lines))
        write_lines(root / listing, [*lines[:at], line, *lines[at:]])
        np.save(root / array, np.insert(np.load(root / array), at, vectors(1, 9), axis=0))
    return f"jsonl:{root}"


@pytest.mark.parametrize("place", [0, 5, len(WORDS)])
def test_a_checkpoint_outlives_additions_but_not_other_vectors(trained, tmp_path, place):
    checkpoint, workload = trained
    grown = grow(write_jsonl(tmp_path), place)
    before, after = (
        evaluate_checkpoint(checkpoint=checkpoint, workload=one) for one in (workload, grown)
    )
    assert after["accuracy"] == before["accuracy"]
    np.save(tmp_path / "entities.npy", vectors(len(TITLES) + 1, 7))
    with pytest.raises(UsageError, match="trained on other vectors"):
        evaluate_checkpoint(checkpoint=checkpoint, workload=grown)


@pytest.mark.parametrize("grown", [False, True])
def test_a_released_workload_and_its_checkpoint_give_their_answers(tmp_path, grown):
    root = shutil.copytree(RELEASED / "workload", tmp_path / "workload")
    workload, file = grow(root, len(WORDS)) if grown else f"jsonl:{root}", tmp_path / "out.jsonl"
    evaluate_checkpoint(checkpoint=RELEASED / "checkpoint", workload=workload, predictions=file)
    found, expected = (
        [json.loads(line) for line in one.read_text("utf-8").splitlines()]
        for one in (file, RELEASED / "predictions.jsonl")
    )
    for new, old in zip(found, expected, strict=True):
        assert {key: new[key] for key in old} == pytest.approx(old, abs=1e-4)
