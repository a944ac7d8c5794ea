"""A kernel test of independence whose cost is linear in the points, after one sort."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from rca.model.arrays import Floats
from rca.stats.basis import ranks

# The kernel's eigenfunctions are cosines of the rank; its eigenvalues fall off like a Gaussian kernel's.
_WEIGHTS = np.exp(-((np.arange(1, 9) / 5.0) ** 2) / 2)[:, None]


@dataclass(frozen=True)
class Dependence:
    """`statistic` is about 1 for independent variables."""

    statistic: float
    p_value: float


def features(values: Floats) -> Floats:
    """(8, n), centred: the kernel's feature map. It is the same for any rising transform of the values."""
    waves = np.empty((len(_WEIGHTS) + 1, len(values)))
    waves[0], waves[1] = 1, np.cos(np.pi * ranks(values))
    for order in range(2, len(waves)):
        waves[order] = 2 * waves[1] * waves[order - 1] - waves[order - 2]
    return np.asarray((waves[1:] - waves[1:].mean(axis=1, keepdims=True)) * _WEIGHTS)


def hsic(first: Floats, second: Floats) -> Dependence:
    """The Hilbert-Schmidt independence criterion between two sets of `features`, for independent points.

    Its null distribution is a weighted sum of chi-squares, matched here in three moments.
    """
    size = first.shape[1]
    weights = np.outer(*(np.linalg.eigvalsh(side @ side.T / size) for side in (first, second))).ravel()
    mean, second_moment, third_moment = (float((weights**power).sum()) for power in (1, 2, 3))
    if mean < 1e-12:
        return Dependence(0.0, 1.0)
    statistic = float(((first @ second.T) ** 2).sum() / size)
    freedom = second_moment**3 / third_moment**2
    matched = freedom + (statistic - mean) * np.sqrt(freedom / second_moment)
    return Dependence(statistic / mean, float(chdtrc(freedom, max(matched, 0))))
