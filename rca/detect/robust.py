"""Evidence that holds where rows depend on each other in ways that the outcome's model does not know."""

import numpy as np
from scipy.special import chdtri, ndtri, stdtr

from rca.model.arrays import Floats
from rca.stats.groups import group_means
from rca.stats.mixed import Fit
from rca.stats.permutation import permutation_z

_FAIL_WHOLE = 2.0  # variance of the batches, in log odds
_STRETCHES = 20
_MISFIT = 0.02  # the chance that a sound model is distrusted
_LAGS = 32  # two of the runs that stand in for batches
_FEW_UNITS = 30  # a sum of fewer is not near enough to normal in its far tail


def robust_z(z: float, current: Fit, refit: Fit, regressor: Floats) -> float:
    """No more than `z`, the likelihood ratio's."""
    own = current.projected(regressor)
    information = own**2 * refit.information
    if z <= 0 or not information.any():
        return z
    is_ordered = len(current.model.background.bin_times) > 0
    memory = _bartlett(own, refit.residuals) if is_ordered else _serial_inflation(current, regressor)
    variance = _inflation(refit, own) * memory
    bounds = [z / np.sqrt(max(variance, 1)), _among_batches(current, regressor)]
    if is_ordered:
        bounds.append(_among_stretches(z, own * refit.residuals, information))
    if current.model.family == "measure" and information.sum() ** 2 < _FEW_UNITS * (information @ information):
        tested = current.model.weights > 0
        bounds.append(permutation_z(own[tested], current.residuals[tested]))
        scores = own * current.residuals
        if scores.max() > scores.sum() / 2 > 0:  # one row may be a glitch of both sensors, so the others must show it
            bounds.append(z * (1 - scores.max() / scores.sum()))
    return float(min(bounds))


def _inflation(refit: Fit, own: Floats) -> float:
    """How much noisier the outcome is where the regressor varies than the model assumes (a sandwich estimate)."""
    weights, information = refit.model.weights, own**2 * refit.information
    least = min(float(np.average(weights, weights=information)), 1.0)  # rows that share a result weigh less than 1
    if refit.model.family == "binary" and np.ptp(weights[weights > 0]) == 0:
        return least
    return max(float(own**2 @ refit.residuals**2 / information.sum()), least)


def _bartlett(own: Floats, residuals: Floats) -> float:
    """How much more the score varies where neighbouring rows resemble each other in both (Bartlett, 1935)."""
    if residuals[1:] @ residuals[:-1] <= 0:
        return 1.0
    lags = range(min(_LAGS, len(own) // 10) + 1)
    first, second = (np.array([v[lag:] @ v[: len(v) - lag] for lag in lags]) for v in (own, residuals))
    return max(float(2 * first @ second / (first[0] * second[0]) - 1), 1.0)


def _among_stretches(z: float, scores: Floats, information: Floats) -> float:
    """The cluster-robust t, over stretches of time that each hold as much of the evidence."""
    stretch = (np.cumsum(information) * (_STRETCHES - 1e-6) / information.sum()).astype(int)
    sums, variances = np.bincount(stretch, scores), np.bincount(stretch, information)
    free, excess = variances.sum() ** 2 / (variances @ variances), sums @ sums / variances.sum()
    if excess <= chdtri(free, _MISFIT) / free:
        return z
    return min(float(-ndtri(stdtr(max(free - 1, 1), -z / np.sqrt(max(excess, 1))))), z)


def _serial_inflation(current: Fit, regressor: Floats) -> float:
    """In a table that is sorted by its result, the drift cannot be seen. Rows that resemble their neighbours within a
    result may all have met the same drift, so they count by their long-run variance (batch means)."""
    model, runs = current.model, int(np.sqrt(len(regressor)))
    if not np.count_nonzero(np.diff(model.y)) < len(kinds := np.unique(model.y)) <= runs:
        return 1.0
    within = regressor - group_means(regressor, np.searchsorted(kinds, model.y))
    sums = np.bincount(np.arange(len(within)) * (runs // 3 + 1) // len(within), within)
    return max(float(sums @ sums / (within @ within + 1e-300)), 1.0)


def _among_batches(current: Fit, regressor: Floats) -> float:
    """Where batches fail whole, their effects are far from normal and a few of them would pass for strong evidence.

    So a regressor that is much the same within a batch gets no larger z than a permutation of the batches gives.
    """
    model = current.model
    if model.family != "binary" or current.variances[0] < _FAIL_WHOLE:
        return np.inf
    batch = model.background.batch[model.background.cell]
    sizes = np.bincount(batch, model.weights)
    regressors, results = (
        np.bincount(batch, v)[sizes > 0] / sizes[sizes > 0]
        for v in (model.weights * regressor, current.without_random_effects())
    )
    between = sizes[sizes > 0] @ regressors**2 - (model.weights @ regressor) ** 2 / sizes.sum()
    whole = model.weights @ regressor**2 - (model.weights @ regressor) ** 2 / sizes.sum()
    return permutation_z(regressors, results) if between > 0.5 * whole > 0 else np.inf
