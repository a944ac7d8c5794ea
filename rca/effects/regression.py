"""Regression adjustment: the effect along the straight line that fits best, given a backdoor set."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from rca.effects.sample import FEWEST_UNITS, TIME_TERMS, Sample
from rca.graph.backdoor import Blocked
from rca.model.arrays import Floats
from rca.model.errors import NotIdentified
from rca.model.estimand import Estimand
from rca.model.result import Interval
from rca.stats.basis import terms
from rca.stats.intervals import Estimate, is_count, slope, widened
from rca.stats.linear import Partial

LEAST_OWN_VARIATION = 0.001
_MANY_LEVELS = 12


class Regression:
    """Answers the questions that share their units from one matrix of products. `always` are in every backdoor set."""

    def __init__(
        self,
        sample: Sample,
        outcome: str,
        causes: Mapping[str, Floats],
        covariates: Iterable[str],
        always: Collection[str] = (),
    ) -> None:
        self.outcome, self.causes = sample[outcome].values, causes
        if len(sample) < 2 * FEWEST_UNITS:
            raise NotIdentified(f"Too few tested units have it: {len(sample)}.")
        self.sample, columns = sample.grouped(), {name: sample[name] for name in sorted(set(covariates))}
        # A label with many levels is cheaper to subtract than to spell out in columns.
        wide = [name for name, column in columns.items() if name in always and len(column.levels) > _MANY_LEVELS]
        self._stratum = max(wide, key=lambda name: len(columns[name].levels), default=None)
        strata = None if self._stratum is None else columns.pop(self._stratum).values.astype(int)
        self._strata = 0 if strata is None else len(np.unique(strata))
        curve = min(TIME_TERMS, 1 + len(sample) // 50)
        blocks = {
            name: terms(column.values, bool(column.levels), curve if name in (*always, sample.clock) else 1)
            for name, column in columns.items()
        }
        # No node's name starts with a NUL.
        blocks |= {f"\0{name}": values[:, None] for name, values in causes.items()} | {"\0\0": self.outcome[:, None]}
        self._partial = Partial(blocks, sample.weights, strata)

    def residuals(self, cause: str, given: Iterable[str]) -> Floats:
        """(2, units): what is left of the cause and of the outcome."""
        return self._partial.residuals([f"\0{cause}", "\0\0"], (name for name in given if name != self._stratum))

    def crude(self, cause: str) -> float:
        centred = self.causes[cause] - self.sample.mean(self.causes[cause])
        return self.sample.mean(centred * self.outcome) / self.sample.mean(centred**2)

    def slope(self, cause: str, given: Collection[str]) -> Estimate:
        """Raises `Blocked` where there is no like for like."""
        values, sample = self.causes[cause], self.sample
        own, left = self.residuals(cause, given)
        kept = sample.mean(own**2) / (sample.mean((values - sample.mean(values)) ** 2) or np.inf)
        is_group = bool(np.isin(values, (0, 1)).all())
        if kept < LEAST_OWN_VARIATION * (5 if is_group else 1) or (is_group and own @ own < FEWEST_UNITS / 4):
            tie = min(given, key=lambda name: self._left(cause, name), default=None)
            why = "the others get few units like its own" if is_group else "it hardly varies by itself"
            raise Blocked(f"No overlap: {why}." + (f" It goes most closely with '{tie}'." if tie else ""), tie)
        width = self._partial.width(name for name in given if name != self._stratum) + self._strata
        return sample.trusted(slope(own, left, sample.weights, sample.groups, width, is_count(self.outcome)))

    def effect(self, cause: str, estimand: Estimand, rise: float = 1.0) -> Interval:
        """Wide enough for each way in which undecided links may point."""
        first, *others = ((self.slope(cause, z) * rise).interval() for z in (estimand.adjust, *estimand.alternatives))
        return widened(first, others)

    def _left(self, cause: str, name: str) -> float:
        return float(np.var(self.residuals(cause, [name])[0])) / (2 if name == self._stratum else 1)
