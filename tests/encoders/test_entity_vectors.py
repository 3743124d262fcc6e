"""The encoders' entity vectors, their cache, and descriptions."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench import UsageError, evaluate_checkpoint, train_method
from dcabench.checkpoints import load_checkpoint, save_checkpoint
from dcabench.core.interfaces import Runtime
from dcabench.linking.data.text import TYPES, Candidate, Entity
from dcabench.linking.kb.store import EntityStore, StoreFiles, write_store
from dcabench.linking.nn.encoder import entities
from dcabench.linking.nn.encoder.entities import EntityEncoder
from dcabench.linking.nn.encoder.head import unit
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.tokenizer import Tokenizer
from dcabench.linking.nn.encoder.transformer import Passage, Variant, open_transformer
from dcabench.linking.nn.encoder.vector_cache import cached_vectors
from dcabench.linking.settings import EncoderSettings, LocalModelSettings
from dcabench.registry import load_method
from dcabench_baselines.encoders.pairs import Context, PairMaker
from dcabench_baselines.encoders.settings import CrossEncoderSettings

TUNED, H = Runtime(backend="tuned"), 16
IDS = list("abcde")
ENTITIES = [
    Entity("a", "river", "a long stream", links=("b", "c", "absent", "a"), type="GPE"),
    Entity("b", "the_poet", "word " * 999, links=("a",), popularity=1),
    Entity("c", "band", popularity=9),
    Entity("d", "river", links=("a", "c")),
    Entity("e", "alone"),
]


@pytest.fixture(scope="module")
def pretrained(bert):
    return Pretrained.find(EncoderSettings(encoder=bert))


@pytest.fixture(scope="module")
def encoder_of(pretrained, tmp_path_factory):
    tokenizer = Tokenizer(pretrained)

    def make(listed=ENTITIES, **values):
        folder = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
        write_store(files := StoreFiles(folder / "entities.jsonl", folder / "index"), listed)
        chosen = LocalModelSettings(**values)
        return EntityEncoder(pretrained, tokenizer, chosen, EntityStore(files), TUNED)

    return make


@pytest.fixture(scope="module")
def mean_output(pretrained):
    tokenizer = Tokenizer(pretrained)
    transformer = open_transformer(Variant(pretrained), Runtime(backend="reference"))

    @cache
    def encode(text):
        ids = tokenizer.framed(tokenizer.split(text.replace("_", " "))[:48]).ids
        return unit(transformer([Passage(ids, range(len(ids)))])[0].mean(axis=0))

    return encode


@pytest.fixture
def encoded(pretrained, monkeypatch):
    """The texts that reach the transformer, from an empty cache on."""
    forget(pretrained)
    texts, encode = [], EntityEncoder._encode
    monkeypatch.setattr(EntityEncoder, "_encode", lambda *a: texts.extend(a[2]) or encode(*a))
    return texts


def forget(pretrained):
    for file in pretrained.cache.glob("texts-*"):
        file.unlink()


def test_vectors_are_those_of_the_whole_graph(encoder_of, mean_output):
    @settings(max_examples=20)
    @given(st.lists(st.lists(st.sampled_from([*IDS, "absent"])), min_size=5, max_size=5))
    def check(links):
        listed = [
            Entity(one.id, one.title, links=tuple(own), type=one.type)
            for one, own in zip(ENTITIES, links, strict=True)
        ]
        graph = np.array([[id_ in own for id_ in IDS] for own in links])
        graph = graph | graph.T | np.eye(5, dtype=bool)
        titles = np.array([mean_output(one.title) for one in listed])
        around = unit(graph @ (titles / np.sqrt(graph.sum(axis=1, keepdims=True))))
        types = [[one.type == name for name in TYPES] for one in listed]
        found = encoder_of(listed, descriptions=False, entity_links=None).gather(IDS)
        np.testing.assert_allclose(found, np.hstack([titles, around, types]), atol=1e-4)

    check()


def test_descriptions_have_a_part_of_their_own(encoder_of, mean_output):
    found = encoder_of().gather([*IDS, "absent"])
    expected = [mean_output(one.description) for one in ENTITIES[:2]] + [np.zeros(H)] * 4
    np.testing.assert_allclose(found[:, 2 * H : 3 * H], expected, atol=1e-4)
    assert not found[-1].any()


def test_only_the_texts_that_are_needed_are_encoded_and_only_once(encoder_of, encoded):
    first = encoder_of(entity_links=1).gather(["a"])
    assert encoded == ["river", "band", "a long stream"]
    assert (encoder_of(entity_links=1).gather(["a"]) == first).all()
    assert len(encoded) == 3


def test_a_vector_does_not_depend_on_what_was_met_before(encoder_of, pretrained, monkeypatch):
    forget(pretrained)
    together = dict(zip(IDS, encoder_of().gather(IDS), strict=True))
    monkeypatch.setattr(entities, "MOST_RECENT", 2)

    @settings(max_examples=10)
    @given(st.permutations(IDS), st.integers(0, 5))
    def check(order, prepared):
        forget(pretrained)
        encoder = encoder_of()
        encoder.prepare(order[:prepared])
        for id_ in order * 2:
            np.testing.assert_allclose(encoder.gather([id_])[0], together[id_], atol=1e-6)
        assert len(encoder._recent) <= 2

    check()


@pytest.mark.parametrize("start", ["text", "spans", "raw"])
def test_no_entity_is_made_inside_the_clock(start, bert, data, monkeypatch):
    method, runtime = load_method("bi-encoder"), replace(TUNED, input=start)
    model = method.build(data, method.settings(encoder=bert), 0)
    monkeypatch.setattr(EntityStore, "__iter__", None)
    answer = method.load(model, data, runtime)
    monkeypatch.setattr(EntityEncoder, "_vectors", None)
    assert any(len(links.scores) for links in answer(method.inputs(model, data, runtime)))


def lengths(texts):
    return [np.full(3, len(text), np.float64) for text in texts]


def test_writers_share_a_cache(tmp_path):
    def sizes(first):
        texts = ["x" * size for size in range(first, first + 600)]
        return [one[0] for one in cached_vectors(tmp_path / "cache", texts, lengths)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(sizes, [0, 5, 9])) == [[*range(at, at + 600)] for at in (0, 5, 9)]


@pytest.mark.parametrize("damage", [lambda old: old[:20_000], lambda old: b"junk" * 999])
def test_a_damaged_cache_is_built_again(tmp_path, capsys, damage):
    cached_vectors(file := tmp_path / "cache", [str(number) for number in range(2000)], lengths)
    file.write_bytes(damage(file.read_bytes()))
    assert cached_vectors(file, ["10"], lengths)[0].tolist() == [2, 2, 2]
    assert cached_vectors(file, ["10"], None)[0].tolist() == [2, 2, 2]
    assert capsys.readouterr().err == f"The cache's {file} is damaged; building it again.\n"


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(OSError, match="DCABENCH_CACHE moves the cache"):
        cached_vectors(tmp_path / "absent" / "cache", ["a"], lengths)


@pytest.mark.parametrize(("asked", "read"), [(0, 0), (3, 3), (99, 11)])
def test_the_cross_encoder_reads_as_much_of_a_description_as_fits(pretrained, asked, read):
    chosen = CrossEncoderSettings(description_pieces=asked)
    maker = PairMaker(chosen, pretrained, {one.id: one for one in ENTITIES})
    context = Context([7, 8], range(1))
    bare, described = (maker.pair(context, Candidate(id_, "x", 1)).passage for id_ in "cb")
    added = Tokenizer(pretrained).split(";" + " word" * read) if read else []
    assert described.ids == [*bare.ids[:-1], *added, bare.ids[-1]]
    assert described.read == bare.read


@pytest.mark.parametrize(
    ("method", "lacking"),
    [
        ("bi-encoder", {"descriptions": False, "entity_links": None}),
        ("cross-encoder", {"description_pieces": 0}),
    ],
)
def test_an_older_checkpoint_reads_no_descriptions(method, lacking, bert, workload, tmp_path):
    values = {"encoder": bert, "epochs": 1, "checks_per_epoch": 1}
    common = {"method": method, "workload": workload, "out": tmp_path, "progress": False}
    dev = train_method(**common, settings=values | lacking)
    new = load_checkpoint(tmp_path)
    older = {name: value for name, value in new.origin.settings.items() if name not in lacking}
    save_checkpoint(tmp_path, replace(new.origin, settings=older), new.weights)
    assert load_checkpoint(tmp_path).origin == new.origin
    found = evaluate_checkpoint(
        checkpoint=tmp_path, workload=workload, split="dev", settings={"encoder": bert}
    )
    assert found["accuracy"] == dev["accuracy"]
    with pytest.raises(UsageError, match=r"another training \(description"):
        train_method(**common, settings=values)
