"""Word vectors from a text file or from a model's folder."""

import gzip
import json
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from dcabench import UsageError
from dcabench.linking.data.preparation.word_sources import open_words

GLOVE = "the 1 0\n, 0 1\nArno 2 -1e0\nriver 3 .5\n"


def read(path, tokens=("Arno", "River", "absent"), common=2):
    words, rows = open_words(str(path)).vectors(set(tokens), common)
    return dict(zip(words, rows.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        f"4 2\n{GLOVE}".replace("\n", " \n"),
        "\ufeff\n" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        "Arno 11\t9\t9\n" + GLOVE.replace(", 0 1\n", "").replace(" ", "\t"),
        GLOVE.replace("Arno", "Arno river 9 9\n\xa0 9 9\nArno") + "Arno 8 8\n",
    ],
)
@pytest.mark.parametrize("name", ["vectors.txt", "vectors.txt.gz"])
def test_vector_files_as_they_are_saved(tmp_path, text, name):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    assert read(tmp_path / name) == {"the": [1, 0], "Arno": [2, -1], "river": [3, 0.5]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: each line needs a word and"),
        ("the,1,0\n", ":1: each line needs a word and"),
        ("My own vectors\nthe 1 0\n", ":1: needs a word and 2 finite numbers"),
        (GLOVE.replace("3 .5", "3"), ":4: needs a word and 2 .* but has 1;"),
        (GLOVE.replace("3 .5", "3 4 5"), ":4: needs a word and 2"),
        (GLOVE.replace(".5", "0,5"), ":4: needs a word and 2 .* but has '0,5';"),
        ('"the"\t"1"\t"0"\n', ":1: .* but has '\"1\"'; .*without quotes"),
        ("0.5\t1\t0\n0.25\t0\t1\n", "holds no words"),
        (GLOVE.replace(".5", "1e99"), ":4: needs a word and 2"),
        (f"5 2\n{GLOVE}", "promises 5 words, but 4 follow"),
    ],
)
def test_bad_vector_files(tmp_path, text, message):
    (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "vectors.txt")


@pytest.mark.parametrize("name", ["word", ""])
def test_a_data_frames_header_is_no_vector(tmp_path, name):
    (tmp_path / "vectors.tsv").write_text(f"{name}\t0\t1\t2\nArno\t3\t4\t5\n")
    assert read(tmp_path / "vectors.tsv") == {"Arno": [3, 4, 5]}


@pytest.fixture
def model(tmp_path):
    tokenizers = pytest.importorskip("tokenizers", reason="needs the prepare extra")
    pieces = {piece: row for row, piece in enumerate(["[UNK]", "river", "ar", "##no"])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(pieces, unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["[UNK]"])
    tokenizer.enable_padding(length=5, pad_id=1)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = torch.tensor([[0, 0], [4, 0], [0, 8], [0, 0]], dtype=torch.bfloat16)
    save_file({"bert.embeddings.word_embeddings.weight": table}, tmp_path / "model.safetensors")
    return tmp_path


@pytest.mark.parametrize("sharded", [False, True])
def test_a_word_is_the_sum_of_its_centred_pieces(model, sharded):
    if sharded:
        (model / "model.safetensors").rename(model / "part.safetensors")
        index = {"weight_map": {"bert.embeddings.word_embeddings.weight": "part.safetensors"}}
        (model / "model.safetensors.index.json").write_text(json.dumps(index))
    assert read(model) == {"arno": [-2, 4], "river": [3, -2], "absent": [0, 0]}


def test_a_models_folder_is_not_written_down(project, model):
    out, summary = project.prepare(vectors=model)
    assert json.loads((out / "prepared.json").read_text())["model"] is None
    assert set((out / "words.txt").read_text().split()) == {"ar", "arno", "river"}
    assert np.load(out / "entities.npy").shape == (4, summary["width"])


def test_weights_that_could_run_code_are_refused(model):
    (model / "model.safetensors").rename(model / "pytorch_model.bin")
    with pytest.raises(UsageError, match=r"no model\.safetensors, and other weight files can run"):
        read(model)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_damaged_model_gets_one_line(model, name):
    (model / name).write_text("version 1\nnot the file")
    with pytest.raises(UsageError, match=r"^[^\n]*does not load as a model[^\n]*$"):
        read(model)


def test_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(UsageError, match=r"dcabench\[prepare\]"):
        read(tmp_path)
