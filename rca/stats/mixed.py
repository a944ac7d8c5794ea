"""A generalised linear model with a random effect for each batch and a random drift in time.

The drift is an Ornstein-Uhlenbeck or a smoother process on bins of time. Random effects are integrated out by Laplace's
approximation, and their variances follow Fellner and Schall's update under a weak prior that keeps them from
zero: a drift too faint to estimate still makes a slow candidate look guilty.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from rca.model.arrays import Floats, Ints
from rca.stats.background import Background, summing

Family = Literal["binary", "count", "measure"]
_PRIOR_WEIGHT = 2.0
PRIOR_VARIANCE = {"binary": 0.2**2, "count": 0.15**2, "measure": 0.07**2}
_SMOOTH = 0.3  # of the memory; a smooth drift then falls to a correlation of 1/2 at about the same distance
_LEVEL_PRECISION = 1 / 3.0**2


@dataclass(frozen=True)
class Model:
    """`weights` is 0 for a unit with no outcome. A measure should be on a scale near 1."""

    family: Family
    y: Floats
    weights: Floats
    background: Background

    def mean(self, eta: Floats) -> Floats:
        if self.family == "measure":
            return eta
        odds: Floats = np.exp(np.clip(eta, -30, 30))
        return odds / (1 + odds) if self.family == "binary" else odds

    def slope(self, mean: Floats) -> Floats:
        """Of the mean against the linear predictor, which is also the variance."""
        return mean * (1 - mean) if self.family == "binary" else mean if self.family == "count" else np.ones_like(mean)

    def log_likelihood(self, eta: Floats, mean: Floats) -> float:
        if self.family == "measure":
            return float(-0.5 * self.weights @ (self.y - eta) ** 2)
        if self.family == "binary":
            return float(self.weights @ (self.y * eta - np.maximum(eta, 0) + np.log(np.maximum(mean, 1 - mean))))
        return float(self.weights @ (self.y * np.minimum(eta, 30) - mean - np.maximum(eta - 30, 0)))


@dataclass(frozen=True)
class Fit:
    """`theta` holds the background's columns, then the terms'."""

    model: Model
    terms: Floats  # (units, terms)
    theta: Floats
    batch_effects: Floats
    variances: tuple[float, float]  # batch, drift
    dispersion: float
    eta: Floats
    mean: Floats
    log_marginal_likelihood: float  # up to a constant that depends on the dispersion
    _batch_information: Floats
    _batch_cross: Floats
    _covariance: Floats

    @property
    def coefficients(self) -> Floats:
        return self.theta[self.model.background.basis.shape[1] :]

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.diag(self._covariance)[self.model.background.basis.shape[1] :])

    @cached_property
    def residuals(self) -> Floats:
        return self.model.weights * (self.model.y - self.mean) / self.dispersion

    @cached_property
    def information(self) -> Floats:
        return self.model.weights * self.model.slope(self.mean) / self.dispersion

    def without_random_effects(self) -> Floats:
        """The residuals if batch and drift were not there, so that a slow cause shows in full."""
        back, model = self.model.background, self.model
        drift = self.theta[: back.basis.shape[1]].copy()
        drift[: len(drift) - len(back.bin_times)] = 0
        random = back.basis @ drift + self.batch_effects[back.batch]
        return model.weights * (model.y - model.mean(self.eta - random[back.cell])) / self.dispersion

    def drift_within_bins(self) -> Floats:
        """What a line through the drift's levels adds to them, for each unit."""
        back = self.model.background
        first, last = back.basis.shape[1] - len(back.bin_times), back.basis.shape[1]
        bins, levels = (back.basis[:, first:] @ np.arange(last - first))[back.cell].astype(int), self.theta[first:last]
        rows = np.arange(len(bins))
        return np.asarray(np.interp(rows, np.bincount(bins, rows) / np.bincount(bins), levels) - levels[bins])

    def variance(self, by_unit: Floats, by_term: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Of linear functions of the parameters, given as their gradients against each unit's background
        (units, functions) and against the terms' coefficients (terms, functions). Only `rows` have any."""
        back = self.model.background
        cells = (back.to_cells if isinstance(rows, slice) else summing(back.cell[rows], len(back.batch))) @ by_unit
        batches = back.to_batches @ cells
        shrunk = batches / self._batch_information[:, None]
        rest = np.vstack([back.to_columns @ cells, by_term]) - self._batch_cross.T @ shrunk
        variance: Floats = (batches * shrunk).sum(axis=0) + (rest * (self._covariance @ rest)).sum(axis=0)
        return variance

    def projected(self, regressor: Floats) -> Floats:
        """What is left of it once the model, with its random effects, has taken what it can."""
        back, weighted = self.model.background, self.information * regressor
        cells, fixed = back.to_cells @ weighted, back.basis.shape[1]
        shrunk = back.to_batches @ cells / self._batch_information
        theta = self._covariance @ (
            np.r_[back.to_columns @ cells, weighted @ self.terms] - self._batch_cross.T @ shrunk
        )
        effects = shrunk - self._batch_cross @ theta / self._batch_information
        taken = (back.basis @ theta[:fixed] + effects[back.batch])[back.cell] + self.terms @ theta[fixed:]
        return np.asarray(regressor - taken)

    def new_information(self, regressors: Floats, rows: Ints | slice = slice(None)) -> tuple[Floats, Floats]:
        """About the coefficient of each column of `regressors` (rows, columns): given the model, and alone."""
        weighted = self.information[rows, None] * regressors
        raw = np.einsum("ij,ij->j", weighted, regressors)
        return raw - self.variance(weighted, self.terms[rows].T @ weighted, rows), raw

    def scores(self, regressors: Floats, least: float = 0.0) -> Floats:
        """For each column of `regressors`, the z of adding it to the model. A score's variance is at least `least`."""
        weighted, (variance, raw) = self.information[:, None] * regressors, self.new_information(regressors)
        third = np.einsum("ij,ij,ij->j", weighted, regressors, regressors) * np.clip(variance / (raw + 1e-12), 0, 1)
        z = skewed_z(self.residuals @ regressors, variance, third * (self.model.family != "measure"))
        return np.where(variance > 1e-4 * raw, z / np.sqrt(np.maximum(least / np.maximum(variance, 1e-12), 1)), 0)


def skewed_z(score: Floats, variance: Floats, third: Floats) -> Floats:
    """A score's z, as the signed root deviance of the scaled Poisson count that has its second and third cumulants.

    The plain score / sqrt(variance) overstates the evidence when a few rare defects carry it.
    """
    variance = np.maximum(variance, 1e-12)
    excess = np.maximum(score * third / variance**2, 1e-4)
    shrink = 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2
    z: Floats = score * np.sqrt(shrink / variance)
    return z


def fit(model: Model, terms: Floats, precision: Floats, start: Fit | None = None, rescale: bool = True) -> Fit:
    """Fits `terms` (units, terms), whose coefficients have normal priors of `precision`.

    `start` is any fit of the same model. Without `rescale` its dispersion is kept, so that the two fits'
    likelihoods can be compared.
    """
    back, weights = model.background, model.weights
    fixed, bins = back.basis.shape[1], len(back.bin_times)
    drift, prior = slice(fixed - bins, fixed), PRIOR_VARIANCE[model.family]
    theta, effects = np.zeros(fixed + terms.shape[1]), np.zeros(back.batch[-1] + 1)
    if start is None:
        level = float(np.average(model.y, weights=weights))
        odds = level / (1 - level) if model.family == "binary" else level
        theta[0] = level if model.family == "measure" else np.log(odds)
        batch_variance, drift_variance, dispersion = prior, prior, 1.0
    else:
        shared = min(start.terms.shape[1], terms.shape[1])
        same = np.cumprod((start.terms[:256, :shared] == terms[:256, :shared]).all(axis=0)).sum()
        theta[: fixed + same], effects = start.theta[: fixed + same], start.batch_effects
        (batch_variance, drift_variance), dispersion = start.variances, start.dispersion
    penalty = np.diag(np.concatenate([[1e-6], np.full(fixed - 1, _LEVEL_PRECISION), precision]))

    def predict(theta: Floats, effects: Floats) -> tuple[Floats, Floats, float]:
        eta = (back.basis @ theta[:fixed] + effects[back.batch])[back.cell] + terms @ theta[fixed:]
        mean = model.mean(eta)
        return eta, mean, model.log_likelihood(eta, mean)

    def posterior(likelihood: float, theta: Floats, effects: Floats) -> float:
        return float(likelihood / dispersion - (theta @ penalty @ theta + effects @ effects / batch_variance) / 2)

    eta, mean, likelihood = predict(theta, effects)
    previous, promised = -np.inf, np.inf
    for iteration in range(60):
        penalty[drift, drift] = back.drift_precision / drift_variance
        slope = model.slope(mean)
        information, residuals = weights * slope / dispersion, weights * (model.y - mean) / dispersion
        weighted = information[:, None] * terms
        cells, in_cells = back.to_cells @ weighted, back.to_cells @ information
        side = back.to_columns @ cells
        hessian = np.block([[back.gram(in_cells), side], [side.T, terms.T @ weighted]]) + penalty
        cross = back.cross(in_cells, cells)
        diagonal = cross[:, 0] + 1 / batch_variance
        reduced = hessian - back.cross_gram(cross, in_cells, 1 / diagonal)
        covariance = np.linalg.inv(reduced)

        height = posterior(likelihood, theta, effects)
        volume = np.log(diagonal * batch_variance).sum() + np.linalg.slogdet(reduced[:fixed, :fixed])[1]
        volume -= back.drift_volume - bins * np.log(drift_variance)
        variances = np.array([batch_variance, drift_variance])
        marginal = height - volume / 2 - _PRIOR_WEIGHT / 2 * (np.log(variances) + prior / variances).sum()
        # A long step that gained nothing has jumped across the peak.
        if (abs(marginal - previous) < 0.02 and promised < 1) or iteration == 59:
            break
        previous = marginal

        cell_residuals = np.bincount(back.cell, residuals)
        gradient = np.concatenate([back.to_columns @ cell_residuals, residuals @ terms]) - penalty @ theta
        batch_gradient = np.bincount(back.batch, cell_residuals) - effects / batch_variance
        step = covariance @ (gradient - (batch_gradient / diagonal) @ cross)
        batch_step = (batch_gradient - cross @ step) / diagonal
        promised = step @ gradient + batch_step @ batch_gradient
        for length in 0.5 ** np.arange(20):
            moved = theta + length * step, effects + length * batch_step
            eta, mean, likelihood = predict(*moved)
            if posterior(likelihood, *moved) >= height - 1e-9:
                break
        theta, effects = moved

        uncertainty = (1 / diagonal).sum() + (back.cross_gram(cross, in_cells, diagonal**-2) * covariance).sum()
        batch_freedom = len(effects) - uncertainty / batch_variance
        drift_freedom = bins - (penalty[drift, drift] * covariance[drift, drift]).sum()
        drift_size = theta[drift] @ back.drift_precision @ theta[drift]
        batch_variance = float(effects @ effects + _PRIOR_WEIGHT * prior) / (batch_freedom + _PRIOR_WEIGHT)
        drift_variance = float(drift_size + _PRIOR_WEIGHT * prior) / (drift_freedom + _PRIOR_WEIGHT)
        if rescale and model.family != "binary":
            free = weights.sum() - batch_freedom - drift_freedom - (len(theta) - bins)
            pearson = float(weights @ ((model.y - mean) ** 2 / model.slope(mean))) / max(free, 1)
            dispersion = max(pearson, 1.0 if model.family == "count" else 1e-4)
    return Fit(
        model, terms, theta, effects, (batch_variance, drift_variance), dispersion, eta, mean, float(marginal),
        diagonal, cross, covariance,
    )  # fmt: skip


def fit_background(model: Model, terms: Floats, precision: Floats) -> Fit:
    """The first fit, which also chooses how long the drift remembers, and whether it is smooth."""
    best = first = fit(model, terms, precision)
    if len(model.background.bin_times):
        best = fit(model, terms, precision, first, rescale=False)
        # A long memory lets short-lived drift pass for a cause, so it needs the stronger evidence.
        options = [(0.2, False, 1.0), (4.0, False, 3.0)]
        # If a drift's rises last, each would count as many, and a slow number that rose with it would be blamed.
        # That shows only in a drift about as large as the noise.
        options += [(_SMOOTH, True, 1.0)] if 2 * first.variances[1] > first.dispersion else []
        for factor, is_smooth, needed in options:
            background = replace(model.background, memory=model.background.memory * factor, is_smooth=is_smooth)
            other = fit(replace(model, background=background), terms, precision, first, rescale=False)
            if other.log_marginal_likelihood > best.log_marginal_likelihood + needed:
                best = other
    return best
