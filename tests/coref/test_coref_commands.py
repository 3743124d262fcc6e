import numpy as np
import pytest

from dcabench import UsageError, evaluate, run_sweep, train
from dcabench.core.interfaces import Selection
from dcabench.coref.data.conll import read_conll, write_conll
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.data.workload import read_texts
from dcabench.coref.scoring import count, metrics


def test_train_then_evaluate_and_score_the_predictions(tmp_path):
    for split in ("train", "dev", "test"):
        texts = Synthetic().texts(Selection(candidates=1, mentions=60, documents=3, split=split))
        content = "".join(write_conll(one, [span.entity for span in one.spans]) for one in texts)
        (tmp_path / f"{split}.conll").write_text(content, "utf-8")
    workload, out, answers = f"conll:{tmp_path}", tmp_path / "model", tmp_path / "answers.txt"
    flags = ["--task", "coref", "--method", "decentralized", "--set", "epochs=4", "vocabulary=32"]
    assert train.main([*flags, "--workload", workload, "--out", str(out)]) == 0
    result = evaluate.evaluate_checkpoint(checkpoint=out, workload=workload, predictions=answers)

    keys, responses = (
        [{span[:2]: span.entity for span in text.spans} for _, text in read_conll(path)]
        for path in (tmp_path / "test.conll", answers)
    )
    sums = np.sum([count(*pair) for pair in zip(keys, responses, strict=True)], axis=0)
    assert result["conll_f1"] == pytest.approx(metrics(sums)["conll_f1"])
    assert 0.5 < result["conll_f1_low"] < result["conll_f1"] < result["conll_f1_high"]

    for file in ("test.conll", "new.conll", "model/model.safetensors"):
        with pytest.raises(UsageError, match="among the inputs"):
            evaluate.evaluate_checkpoint(
                checkpoint=out, workload=workload, predictions=tmp_path / file
            )
    single = evaluate.evaluate_checkpoint(checkpoint=out, workload=workload, documents=1)
    assert (single["conll_f1_low"], single["diagnostic"]) == (None, False)

    found = evaluate.evaluate_checkpoint(checkpoint=[out, out], workload=workload)
    (gap,) = found["differences"]
    assert (gap["method"], gap["slice"], gap["mentions"]) == (
        "decentralized [model] (2)",
        "all",
        180,
    )
    assert (gap["difference"], gap["outcome"]) == (0, "tie")
    with pytest.raises(UsageError, match="valid: one task"):
        evaluate.evaluate_checkpoint(checkpoint=out, method="prior", workload=workload)


@pytest.mark.slow
def test_a_timed_update_trains_the_method_itself_and_oracles_are_marked(tmp_path, undrawn):
    flags = {"candidates": 10, "mentions": 200, "documents": 1, "quick": True, "processes": 1}
    settings = {"evidence": "oracle", "properties": 16, "values": 32}
    methods = "pairwise,decentralized"
    run = run_sweep(
        task="coref", methods=methods, phase="train", settings=settings, out=tmp_path, **flags
    )
    pairwise, decentralized = (record.memory.host_peak_bytes for record in run.records)
    assert decentralized > pairwise + 2 * 2000 * 16 * 32 * 4  # its messages
    assert [record.diagnostic for record in run.records] == [False, True]


def test_conllu_goes_from_training_to_predictions(tmp_path):
    """With a zero, and two mentions that have the same ends."""
    words = [
        ("1", "them", "Entity=(e1-x-1(e2[1/2]-x-1)"),
        ("2", "today", "_"),
        ("3", "all", "Entity=(e2[2/2]-x-1)e1)"),
        ("3.1", "_", "Entity=(e2-x-1)"),
    ]
    rows = "".join("\t".join([number, word, *"_" * 7, misc]) + "\n" for number, word, misc in words)
    (data := tmp_path / "data").mkdir()
    for split in ("train", "dev", "test"):
        (data / f"en-{split}.conllu").write_text(f"# global.Entity = eid-etype-head\n{rows}\n")
    workload, out, answers = f"conll:{data}", tmp_path / "model", tmp_path / "answers.conllu"
    train.train_method(method="pairwise", workload=workload, out=out, settings={"vocabulary": 8})
    for backend in ("reference", "tuned"):
        result = evaluate.evaluate_checkpoint(
            checkpoint=out, workload=workload, predictions=answers, backend=backend
        )
        ((_, text),) = read_texts(answers)
        assert (text.name, text.pieces) == ("en-test", {0: ((0, 1), (2, 3))})
        assert len(text.spans) == 3
        response = {at: span.entity for at, span in enumerate(text.spans)}
        sums = np.array(count({0: 0, 1: 1, 2: 0}, response))
        assert result["conll_f1"] == pytest.approx(metrics(sums)["conll_f1"])
