from collections import Counter

import numpy as np
import pytest

import rca
from rca.discover.independence import features, hsic

PAIRS = {
    "cubic": lambda r, n: (x := r.normal(size=n), x + x**3 + r.normal(size=n)),
    "saturating": lambda r, n: (x := r.normal(size=n), np.tanh(2 * x) + 0.3 * r.normal(size=n)),
    "parabola": lambda r, n: (x := r.uniform(-1, 1, n), x**2 + 0.2 * r.normal(size=n)),
    "linear uniform": lambda r, n: (x := r.uniform(size=n), x + r.uniform(size=n)),
    "linear skewed": lambda r, n: (x := r.exponential(size=n), x + r.exponential(size=n)),
    "linear heavy tails": lambda r, n: (x := r.laplace(size=n), x + r.laplace(size=n)),
    "growing noise": lambda r, n: (x := r.uniform(1, 4, n), x + 0.4 * x * r.normal(size=n)),
    "growing noise, Gaussian cause": lambda r, n: (x := r.normal(size=n), x + np.exp(x / 2) * r.normal(size=n) / 2),
}


def verdicts(pair, runs, size=1500):
    return Counter(rca.anm(*pair(np.random.default_rng(seed), size)).verdict for seed in range(runs))


@pytest.mark.parametrize("name", PAIRS)
def test_finds_the_direction(name):
    said = verdicts(PAIRS[name], 20)
    assert said["x->y"] >= 16 and not said["y->x"]


@pytest.mark.parametrize("slope", [0, 0.5, 3])
def test_linear_gaussian_is_undecided(slope):
    assert verdicts(lambda r, n: (x := r.normal(size=n), slope * x + r.normal(size=n)), 100, 500)["undecided"] >= 98


def test_swapping_scaling_shuffling_and_gaps():
    x, y = PAIRS["cubic"](np.random.default_rng(0), 500)
    score = rca.anm(x, y).score
    assert rca.anm(y, x).score == pytest.approx(-score)
    assert rca.anm(x[::-1] * 1e-9, y[::-1] * 1e9 + 1e10).score == pytest.approx(score, rel=1e-5)
    assert rca.anm([*x, None, 1], [*y, 1, np.inf]).score == pytest.approx(score)


def test_pairs_without_noise_are_undecided():
    x = np.random.default_rng(0).exponential(size=300)
    for first, second in [(x, np.ones(300)), (x, -3 * x), (x[1:] > 3, x[:-1] > 3)]:
        assert (rca.anm(first, second).score, rca.anm(first, second).verdict) == (0, "undecided")


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [(["a"] * 30, range(30), "numbers"), (range(30), range(31), "length"), ([1, 2], [2, 1], "Only 2")],
)
def test_bad_input_is_named(x, y, message):
    with pytest.raises(rca.DataError, match=message):
        rca.anm(x, y)


def test_independence_test_holds_its_level_and_sees_a_ring():
    rng = np.random.default_rng(0)
    p = np.array([hsic(features(rng.poisson(2, 200)), features(rng.normal(size=200))).p_value for _ in range(1500)])
    assert 0.033 < np.mean(p < 0.05) < 0.067
    angle = rng.uniform(0, 2 * np.pi, 200)
    assert hsic(features(np.sin(angle)), features(np.cos(angle))).p_value < 1e-6
