"""Plug-ins that read text, on workloads that have no vectors."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from dcabench import UsageError, evaluate_checkpoint, run_sweep
from dcabench.analysis.results import results_frame
from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Selection
from dcabench.linking.task import Linking
from made_up_data import write_lines

PLUG_INS = """
from dataclasses import dataclass

import numpy as np

from dcabench import Backend, Linker, LinkerBackend, Prediction, TextLinker


class ByAlias(TextLinker):
    def setup(self):
        self.ids = {name: id_ for id_, entity in self.kb.items() for name in entity.aliases}

    def link(self, document):
        return (self.ids.get(mention.text) for mention in document.mentions)


@dataclass(frozen=True)
class Answer:
    answer: str = "[]"


class Fixed(TextLinker):
    settings = Answer

    def link(self, document):
        return eval(self.settings.answer)


class EchoBackend(LinkerBackend):
    def infer(self, document):
        choices = np.maximum(document.gold, 0)
        scores = np.zeros(document.total_candidates, np.float32)
        scores[document.candidates.offsets[:-1] + choices] = 1
        return Prediction(choices, scores)


class Echo(Linker):
    backends = {"reference": Backend("text_plug_ins:EchoBackend")}

    def initial_weights(self, settings, width, rng):
        return {}


class NeedsMore(EchoBackend):
    def __init__(self, model, kb, runtime, more):
        super().__init__(model, kb, runtime)


class OwnLoad(Echo):
    def load(self, model, data, runtime):
        return NeedsMore(model, data.kb, runtime, more=1)
"""
ENTITIES = [
    {"id": "Q1", "title": "Arno", "aliases": ["the Arno"], "description": "A river."},
    {"id": "Q2", "title": "Arno (singer)", "links": ["Q3"]},
    {"id": 3, "title": "Pisa", "aliases": ["Pisa"]},
]
DOCUMENT = {
    "id": "d",
    "text": "On the Arno, Pisa and Elst 🙂 Arno",
    "mentions": [
        {"start": 3, "end": 11, "gold": "Q1", "candidates": [{"id": "Q2"}, {"title": "Arno"}]},
        {"start": 13, "end": 17, "gold": 3, "text": "Pisa"},
        {"start": 22, "end": 26, "gold": None},
        {"start": 29, "end": 33, "gold": ["Q1", "Q2"], "candidates": [{"id": "Q2", "prior": 1}]},
    ],
}


@pytest.fixture
def workload(tmp_path, monkeypatch):
    (tmp_path / "text_plug_ins.py").write_text(PLUG_INS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "text_plug_ins", raising=False)
    write_lines(tmp_path / "data/entities.jsonl", map(json.dumps, ENTITIES))
    write_lines(tmp_path / "data/splits/test.jsonl", [json.dumps(DOCUMENT)])
    return f"jsonl:{tmp_path / 'data'}"


def test_what_a_text_linker_sees(workload):
    text = Linking().open(workload).load(Selection(candidates=8)).text
    first, _, _, last = text.labelled[0].document.mentions
    assert (first.text, last.text) == ("the Arno", "Arno")
    assert [(one.id, one.title) for one in first.candidates] == [
        ("Q2", "Arno (singer)"),
        ("Q1", "Arno"),
    ]
    assert [one.prior for one in first.candidates] == pytest.approx([8 / 9, 1 / 9])
    assert (text.entities["Q1"].description, text.entities["Q2"].links) == ("A river.", ("Q3",))
    assert list(text.entities) == ["Q1", "Q2", "3"]


def test_nil_answers_and_answers_outside_the_candidates_are_scored(workload, tmp_path):
    file = tmp_path / "answers.jsonl"
    found = evaluate_checkpoint(method="text_plug_ins:ByAlias", workload=workload, predictions=file)
    assert (found["accuracy"], found["micro_f1"]) == pytest.approx((2 / 3, 4 / 5))
    assert found["audit"]["figures"]["gold_recall"] == pytest.approx(2 / 3)
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    answers = [(line["predicted"], line["correct"]) for line in lines]
    assert answers == [("Q1", True), ("3", True), (None, None), (None, False)]


def test_any_of_several_golds_is_right_and_prior_needs_no_vectors(workload):
    for backend in ("reference", "tuned"):
        found = evaluate_checkpoint(method="prior", workload=workload, backend=backend)
        assert found["accuracy"] == pytest.approx(1 / 3)
    with pytest.raises(UsageError, match="no word and entity vectors"):
        run_sweep(methods="dca", workload=workload, candidates=8, device="cpu", progress=False)
    with pytest.raises(UsageError, match="dca needs training"):
        evaluate_checkpoint(method="dca", workload=workload)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ("None", "must return a list, not NoneType"),
        ("'abcd'", "must return a list, not str"),
        ("['Q1']", "1 answers for the 4 mentions of d"),
        ("['Q1', 3, None, None]", "mention 2 of d must be an entity id or None, not int"),
    ],
)
def test_a_malformed_answer_is_named(workload, answer, problem):
    settings = {"answer": answer}
    with pytest.raises(WrongAnswerError, match=problem):
        evaluate_checkpoint(method="text_plug_ins:Fixed", workload=workload, settings=settings)


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
def test_a_sweep_scores_what_needs_no_training_and_hides_the_gold(workload, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    run = run_sweep(
        methods="prior,most_common:MostCommon,text_plug_ins:Echo,text_plug_ins:OwnLoad,local",
        backends="reference",
        candidates=5,
        mentions=12,
        documents=3,
        device="cpu",
        quick=True,
        processes=1,
        out=tmp_path / "run",
        progress=False,
    )
    rows = results_frame(run)
    assert set(rows.status) == {"ok"}, rows.detail.tolist()
    prior, most_common, echo, own_load, untrained = rows.accuracy
    assert 0 < prior == most_common == echo == own_load < 1
    assert np.isnan(untrained)
