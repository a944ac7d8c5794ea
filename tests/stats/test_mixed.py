import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import multivariate_normal

from rca.stats.background import Background
from rca.stats.mixed import Model, fit, skewed_z


def sample(seed, units=600):
    rng = np.random.default_rng(seed)
    batch, product, time_bin = np.arange(units) // 12, rng.integers(2, size=units), np.arange(units) * 10 // units
    background = Background.of(batch, [product], time_bin, np.arange(10.0), 2.0)
    return rng, background, batch, product, time_bin


@pytest.mark.parametrize(
    ("family", "reference"), [("binary", sm.families.Binomial()), ("count", sm.families.Poisson())]
)
def test_without_random_effects_it_is_a_plain_glm(family, reference):
    rng, zeros = np.random.default_rng(0), np.zeros(3000, int)
    x = rng.normal(size=(3000, 2))
    eta = -2 + x @ [0.6, -0.3]
    y = 1.0 * (rng.logistic(size=3000) < eta) if family == "binary" else 1.0 * rng.poisson(np.exp(eta))
    ours = fit(Model(family, y, np.ones(3000), Background.of(zeros, [], zeros, np.empty(0), 1)), x, np.full(2, 1e-9))
    theirs = sm.GLM(y, sm.add_constant(x), reference).fit()
    assert ours.coefficients == pytest.approx(theirs.params[1:], abs=1e-3)
    assert ours.errors / np.sqrt(ours.dispersion) == pytest.approx(theirs.bse[1:], rel=1e-2)


def test_a_measure_matches_generalised_least_squares_on_the_dense_covariance():
    rng, background, batch, product, time_bin = sample(1)
    x, extra = rng.normal(size=(2, 600))
    y = 0.5 * x + 0.4 * rng.normal(size=50)[batch] + 0.4 * np.sin(time_bin) + rng.normal(size=600)
    ours = fit(Model("measure", y, np.ones(600), background), x[:, None], np.array([1e-9]))
    drift = np.exp(-np.abs(time_bin[:, None] - time_bin) / 2) + 1e-3 * (time_bin[:, None] == time_bin)
    covariance = ours.variances[0] * (batch[:, None] == batch) + ours.variances[1] * drift
    covariance += 9.0 * (product[:, None] == product) + ours.dispersion * np.eye(600)
    theirs = sm.GLS(y, sm.add_constant(x), covariance).fit()
    assert ours.coefficients[0] == pytest.approx(theirs.params[1], abs=2e-3)
    assert ours.errors[0] == pytest.approx(np.sqrt(theirs.normalized_cov_params[1, 1]), rel=1e-3)
    wider = sm.GLS(y, sm.add_constant(np.c_[x, extra + time_bin]), covariance).fit()
    z = wider.params[2] / np.sqrt(wider.normalized_cov_params[2, 2])
    assert ours.scores((extra + time_bin)[:, None])[0] == pytest.approx(z, abs=0.03)

    def density(batch_factor):
        changed = covariance + (batch_factor - 1) * ours.variances[0] * (batch[:, None] == batch)
        return multivariate_normal(theirs.fittedvalues, changed).logpdf(y)

    assert density(1) > max(density(0.4), density(2.5))


def test_intervals_cover_under_batches_and_drift():
    covered = []
    for seed in range(200):
        rng, background, batch, _, time_bin = sample(seed)
        x = rng.normal(size=50)[batch] + 0.5 * rng.normal(size=600)
        eta = -1.5 + 0.5 * x + 0.5 * rng.normal(size=50)[batch] + 0.3 * rng.normal(size=10)[time_bin]
        model = Model("binary", 1.0 * (rng.logistic(size=600) < eta), np.ones(600), background)
        ours = fit(model, x[:, None], np.array([1e-4]))
        covered.append(abs(ours.coefficients[0] - 0.5) < 1.96 * ours.errors[0])
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_few_rare_events_are_not_overstated():
    # Four events where 0.2 are expected: the exact Poisson tail is z = 3.86, the plain score 8.5.
    assert skewed_z(np.array(3.8), np.array(0.2), np.array(0.2)) == pytest.approx(3.86, abs=0.25)


def test_a_step_across_the_peak_is_not_taken_for_convergence():
    zeros, exposed = np.zeros(1000, int), np.arange(1000) < 40
    background, nothing = Background.of(zeros, [], zeros, np.empty(0), 1), np.empty(0)
    for rate in np.linspace(0.05, 0.3, 150):
        model = Model("binary", np.where(exposed, rate, 0.02), np.ones(1000), background)
        start = fit(model, np.empty((1000, 0)), nothing)
        found = fit(model, (exposed - 0.04)[:, None], np.array([1e-9]), start)
        assert found.mean[0] == pytest.approx(rate, rel=0.1)
