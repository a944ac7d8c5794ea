import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

from rca.discover.mechanisms import _SLOPES, Mechanisms, Value, _least_warped
from rca.discover.ordering import likeliest_parents
from rca.stats.basis import normal_scores
from rca.stats.entropy import entropy, entropy_error


def value(raw):
    return Value(raw, normal_scores(raw))


def ordered(*values):
    everything = frozenset(range(len(values)))
    parents = likeliest_parents(list(map(value, values)), {k: everything - {k} for k in everything})
    return {(j, k) for k in parents for j in parents[k]}


PAIRS = {
    "curved": lambda rng, n: (x := rng.normal(size=n), x**2 + rng.normal(size=n)),
    "uniform noise": lambda rng, n: (x := rng.uniform(size=n), x + rng.uniform(size=n)),
    "skewed noise": lambda rng, n: (x := rng.exponential(size=n), x - rng.exponential(size=n)),
    "through a sensor's curve": lambda rng, n: (x := rng.normal(size=n), np.exp(np.exp(x) + rng.normal(size=n) / 2)),
    "growing noise": lambda rng, n: (x := rng.normal(size=n), x + np.exp(x / 3) * rng.normal(size=n)),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_each_kind_of_link_shows_its_direction(kind):
    rng = np.random.default_rng(0)
    pairs = [PAIRS[kind](rng, 1500) for _ in range(10)]
    assert sum(ordered(x, y) == {(0, 1)} and ordered(y, x) == {(1, 0)} for x, y in pairs) >= 9


def test_two_causes_of_one_effect_are_found_and_not_linked():
    draws = np.random.default_rng(2).normal(size=(30, 3, 1500))
    assert np.mean([ordered(a + b + e, a, b) == {(1, 0), (2, 0)} for a, b, e in draws]) >= 0.9


def test_a_straight_link_with_normal_noise_costs_what_least_squares_says():
    x, noise = np.random.default_rng(3).normal(size=(2, 2000))
    cause, effect = value(x), value(x + noise)
    expected = 1000 * np.log(1 - stats.pearsonr(cause.scores, effect.scores)[0] ** 2) + np.log(2000) / 2
    assert Mechanisms(effect, {0: cause}).best(frozenset({0})) == (pytest.approx(expected, abs=0.5), {0})


def test_the_best_warp_is_the_one_that_a_general_optimiser_finds():
    root = np.random.default_rng(4).normal(size=(3, 6))

    def cost(weights):
        slopes = weights @ _SLOPES
        return weights @ root @ root.T @ weights / 2 - np.log(slopes).mean() if slopes.min() > 0 else np.inf

    reference = minimize(cost, [1.0, 0, 0], method="Nelder-Mead", tol=1e-9).fun
    assert _least_warped(root @ root.T) == pytest.approx(reference, abs=1e-5)


@pytest.mark.parametrize("count", [300, 3000])
def test_entropy_and_its_error(count):
    draws = np.random.default_rng(count).normal(size=(200, count))
    errors = [entropy(x) - stats.norm.entropy(scale=x.std()) for x in draws]
    assert entropy(draws[0]) == pytest.approx(
        stats.differential_entropy(draws[0], window_length=round(count**0.5 / 2), method="ebrahimi"), abs=0.002
    )
    assert np.std(errors) == pytest.approx(entropy_error(count), rel=0.35)
