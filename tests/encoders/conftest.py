"""A tiny random BERT, and a workload whose gold entity is named by the word before the mention."""

import string

import pytest

from dcabench.registry import load_task
from made_up_data import NAMES, TOPICS, load, write_jsonl


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    transformers = pytest.importorskip("transformers", reason="needs the encoders extra")
    pytest.importorskip("onnxruntime", reason="needs the encoders extra")
    import torch

    letters = [*string.ascii_lowercase, *string.digits]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters]
    pieces += [f"##{one}" for one in letters] + ["word", "unheard", "the", *TOPICS]
    pieces += [name.lower() for name in NAMES]
    folder = tmp_path_factory.mktemp("tiny-bert")
    vocabulary = {piece: row for row, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=64,
        initializer_range=0.2,
    )
    transformers.BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    return f"jsonl:{write_jsonl(tmp_path_factory.mktemp('workload'))}"


@pytest.fixture(scope="session")
def data(workload):
    return load(load_task("linking").open(workload))
