import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.errors import InputError, UsageError
from dcabench.core.interfaces import Selection
from dcabench.linking.data.text import TYPES
from dcabench.linking.data.workloads import aida
from dcabench.linking.data.workloads.aida import open_aida
from dcabench.linking.features.documents import MISSED
from dcabench.linking.features.tokens import folded_words
from dcabench.linking.kb.pprforned import MAX_FILE_BYTES
from made_up_aida import (
    candidate_line,
    document_path,
    made_up_documents,
    mention_line,
    shuffle_candidates,
    write_documents,
    write_made_up_aida,
)
from made_up_data import labels, stored_bytes


def load(workload, split="test"):
    return workload.load(Selection(candidates=1000, split=split))


def only_document(root, lines):
    corpus = load(open_aida(write_documents(root, {1163: lines})))
    return corpus.kb, corpus.documents[0]


def assert_same_arrays(one, other):
    assert one.folder != other.folder
    stored, other_stored = stored_bytes(one), stored_bytes(other)
    assert stored.keys() == other_stored.keys() != set()
    assert [name for name in stored if stored[name] != other_stored[name]] == []


def test_candidates_fall_by_prior_and_gold_follows_the_url(tmp_path):
    _, document = only_document(
        tmp_path,
        [
            mention_line("Arno", "Arno:_A_Life"),
            candidate_line(1, "Arno_(band)", 0, kind="ORG"),
            candidate_line(2, "Arno:_A_Life", 1, kind="UKN"),
            candidate_line(3, "Arno", 7499, kind="GPE"),
            candidate_line(4, "Arno_(poet)", 2496, kind="PER"),
            mention_line("Arno", "Unlisted"),
            candidate_line(1, "Arno_(band)", 0, kind="ORG"),
            mention_line("Arno", "Arno"),
        ],
    )
    assert document.candidates.lengths.tolist() == [4, 1, 0]
    assert document.priors == pytest.approx([0.75, 0.2497, 0.001, 0.001, 1])
    assert [TYPES[t] for t in document.candidate_types] == ["GPE", "PER", "UNK", "ORG", "ORG"]
    assert document.gold.tolist() == [2, MISSED, MISSED]
    assert labels(open_aida(tmp_path), "b") == [
        ("Arno", ["Arno", "Arno_(poet)", "Arno:_A_Life", "Arno_(band)"], ("Arno:_A_Life",)),
        ("Arno", ["Arno_(band)"], ("Unlisted",)),
        ("Arno", [], ("Arno",)),
    ]


@pytest.mark.parametrize(("words_each", "reach"), [(1, 20), (4, 50)])
def test_context_is_the_nearest_words_of_other_mentions(tmp_path, words_each, reach):
    words = [f"w{number:03}" for number in range(61 * words_each)]  # word i has row i + 1
    texts = [" ".join(words[i : i + words_each]) for i in range(0, len(words), words_each)]
    lines = [mention_line(f"{text} unheard") for text in texts]
    title = "_".join(words)
    lines[30:31] = [mention_line(texts[30], title), candidate_line(1, title)]
    _, document = only_document(tmp_path, lines)
    start, end = 30 * words_each + 1, 31 * words_each + 1
    assert document.mentions == 1
    assert document.context.ids.tolist() == [*range(start - reach, start), *range(end, end + reach)]
    assert document.left.ids.tolist() == [*range(start - 3, start)]
    assert document.inside.ids.tolist() == [*range(start, end)]
    assert document.right.ids.tolist() == [*range(end, end + 3)]


def test_a_mention_knows_its_place_in_its_context(tmp_path):
    mention = [mention_line("Arno Elst", "Arno_Elst"), candidate_line(1, "Arno_Elst")]
    _, document = only_document(tmp_path, mention * 3)
    assert document.context.lengths.tolist() == [4, 4, 4]
    assert document.words_before.tolist() == [0, 2, 4]
    assert document.select(np.array([2, 0])).words_before.tolist() == [4, 0]


def test_words_are_folded():
    assert folded_words("U.S._Open_(José's) São-Tomé") == ["us", "open", "joses", "sao", "tome"]


def test_neighbours_are_the_union_of_links_over_files(tmp_path):
    first = [mention_line("A", "A"), candidate_line(1, "A", 9, [1, 3]), candidate_line(3, "C", 1)]
    second = [mention_line("A"), candidate_line(1, "A", 9, [2, 77]), candidate_line(2, "B", 5)]
    third = [mention_line("A", "A"), candidate_line(1, "A", 9), first[2], second[2]]
    corpus = load(open_aida(write_documents(tmp_path, {1: first, 2: second, 1163: third})))
    kb, (a, b, c) = corpus.kb, corpus.documents[0].candidates.ids
    assert np.array_equal(kb.word_vectors[kb.neighbours.row(a)], kb.entity_vectors[[b, c]])
    assert np.array_equal(kb.word_vectors[kb.neighbours.row(c)], kb.entity_vectors[[a]])
    assert [kb.descriptions.row(e).tolist() for e in (0, a, c)] == [[], [1, 2, 3], [3, 1]]


@pytest.mark.parametrize("lines", [[], [mention_line("Nobody")]])
def test_a_document_without_linkable_mentions_is_kept(tmp_path, lines):
    _, document = only_document(tmp_path, lines)
    assert (document.name, document.mentions) == ("1163", 0)


def test_splits_and_their_aliases(tmp_path):
    workload = open_aida(write_made_up_aida(tmp_path))
    for first, names in {
        "1": ("train", "aida-train"),
        "947": ("dev", "A", "AIDA-A", "testa"),
        "1163": ("test", "b", "aida-b", "testB"),
    }.items():
        assert {load(workload, name).documents[0].name for name in names} == {first}


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), order=st.integers(0, 2**32))
def test_the_order_of_candidates_and_links_reaches_nothing(seed, order):
    documents = made_up_documents((1, 2, 947, 1163), seed)
    shuffled = {number: shuffle_candidates(lines, order) for number, lines in documents.items()}
    with tempfile.TemporaryDirectory() as scratch:
        assert_same_arrays(
            open_aida(write_documents(Path(scratch, "given"), documents)),
            open_aida(write_documents(Path(scratch, "shuffled"), shuffled)),
        )


@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(lambda text: "\ufeff" + text, id="bom"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: "\n" + text.replace("\n", "\n \n"), id="blank lines"),
        pytest.param(lambda text: text.replace("\n", "\t\t\n"), id="more tabs"),
        pytest.param(lambda text: text.replace("\t\n", "\n"), id="no tabs"),
        pytest.param(lambda text: text.rstrip("\n"), id="no last newline"),
    ],
)
def test_resaved_files_give_the_same_arrays(tmp_path, resave):
    clean = open_aida(write_made_up_aida(tmp_path))
    for path in tmp_path.glob("*/*/*"):
        path.write_bytes(resave(path.read_bytes().decode()).encode())
    assert_same_arrays(clean, open_aida(tmp_path))


def test_the_hash_covers_content_numbers_and_recipe_only(tmp_path, monkeypatch):
    root = write_made_up_aida(tmp_path / "one")
    original = open_aida(root).content_hash
    assert len(bytes.fromhex(original)) == 8

    copy = write_made_up_aida(tmp_path / "copy") / "AIDA_candidates"
    for stray in (".DS_Store", "PART_1.zip", "PART_1_1000/._1", "PART_1_1000/1~"):
        (copy / stray).write_bytes(b"\xff\x00")
    assert open_aida(copy).content_hash == original

    hashes = {original, open_aida(write_made_up_aida(tmp_path / "other", seed=1)).content_hash}
    document_path(root, 12).rename(document_path(root, 13))
    hashes.add(open_aida(root).content_hash)
    monkeypatch.setattr(aida, "RECIPE", aida.RECIPE + 1)
    hashes.add(open_aida(root).content_hash)
    assert len(hashes) == 4


def test_a_build_is_announced_once_and_a_partial_copy_always(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DCABENCH_CACHE", str(tmp_path / "cache"))
    root = write_made_up_aida(tmp_path / "data")
    document_path(root, 5).write_bytes(b"")
    for builds in (True, False):
        open_aida(root)
        out, err = capsys.readouterr()
        assert out == ""
        assert ("building vectors" in err) == builds
        assert "1,372 of 1,393 documents are missing or empty (the first is 5)" in err


@pytest.mark.parametrize(
    ("name", "problem"),
    [("absent", "does not exist"), ("data.tar.xz", "unpack it"), ("empty", "no documents")],
)
def test_a_wrong_path_says_what_is_valid(tmp_path, name, problem):
    (tmp_path / "data.tar.xz").touch()
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match=f"^[^\n]*{problem}.*valid: .*AIDA_candidates folder$"):
        open_aida(tmp_path / name)


def test_a_document_in_two_parts_is_refused(tmp_path):
    write_made_up_aida(tmp_path)
    document_path(tmp_path, 1163).with_name("1").touch()
    with pytest.raises(InputError, match="same document number"):
        open_aida(tmp_path)


def test_an_oversized_file_is_refused(tmp_path):
    with document_path(write_made_up_aida(tmp_path), 1).open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 16 MiB"):
        open_aida(tmp_path)


def test_building_imports_neither_torch_nor_numba(tmp_path):
    script = (
        "import pathlib, sys; from dcabench.linking.data.workloads.aida import open_aida;"
        "open_aida(pathlib.Path(sys.argv[1])); print({'torch', 'numba'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write_made_up_aida(tmp_path, seed=404)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("split", "documents", "empty", "mentions", "without_gold"),
    [("train", 946, 4, 18540, 2), ("dev", 216, 0, 4791, 0), ("test", 231, 1, 4485, 0)],
)
@pytest.mark.slow
def test_real_counts(aida_path, capsys, split, documents, empty, mentions, without_gold):
    found = load(open_aida(aida_path), split).documents
    assert "partial copy" not in capsys.readouterr().err
    assert len(found) == documents
    assert sum(document.mentions == 0 for document in found) == empty
    assert sum(document.mentions for document in found) == mentions
    assert sum((document.gold == MISSED).sum() for document in found) == without_gold


@pytest.mark.slow
def test_real_knowledge_base_and_prior(aida_path):
    corpus = load(open_aida(aida_path), "dev")
    kb = corpus.kb
    assert kb.entity_vectors.shape == (36545 + 1, 300)
    assert kb.neighbours.lengths.max() == 100
    for table in (kb.entity_vectors, kb.word_vectors):
        assert not table[0].any()
        assert np.allclose(np.linalg.norm(table[1:], axis=1), 1)
    gold = np.concatenate([document.gold for document in corpus.documents])
    assert (gold == 0).mean() == pytest.approx(0.814, abs=0.002)  # file order would give 1


@pytest.mark.slow
def test_real_file_order_reaches_nothing(aida_path, tmp_path):
    for path in aida_path.glob("AIDA_candidates/*/*"):
        lines = [line for line in path.read_text("utf-8").split("\n") if line]
        number = int(path.name)
        write_documents(tmp_path, {number: shuffle_candidates(lines, number)})
    assert_same_arrays(open_aida(aida_path), open_aida(tmp_path))
