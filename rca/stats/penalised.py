"""Linear and logistic regression with a ridge for each block of columns, sized by the data."""

import numpy as np
from scipy.special import expit

from rca.model.arrays import Floats, Ints
from rca.stats.linear import solve


def working(predictor: Floats, target: Floats, weights: Floats, logistic: bool) -> tuple[Floats, Floats]:
    """The weights and target of the least-squares problem that is one Newton step from `predictor`."""
    if not logistic:
        return weights, target
    chance = expit(predictor)
    variance = np.maximum(chance * (1 - chance), 1e-6)
    return weights * variance, predictor + (target - chance) / variance


def products(features: Floats, target: Floats, weights: Floats) -> Floats:
    """The weighted Gram matrix of `features` (p, n), with the target as a last row."""
    gram = np.zeros((len(features) + 1,) * 2)
    for start in range(0, len(target), 2048):
        rows = slice(start, start + 2048)
        block = np.vstack([features[:, rows], target[rows]]) * np.sqrt(weights[rows])
        gram += block @ block.T
    return gram


def ridges(
    gram: Floats,
    blocks: Ints,
    count: float | None,
    inflation: Floats | float,
    start: Floats | None = None,
    rounds: int = 12,
) -> Floats:
    """The penalty on each column that maximises the marginal likelihood, by MacKay's (1992) updates.

    Block 0 goes unpenalised. `count` is the number of rows, or None where the noise variance is known to be 1.
    `inflation` multiplies that variance for each block.
    """
    inner, right = gram[:-1, :-1], gram[:-1, -1]
    scale = max(inner[0, 0], 1.0)
    penalty = np.where(blocks > 0, 10.0, 1e-9 * scale) if start is None else start
    for _ in range(rounds):
        covariance = np.linalg.inv(inner + np.diag(penalty))
        coefficients = covariance @ right
        used = np.bincount(blocks, 1 - penalty * np.diag(covariance))
        left = gram[-1, -1] - coefficients @ right - penalty @ coefficients**2
        noise = 1.0 if count is None else max(left, 1e-12 * gram[-1, -1]) / max(count - used.sum(), 1)
        wanted = noise * inflation * np.maximum(used, 1e-9) / np.maximum(np.bincount(blocks, coefficients**2), 1e-300)
        penalty = np.where(blocks > 0, np.clip(wanted, 1e-7 * scale, 1e4 * scale)[blocks], penalty)
    return penalty


def ridge_solution(gram: Floats, penalty: Floats) -> Floats:
    return solve(gram[:-1, :-1] + np.diag(penalty), gram[:-1, -1])


def regress(
    features: Floats,
    target: Floats,
    weights: Floats,
    logistic: bool,
    blocks: Ints | None = None,
    inflation: Floats | float = 1.0,
) -> Floats:
    """Coefficients for `features` (p, n), whose first row is the constant. Without `blocks`, all but unpenalised."""
    coefficients: Floats = np.zeros(len(features))
    if logistic:
        share = np.clip(np.average(target, weights=weights), 1e-6, 1 - 1e-6)
        coefficients[0] = np.log(share / (1 - share))
    predictor: Floats = np.full(len(target), coefficients[0])
    penalty: Floats | None = None
    for _ in range(1 if not logistic else 25 if blocks is None else 8):
        step_weights, step_target = working(predictor, target, weights, logistic)
        gram = products(features, step_target, step_weights)
        if blocks is None:
            penalty = np.full(len(features), 1e-6)
        else:
            penalty = ridges(gram, blocks, None if logistic else len(target), inflation, penalty, 3 if logistic else 12)
        coefficients, before = ridge_solution(gram, penalty), predictor
        # A full Newton step can overshoot where the groups are nearly separate.
        predictor = np.clip(coefficients @ features, before - 6, before + 6)
        if np.sqrt(np.average((predictor - before) ** 2, weights=step_weights)) < (1e-7 if blocks is None else 0.02):
            break
    return coefficients
