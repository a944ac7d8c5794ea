"""Backdoor estimators for a treatment with levels.

Each gives, for one level, a prediction of every unit's outcome under it and a weight for each unit that had it. The
mean under that level is the mean prediction plus the weighted mean residual. The methods differ in those two parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from rca.effects.sample import FEWEST_UNITS, Sample
from rca.effects.support import Estimated, balance, require_units, sensitivity
from rca.model.answer import Dose, Method, Overlap
from rca.model.arrays import Floats, Ints, Mask
from rca.model.errors import NotIdentified
from rca.model.estimand import Estimand
from rca.stats.basis import indicators, ranks
from rca.stats.intervals import Estimate
from rca.stats.learner import Learner
from rca.stats.linear import least_squares, solve
from rca.stats.penalised import regress

_RARE = 1 / 20  # of a level's overall share: a unit less likely than this to have the level has few counterparts


@dataclass(frozen=True)
class _Arm:
    mean: Estimate
    weights: Floats


class Levels:
    """Compares levels of the treatment. Each model is fitted once, however many comparisons use it."""

    def __init__(self, sample: Sample, estimand: Estimand, method: Method, modifiers: tuple[str, ...] | None) -> None:
        self.sample, self.estimand, self.method, self.modifiers = sample, estimand, method, modifiers
        self.names = sample[estimand.treatment].levels
        self.codes = sample[estimand.treatment].values.astype(int)
        self.outcome = sample[estimand.outcome].values
        self._chances: dict[int, Floats] = {}
        self._predictions: dict[int, Floats] = {}

    def compare(self, treated: int, control: int, among: Literal["all", "treated"]) -> Estimated:
        sample, name = self.sample, self.estimand.treatment
        target = sample.weights * (self.codes == treated if among == "treated" else 1)
        target = target / target.sum()
        overlap = self.overlap([control] if among == "treated" else [treated, control], target)
        arms = [self._arm(level, target, treated if among == "treated" else None) for level in (treated, control)]
        effect = arms[0].mean - arms[1].mean
        had, other = self.codes == treated, self.codes == control
        crude = [sample.weights * rows / (sample.weights @ rows) for rows in (had, other)]
        share = self.chance(treated) / np.maximum(self.chance(treated) + self.chance(control), 1e-12)
        fitted = np.where(had, self._expected(treated), self._expected(control))
        own, left = (float(np.mean(values[had | other] ** 2)) for values in (had - share, self.outcome - fitted))
        return Estimated(
            effect,
            overlap,
            balance(sample, self.estimand.adjust, crude[0] - crude[1], arms[0].weights - arms[1].weights),
            sensitivity(effect.interval(), own, left, name, self.estimand.outcome),
            tuple(
                Dose(value=self.names[k], outcome=arm.mean.interval(), extrapolated=float(target @ self._rare(k)))
                for k, arm in zip((control, treated), arms[::-1], strict=True)
            ),
        )

    def chance(self, level: int) -> Floats:
        """Each unit's propensity for the level."""
        if len(self.names) == 2 and level == 0:
            return 1 - self.chance(1)
        if level not in self._chances:
            had, weights = self.codes == level, self.sample.weights
            if not self.estimand.adjust or (self.method == "stratification" and self._cells is not None):
                cells = np.zeros(len(had), int) if self._cells is None else self._cells
                self._chances[level] = _within(cells, had.astype(float), weights)
            elif self.method == "doubly_robust":
                self._chances[level] = self._learner.chance(had)
            else:
                self._chances[level] = expit(self._design @ regress(self._design.T, had.astype(float), weights, True))
        return self._chances[level]

    @cached_property
    def _learner(self) -> Learner:
        return self.sample.learner(self.estimand.adjust)

    @cached_property
    def _design(self) -> Floats:
        return np.column_stack([np.ones(len(self.sample)), self.sample.design(self.estimand.adjust)])

    @cached_property
    def _cells(self) -> Ints | None:
        """The combinations of the covariates, where these are few enough to be strata."""
        cells = np.zeros(len(self.sample), int)
        for name in self.estimand.adjust:
            codes = np.unique(self.sample[name].values, return_inverse=True)[1]
            cells = np.unique(cells * (codes.max() + 1) + codes, return_inverse=True)[1]
            if cells.max() + 1 > len(cells) / FEWEST_UNITS:
                return None
        return cells

    def _floor(self, level: int, part: float = 1 / 5) -> float:
        """The least propensity that the data can stand on (Gruber and others, 2022), up to `part` of the level's share.

        Units that got their level together count as one.
        """
        had, groups = self.codes == level, self.sample.groups
        centred = had - had.mean()
        together = 1 if groups is None else max(np.sum(np.bincount(groups, centred) ** 2) / (centred @ centred), 1)
        count = max(len(had) / together, 2)
        return float(min(part * had.mean(), 5 / np.sqrt(count) / np.log(count)))

    def _rare(self, level: int) -> Mask:
        return self.chance(level) < _RARE * float(np.mean(self.codes == level))

    def overlap(self, levels: list[int], target: Floats) -> Overlap:
        """Whether the units that `target` weighs have counterparts with each of these levels."""
        name = self.estimand.treatment
        for level in levels:
            require_units(self.sample, name, level)
        none = float(target @ np.any([self.chance(level) < self._floor(level, _RARE) for level in levels], axis=0))
        if none > 0.5:
            raise NotIdentified(
                f"No overlap: {none:.0%} of the units have no counterpart with the other value of '{name}', because "
                f"what must be adjusted for ({', '.join(self.estimand.adjust)}) all but decides it. Run both values "
                "under the same conditions."
            )
        few = float(target @ np.any([self._rare(level) for level in levels], axis=0))
        if few < 0.02:
            return Overlap(extrapolated=few, text=f"Nearly all units have counterparts with the other value of {name}.")
        text = f"Weak overlap: {few:.0%} of the units have few or no counterparts with the other value of {name}."
        return Overlap(extrapolated=few, text=f"{text} That much of the estimate is extrapolation.")

    def _expected(self, level: int) -> Floats:
        """Each unit's expected outcome under the level."""
        if level not in self._predictions:
            if self.method == "doubly_robust" and self.estimand.adjust:
                predicted = self._learner.mean(self.outcome, self.codes == level)
            else:
                rows, design, under = self._regression(level)
                predicted = under @ least_squares(design, self.outcome, self.sample.weights * rows)
            self._predictions[level] = predicted
        return self._predictions[level]

    def _regression(self, level: int) -> tuple[Mask, Floats, Floats]:
        """The rows to fit, their regressors, and every unit's regressors under the level."""
        if self.modifiers is None:
            return self.codes == level, self._design, self._design
        marks = indicators(self.codes)
        varying = np.c_[np.ones(len(marks)), self.sample.design(self.modifiers)]
        design, under = (
            np.c_[self._design, (m[:, :, None] * varying[:, None]).reshape(len(marks), -1)]
            for m in (marks, marks[[np.argmax(self.codes == level)]])
        )
        return np.ones(len(marks), bool), design, under

    def _arm(self, level: int, target: Floats, treated: int | None) -> _Arm:
        """`target` weighs the units to average over: all, or those that had the level `treated`."""
        had, base = self.codes == level, self.sample.weights
        predicted, fitted_terms = self._expected(level), self._design.shape[1] if self.method != "doubly_robust" else 0
        residual: Floats = self.outcome - predicted
        aim = 1.0 if treated is None else self.chance(treated)
        if level == treated:
            weights, predicted, residual = target, np.zeros(len(had)), self.outcome
        elif self.method == "regression":
            rows, design, under = self._regression(level)
            weights = base * rows * (design @ solve((design.T * (base * rows)) @ design, target @ under))
            residual = self.outcome - design @ least_squares(design, self.outcome, base * rows)
        elif self.method == "matching":
            weights = _matched(self._score(level, treated), had, target, base)
        elif self.method == "stratification":
            cells = self._cells
            if cells is None:
                cells = (ranks(self._score(level, treated)) * max(5, round(had.sum() ** (1 / 3)))).astype(int)
            shift = _within(cells, residual, base * had)
            predicted, residual = predicted + shift, residual - shift
            weights = _shared(cells, target, base * had)
        else:
            weights = base * had * aim / np.maximum(self.chance(level), self._floor(level))
            weights /= weights.sum()
            if self.method == "weighting":
                predicted, residual = np.zeros(len(had)), self.outcome
        correction, centre = float(weights @ residual), float(target @ predicted)
        influence = target * (predicted - centre) + weights * (residual - correction)
        if self.method == "weighting" and level != treated:
            pull = weights * (residual - correction)
            influence = influence - self._through_propensity(level, pull * (self.chance(level) > self._floor(level)))
            if treated is not None:
                influence = influence + self._through_propensity(treated, pull)
        terms = fitted_terms * len(had) // had.sum()
        return _Arm(self.sample.estimate(centre + correction, influence, weights, terms, self.outcome), weights)

    def _score(self, level: int, treated: int | None) -> Floats:
        chance = self.chance(level)
        share = chance if treated is None else chance / (chance + self.chance(treated) + 1e-300)
        return np.asarray(logit(np.clip(share, 1e-12, 1 - 1e-12)).round(9))

    def _through_propensity(self, level: int, pull: Floats) -> Floats:
        """Each unit's influence, by way of the logistic fit, on a sum whose terms `pull` scale with the propensity."""
        chance, design, base = self.chance(level), self._design, self.sample.weights
        direction = solve((design.T * (base * chance * (1 - chance))) @ design, (pull * (1 - chance)) @ design)
        return np.asarray(base * ((self.codes == level) - chance) * (design @ direction))


def _within(cells: Ints, values: Floats, weights: Floats) -> Floats:
    """Each unit's cell's mean."""
    return np.asarray((np.bincount(cells, weights * values) / np.maximum(np.bincount(cells, weights), 1e-300))[cells])


def _shared(cells: Ints, target: Floats, donors: Floats) -> Floats:
    """Each cell's target weight, shared among its donors."""
    return np.asarray(donors * (np.bincount(cells, target) / np.maximum(np.bincount(cells, donors), 1e-300))[cells])


def _matched(score: Floats, had: Mask, target: Floats, base: Floats) -> Floats:
    """How much each unit is used as the nearest match, with replacement. Ties share."""
    distinct = np.unique(score[had])
    return _shared(np.searchsorted((distinct[1:] + distinct[:-1]) / 2, score), target, base * had)
