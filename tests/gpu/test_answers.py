"""Each engine against the conformance cases and the reference."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.linking.conformance.case import BUNDLED
from dcabench.linking.conformance.checks import verify
from gpu.support import INTERPRETING, NAMES, batched, check_batch, corpus

CASES = sorted(path.stem for path in BUNDLED.glob("*.npz") if "optional" not in path.stem)

TOP_K = st.sampled_from([1, 2, 7, 50])
ARRANGEMENT = {
    "prune": st.sampled_from([None, None, 1, 6]),
    "piece_length": st.sampled_from([None, None, 1, 7]),
    "context_top_k": TOP_K,
}
LOCAL = ARRANGEMENT | {"local_model": st.sampled_from(["attention", "cnn"])}
PROPAGATION = ARRANGEMENT | {
    "iterations": st.sampled_from([3, 0, 1, 10]),
    "damping": st.sampled_from([0.3, 0.5, 1.0]),
    "beliefs": st.sampled_from(["log", "probability"]),
}
RELATIONS = PROPAGATION | {"pad_entity": st.booleans(), "relations": st.sampled_from([3, 1, 6])}
SETTINGS = {
    "prior": {},
    "local": LOCAL | {"use_prior": st.booleans()},
    "dca": LOCAL
    | {
        "hops": st.sampled_from([2, 2, 1, 0]),
        "attention": st.sampled_from(["hard", "soft", "average"]),
        "history_top_k": TOP_K,
        "neighbour_top_k": TOP_K,
        "neighbours_per_entity": st.sampled_from([100, 3, 0]),
        "history_limit": st.sampled_from([None, None, 0, 1, 5]),
        "order": st.sampled_from(["offset", "size", "random"]),
    },
    "deep-ed": PROPAGATION,
    "ment-norm": RELATIONS,
    "rel-norm": RELATIONS,
}
COUNT = st.integers(0, 9) | st.sampled_from([16, 17, 33, 49, 70])  # the edges of the tiles


@pytest.mark.parametrize("case", CASES)
def test_conformance(case, device):
    methods = {name: batched(name) for name in NAMES}
    (verdict,) = verify(methods, [BUNDLED / f"{case}.npz"], "tuned", device, None)
    assert (verdict.status, verdict.detail) == ("pass", "")


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=12)
@given(draw=st.data(), seed=st.integers(0, 99))
def test_random_batches_and_settings(name, device, draw, seed):
    lengths = draw.draw(st.lists(st.integers(0, 9 if INTERPRETING else 24), min_size=1, max_size=4))
    documents = [draw.draw(st.lists(COUNT, min_size=n, max_size=n)) for n in lengths]
    budget = draw.draw(st.sampled_from([None, None, 1, 300_000]))
    values = draw.draw(st.fixed_dictionaries(SETTINGS[name]))
    check_batch(name, corpus(documents, seed), device, budget, **values)
