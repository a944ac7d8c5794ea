"""Differential entropy."""

import numpy as np

from rca.model.arrays import Floats


def entropy(values: Floats) -> float:
    """Vasicek's estimate from spacings. Tied values are spread evenly over their rounding interval."""
    distinct, counts = np.unique(values, return_counts=True)
    edges = np.r_[distinct[0], (distinct[1:] + distinct[:-1]) / 2, distinct[-1]]
    ordered = np.interp(np.arange(len(values)) + 0.5, np.r_[0, np.cumsum(counts)], edges)
    reach = max(2, round(np.sqrt(len(values)) / 2))
    place = np.arange(len(values))
    above, below = np.minimum(place + reach, len(values) - 1), np.maximum(place - reach, 0)
    return float(np.log(np.maximum(ordered[above] - ordered[below], 1e-12) * len(values) / (above - below)).mean())


def entropy_error(count: int) -> float:
    """What the spacings add to the estimate's standard error: about √count of them are independent, and the error of
    each weighs on √count values, in the second order."""
    return float(count**-0.75)
