import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from dcabench.analysis.findings.growth import fit_growth

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
EVEN, DOUBLING = (5, 10, 15, 20, 25, 30, 35), (10, 20, 40, 80, 160, 320)


def series(law, sizes=EVEN, noise=0.03, seed=0, processes=4, drift=0.0):
    """`drift` moves all the processes of a point together, as a busy machine does."""
    random = np.random.default_rng(seed)
    return {
        x: law(x) * random.lognormal(0, drift) * random.lognormal(0, noise, processes)
        for x in sizes
    }


@pytest.mark.parametrize(
    ("overhead", "exponent", "options"),
    [
        (20, 1, {}),
        (300, 2, {"processes": 2, "noise": 0.05}),
        (100, 2, {"processes": 1}),
        (200, 2, {"sizes": DOUBLING, "drift": 0.05}),
        (50, 1.5, {"sizes": (5, 10, 20, 40)}),
    ],
)
def test_intervals_cover_the_true_exponent(overhead, exponent, options):
    fits = [
        fit_growth(series(lambda x: overhead + x**exponent, seed=seed, **options))
        for seed in range(100)
    ]
    found = [fit.exponent for fit in fits if fit.exponent]
    assert len(found) >= 97  # hardly ever taken for exponential
    assert sum(e.low <= exponent <= e.high for e in found) >= 88
    assert np.median([e.value for e in found]) == pytest.approx(exponent, abs=0.06)
    assert np.median([e.high - e.low for e in found]) < 0.7


def test_overhead_does_not_hide_the_exponent():
    costs = series(lambda x: 500 + x**2, noise=0)
    naive = np.polyfit(np.log(EVEN), np.log([values[0] for values in costs.values()]), 1)[0]
    fit = fit_growth(costs)
    assert naive < 0.7
    assert fit.exponent.value == 2
    assert fit.overhead == pytest.approx(500 / (500 + 35**2))


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (lambda x: 10 + x**2, "polynomial"),
        (lambda x: 5 + 20 * x + x**2, "polynomial"),
        (lambda x: x**3, "polynomial"),
        (lambda x: 1.2**x, "exponential"),
        (lambda x: 10 + 1.3**x, "exponential"),
    ],
)
def test_polynomial_is_told_from_exponential(law, expected):
    laws = [fit_growth(series(law, seed=seed)).law for seed in range(30)]
    assert laws.count(expected) >= 24
    assert set(laws) <= {expected, "undecided"}


def test_a_cache_cliff_or_heavy_noise_is_not_called_exponential():
    for seed in range(20):
        cliff = series(lambda x: (30 + x**2) * (1.6 if x > 25 else 1), seed=seed)
        assert fit_growth(cliff).law != "exponential"
    noisy = fit_growth(series(lambda x: 3000 + x**2, noise=0.4, processes=2))
    assert (noisy.law, noisy.exponent) == ("undecided", None)


@pytest.mark.parametrize("sizes", [(), (5,), (5, 20, 80), (30, 31, 32, 33, 34)])
def test_too_few_points(sizes):
    fit = fit_growth(series(lambda x: x**2, sizes))
    assert (fit.law, fit.exponent) == ("too few points", None)


def test_flat_and_falling_series():
    assert fit_growth(series(lambda x: 7, noise=0.01)).law == "flat"
    assert fit_growth(series(lambda x: 1 / x)).law == "undecided"
    assert fit_growth({1: [10], 2: [1], 4: [4], 6: [9]}).law != "flat"


@hypothesis_settings(max_examples=40)
@given(st.dictionaries(st.integers(1, 5000), st.floats(1e-6, 1e3), min_size=4, max_size=9))
def test_any_series_gets_an_ordered_interval_whatever_its_units(costs):
    fit = fit_growth({size: [cost] for size, cost in costs.items()})
    if fit.exponent:
        assert 0 <= fit.exponent.low <= fit.exponent.value <= fit.exponent.high
        assert 0 <= fit.overhead <= 1
    assert fit_growth({2 * size: [1024 * cost] for size, cost in costs.items()}).law == fit.law


def test_a_machine_that_slows_down_does_not_make_a_parabola_exponential():
    sizes = range(5, 36, 5)
    times = [0.45, 0.8, 1.03, 1.49, 1.97, 3.11, 4.27]  # Deep-ED's, measured at these speeds
    speeds = dict(zip(sizes, [171, 180, 198, 182, 191, 176, 164], strict=True))
    costs = {size: [time * 0.87, time / 0.87] * 5 for size, time in zip(sizes, times, strict=True)}
    assert fit_growth(costs).law == "exponential"
    growth = fit_growth(costs, speeds)
    assert growth.law == "undecided"
    assert growth.exponent.low < 1.8 < growth.exponent.high


def test_exponential_growth_survives_a_small_drift():
    sizes = range(5, 36, 5)
    growth = fit_growth({s: [1.2**s] for s in sizes}, {s: 1 - s / 300 for s in sizes})
    assert (growth.law, growth.exponent) == ("exponential", None)
