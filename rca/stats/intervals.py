"""Intervals from each unit's influence on an estimate, allowing for batches and time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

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


def leverage(lever: Floats, groups: Ints | None) -> float:
    """One over the number of independent groups that a weighted sum of the units rests on, in effect."""
    shares = lever**2 if groups is None else np.bincount(groups, lever**2)
    return float(shares @ shares / shares.sum() ** 2) if shares.any() else 0.0


def is_count(values: Floats) -> bool:
    """Whether these are pass/fail results, or counts that are mostly 0."""
    return bool(values.min() == 0 and (values == values.round()).all() and (values.max() == 1 or values.mean() < 1))


@dataclass(frozen=True)
class Estimate:
    """A value whose sampling error is, to first order, the sum of `influence` over independent pieces of the data."""

    value: float
    influence: Floats
    leverage: float = 0.0  # limits the degrees of freedom
    unseen: float = 0.0  # variance that the residuals cannot show
    in_order: bool = False  # a piece may resemble its neighbours, as stretches of time do

    @classmethod
    def of(
        cls, value: float, influence: Floats, lever: Floats, groups: Ints | None, terms: int = 0, counted: bool = False
    ) -> "Estimate":
        """From each unit's influence, where `lever` is the weight of its outcome in the value.

        The fit hides part of the variance: that of its `terms`, and that of the groups it leans on. Where outcomes
        are `counted`, one more defect is allowed for, so that a few units without any do not look certain.
        """
        share = leverage(lever, groups)
        pooled = influence if groups is None else np.bincount(groups, influence)
        shown = max(1 - share - terms / len(lever), 0.1)
        unseen = float(np.average(lever**2, weights=lever**2)) if counted and lever.any() else 0.0
        return cls(float(value), np.asarray(pooled / np.sqrt(shown)), share, unseen, groups is not None)

    @classmethod
    def normal(cls, value: float, variance: float) -> "Estimate":
        """From a likelihood, whose error has no degrees of freedom to lose."""
        return cls(value, np.empty(0), unseen=variance)

    def __add__(self, other: "Estimate") -> "Estimate":
        influence, share = self.influence + other.influence, max(self.leverage, other.leverage)
        return Estimate(self.value + other.value, influence, share, self.unseen + other.unseen, self.in_order)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1.0

    def __mul__(self, factor: float) -> "Estimate":
        return replace(
            self, value=self.value * factor, influence=self.influence * factor, unseen=self.unseen * factor**2
        )

    @property
    def error(self) -> float:
        shared = 2 * float(self.influence[1:] @ self.influence[:-1]) if self.in_order else 0.0
        return float(np.sqrt(self.influence @ self.influence + max(shared, 0) + self.unseen))

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom for the error."""
        if not len(squares := self.influence**2):
            return np.inf
        unevenness = float(((squares / (squares.sum() or 1)) ** 2).sum()) - 1 / len(squares)
        return max(min(len(squares) - 1, 2 / max(unevenness, 1e-12), 1 / max(self.leverage, 1e-12) - 1), 1)

    def interval(self, counted: bool = False) -> Interval:
        """A `counted` value's is symmetric on the square-root scale, where its error is nearly normal."""
        margin = self.error * float(stdtrit(self.freedom, 0.975))
        middle = self.value + (margin**2 / (4 * self.value) if counted and self.value > margin else 0)
        return Interval(estimate=self.value, low=middle - margin, high=middle + margin)

    def p_value(self) -> float:
        """Against a true value of 0."""
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.error)) if self.error else float(self.value == 0)


def slope(
    cause: Floats, response: Floats, weights: Floats, groups: Ints | None = None, terms: int = 0, counted: bool = False
) -> Estimate:
    """The slope between two residuals: by Frisch and Waugh, the coefficient in the full regression."""
    lever = weights * cause / (weights @ cause**2)
    value = float(lever @ response)
    return Estimate.of(value, lever * (response - value * cause), lever, groups, terms, counted)


def widened(interval: Interval, others: Iterable[Interval]) -> Interval:
    """To hold the others too."""
    every = [interval, *others]
    return Interval(estimate=interval.estimate, low=min(i.low for i in every), high=max(i.high for i in every))
