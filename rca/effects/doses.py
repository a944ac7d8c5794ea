"""Backdoor estimators for a continuous treatment: the outcome is a curve of the dose plus a function of the rest."""

import numpy as np

from rca.effects.sample import Coding, Sample
from rca.effects.support import Estimated, balance, correlating, dose_overlap, out_of_reach, sensitivity
from rca.model.answer import Dose, Method
from rca.model.errors import DataError
from rca.model.estimand import Estimand
from rca.stats.intervals import Estimate
from rca.stats.linear import Partial, least_squares, solve

_CURVE_POINTS = 9


def dose_effect(
    sample: Sample, estimand: Estimand, method: Method, pair: tuple[float, float] | None, curve: bool
) -> Estimated:
    """From the second dose of `pair` to the first, or with None the slope of the best straight line.

    The doubly robust method is the partially linear one of Chernozhukov and others (2018).
    """
    name, dose, outcome = estimand.treatment, sample[estimand.treatment], sample[estimand.outcome].values
    if method not in ("doubly_robust", "regression"):
        raise DataError(f"'{name}' is continuous, and {method} compares levels. Use doubly_robust or regression.")
    coding = Coding.of(dose, curved=curve or pair is not None)
    targets, terms = np.c_[coding.columns, outcome], 0
    if method == "doubly_robust" and estimand.adjust:
        learner = sample.learner(estimand.adjust)
        residuals = np.array([target - learner.mean(target) for target in targets.T])
        # Learning the outcome again, less the dose's part, keeps the errors of the dose's model from diluting it.
        first = least_squares(residuals[:-1].T, residuals[-1], sample.weights)
        rest = outcome - coding.columns @ first
        residuals[-1] = rest - learner.mean(rest) + first @ residuals[:-1]
    else:
        covariates = sample.design(estimand.adjust)
        residuals = Partial({"of": targets, "given": covariates}, sample.weights).residuals(["of"], ["given"])
        terms = covariates.shape[1]
    per_unit = (coding.at(dose.values.max()) - coding.at(dose.values.min()))[0] / np.ptp(dose.values)
    own, left = residuals[0] / per_unit, residuals[-1]
    overlap = dose_overlap(sample, name, dose.values, own, pair or np.quantile(dose.values, [0.25, 0.75]).tolist())

    def change(direction: np.ndarray) -> Estimate:
        shapes = residuals[: len(direction)].T
        lever = sample.weights * (shapes @ solve((shapes.T * sample.weights) @ shapes, direction))
        error = left - shapes @ least_squares(shapes, left, sample.weights)
        return sample.estimate(lever @ left, lever * error, lever, terms, outcome)

    straight = change(np.array([per_unit]))
    points = []
    if curve:
        share, usual = sample.weights / sample.weights.sum(), sample.weights @ coding.columns / sample.weights.sum()
        shapes = residuals[:-1].T
        rest = outcome - coding.columns @ least_squares(shapes, left, sample.weights)
        as_run = sample.estimate(share @ outcome, share * (rest - share @ rest), share, 0, outcome)
        low, high = np.quantile(dose.values, [0.025, 0.975])
        for value in np.linspace(low, high, _CURVE_POINTS).tolist():
            expected = (as_run + change(coding.at(value) - usual)).interval()
            points.append(Dose(value=value, outcome=expected, extrapolated=out_of_reach(dose.values, own, value)))
    spreads = sample.mean(own**2), sample.mean((left - straight.value * own) ** 2)
    return Estimated(
        straight if pair is None else change(coding.at(pair[0]) - coding.at(pair[1])),
        overlap,
        balance(sample, estimand.adjust, correlating(sample, dose.values), correlating(sample, own)),
        sensitivity(straight.interval(), *spreads, name, estimand.outcome),
        tuple(points),
    )
