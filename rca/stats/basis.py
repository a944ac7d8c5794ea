"""Transforms of one variable: ranks, splines and indicators."""

import numpy as np
from scipy.special import ndtri

from rca.model.arrays import Floats, Ints


def ranks(values: Floats) -> Floats:
    """Mid-ranks, scaled to lie strictly between 0 and 1."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[place] / len(values))


def normal_scores(values: Floats) -> Floats:
    return np.asarray(ndtri(ranks(values)))


def standardised(values: Floats) -> Floats:
    """Mean 0 and variance 1; all 0 for a constant."""
    centred = np.asarray(values, float) - values[0]
    centred -= centred.mean()
    return np.asarray(centred / (centred.std() or 1.0))


def spline(values: Floats, size: int) -> Floats:
    """(n, at most `size`): a natural cubic spline with knots at quantiles, without the constant.

    The first column is the straight line.
    """
    x = standardised(values)
    knots = np.unique(np.quantile(x, np.linspace(0.02, 0.98, size + 1), method="nearest")) if size > 1 else x[:0]
    if len(knots) < 3:
        return x[:, None]
    beyond = np.maximum(x - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return np.vstack([x, slopes[:-1] - slopes[-1]]).T


def waves(periods: Floats, harmonics: int) -> Floats:
    """(n, 2 * harmonics), of times that are counted in periods."""
    angles = np.outer(periods, 2 * np.pi * np.arange(1, harmonics + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])


def indicators(codes: Ints) -> Floats:
    """(n, levels - 1): a 0/1 column for each level that occurs, but the commonest."""
    levels, counts = np.unique(codes, return_counts=True)
    return np.asarray(codes == np.delete(levels, counts.argmax())[:, None], float).T


def terms(values: Floats, is_label: bool, size: int = 1) -> Floats:
    """A covariate's regressors. A missing value is a level of its own."""
    missing = np.isnan(values)
    if is_label or missing.all():
        return indicators(np.where(missing, -1, values).astype(int))
    if not missing.any():
        return spline(values, size)
    present = spline(values[~missing], size)
    columns = np.zeros((len(values), present.shape[1] + 1))
    columns[~missing, :-1], columns[:, -1] = present, missing
    return columns
