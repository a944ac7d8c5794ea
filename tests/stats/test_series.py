import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

from rca.stats.changes import find_change
from rca.stats.lagged import lagged_gram, lagged_products
from rca.stats.stepwise import choose


def wander(rng, size, keep=0.7):
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=size))


@pytest.mark.parametrize("seed", range(5))
def test_lagged_products_equal_plain_sums_within_each_stretch(seed):
    rng = np.random.default_rng(seed)
    series = np.where(rng.random((3, 140)) < 0.1, np.nan, rng.normal(size=(3, 140))).astype(np.float32)
    stretches = series.reshape(3, 2, 70)
    stretches = np.nan_to_num(stretches - np.nanmean(stretches, axis=2, keepdims=True))
    channels, lags = rng.integers(3, size=6), rng.integers(11, size=6)
    columns = [np.pad(stretches[c], [(0, 0), (lag, 10 - lag)]).ravel() for c, lag in zip(channels, lags, strict=True)]
    assert lagged_gram(lagged_products(series, 10), channels, lags) == pytest.approx(
        np.inner(columns, columns), abs=1e-3
    )


def test_stepwise_choice_matches_the_f_tests_of_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 7))
    x[:, 5] = x[:, 1] + x[:, 3] + rng.normal(size=500)  # the best alone, and useless beside the two true groups
    y = x[:, 0] + x[:, 1] + x[:, 3] + rng.normal(size=500)
    columns = np.c_[y, x] - np.c_[y, x].mean(axis=0)
    chosen = choose(columns.T @ columns, np.array([1]), np.array([[2, 3], [4, 5], [6, 7]]), 500, 1e-3, 0)
    assert sorted(one.group for one in chosen) == [0, 1]
    full = sm.OLS(y, sm.add_constant(x[:, :5])).fit()
    without = sm.OLS(y, sm.add_constant(x[:, [0, 3, 4]])).fit()
    assert {one.group: one.p_value for one in chosen}[0] == pytest.approx(
        full.compare_f_test(without)[1], rel=1e-2, abs=0
    )


def test_a_steady_autocorrelated_series_rarely_changes():
    rng = np.random.default_rng(1)
    z = [find_change(wander(rng, 3000) + 0.5 * wander(rng, 3000, 0.98)).z for _ in range(200)]
    assert np.mean(np.array(z) >= 5) <= 0.05


@pytest.mark.parametrize("kind", ["shift", "ramp", "spread"])
def test_onset_intervals_cover(kind):
    rng, covered, at = np.random.default_rng(2), [], np.arange(3000)
    for onset in rng.integers(600, 2000, 100):
        noise = wander(rng, 3000)
        added = {
            "shift": 2.0 * (at >= onset),
            "ramp": 3 * np.clip((at - onset) / 600, 0, 1),
            "spread": 1.5 * noise * (at >= onset),
        }
        change = find_change(noise + added[kind])
        assert change.z > 5 and change.latest - change.earliest < 700
        covered.append(change.earliest <= onset <= change.latest)
    assert np.mean(covered) >= 0.88


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize("onset", [601, 3600, 5700])
def test_a_clean_step_is_a_shift_wherever_it_falls(onset, noise):
    change = find_change((np.arange(6000) >= onset) + noise * np.random.default_rng(0).normal(size=6000))
    assert (change.kind, change.start, change.end) == ("shift", onset, 6000)
