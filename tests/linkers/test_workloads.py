import numpy as np
import pytest

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Runtime, Selection
from dcabench.linking.data.workloads.jsonl import open_jsonl
from dcabench.linking.data.workloads.synthetic import aida_b_lengths, open_synthetic
from dcabench.linking.features.documents import MISSED
from dcabench.registry import load_method, load_task
from made_up_data import TITLES, WORDS, mention, write_jsonl


def synthetic(**selection):
    return open_synthetic().load(Selection(**selection))


@pytest.mark.parametrize(("mentions", "candidates"), [(1, 1), (7, 1000), (3000, 2)])
def test_synthetic_sizes_are_exact(mentions, candidates):
    for document in synthetic(candidates=candidates, mentions=mentions).documents:
        assert document.candidates.lengths.tolist() == [candidates] * mentions
        assert document.context.lengths.tolist() == [100] * mentions
        assert len(set(document.candidates.row(0))) == candidates


def test_synthetic_looks_like_the_real_thing():
    data = synthetic(candidates=8, documents=100)
    assert data.kb.word_vectors.shape == (50_001, 300)
    assert set(data.kb.neighbours.lengths[1:]) == {100}
    golds = [d.candidates.ids[d.candidates.offsets[:-1] + d.gold] for d in data.documents]
    assert 0.55 < sum(len(set(gold)) for gold in golds) / sum(map(len, golds)) < 0.7
    words = np.concatenate([document.context.ids for document in data.documents])
    assert (words <= 500).mean() > 0.4  # the commonest hundredth of the vocabulary
    for count in (10, 231):
        assert np.mean(aida_b_lengths(count)) == pytest.approx(19.4, abs=0.6)


def test_seed_and_split_choose_the_text_and_the_candidate_count_does_not():
    def text(**selection):
        return synthetic(mentions=9, **selection).documents[0].context.ids.tolist()

    assert text(candidates=5) == text(candidates=35)
    assert text(candidates=5) != text(candidates=5, seed=1)
    assert text(candidates=5) != text(candidates=5, split="dev")


def test_coherence_helps_on_synthetic_documents_even_untrained():
    data = synthetic(candidates=8, documents=60)

    def accuracy(name):
        method = load_method(name)
        backend = method.load(
            method.build(data, method.settings(), 0), data, Runtime(backend="tuned")
        )
        return np.concatenate([backend.link(d).choices == d.gold for d in data.documents]).mean()

    alone = max(accuracy("prior"), accuracy("local"))
    assert min(accuracy(name) for name in ("dca", "deep-ed", "ment-norm")) > alone + 0.1


def test_flops_follow_the_leading_terms():
    n, c, d = 100, 35, 300
    data = synthetic(candidates=c, mentions=n, documents=1)

    def flops(name, **values):
        method = load_method(name)
        return method.flops(method.build(data, method.settings(**values), 0), data)

    local = 2 * d * 100 * n * c
    assert flops("local") == pytest.approx(local, rel=0.04)
    for name in ("deep-ed", "ment-norm"):
        assert flops(name) == pytest.approx(local + (n * c) ** 2 * (d + 2 * 10), rel=0.02)
    assert flops("dca", hops=0) < flops("dca", hops=1) < flops("dca") / 10


class TestStored:
    @pytest.fixture
    def workload(self, tmp_path):
        def document(name, counts, golds):
            lists = [{title: 1 / rank for rank, title in enumerate(TITLES[:n], 1)} for n in counts]
            mentions = [mention(at, own, gold=golds[at]) for at, own in enumerate(lists)]
            return {"id": name, "tokens": WORDS[:4], "mentions": mentions}

        golds = [TITLES[4], None, TITLES[1], TITLES[0]]
        documents = [document("one", [3, 1, 6], golds), document("other", [5, 0, 2, 9], golds)]
        return open_jsonl(write_jsonl(tmp_path, documents))

    def test_candidates_are_a_cap(self, workload):
        documents = workload.load(Selection(candidates=4)).documents
        assert [d.candidates.lengths.tolist() for d in documents] == [[3, 1, 4], [4, 0, 2, 4]]
        assert documents[1].gold.tolist() == [MISSED, -1, 1, 0]

    def test_mentions_recuts_the_split(self, workload):
        documents = workload.load(Selection(candidates=9, mentions=2)).documents
        assert [d.candidates.lengths.tolist() for d in documents] == [[3, 1], [6, 5], [0, 2]]
        with pytest.raises(UsageError, match="valid: 1 to 7"):
            workload.validate(Selection(candidates=9, mentions=8))


@pytest.mark.parametrize(("share", "lists"), [("0", 400), (".2", 320), ("0.8", 80), ("1", 1)])
def test_the_share_of_repeats_is_a_parameter(share, lists):
    workload = load_task("linking").open(f"Synthetic: repeats = {share}")
    (document,) = workload.load(Selection(candidates=5, mentions=400, documents=1)).documents
    distinct = np.unique(document.candidates.ids.reshape(400, 5), axis=0)
    assert len(distinct) == pytest.approx(lists, rel=0.2)
    assert workload.content_hash == f"recipe-1-repeats-{float(share)}"
    assert workload.name != "synthetic"


def test_the_default_share_of_repeats_is_the_plain_workload():
    plain = load_task("linking").open("synthetic")
    assert load_task("linking").open("synthetic:repeats=0.390") == plain
    assert (plain.name, plain.content_hash) == ("synthetic", "recipe-1")


@pytest.mark.parametrize("text", ["repeats=1.1", "repeats=-1", "repeats=nan", "repeats", "a/b"])
def test_a_bad_share_of_repeats_is_refused(text):
    with pytest.raises(UsageError, match="a share from 0 to 1"):
        load_task("linking").open(f"synthetic:{text}")
