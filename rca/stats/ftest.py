"""The F test of nested least-squares fits, and false discovery rates."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from rca.model.arrays import Floats


def f_test(
    rss_without: ArrayLike, rss_with: ArrayLike, added: ArrayLike, residual_df: ArrayLike
) -> tuple[Floats, Floats]:
    """The statistic and p-value for `added` more regressors. The arguments broadcast.

    Where nothing is added or gained, or no freedom is left, they are 0 and 1. A fit made perfect gives inf and 0.
    """
    without, left, terms, df = np.broadcast_arrays(
        *(np.asarray(a, float) for a in (rss_without, rss_with, added, residual_df))
    )
    gained = (without > left) & (terms > 0) & (df > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(gained, (without - left) / terms / (np.maximum(left, 0) / df), 0.0)
    return statistic, np.where(gained, fdtrc(np.maximum(terms, 1), np.maximum(df, 1), statistic), 1.0)


def q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment of a vector of p-values."""
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    return adjusted
