"""The command: what it writes, what it refuses, and what the labels may not reach."""

import json
import re
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench import UsageError, evaluate_checkpoint
from dcabench.core.interfaces import Selection
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    KnowledgeFile,
)
from dcabench.linking.data.preparation import readers
from dcabench.linking.data.text import Entity
from dcabench.linking.data.workloads.jsonl import open_jsonl
from dcabench.prepare import main


def test_the_folder_is_a_workload(project):
    out, summary = project.prepare()
    scores = evaluate_checkpoint(method="prior", workload=f"jsonl:{out}", split="dev")
    assert scores["gold_recall"] == summary["splits"]["dev"]["gold_recall"] == 1
    assert scores["accuracy"] == summary["splits"]["dev"]["gold_recall_at_1"]
    words = (out / "words.txt").read_text().split()
    assert {"arno", "flows", "Pisa"} <= set(words)
    assert not {"the", "of", "1996"} & set(words)
    assert np.load(out / "words.npy").shape == (len(words), 306)
    assert np.linalg.norm(np.load(out / "entities.npy"), axis=1) == pytest.approx([1] * 4)
    assert not any(str(project.root).encode() in one for one in project.contents(out).values())


@pytest.mark.parametrize("with_vectors", [False, True])
def test_prepare_reports_the_audit_that_the_workload_has(project, with_vectors):
    unlinked = project.jsonl([{"id": "X1", "title": "Qq"}])
    mentions = {"Arno": "R1", "Qq": {"gold": "X1", "candidates": [{"id": "X1"}]}, "Zz": "Gone"}
    out, summary = project.prepare(
        project.corpus(("The Arno flows by Qq and Zz", mentions)),
        kb=[project.kb, unlinked],
        vectors=project.vectors if with_vectors else "none",
    )
    figures = open_jsonl(out).audit(Selection(candidates=50)).figures
    assert figures["tokens_without_vectors"] == (0.5 if with_vectors else 1)
    assert figures == {name: summary["splits"]["test"][name] for name in figures}


GOLD = st.sampled_from([None, "R1", "S1", "T2", "Nowhere", "Florence", ["T1", "Elsewhere"]])


@settings(max_examples=8)
@given(st.lists(st.tuples(GOLD, GOLD, GOLD), min_size=2, max_size=2), st.booleans())
def test_labels_outside_training_shape_nothing(project, labellings, with_kb):
    def all_but_labels(first, second, third):
        listed = {"gold": third, "candidates": [{"id": "T2"}, {"id": "Pisa"}]}
        dev = project.corpus(("Arno in Firenze", {"Arno": first, "Firenze": second}))
        test = project.corpus(("Firenze and Pisa", {"Firenze": first, "Pisa": listed}))
        corpus = [project.splits()[0], f"dev={dev}", test]
        files = project.contents(project.prepare(corpus, kb=[project.kb] * with_kb)[0])
        for name in ("splits/dev.jsonl", "splits/test.jsonl"):
            files[name] = re.sub(rb',"gold":("\w+"|\[[^]]*\])', b"", files[name])
        return files

    assert all_but_labels(*labellings[0]) == all_but_labels(*labellings[1])


def test_candidates_come_from_the_corpus_or_else_from_names(project):
    own = {"gold": "Ostend", "candidates": [{"id": "T2"}, {"id": "New_one"}]}
    corpus = project.corpus(("Arnus, Florence, him", {"Arnus": "R1", "Florence": own, "him": None}))
    out, summary = project.prepare(corpus, vectors="none")
    by_alias, listed, nil = project.read(out / "splits/test.jsonl")[0]["mentions"]
    assert by_alias["candidates"][0]["id"] == "R1"
    assert listed["gold"] == "T2"
    assert {one["id"]: one["prior"] for one in listed["candidates"]} == pytest.approx(
        {"T2": 8 / 9, "New_one": 1 / 9}
    )
    assert (nil["text"], nil.get("gold"), summary["splits"]["test"]["scored"]) == ("him", None, 2)
    assert {"id": "New_one", "title": "New one"} in project.read(out / "entities.jsonl")
    assert [(one["count"], one["first"]) for one in summary["irregularities"]] == [(1, "New_one")]
    assert not (out / "words.txt").exists()


@pytest.mark.parametrize("with_vectors", [False, True])
def test_without_a_knowledge_base_mentions_have_no_candidates(project, with_vectors):
    corpus = project.corpus(("Arno", {"Arno": "R1"}))
    out, summary = project.prepare(
        corpus, kb=[], vectors=project.vectors if with_vectors else "none"
    )
    assert (summary["entities"], summary["splits"]["test"]["golds_missing_from_kb"]) == (0, 1)
    assert evaluate_checkpoint(method="prior", workload=f"jsonl:{out}")["accuracy"] == 0


def test_a_later_knowledge_base_adds_to_an_earlier(project):
    later = {"id": "R1", "title": "Other", "aliases": ["Arnus", "Fiume"], "description": "Wet"}
    out, _ = project.prepare(kb=[project.kb, project.jsonl([later])], vectors="none")
    assert project.read(out / "entities.jsonl")[0] == later | {
        "title": "Arno (river)",
        "links": ["T1"],
    }


def read_plug_in_corpus(path, irregularities):
    irregularities.add("things were odd", "here")
    irregularities.add("things were odd", "there")
    end = int(path.read_text())
    document = AnnotatedDocument("one", "Arno", (Annotation(0, end, ("old",)),))
    return CorpusFile(documents=[document], notes=["About the\ndocuments."])


def read_plug_in_kb(path, irregularities):
    entities = [Entity("new", "Arno")]
    return KnowledgeFile(entities=entities, other_ids={"old": "new"}, notes=["About the entities."])


@pytest.fixture
def plug_ins(monkeypatch):
    def with_plug_in(group):
        name = "read_plug_in_kb" if "kb" in group else "read_plug_in_corpus"
        return [*installed(group=group), EntryPoint("mine", f"{__name__}:{name}", group)]

    installed = readers.entry_points
    monkeypatch.setattr(readers, "entry_points", with_plug_in)


def test_plug_in_formats(project, plug_ins, capsys):
    source, out = f"mine:{project.file(['4'])}", project.new_path()
    flags = ["--corpus", source, "--kb", source, "--vectors", "none", "--json", "--out", str(out)]
    assert main(flags) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["irregularities"] == [{"kind": "things were odd", "count": 2, "first": "here"}]
    assert summary["splits"]["test"]["gold_recall"] == 1
    assert (out / "notes.txt").read_text() == "About the documents.\nAbout the entities.\n"

    def notes(corpus):
        return project.prepare(corpus, kb=f"jsonl:{out}", vectors="none")[1]["notes"]

    assert notes(project.corpus(("Other text", {}))) == ["About the entities."]
    assert notes(f"jsonl:{out}/splits/test.jsonl") == summary["notes"]


def test_a_mention_beyond_its_text_is_refused(project, plug_ins):
    with pytest.raises(UsageError, match="document 'one' of test: start 0 and end 9"):
        project.prepare(f"mine:{project.file(['9'])}")


def test_a_training_document_in_another_split_is_reported(project):
    corpus = project.corpus(("Arno", {"Arno": "R1"}))
    (found,) = project.prepare([f"train={corpus}", corpus], vectors="none")[1]["irregularities"]
    assert found["kind"] == "documents of test have the text of a training document"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--corpus {path}", "valid: [SPLIT=]FORMAT:PATH, with a FORMAT of aida"),
        ("--corpus conll:{path}", "unknown --corpus format 'conll'"),
        ("--corpus ../up=jsonl:{path}", "bad split '../up'"),
        ("--corpus jsonl:{path}.gone", "does not exist"),
        ("--corpus jsonl:{path} --corpus jsonl:{path}", "is in split test already"),
        ("--corpus jsonl:{path} --kb train=jsonl:{path}", "bad --kb"),
        ("--corpus jsonl:{path} --kb pprforned:{path}", "pprforned:{path} is a file"),
        ("--corpus jsonl:{path} --kb jsonl:{empty}", "holds no entities"),
        ("--corpus jsonl:{path} --vectors glove.txt", "--vectors glove.txt does not exist"),
        ("--corpus jsonl:{path} --out {path}", "exists; valid: a new or empty folder"),
        ("--corpus jsonl:{path} --out {path}/inside", "is not a folder that you can write"),
    ],
)
def test_bad_usage_gets_one_line(project, capsys, flags, message):
    path, out = project.corpus(("Arno", {})).removeprefix("jsonl:"), project.new_path()
    words = flags.format(path=path, empty=project.file([])).split()
    for flag, usual in (("--vectors", "none"), ("--out", str(out))):
        if flag not in words:
            words += [flag, usual]
    assert main(words) == 2
    assert message.format(path=path) in capsys.readouterr().err.splitlines()[-1]
    assert not out.exists()
