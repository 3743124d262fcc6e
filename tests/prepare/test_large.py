"""A knowledge base in its compact form: built once, shared, mapped, and gathered by rows."""

import errno
import gzip
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dcabench import UsageError, evaluate_checkpoint, load_linker, train_method
from dcabench.core.cache import cache_root
from dcabench.core.interfaces import Runtime, Selection
from dcabench.linking.data.formats import files
from dcabench.linking.data.preparation import pipeline
from dcabench.linking.data.workloads.jsonl import open_jsonl
from dcabench.linking.features import entity_vectors
from dcabench.linking.kb import merge
from dcabench.prepare import main, prepare_workload
from dcabench.registry import load_method

FIXTURE = Path(__file__).parents[1] / "fixtures" / "jsonl-format-2"
BARE = [{"id": "B1", "title": "Pisa tower"}, {"id": "B2", "title": "Qq", "description": "A river"}]
DEV = Selection(candidates=8, split="dev")


def kb_alone(project, **flags):
    flags = {"kb": [project.kb, project.jsonl(BARE)], "vectors": project.vectors} | flags
    prepare_workload(out=(out := project.new_path()), progress=False, **flags)
    return out


@pytest.fixture(scope="module")
def kb(project):
    return kb_alone(project)


@pytest.fixture(scope="module")
def workload(project, kb):
    return project.prepare(kb=f"jsonl:{kb}", vectors=None)[0]


@pytest.fixture(scope="module")
def checkpoint(project, workload):
    out = project.new_path()
    train_method(method="dca", workload=f"jsonl:{workload}", out=out, progress=False)
    return out


def vectors_by_id(folder):
    text = open_jsonl(folder).for_new_text(8).text
    return dict(zip(text.entities, text.vectors[1:], strict=True))


def test_a_workload_shares_every_byte_and_outlives_its_knowledge_base(project):
    base = kb_alone(project)
    out = project.prepare(kb=f"jsonl:{base}", vectors=None)[0]
    shared = project.contents(base).keys() - {"prepared.json"}
    assert {"entities.jsonl", "index/names/entries.npy", "vectors/codes.npy"} <= shared
    assert all((out / name).samefile(base / name) for name in shared)
    assert not (out / "entities.jsonl").stat().st_mode & 0o222
    shutil.rmtree(base)
    assert evaluate_checkpoint(method="prior", workload=f"jsonl:{out}", split="dev")["accuracy"]
    cached = {path.name for path in open_jsonl(out).folder.rglob("*")}
    assert not cached & {"kb", "index", "entities.jsonl"}


def test_on_another_file_system_it_is_still_not_copied(project, kb, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    out = project.prepare(kb=f"jsonl:{kb}", vectors=None)[0]
    assert (out / "vectors/table.npy").readlink() == kb / "vectors/table.npy"
    assert evaluate_checkpoint(method="prior", workload=f"jsonl:{out}", split="dev")["accuracy"]


def test_a_large_file_is_hashed_only_when_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_REMEMBERED_BYTES", 1)
    (path := tmp_path / "large").write_text("one")
    first, before = files.file_digest(path, 99), path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(files, "chunks", None)
        assert files.file_digest(path, 99) == first
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("two")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert files.file_digest(path, 99) != first
    assert any((cache_root() / "digests").iterdir())


def test_a_bare_entity_is_the_sum_of_its_words(kb):
    text = open_jsonl(kb).for_new_text(8).text
    table, rows = text.vectors.word_table, text.vocabulary.words
    total = table[rows["Pisa"]] + table[rows["tower"]]
    found = vectors_by_id(kb)
    assert found["B1"] == pytest.approx(total / np.linalg.norm(total), abs=1e-6)
    assert found["B2"] == pytest.approx(table[rows["river"]], abs=1e-6)
    assert found["R1"] @ found["T1"] > 0.4 + found["R1"] @ found["T2"]  # by their link
    assert len(np.load(kb / "vectors/codes.npy")) == 4  # those with links


@pytest.mark.parametrize("small", [0, 100])
def test_vectors_do_not_depend_on_the_test_documents(project, monkeypatch, small):
    monkeypatch.setattr(pipeline, "SMALL", small)

    def vectors(*documents):
        out = project.prepare([*project.splits(), project.corpus(*documents)])[0]
        if not small:
            return vectors_by_id(out)
        ids = [one["id"] for one in project.read(out / "entities.jsonl")]
        return dict(zip(ids, np.load(out / "entities.npy"), strict=True))

    listed = {"gold": "Arno_tower", "candidates": [{"id": "Arno_tower"}, {"id": "A_river"}]}
    first, second = vectors(("Ostend", {"Ostend": "T2"})), vectors(("Pisa flows", {"Pisa": listed}))
    assert second.keys() - first.keys() == {"Arno_tower", "A_river"}
    assert all(first[id_].tobytes() == second[id_].tobytes() for id_ in first)


def test_test_labels_change_no_candidate_prior_or_vector(project, monkeypatch):
    monkeypatch.setattr(pipeline, "SMALL", 0)

    def without_labels(arno, florence):
        test = project.corpus(("Arno, Florence", {"Arno": arno, "Florence": florence}))
        out = project.prepare([*project.splits(), test])[0]
        (document,) = project.read(out / "splits/test.jsonl")
        lists = [mention["candidates"] for mention in document["mentions"]]
        assert all(lists)
        return project.contents(out) | {"splits/test.jsonl": lists}

    assert without_labels("R1", "T1") == without_labels("S1", None) == without_labels("New", "T2")


@pytest.mark.parametrize("backend", ["reference", "tuned"])
@pytest.mark.parametrize("name", ["dca", "ment-norm"])
def test_gathered_rows_give_the_scores_of_the_whole_table(workload, name, backend, monkeypatch):
    method, data = (
        load_method(name),
        open_jsonl(workload).load(Selection(candidates=8, split="train")),
    )
    model = method.build(data, method.settings(), 0)

    def scores(start):
        answers = method.answer_all(model, data, Runtime(backend=backend, input=start))
        return np.concatenate([answer.scores for answer in answers])

    from_ids, from_text = scores("ids"), scores("text")
    monkeypatch.setattr(method.backends[backend].resolve(), "gathers", False)
    assert from_ids.tolist() == from_text.tolist() == scores("text").tolist()


def test_a_plug_in_may_take_rows_of_a_table_that_is_too_large(workload, monkeypatch):
    monkeypatch.setattr(entity_vectors, "WHOLE_TABLE_BYTES", 0)
    vectors = open_jsonl(workload).load(DEV).text.vectors
    table = entity_vectors.Gathered.of(vectors, None).entity_vectors
    assert table[np.array([[3], [1]])].tolist() == [[table[3].tolist()], [table[1].tolist()]]
    with pytest.raises(UsageError, match="too large for one table"):
        np.asarray(table)
    with pytest.raises(IndexError):
        table[len(table)]


def test_more_entities_keep_the_old_vectors_and_checkpoints(project, kb, checkpoint):
    more = project.jsonl([{"id": "A0", "title": "Rock tower", "redirects": ["T2"]}])
    out = project.prepare(kb=[more, f"jsonl:{kb}"], vectors=None)[0]
    old, new = vectors_by_id(kb), vectors_by_id(out)
    assert list(new) == [*old, "A0"]
    assert all(old[id_].tobytes() == new[id_].tobytes() for id_ in old)
    assert load_linker(checkpoint, f"jsonl:{out}")("[[Rock tower]]")[0]["top"][0]["id"] == "A0"
    other = project.file(["arno 1 2 3 4 5 6"])
    with pytest.raises(UsageError, match="trained on other vectors"):
        load_linker(checkpoint, f"jsonl:{kb_alone(project, vectors=other)}")


def test_a_knowledge_base_alone_links_but_is_not_scored(kb, checkpoint):
    known, invented = load_linker(checkpoint, f"jsonl:{kb}")("[[Arnus]] by [[Zorblax Quux]]")
    assert (known["entity"], invented["entity"], invented["top"]) == ("R1", None, [])
    with pytest.raises(UsageError, match="a knowledge base without documents"):
        evaluate_checkpoint(method="prior", workload=f"jsonl:{kb}")


def test_changed_or_damaged_files_are_noticed(project, workload, tmp_path):
    def copy(source):
        return Path(shutil.copytree(source, project.new_path(), copy_function=shutil.copyfile))

    with ((edited := copy(workload)) / "entities.jsonl").open("a") as file:
        file.write('{"title": "New"}\n')
    with pytest.raises(UsageError, match="was changed, so its vectors no longer fit"):
        open_jsonl(edited)
    os.truncate((cut := copy(workload)) / "vectors/codes.npy", 200)
    with pytest.raises(UsageError, match=r"codes\.npy: is missing or damaged"):
        open_jsonl(cut).load(DEV)
    (newer := copy(workload) / "prepared.json").write_text('{"format_version": 3}')
    with pytest.raises(UsageError, match="upgrade dcabench"):
        open_jsonl(newer.parent)
    with ((plain := copy(project.prepare(vectors="none")[0])) / "entities.jsonl").open("a") as file:
        file.write('{"title": "New"}\n')
    assert open_jsonl(plain).load(DEV).text.entities.candidates("New")[0].id == "New"


def test_a_folder_that_lacks_any_file_is_not_shared(project, kb):
    base = Path(shutil.copytree(kb, project.new_path()))
    corpus = project.splits()
    for path in [path for path in base.glob("*/**/*") if path.is_file()]:
        aside = path.rename(project.new_path())
        with pytest.raises(UsageError, match=re.escape(f"{path}: is missing")):
            project.prepare(corpus, kb=f"jsonl:{base}", vectors=None)
        aside.rename(path)


@pytest.mark.parametrize("more", [[], [{"title": "Rock tower"}]])
def test_gzipped_words_are_shared_and_extended(project, kb, more):
    base = Path(shutil.copytree(kb, project.new_path()))
    for path in base.glob("vectors/*.txt"):
        path.with_suffix(".txt.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()

    def prepared(folder):
        sources = [f"jsonl:{folder}", *([project.jsonl(more)] if more else [])]
        out, summary = project.prepare(kb=sources, vectors=None)
        return summary, {id_: row.tolist() for id_, row in vectors_by_id(out).items()}

    assert prepared(base) == prepared(kb)


@pytest.mark.slow
@pytest.mark.parametrize("most_bytes", [100, 3000, 12_000])
def test_a_full_disk_gets_one_line_and_leaves_nothing(project, tmp_path, most_bytes):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    flags = ["--kb", project.kb, "--vectors", str(project.vectors), "--out", str(tmp_path / "out")]
    command = [sys.executable, "-m", "dcabench.prepare", *flags]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert done.stderr.splitlines()[-1].endswith("; nothing was kept")
    assert "Traceback" not in done.stderr


def test_a_disk_that_fills_while_sorting_is_named_too(project, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(merge, "_FIRST_MOVES", "COPY parts TO '/dev/full' (USE_TMP_FILE false)")
    assert main(["--kb", project.kb, "--vectors", "none", "--out", str(tmp_path / "out")]) == 2
    assert capsys.readouterr().err.endswith("No space left on device; nothing was kept\n")
    assert not any(tmp_path.iterdir())


def test_format_2_opens_with_its_checkpoint(tmp_path):
    predictions = tmp_path / "predictions.jsonl"
    workload = f"jsonl:{FIXTURE / 'workload'}"
    evaluate_checkpoint(
        checkpoint=FIXTURE / "checkpoint", workload=workload, split="dev", predictions=predictions
    )
    for found, stored in zip(
        *(path.read_text().splitlines() for path in (predictions, FIXTURE / predictions.name)),
        strict=True,
    ):
        kept = json.loads(stored)
        assert {key: json.loads(found)[key] for key in kept} == pytest.approx(kept, abs=1e-4)
