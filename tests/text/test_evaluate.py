"""`evaluate` with several linkers, stored answers, ELEVANT's files and the page of mistakes."""

import json
import re
from pathlib import Path

import pytest

from dcabench import (
    UsageError,
    evaluate,
    evaluate_checkpoint,
    load_linker,
    prepare_workload,
    run_sweep,
)
from dcabench.analysis.comparison import accuracy_gap
from dcabench.core.interfaces import Selection
from dcabench.core.scoring import metrics
from dcabench.core.statistics import Estimate
from dcabench.linking.answers import Links, tally
from dcabench.linking.data.annotations import Irregularities
from dcabench.linking.data.formats import elevant
from dcabench.linking.task import Linking
from made_up_mistakes import LAST, write_answers, write_objects, write_workload

COUNTS = ("true_positives", "false_positives", "false_negatives")


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return write_workload(tmp_path_factory.mktemp("evaluate"))


def counts(result):
    return tuple(result[name] for name in COUNTS)


def test_each_linker_is_compared_with_the_first_on_every_slice(workload):
    found = evaluate_checkpoint(workload=workload, method=["prior", LAST])
    alone = [evaluate_checkpoint(workload=workload, method=name) for name in ("prior", LAST)]
    assert found["methods"] == alone
    assert {(one["method"], one["against"]) for one in found["differences"]} == {(LAST, "prior")}
    gaps = {one["slice"]: (one["mentions"], one["difference"]) for one in found["differences"]}
    assert gaps == {
        "all": (35, pytest.approx(alone[1]["accuracy"] - alone[0]["accuracy"])),
        "gold not the first candidate": (3, pytest.approx(2 / 3)),
        "entity unseen in training": (2, 0),
        "rare entity": (3, pytest.approx(2 / 3)),
        "one-word name": (34, pytest.approx(-29 / 34)),
        "many candidates": (1, 0),
        "long document": (30, -1),
    }
    assert "not corrected for their number" in found["notes"][0]


def test_the_command_keeps_the_order_of_its_flags(workload, tmp_path, capsys):
    answers = write_answers(tmp_path / "theirs.jsonl")
    flags = ["--workload", workload, f"--answers={answers}", "--method", "prior"]
    assert evaluate.main([*flags, "--answers", answers, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    names = [(one["method"], one["input"]) for one in found["methods"]]
    assert names == [("theirs.jsonl (1)", "raw"), ("prior", "raw"), ("theirs.jsonl (3)", "raw")]
    same = [one for one in found["differences"] if one["method"] == "theirs.jsonl (3)"]
    assert (same[0]["low"], same[0]["high"], same[0]["outcome"]) == (0, 0, "tie")
    assert evaluate.main(flags) == 0
    assert "prior against theirs, in f1" in capsys.readouterr().out


def test_a_setting_goes_to_the_linkers_that_have_it(workload):
    found = evaluate_checkpoint(workload=workload, method=["prior", LAST], settings={"place": 0})
    assert {one["difference"] for one in found["differences"]} == {0}
    with pytest.raises(UsageError, match="unknown setting 'plaice'"):
        evaluate_checkpoint(workload=workload, method=["prior", LAST], settings={"plaice": 0})


def test_stored_answers_score_as_their_linker_does(workload, tmp_path):
    file = tmp_path / "prior.jsonl"
    direct = evaluate_checkpoint(workload=workload, method="prior", input="raw", predictions=file)
    assert direct["true_positives"] > 0
    assert counts(evaluate_checkpoint(workload=workload, answers=f"jsonl:{file}")) == counts(direct)
    linker, data = load_linker(None, workload, method="prior"), Linking().open(workload)
    documents = (one.document for one in data.load(Selection(candidates=8)).text.labelled)
    rows = [row | {"document": one.id} for one in documents for row in linker(one.text)]
    linked = write_objects(tmp_path / "linked.jsonl", rows)
    assert counts(evaluate_checkpoint(workload=workload, answers=f"jsonl:{linked}")) == counts(
        direct
    )


def test_a_title_is_right_and_a_missing_document_is_unanswered(workload, tmp_path):
    result = evaluate_checkpoint(workload=workload, answers=write_answers(tmp_path / "a.jsonl"))
    assert counts(result) == (2, 3, 33)
    assert "1 of 3 documents" in result["warning"]
    assert result["f1_low"] < result["f1"] == pytest.approx(4 / 40)


@pytest.mark.parametrize(("answer", "right"), [("Arnus", 30), ("r1", 30), ("Arno (river)", 0)])
def test_given_the_mentions_a_redirect_is_right_and_a_title_is_unknown(workload, answer, right):
    data = Linking().open(workload).load(Selection(candidates=8))
    found = metrics(tally(data, [Links([answer] * one.mentions) for one in data.documents]))
    assert (found["accuracy"], found["unknown_answers"]) == (right / 35, not right)


def test_a_checkpoints_own_method_is_no_second_linker():
    folder = Path(__file__).parents[1] / "fixtures" / "jsonl-format-1"
    flags = {"checkpoint": folder / "checkpoint", "workload": f"jsonl:{folder / 'workload'}"}
    alone = evaluate_checkpoint(**flags)
    found = evaluate_checkpoint(**flags, method=[alone["method"], "prior"])
    assert [one["method"] for one in found["methods"]] == [alone["method"], "prior"]
    assert found["methods"][0] == alone


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_sweep_stores_the_slices_that_evaluate_compares(workload, tmp_path):
    flags = {"workload": workload, "candidates": 8, "input": "text"}
    run = run_sweep(
        methods=["prior", LAST], backends="tuned", quick=True, processes=1, out=tmp_path, **flags
    )
    for one in evaluate_checkpoint(method=["prior", LAST], **flags)["differences"]:
        gap = accuracy_gap(run.records[1], run.records[0], one["slice"])
        assert gap == Estimate(one["difference"], one["low"], one["high"])


ANSWER = {"document": "one", "start": 0, "end": 4, "entity": "R1"}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (ANSWER | {"document": "four"}, "'four' is not in this split, whose ids look like 'one'"),
        (ANSWER | {"end": 400}, "need 0 <= start < end"),
        (ANSWER | {"text": "Pisa"}, "hold 'Arno' in the workload, not 'Pisa'"),
        (ANSWER | {"entity": ["R1"]}, "Expected"),
        (ANSWER, "repeats an answer of line 1"),
        ({"id": "one", "mentions": [{"start": 0, "end": 4, "gold": "R1"}]}, "and `entity`"),
        ({"id": "one", "entity_mentions": []}, "a line needs `id` and `mentions`"),
    ],
)
def test_a_bad_answer_is_named(workload, tmp_path, line, problem):
    file = write_objects(tmp_path / "a.jsonl", [ANSWER, line])
    with pytest.raises(UsageError, match=rf"a\.jsonl:2: .*{re.escape(problem)}"):
        evaluate_checkpoint(workload=workload, answers=f"jsonl:{file}")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({}, "no method"),
        ({"answers": "a.jsonl"}, "valid: elevant:FILE or jsonl:FILE"),
        ({"answers": "jsonl:a", "input": "ids"}, "valid: --input raw"),
        ({"method": ["prior", LAST], "predictions": "p"}, "valid: one linker"),
        ({"method": "prior", "predictions": "p", "errors": "p"}, "name one file"),
    ],
)
def test_bad_flags(workload, flags, problem):
    with pytest.raises(UsageError, match=problem):
        evaluate_checkpoint(workload=workload, **flags)


def test_the_page_replaces_only_its_own_file(workload, tmp_path):
    page = tmp_path / "page.html"
    for method in "prior", LAST:
        evaluate_checkpoint(workload=workload, method=method, errors=page)
    assert LAST in page.read_text(encoding="utf-8")
    page.write_text("my notes")
    with pytest.raises(UsageError, match=r"was kept and the errors are in .*page_2\.html"):
        evaluate_checkpoint(workload=workload, method="prior", errors=page)
    assert page.read_text() == "my notes"


@pytest.mark.parametrize("start", ["text", "raw"])
def test_a_key_in_an_answer_reaches_neither_file(workload, tmp_path, monkeypatch, start):
    monkeypatch.setenv("MADE_UP_TOKEN", "q7Lm2Xv9Rt4Kp8Wz")
    files = {"errors": tmp_path / "page.html", "predictions": tmp_path / "answers.jsonl"}
    flags = {"method": "made_up_mistakes:Refused", "settings": {"password": "plum-tree-81"}}
    evaluate_checkpoint(workload=workload, input=start, **flags, **files)
    for file in files.values():
        text = file.read_text(encoding="utf-8")
        assert "was refused" in text
        assert not re.search("plum-tree-81|q7Lm2Xv9Rt4Kp8Wz", text)


TEXT = "Ada's boat left Port Elst, Arno in May for Zed. Then Pisa."


def label(id_, start, end, entity, **more):
    return {"id": id_, "span": [start, end], "entity_id": entity, "type": "OTHER"} | more


ARTICLE = {
    "id": 7,
    "text": TEXT,
    "evaluation_span": [0, 47],
    "labels": [
        label(0, 0, 3, "Q1"),
        label(1, 16, 31, "Q2", children=[2, 3]),
        label(2, 16, 25, "Q2", parent=1),
        label(3, 27, 31, "Q3", parent=1),
        label(4, 35, 38, "DATETIME", type="DATETIME"),
        label(5, 43, 46, "<NIL>"),
        label(6, 6, 10, "Q4", optional=True),
    ],
}


def test_elevants_rules_survive_prepare(tmp_path):
    corpus = write_objects(tmp_path / "a.benchmark.jsonl", [ARTICLE])
    prepare_workload(corpus=f"elevant:{corpus}", vectors="none", out=tmp_path / "w", progress=False)

    def score(*answers, text=TEXT):
        mentions = [{"span": [start, end], "id": entity} for start, end, entity in answers]
        line = {"id": 7, "text": text, "entity_mentions": mentions}
        file = write_objects(tmp_path / "answers.jsonl", [line])
        return evaluate_checkpoint(workload=f"jsonl:{tmp_path / 'w'}", answers=f"elevant:{file}")

    right = (0, 5, "Q1"), (16, 25, "Q2"), (27, 31, "Q3"), (6, 10, "Q4"), (43, 46, "<NIL>")
    assert counts(score(*right, (53, 57, "Q9"))) == (2, 0, 0)
    wrong = score((16, 25, "Q2"), (35, 38, "Q8"), (43, 46, "Q9"))
    assert counts(wrong) == (0, 2, 2)
    assert "warning" not in wrong  # without a knowledge base, no id is unknown
    with pytest.raises(UsageError, match="its text has 59 characters"):
        score(*right, text=f" {TEXT}")


def test_masked_text_is_noted_with_its_accuracy(tmp_path):
    for text, notes in (TEXT, []), (TEXT.replace("Then", "****"), [elevant.MASKED]):
        file = write_objects(tmp_path / "a.jsonl", [ARTICLE | {"text": text}])
        assert elevant.read_corpus(file, Irregularities()).notes == notes


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ([label(0, 0, 3, "Q1")] * 2, ":1: two labels have the same `id`"),
        ([label(0, 0, 3, "Q1", parent=1), label(1, 0, 3, "Q1", parent=0)], ":1: .* a circle"),
        ([label(n, 0, 3, "Q1", parent=n - 1) for n in range(30)], ":1: .* nested deeper"),
        ([label(0, 0, 300, "Q1")], "no mention is usable"),
        ([], "no article has `labels`"),
    ],
)
def test_a_bad_benchmark_is_named(tmp_path, labels, problem):
    file = write_objects(tmp_path / "a.jsonl", [ARTICLE | {"labels": labels}])
    with pytest.raises(UsageError, match=problem):
        list(elevant.read_corpus(file, Irregularities()).documents)
