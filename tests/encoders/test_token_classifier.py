"""A Hugging Face token classifier as the detector."""

import json
import shutil

import numpy as np
import pytest

from dcabench import UsageError, evaluate_checkpoint
from dcabench.core.interfaces import Runtime
from dcabench.linking.pipeline.token_classifier import TokenClassifier, _mentions

RUNTIME = Runtime(backend="reference")


@pytest.fixture(scope="module")
def tagger(bert, tmp_path_factory):
    """Its layers change nothing, and it takes "arno" for a name's start and "belka" for more."""
    import torch
    import transformers

    folder = shutil.copytree(bert, tmp_path_factory.mktemp("ner") / "ner")
    labels = dict(enumerate(["O", "B-LOC", "I-LOC"]))
    model = transformers.AutoModelForTokenClassification.from_pretrained(bert, id2label=labels)
    rows = transformers.AutoTokenizer.from_pretrained(bert).convert_tokens_to_ids(["arno", "belka"])
    with torch.no_grad():
        for name, weights in model.named_parameters():
            weights.fill_(float(name.endswith("LayerNorm.weight")))
        for label, row in enumerate(rows, 1):
            model.bert.embeddings.word_embeddings.weight[row, label] = 1
            model.classifier.weight[label, label] = 2
        model.classifier.bias[0] = 2
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForTokenClassification": "own.Model", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("raise SystemExit('a model ran its own code')")
    return str(folder)


@pytest.mark.slow
def test_a_text_of_many_windows_keeps_every_mention(tagger, workload):
    detector = TokenClassifier(tagger, RUNTIME)
    text = "".join(f"🙂 {'xy ' * (number % 7)}Arno Belka, Arno " for number in range(60))
    found = detector(text)
    assert [text[start:end] for start, end in found.spans] == ["Arno Belka", "Arno"] * 60
    assert (found.log_odds > 0).all()
    assert detector("Arno\nBelka").spans.tolist() == [[0, 4], [5, 10]]
    assert detector(" ").spans.shape == (0, 2)
    result = evaluate_checkpoint(method="prior", workload=workload, detector=tagger)
    assert 0 < result["mention_f1"] < 1  # it knows two of the four names


@pytest.mark.slow
def test_a_model_without_a_classifier_is_refused(bert):
    with pytest.raises(UsageError, match="no token classifier"):
        TokenClassifier(bert, RUNTIME)


@pytest.mark.parametrize(
    ("tags", "names"),
    [
        ("B-A I-A B-A O I-A", ["a b", "c", "e"]),
        ("I-A I-A I-B O O", ["a b", "c"]),
        ("S-A B-A E-A I-A U-A", ["a", "b c", "d", "e"]),
        ("PER PER O LOC PER", ["a b", "d", "e"]),
    ],
)
def test_every_usual_scheme_of_labels_is_read(tags, names):
    text, labels, starts = "a b c d e", sorted({"O", *tags.split()}), np.arange(0, 10, 2)
    scores = np.eye(len(labels))[[labels.index(tag) for tag in tags.split()]]
    found = _mentions(text, np.maximum(starts - 1, 0), starts + 1, scores, labels)
    assert [text[start:end] for start, end in found.spans] == names
