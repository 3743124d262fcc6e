"""The encoder linkers' answers, on every backend."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core import stages
from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Model, Runtime, Selection
from dcabench.linking.data.text import Candidate, Mention, TextDocument
from dcabench.linking.nn.encoder.pretrained import REVISION, Pretrained
from dcabench.linking.nn.encoder.reader import Reader
from dcabench.linking.nn.encoder.tokenizer import Tokenizer, Windows
from dcabench.linking.nn.encoder.transformer import Passage, Variant, open_transformer
from dcabench.linking.settings import EncoderSettings
from dcabench.registry import load_method, load_task
from judging import scored
from made_up_data import TITLES

REFERENCE, TUNED = Runtime(backend="reference"), Runtime(backend="tuned")
ON_ENCODER = ["local", "dca", "deep-ed", "ment-norm"]
METHODS = ["bi-encoder", "cross-encoder", *ON_ENCODER]


def build(name, data, bert, **values):
    """With weights moved at random, since some start at zero."""
    method, rng = load_method(name), np.random.default_rng(0)
    values |= {"local_model": "encoder"} if name in ON_ENCODER else {}
    model = method.build(data, method.settings(encoder=bert, **values), 0)
    weights = {
        key: np.asarray(one + (key != REVISION) * rng.normal(0, 0.05, one.shape), np.float32)
        for key, one in model.weights.items()
    }
    return method, Model(model.settings, weights)


def scores(method, model, data, runtime):
    answers = method.load(model, data, runtime)(method.inputs(model, data, runtime))
    return np.concatenate([one.scores for one in answers])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, {}) for name in METHODS),
        ("dca", {"prune": 2, "piece_length": 2, "order": "random", "window": 8}),
        ("cross-encoder", {"rerank": 2}),
    ],
)
def test_backends_agree(name, values, data, bert):
    method, model = build(name, data, bert, **values)
    expected = scores(method, model, data, REFERENCE)
    assert np.ptp(expected[np.isfinite(expected)]) > 0.1
    np.testing.assert_allclose(scores(method, model, data, TUNED), expected, atol=1e-3)
    method.check_backend(model, data, TUNED)
    assert 0 <= scored(method, model, data, TUNED)["accuracy"] <= 1
    assert method.input_kinds(model.settings) == ("text", "spans", "raw")
    assert method.flops(model, data) > 1e5


@pytest.mark.parametrize("name", ON_ENCODER)
def test_the_gpu_backends_code_agrees_on_the_cpu(name, data, bert, monkeypatch):
    """After the trial call that would compile its kernels, here made in PyTorch."""
    monkeypatch.setattr("dcabench.linking.nn.gpu.backend.triton_serves", lambda _: True)
    gpu_class = load_method(name).backends["tuned"].resolve("cuda")
    monkeypatch.setattr(gpu_class, "use_triton", gpu_class.use_torch)
    method, model = build(name, data, bert)
    texts = method.inputs(model, data, TUNED)
    documents = Reader(model, data.text, TUNED)(texts, list(data.documents))
    batched = gpu_class(model, data.kb, TUNED)
    assert batched.implementation == "batched torch"
    found = np.concatenate([one.scores for one in batched(documents)])
    np.testing.assert_allclose(found, scores(method, model, data, TUNED), atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("backend", ["reference", "tuned"])
@pytest.mark.parametrize("name", METHODS)
def test_cuda_agrees(name, backend, data, bert):
    method, model = build(name, data, bert)
    found = scores(method, model, data, Runtime(backend=backend, device="cuda"))
    np.testing.assert_allclose(found, scores(method, model, data, REFERENCE), atol=2e-3)


@pytest.mark.parametrize("runtime", [REFERENCE, TUNED], ids=lambda one: one.backend)
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_lower_precision_is_close_different_and_labelled(precision, runtime, data, bert):
    method, model = build("bi-encoder", data, bert, precision=precision)
    exact = scores(*build("bi-encoder", data, bert), data, runtime)
    assert 1e-4 < np.abs(scores(method, model, data, runtime) - exact).max() < 0.5
    method.check_backend(model, data, runtime)
    label = method.load(model, data, runtime).implementation
    assert label.endswith(precision)
    assert f"@{Pretrained.of(model).revision[:12]}" in label
    assert bert not in label


@pytest.mark.parametrize("name", ["bi-encoder", "cross-encoder"])
def test_a_wrong_runtime_is_caught(name, data, bert, monkeypatch):
    from dcabench.linking.nn.encoder.onnx_runtime import OnnxTransformer

    method, model = build(name, data, bert)
    run = OnnxTransformer.run
    monkeypatch.setattr(OnnxTransformer, "run", lambda self, batch: 1.01 * run(self, batch))
    with pytest.raises(WrongAnswerError, match="encoder's outputs differ"):
        method.check_backend(model, data, TUNED)


@pytest.mark.parametrize("name", ["bi-encoder", "cross-encoder"])
def test_every_call_runs_the_transformer_and_marks_its_stages(name, data, bert, monkeypatch):
    from dcabench.linking.nn.encoder.onnx_runtime import OnnxTransformer

    method, model = build(name, data, bert)
    answer, batches, run = method.load(model, data, TUNED), [], OnnxTransformer.run
    monkeypatch.setattr(OnnxTransformer, "run", lambda *given: batches.append(1) or run(*given))
    counts = []
    for _ in range(2):
        with stages.recording() as seconds:
            answer(method.inputs(model, data, TUNED))
        counts.append(len(batches))
    assert counts[1] == 2 * counts[0] > 0
    assert {"tokenising", "encoder", "local scores"} <= set(seconds)


@pytest.mark.parametrize(("kind", "longest"), [("Bert", 34), ("Roberta", 32), ("MPNet", 32)])
def test_a_window_is_as_long_as_the_model_can_read(kind, longest, bert, tmp_path):
    """With a tokenizer that states no limit of its own."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(bert)
    tokenizer.save_pretrained(tmp_path)
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=len(tokenizer),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        max_position_embeddings=34,
    )
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    pretrained = Pretrained.find(EncoderSettings(encoder=str(tmp_path)))
    assert pretrained.shape.longest == longest
    transformer = open_transformer(Variant(pretrained), REFERENCE)
    assert transformer([Passage([5] * longest, [longest - 1])])[0].shape == (1, 8)
    with pytest.raises((IndexError, RuntimeError)):
        transformer([Passage([5] * (longest + 1), [0])])


@st.composite
def documents(draw):
    text = "".join(draw(st.lists(st.sampled_from(["arno", " ", "x1", "é", "[SEP]", "\n", "𝄞."]))))
    text *= draw(st.sampled_from([1, 20]))
    places = st.integers(0, len(text))
    spans = sorted(map(sorted, draw(st.lists(st.tuples(places, places), max_size=4))))
    listed = [Candidate(title, title, 0.3) for title in [*TITLES[:2], "Not in the base"]]
    mentions = [
        Mention(start, end, text[start:end], tuple(listed[: draw(st.integers(0, 3))]))
        for start, end in spans
    ]
    return TextDocument("new", text, tuple(mentions))


@pytest.mark.parametrize("name", ["bi-encoder", "cross-encoder"])
def test_any_new_documents_get_the_same_links_alone_and_together(name, data, bert):
    method, model = build(name, data, bert)
    answer = method.load(model, data, Runtime(backend="tuned", input="text"))

    @settings(max_examples=40)
    @given(st.lists(documents(), max_size=3))
    def check(batch):
        for document, links in zip(batch, answer(batch), strict=True):
            np.testing.assert_allclose(links.scores, answer([document])[0].scores, atol=1e-3)
            assert np.isfinite(links.scores).all()
            for mention, entity in zip(document.mentions, links.entities, strict=True):
                assert entity in ([one.id for one in mention.candidates] or [None])

    check()


def test_windows_pool_exactly_each_mentions_pieces(bert):
    tokenizer = Tokenizer(Pretrained.find(EncoderSettings(encoder=bert)))

    @settings(max_examples=40)
    @given(documents().filter(lambda one: one.mentions), st.integers(8, 20))
    def check(document, longest):
        windows = Windows(document, tokenizer, longest)
        assert max(len(one.ids) for one in windows.passages) <= longest
        outputs = [np.float32(one.ids)[list(one.read), None] for one in windows.passages]
        ids, starts, ends = tokenizer.split_document(document)
        means = [np.mean(ids[start:end]) for start, end in zip(starts, ends, strict=True)]
        np.testing.assert_allclose(windows.pool(outputs)[:, 0, 0], means, rtol=1e-5)

    check()
    mention = Mention(4, 8, "Arno")
    ids, (start,), (end,) = tokenizer.split_document(TextDocument("", "the Arno, x", (mention,)))
    assert ids[start:end] == tokenizer.split("arno")


def test_the_synthetic_workload(bert):
    selection = Selection(candidates=3, documents=1, mentions=2)
    synthetic = load_task("linking").open("synthetic").load(selection)
    for name in ("bi-encoder", "cross-encoder"):
        method, model = build(name, synthetic, bert)
        assert len(set(scores(method, model, synthetic, TUNED).tolist())) == 6
