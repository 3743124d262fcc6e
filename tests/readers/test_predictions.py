import json
from dataclasses import replace

import numpy as np
import pytest

from dcabench.core.interfaces import Runtime, Selection
from dcabench.core.scoring import metrics
from dcabench.linking.answers import tally
from dcabench.linking.backend import Prediction
from dcabench.linking.features.documents import NO_CHOICE
from dcabench.linking.task import Linking
from dcabench.registry import load_method
from made_up_aida import candidate_line, mention_line, write_documents, write_made_up_aida


def written(workload, selection, data, answers):
    content = Linking().predictions(workload, selection, data, answers)
    return [json.loads(line) for line in content.splitlines()]


def test_each_mention_gets_its_titles_and_score(tmp_path):
    river, poet = candidate_line(1, "Arno", 9), candidate_line(2, "Arno_(poet)", 1)
    lines = [mention_line("Arno", "Arno"), river, poet, mention_line('"Arnó"', "Arno"), river, poet]
    write_documents(tmp_path, {1163: [*lines, mention_line("Elst", "Elst")]})
    workload, selection = Linking().open(f"aida:{tmp_path}"), Selection(candidates=8)
    answer = Prediction(np.int32([0, 1, NO_CHOICE]), np.float32([0.3, 0.1, 0.2, 0.7]))
    found = written(workload, selection, workload.load(selection), [answer])
    assert " ".join(found[0]) == "document mention text predicted score gold correct start end"
    assert [list(line.values()) for line in found] == [
        ["1163", 1, "Arno", "Arno", 0.3, "Arno", True, 0, 4],
        ["1163", 2, '"Arnó"', "Arno_(poet)", 0.7, "Arno", False, 5, 11],
        ["1163", 3, "Elst", None, None, "Elst", False, 12, 16],
    ]


@pytest.mark.parametrize("kind", ["synthetic", "aida"])
@pytest.mark.parametrize("sizes", [{}, {"documents": 2}, {"mentions": 4}])
def test_the_file_agrees_with_the_accuracy(tmp_path, kind, sizes):
    name = kind if kind == "synthetic" else f"aida:{write_made_up_aida(tmp_path)}"
    workload, selection = Linking().open(name), Selection(candidates=2, split="dev", **sizes)
    data, method = workload.load(selection), load_method("prior")
    model = method.build(data, method.settings(), 0)
    answers = method.load(model, data, Runtime(backend="reference"))(data.documents)
    found = written(workload, selection, data, answers)
    assert all(line["correct"] == (line["predicted"] == line["gold"]) for line in found)
    accuracy = metrics(replace(tally(data, answers), incomplete=""))["accuracy"]
    assert 0 < np.mean([line["correct"] for line in found]) == accuracy < 1
