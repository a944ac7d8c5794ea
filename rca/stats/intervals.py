"""Intervals from each unit's influence on an estimate, allowing for batches and time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from rca.model.arrays import Floats, Ints
from rca.model.result import Interval

_STRETCHES = 40


def independent_groups(batch: Ints | None, time: Floats | None) -> Ints | None:
    """Groups of units that may be taken as independent: batches, or stretches of time that split no batch."""
    if batch is not None:
        batch = np.unique(batch, return_inverse=True)[1]
    if time is None or np.ptp(time) == 0:
        return batch
    if batch is not None:
        time = (np.bincount(batch, time - time.min()) / np.bincount(batch))[batch]
    stretch = np.searchsorted(np.sort(time), time) * _STRETCHES // len(time)
    return np.unique(stretch, return_inverse=True)[1]


def leverage(mass: Floats, groups: Ints | None) -> float:
    """One over the number of independent groups that carry the units' `mass`, in effect."""
    shares = mass if groups is None else np.bincount(groups, mass)
    return float(shares @ shares / shares.sum() ** 2)


@dataclass(frozen=True)
class Estimate:
    """A value whose sampling error is, to first order, the sum of `influence` over the units.

    `spent` is the share of the groups' freedom that the fit used up, which hides that share of the variance.
    """

    value: float
    influence: Floats
    spent: float = 0.0

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.influence + other.influence, max(self.spent, other.spent))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1.0

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.influence * factor, self.spent)

    def error(self, groups: Ints | None) -> tuple[float, float]:
        """The cluster-robust standard error, and Satterthwaite's degrees of freedom for it."""
        squares = (self.influence if groups is None else np.bincount(groups, self.influence)) ** 2
        count, total = len(squares), float(squares.sum())
        if count < 2 or total == 0:
            return float(np.linalg.norm(self.influence)), 1.0
        unevenness = float(((squares / total) ** 2).sum()) - 1 / count
        freedom = min(count - 1, 2 / max(unevenness, 1e-12))
        return float(np.sqrt(total * count / (count - 1) / (1 - min(self.spent, 0.9)))), freedom

    def interval(self, groups: Ints | None) -> Interval:
        error, freedom = self.error(groups)
        margin = error * float(stdtrit(freedom, 0.975))
        return Interval(estimate=self.value, low=self.value - margin, high=self.value + margin)

    def p_value(self, groups: Ints | None) -> float:
        """Against a true value of 0."""
        error, freedom = self.error(groups)
        return float(2 * stdtr(freedom, -abs(self.value) / error)) if error else float(self.value == 0)


def slope(cause: Floats, response: Floats, weights: Floats, spent: float = 0.0) -> Estimate:
    """The slope between two residuals: by Frisch and Waugh, the coefficient in the full regression."""
    lever = weights * cause / (weights @ cause**2)
    value = float(lever @ response)
    return Estimate(value, lever * (response - value * cause), spent)
