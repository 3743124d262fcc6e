"""`--kb jsonl:DIR` adds rows to a workload's vectors, and changes none."""

import numpy as np
import pytest

from dcabench import UsageError
from dcabench.core.interfaces import Selection
from dcabench.linking.data.formats.jsonl import find_splits
from dcabench.linking.data.workloads.jsonl import open_jsonl
from dcabench.linking.fingerprint import fingerprint, matches

NEW = [{"id": "A0", "title": "Pisa river tower"}, {"id": "A1", "title": "Qq", "links": ["T2"]}]


@pytest.fixture(scope="module")
def base(project):
    return project.prepare()[0]


def extended(project, base, **flags):
    corpus = project.corpus(("The Arno by Pisa", {"Arno": "R1", "Pisa": "A0"}))
    return project.prepare(corpus, kb=[project.jsonl(NEW), f"jsonl:{base}"], **flags)[0]


def test_old_rows_stay_and_new_ones_join_their_space(project, monkeypatch):
    monkeypatch.setattr("dcabench.linking.data.preparation.embedding.COMMON_WORDS", 0)
    base = project.prepare()[0]
    out = extended(project, base)
    for name in ("words.npy", "entities.npy"):
        old = np.load(base / name)
        assert np.load(out / name)[: len(old)].tobytes() == old.tobytes()
    words = (out / "words.txt").read_text().split()
    assert words == [*(base / "words.txt").read_text().split(), "Pisa", "tower"]
    pisa = project.rows["Pisa"] / np.linalg.norm(project.rows["Pisa"])
    assert np.load(out / "words.npy")[-2] == pytest.approx([0] * 300 + [*pisa], abs=1e-6)
    ids = [one["id"] for one in project.read(out / "entities.jsonl")]
    graph = dict(zip(ids, np.load(out / "entities.npy")[:, :300] * 2**0.5, strict=True))
    river = np.load(out / "words.npy")[words.index("river"), :300] * 2**0.5
    assert graph["A0"] == pytest.approx(river, abs=1e-6)
    assert graph["A1"] == pytest.approx(graph["T2"], abs=1e-3)  # through its link


def test_a_checkpoints_fingerprint_fits_the_extended_folder(project, base):
    def vectors(folder):
        return (
            open_jsonl(folder)
            .load(Selection(candidates=8, split=next(iter(find_splits(folder)))))
            .kb
        )

    stored = fingerprint(vectors(base))
    assert matches(stored, vectors(extended(project, extended(project, base))))
    anew = project.prepare(kb=[project.jsonl(NEW), f"jsonl:{base}/entities.jsonl"])[0]
    assert not matches(stored, vectors(anew))


def test_vectors_of_another_space_are_refused(project, base):
    with pytest.raises(UsageError, match="is not what made the vectors"):
        extended(project, base, vectors=project.file(["arno 1 2 3 4 5 6"]))
    with pytest.raises(UsageError, match="must name the file or folder"):
        extended(project, base, vectors=None)
    with pytest.raises(UsageError, match="only one can be extended"):
        project.prepare(kb=[f"jsonl:{base}"] * 2)


def test_replaced_vectors_are_refused(project):
    base = project.prepare()[0]
    for name in ("words.npy", "entities.npy"):
        np.save(base / name, np.load(base / name)[:, :5])
    with pytest.raises(UsageError, match="were replaced"):
        extended(project, base)


def test_a_folder_of_the_users_own_making(project, tmp_path):
    (tmp_path / "entities.jsonl").write_text('{"title": "Arno", "neighbours": ["river"]}\n')
    (tmp_path / "words.txt").write_text("river\t7\ntower\t3\n")
    (tmp_path / "notes.txt").write_text("Mine.\n")
    np.save(tmp_path / "words.npy", np.array([[3.0, 0], [0, 2]]))
    np.save(tmp_path / "entities.npy", np.array([[5.0, 1]]))
    out = extended(project, tmp_path, vectors=None)
    assert np.load(out / "words.npy").tolist() == [[3, 0], [0, 2]]
    assert np.load(out / "entities.npy")[:2].ravel() == pytest.approx([5, 1, 0.5**0.5, 0.5**0.5])
    assert project.read(out / "entities.jsonl")[0]["neighbours"] == ["river"]
    assert (out / "notes.txt").read_text() == "Mine.\n"
    with pytest.raises(UsageError, match="prepare did not make the vectors"):
        extended(project, tmp_path)


def test_a_corpus_finds_entities_by_wikipedias_spellings_and_by_ids_kept_from_the_base(project):
    entities = [{"title": "New York"}, {"id": "http://dbpedia.org/resource/Old_Town", "title": "X"}]
    base = project.prepare(kb=[project.kb, project.jsonl(entities)], vectors="none")[0]
    (base / "other_ids.json").write_text('{"OMIM:1": "T1"}')
    corpus = project.corpus(("a b c", {"a": "New_York", "b": "Old_Town", "c": "OMIM:1"}))
    out = project.prepare(corpus, kb=f"jsonl:{base}", vectors="none")[0]
    (document,) = project.read(out / "splits/test.jsonl")
    assert [one["gold"] for one in document["mentions"]] == ["New York", entities[1]["id"], "T1"]
    assert project.read(out / "other_ids.json") == [{"OMIM:1": "T1"}]


def test_a_title_of_two_entities_is_refused(project):
    twins = project.jsonl([{"id": "Q1", "title": "Paris"}, {"id": "Q2", "title": "Paris"}])
    with pytest.raises(UsageError, match="'Paris' is the title of Q1 and Q2"):
        project.prepare(project.corpus(("Paris", {"Paris": "Paris"})), kb=twins, vectors="none")
