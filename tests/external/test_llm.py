"""The LLM and the cascade of examples/llm.py, with the real model."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import made_up_data
from dcabench import load_linker, train_method
from dcabench.core.counters import CountLog
from dcabench.linking.data.text import Candidate, Mention, TextDocument
from dcabench.registry import load_task

pytestmark = pytest.mark.slow


@pytest.fixture
def llm(monkeypatch):
    transformers = pytest.importorskip("transformers", reason="needs the encoders extra")
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.syspath_prepend(Path.cwd())
    from examples import llm

    try:
        transformers.AutoConfig.from_pretrained(llm.LlmSettings.llm)
    except OSError:
        pytest.skip(f"{llm.LlmSettings.llm} cannot be downloaded")
    return llm


def test_the_llm_picks_a_candidate_wherever_it_is_listed(llm, load):
    linker, text = load(llm.Llm), "Paris is the capital city of France."
    titles = ["Paris, the capital of France", "Paris Hilton", "Plaster of Paris"]
    with (log := CountLog()).recording(0):
        for listed in (titles, titles[::-1], titles[:1], []):
            mention = Mention(0, 5, "Paris", tuple(Candidate(one, one, 0.3) for one in listed))
            answers = linker.link(TextDocument("1", text, (mention,)))
            assert answers == [titles[0] if listed else None]
    counts = log.sums([0])
    assert counts["calls"] == 2
    assert counts["tokens"] > 2 * len(text.split())


def test_the_cascade_asks_the_llm_only_below_its_threshold(llm, tmp_path):
    workload, dca = f"jsonl:{made_up_data.write_jsonl(tmp_path / 'data')}", tmp_path / "dca"
    train_method(method="dca", workload=workload, out=dca, settings={"epochs": 1})
    document = made_up_data.load(load_task("linking").open(workload)).text.labelled[0].document
    ambiguous = [mention for mention in document.mentions if len(mention.candidates) > 1]
    document = replace(document, mentions=tuple(ambiguous[:4]))
    rows = load_linker(dca, workload)(document)
    middle = sorted(row["confidence"] for row in rows)[2]
    settings = {"dca": dca, "threshold": middle}
    cascade = load_linker(None, workload, method="examples.llm:Cascade", settings=settings)
    asked = load_linker(None, workload, method="examples.llm:Llm")(document)
    with (log := CountLog()).recording(0):
        answers = [row["entity"] for row in cascade(document)]
    doubtful = [row["confidence"] < middle for row in rows]
    assert log.sums([0])["calls"] == sum(doubtful) > 0
    expected = [(asked if doubt else rows)[at] for at, doubt in enumerate(doubtful)]
    assert answers == [row["entity"] for row in expected]
