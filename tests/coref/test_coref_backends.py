import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core import stages
from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.core.interfaces import Runtime, Selection
from dcabench.coref import Centralized, Decentralized, Pairwise
from dcabench.coref.data.documents import Span, Text, encode, in_order
from dcabench.coref.data.lexicon import ANIMATE, FEMALE, INANIMATE, MALE, NOMINAL, PLURAL, PROPER
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.models import layout, tuned
from dcabench.coref.models.agreement import shaken
from dcabench.coref.models.features import describe, evidence
from dcabench.coref.task import Coreference

METHODS = (Pairwise(), Centralized(), Decentralized())
REFERENCE, TUNED = Runtime(backend="reference"), Runtime(backend="tuned")
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda one: type(one).__name__)
each_backend = pytest.mark.parametrize("runtime", [REFERENCE, TUNED], ids=lambda one: one.backend)


def corpus(marked, candidates=20):
    """From words, with [ and ] around each mention."""
    words, spans, starts = [], [], []
    for token in marked.replace("[", "[ ").replace("]", " ]").split():
        if token == "[":
            starts.append(len(words))
        elif token == "]":
            spans.append(Span(starts.pop(), len(words), len(spans)))
        else:
            words.append(token)
    text = Text(name="a", words=words, sentences=[0] * len(words), spans=in_order(spans))
    return encode([text], candidates)


def build(method, data, zero=False, **values):
    model = method.build(data, method.settings(vocabulary=32, least_count=2, **values), 0)
    for name in ("pruner", "scorer") * zero:
        model.weights[name][:] = 0
    return model


def synthetic(mentions, candidates=20, documents=1):
    return Synthetic().load(
        Selection(mentions=mentions, candidates=candidates, documents=documents)
    )


def links_of(method, model, data, runtime, mention):
    found = method.load(model, data, runtime).explain(data.documents[0])
    return found.antecedents[found.owners == mention].tolist()


@pytest.mark.parametrize(
    ("mention", "head", "expected"),
    [
        ("Mr. Okoro", "Okoro", (PROPER, MALE, 1, ANIMATE)),
        ("the old woman of the hills", "woman", (NOMINAL, FEMALE, 1, ANIMATE)),
        ("that house , which fell", "house", (NOMINAL, 0, 1, INANIMATE)),
        ("Ida and Jo", "Jo", (PROPER, 0, PLURAL, 0)),
        ("a keeper of cats and dogs", "keeper", (NOMINAL, 0, 1, 0)),
        ("the sailors ’", "sailors", (NOMINAL, 0, PLURAL, 0)),  # noqa: RUF001
        ("the duchess", "duchess", (NOMINAL, 0, 1, 0)),
        ("James", "James", (PROPER, 0, 1, 0)),
        ("some folk", "folk", (NOMINAL, 0, PLURAL, ANIMATE)),
        ("Herself", "Herself", (3, FEMALE, 1, ANIMATE)),
        ("thou", "thou", (1, 0, 0, ANIMATE)),
        ("they", "they", (6, 0, PLURAL, 0)),
        ("there", "there", (7, 0, 1, INANIMATE)),
        ("poor me", "me", (NOMINAL, 0, 1, 0)),
    ],
)
def test_attributes(mention, head, expected):
    data = corpus(f"{head} [{mention}]")
    (document,) = data.documents
    found = describe(document, data.lexicon)
    assert found.slots[0, 0] == document.words[0]
    assert (found.classes[0], *found.traits[0]) == expected
    graph = Pairwise().load(build(Pairwise(), data), data, TUNED).graph(document)
    assert (graph.classes[0], *graph.traits[0]) == expected


def test_quotation_marks():
    data = corpus('[a] " [b] " [c] “ [d] “ [e] ” [f] `` [g]')
    found = describe(data.documents[0], data.lexicon)
    assert found.quoted.tolist() == [0, 1, 0, 1, 1, 0, 1]
    assert found.marks.tolist() == list(range(7))


@each_backend
@pytest.mark.parametrize(
    ("test", "expected"),
    [(0, {(5, 1)}), (1, {(4, 1), (5, 1), (5, 4)}), (4, {(1, 0), (2, 0)})],
    ids=["same string", "same head", "nested"],
)
def test_a_feature_fires_where_it_should(runtime, test, expected):
    data = corpus("[a friend of [the king] and [Jo]] [he] [a king] [The King]")
    model = build(Pairwise(), data, zero=True)
    model.weights["scorer"][layout.TESTS + 2 * test + 1, layout.LINK] = 1
    _, owners, antecedents, links, _ = (
        Pairwise().load(model, data, runtime).explain(*data.documents)
    )
    assert set(zip(owners[links == 1], antecedents[links == 1], strict=True)) == expected


@each_backend
def test_first_pass_reaches_past_the_window_for_the_same_head(runtime):
    data = corpus("[a cat] [he] [the cat] [a dog] [my cat] [he] [x] [y] [that cat] [he]", 3)
    model = build(Pairwise(), data, zero=True, window=3, same_head=2)
    model.weights["pruner"][layout.TESTS + 3, layout.LINK] = 9  # same head
    assert links_of(Pairwise(), model, data, runtime, 8) == [4, 2]
    assert links_of(Pairwise(), model, data, runtime, 9) == [8, 7, 6]  # no pronoun does


@each_backend
@each_method
def test_ties_go_to_new_and_then_to_the_nearest(method, runtime):
    data = corpus("[you] " * 6, candidates=2)
    model = build(method, data, zero=True, **{"properties": 1} if method != METHODS[0] else {})
    assert links_of(method, model, data, runtime, 5) == [4, 3]
    assert method.load(model, data, runtime)(data.documents)[0].tolist() == [-1] * 6
    model.weights["scorer"][layout.BIAS, layout.LINK] = 1
    assert method.load(model, data, runtime)(data.documents)[0].tolist() == [-1, 0, 1, 2, 3, 4]


@each_backend
def test_centralized_judges_a_link_by_its_whole_entity(runtime):
    """Each mention links to the one before it, and the last link sees them all."""
    cases = ["[you]", "[she] [you]", "[he] [she]", "[he] [he] [she]", "[he] [you]"]
    for bucket, earlier in enumerate(cases):
        data = corpus(f"{earlier} [he]", candidates=1)
        model = build(Centralized(), data, zero=True)
        model.weights["scorer"][layout.BIAS, layout.LINK] = 100
        model.weights["shares"][0, MALE - 1, 2] = np.arange(5)
        found = Centralized().load(model, data, runtime).explain(*data.documents)
        assert found.links[-1] == 100 + bucket


@each_backend
def test_uniform_properties_leave_the_pairwise_marginals(runtime):
    data = synthetic(40)
    model = shaken(build(Decentralized(), data))
    model.weights["theta"][:] = -np.eye(2)
    plain, found = (m.load(model, data, runtime).explain(*data.documents) for m in METHODS[::2])
    totals = np.exp(plain.new) + np.bincount(plain.owners, np.exp(plain.links))
    np.testing.assert_allclose(found.links, np.exp(plain.links) / totals[plain.owners], atol=1e-5)


WORDS = ["he", "She", "they", "you", "Mr.", "king", "Kings", "men", "room", "and", "of", ","]
WORDS += ['"', "“", "”", ".", *(f"w{number}" for number in range(80))]


@settings(max_examples=60)
@given(
    method=st.sampled_from(METHODS),
    seed=st.integers(0, 2**32),
    mentions=st.sampled_from([1, 2, 9, 70, 140]),
    candidates=st.sampled_from([1, 2, 7, 200]),
    window=st.sampled_from([1, 5, 50]),
    same_head=st.sampled_from([0, 3, 10**6]),
    gamma=st.sampled_from([0, 1, 1e6]),
    oracle=st.none() | st.tuples(st.integers(1, 5), st.integers(2, 9)),
)
def test_backends_agree_on_any_text(method, seed, mentions, candidates, oracle, **values):
    rng, size = np.random.default_rng(seed), 3 * mentions
    ranks = (len(WORDS) ** rng.random(size)).astype(int) - 1
    starts, lengths = rng.integers(size, size=mentions), rng.geometric(0.3, mentions)
    places = {(int(a), int(min(a + b, size))) for a, b in zip(starts, lengths, strict=True)}
    text = Text(
        name="a",
        words=rng.permutation(WORDS)[ranks].tolist() if seed % 2 else [WORDS[r] for r in ranks],
        sentences=np.cumsum(rng.random(size) < 0.2).tolist(),
        spans=in_order(Span(*place, rng.integers(5)) for place in places),
    )
    data = encode([text], candidates)
    if oracle and method != METHODS[0]:
        values |= {"evidence": "oracle", "properties": oracle[0], "values": oracle[1]}
    method.check_backend(build(method, data, **values), data, TUNED)


@each_method
def test_backends_agree_on_litbank(method, litbank):
    data = Coreference().open(f"conll:{litbank}").load(Selection(candidates=20, documents=3))
    model = shaken(build(method, data))
    ours, theirs = (method.load(model, data, one)(data.documents) for one in (TUNED, REFERENCE))
    np.testing.assert_array_equal(np.concatenate(ours), np.concatenate(theirs))


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        (Pairwise(), lambda graph, choices: choices.fill(-1), "not its best"),
        (Pairwise(), lambda graph, choices: graph.antecedents.fill(0), "other links"),
        (Centralized(), lambda graph, choices: graph.scores.fill(np.nan), "values differ"),
        (Decentralized(), lambda graph, choices: graph.new.fill(0), "values differ"),
    ],
)
def test_check_notices_a_wrong_backend(method, fault, message, monkeypatch):
    kind = getattr(tuned, f"{type(method).__name__}Tuned")
    sound = kind.infer
    monkeypatch.setattr(kind, "infer", lambda *a: (sound(*a), fault(a[1], a[3])))
    verdicts = Coreference().verify({"it": method}, [], "tuned", "cpu", None)
    assert any(one.status == "fail" and message in one.detail for one in verdicts)


def test_check_notices_an_entity_model_that_ignores_its_entities(monkeypatch):
    monkeypatch.setattr(tuned.CentralizedTuned, "infer", tuned.PairwiseTuned.infer)
    data = synthetic(30)
    with pytest.raises(WrongAnswerError):
        Centralized().check_backend(build(Centralized(), data), data, TUNED)


@each_method
def test_verify_passes(method):
    verdicts = Coreference().verify({"it": method}, [], None, "cpu", None)
    assert {one.status for one in verdicts} == {"pass"}


@each_backend
@each_method
def test_calls_report_stages_and_ignore_gold_labels(method, runtime):
    data = synthetic(30, documents=2)
    resolver = method.load(shaken(build(method, data)), data, runtime)
    with stages.recording() as seconds:
        answers = resolver(data.documents)
    assert list(seconds) == ["features", "inference"]
    blind = [replace(one, gold=np.zeros_like(one.gold)) for one in data.documents]
    np.testing.assert_array_equal(resolver(blind), answers)
    assert resolver(corpus("no mentions").documents)[0].shape == (0,)


@each_method
def test_no_call_reads_what_an_earlier_one_left(method):
    data = synthetic(90)
    resolver = method.load(shaken(build(method, data)), data, TUNED)
    first = resolver.explain(*data.documents)
    for buffer in resolver.scratch.buffers.values():
        buffer.view(np.uint8).fill(255)
    np.testing.assert_equal(resolver.explain(*data.documents), first)


@each_method
def test_threads_change_no_answer(method):
    data = synthetic(60, documents=5)
    model = shaken(build(method, data))
    one, two = (method.load(model, data, replace(TUNED, threads=t))(data.documents) for t in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(("mentions", "candidates"), [(1, 5), (12, 20), (200, 5), (200, 80)])
def test_an_untrained_model_keeps_exactly_the_candidates_asked_for(mentions, candidates):
    data = synthetic(mentions, candidates)
    (document,) = data.documents
    graph = Pairwise().load(build(Pairwise(), data), data, TUNED).graph(document)
    assert np.diff(graph.offsets).tolist() == [min(i, candidates) for i in range(mentions)]
    assert len(graph.scores) == document.total_candidates


def test_oracle_evidence_follows_the_gold_entities_and_says_so():
    data = synthetic(2000)
    model = build(Centralized(), data, evidence="oracle")
    document = replace(data.documents[0], gold=np.zeros(2000, np.int32))
    means = np.sort(evidence(model.settings, document, None).mean(axis=0))
    np.testing.assert_allclose(means, [np.array([1, 1, 1, 1, 3.5]) / 7.5] * 3, atol=0.015)
    assert "sees gold labels" in Centralized().load(model, data, TUNED).implementation


@pytest.mark.parametrize("values", [{"properties": 4}, {"values": 3}])
def test_linguistic_properties_cannot_be_multiplied(values):
    with pytest.raises(UsageError, match="evidence=oracle"):
        Decentralized.settings(**values)


def test_naming_the_task_imports_no_backend():
    code = "import sys, dcabench.coref.task; sys.exit(bool({'torch', 'numba'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
