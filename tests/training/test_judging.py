"""One judgement of a method's answers, whichever command asks for it."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench import evaluate, evaluate_checkpoint, link, load_linker, train
from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Runtime, Selection
from dcabench.core.scoring import metrics
from dcabench.linking.answers import Links, UnknownAnswers, tally
from dcabench.linking.backend import check_choices
from dcabench.registry import load_method, load_task
from misjudged_linkers import write_ten

FIXED, MALFORMED = "misjudged_linkers:Fixed", "misjudged_linkers:Malformed"
REFERENCE = Runtime(backend="reference")
TITLES = "10 of 10 answers are no ids of the knowledge base, such as 'Lake Orm', which resembles"


@pytest.fixture(scope="module")
def ten(tmp_path_factory):
    return write_ten(tmp_path_factory.mktemp("ten"))


def load(workload, task="linking", **selection):
    return load_task(task).open(workload).load(Selection(candidates=2, **selection))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "a score in .* is not finite"),
        ("second", "mention 1 of .* is not its best candidate"),
        ("beyond", "mention 1 of .* is not its best candidate"),
        ("negative", "mention 1 of .* is not its best candidate"),
        ("floats", "choices must be integers"),
        ("short", "one score per candidate"),
        ("tuple", "expected a Prediction, not tuple"),
    ],
)
def test_evaluate_and_link_refuse_a_malformed_answer(ten, fault, message):
    chosen = {"method": MALFORMED, "settings": {"says": fault}}
    with pytest.raises(WrongAnswerError, match=message):
        evaluate_checkpoint(workload=ten, **chosen)
    with pytest.raises(WrongAnswerError, match=message):
        load_linker(None, ten, **chosen)("[[Orm]] froze.")


@given(st.lists(st.tuples(st.integers(-2, 3), st.lists(st.integers(0, 2), max_size=3)), max_size=4))
def test_only_a_best_candidate_may_be_chosen(mentions):
    choices = np.array([choice for choice, _ in mentions], np.int32)
    scores = np.array([score for _, own in mentions for score in own], np.float32)
    lengths = np.array([len(own) for _, own in mentions], np.int32)
    if all(0 <= at < len(own) and own[at] == max(own) if own else at == -1 for at, own in mentions):
        check_choices(choices, scores, lengths, "it")
    else:
        with pytest.raises(WrongAnswerError, match="not its best candidate"):
            check_choices(choices, scores, lengths, "it")


@pytest.mark.parametrize(("name", "says"), [(MALFORMED, "terms"), (FIXED, "Lake_Orm")])
def test_realised_answers_are_plain_data(ten, name, says):
    method, data = load_method(name), load(ten)
    model = method.build(data, method.settings(says), 0)
    answers = pickle.loads(pickle.dumps(method.answer_all(model, data, REFERENCE)))
    assert metrics(method.review(model, data, REFERENCE, answers))["accuracy"] == 1
    with pytest.raises(WrongAnswerError, match="9 answers for 10 documents"):
        method.review(model, data, REFERENCE, answers[1:])


@pytest.mark.parametrize("method", ["misjudged_linkers:WrongInBatches", FIXED])
def test_predictions_do_not_change_the_result(ten, tmp_path, method):
    alone = evaluate_checkpoint(workload=ten, method=method)
    assert alone == evaluate_checkpoint(workload=ten, method=method, predictions=tmp_path / "out")
    lines = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert np.mean([line["correct"] for line in lines]) == alone["accuracy"]


@pytest.mark.parametrize(
    ("answer", "share", "example"),
    [
        ("Lake Orm", 0.5, "which resembles the id 'Lake_Orm'"),
        ("http://example.org/wiki/orm%20river", 0.5, "which resembles the id 'Orm_River'"),
        ("Q42", 0.5, "'Q42', a Wikidata id; its ids look like 'Lake_Orm'"),
        ("Q7", 0, ""),
    ],
)
def test_answers_that_are_no_ids_are_counted(ten, answer, share, example):
    found = tally(load(ten), [Links([one]) for one in [answer, "Lake_Orm"] * 4 + [None] * 2])
    assert (metrics(found)["unknown_answers"], metrics(found)["accuracy"]) == (share, 0.4)
    assert found.unknown.startswith("4 of 8 answers") == bool(share)
    assert found.unknown.endswith(example)


def test_labels_and_candidates_are_known_without_the_knowledge_base(ten):
    documents = load(ten).text.labelled
    elsewhere = type(documents[0])(documents[0].document, (("Unlisted",),))
    unknown = UnknownAnswers(None, [*documents, elsewhere])
    for entity in ("Lake_Orm", "Orm_River", "Unlisted"):
        assert unknown.count(documents[0], Links([entity])) == (1, 0)


def test_every_command_says_that_answers_are_no_ids(ten, tmp_path, capsys):
    flags = ["--workload", ten, "--method", FIXED]
    assert evaluate.main(flags) == 0
    assert TITLES in capsys.readouterr().out
    assert link.main([f"{ten.partition(':')[2]}/splits/test.jsonl", *flags]) == 0
    assert TITLES in capsys.readouterr().err
    for _ in ("trains", "has finished"):
        assert train.main([*flags, "--out", str(tmp_path)]) == 0
        assert TITLES in capsys.readouterr().err


@pytest.mark.parametrize(("documents", "cut"), [("9", True), ("10", False)])
def test_commands_say_that_they_take_the_first_documents(ten, tmp_path, capsys, documents, cut):
    flags = ["--workload", ten, "--method", FIXED, "--documents", documents]
    assert evaluate.main(flags) == train.main([*flags, "--out", str(tmp_path)]) == 0
    assert [f"the first {documents}" in text for text in capsys.readouterr()] == [cut, cut]


@pytest.fixture(scope="module")
def conll(tmp_path_factory):
    file = tmp_path_factory.mktemp("conll") / "test.conll"
    rows = "".join(f"d 0 {n} Orm ({n % 2})\n" for n in range(10))
    file.write_text(f"#begin document (d); part 000\n{rows}\n#end document\n")
    return f"conll:{file}"


@pytest.mark.parametrize(
    ("mentions", "documents", "dropped"), [(5, None, 0), (7, None, 3), (3, 3, 0), (3, 4, 1)]
)
@pytest.mark.parametrize("name", ["prior", "pairwise"])
def test_accuracy_covers_all_the_mentions_or_is_absent(
    ten, conll, name, mentions, documents, dropped
):
    method = load_method(name)
    workload = ten if method.task == "linking" else conll
    data = load(workload, method.task, mentions=mentions, documents=documents)
    given = method.build(data, method.settings(), 0), data, REFERENCE
    found = method.review(*given, method.answer_all(*given))
    assert bool(metrics(found)) == (found.incomplete == "") == (dropped == 0)
    assert not dropped or f"the last {dropped} of the split's 10 mentions" in found.incomplete
    assert metrics(replace(found, incomplete=""))


@pytest.mark.parametrize("choices", [[-1] * 9, [-1.0] * 10, [0] * 10, [-1] * 9 + [-7]])
def test_coreference_refuses_an_impossible_antecedent(conll, choices):
    method, data = load_method("pairwise"), load(conll, "coref")
    with pytest.raises(WrongAnswerError):
        method.review(None, data, REFERENCE, [np.array(choices)])
