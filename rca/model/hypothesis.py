"""What the detectors return, and the tracer takes back to a root."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rca.model.arrays import Floats, Mask
from rca.model.result import Candidate, Limit, Objection, Pattern
from rca.model.table import Column

COINCIDENCE = 0.1  # the chance that something harmless falls as near to a change that is certain
RARE = 0.05  # of normal stretches, each as long as the window
Onset = tuple[float, float, float]  # the estimate, the earliest and the latest


@dataclass(frozen=True)
class Hinge:
    """No harm until `side * z` passes `knot`; then more, until it is `cap` beyond."""

    side: int
    knot: float
    cap: float = np.inf

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(np.clip(self.side * z - self.knot, 0, self.cap))


@dataclass(frozen=True)
class Curve:
    """How harm depends on a number: `hinges` within `scope`, and `shrunken` ones on all units.

    The shrunken hinges take up what the main ones miss, which would otherwise be blamed on a correlated signal.
    """

    origin: Floats  # for each unit, the value at which z is 0
    scale: float
    bounds: tuple[float, float]  # of z, so that a wild reading has no leverage
    scope: Mask
    hinges: tuple[Hinge, ...]
    shrunken: tuple[Hinge, ...] = ()
    slack: float = 0.0  # how far past its knot a hinge's harm becomes noticeable
    safe: Mapping[int, float] = field(default_factory=dict)  # for each harmful side, the last safe `side * z`
    gap: Mapping[int, float] = field(default_factory=dict)  # the width of an empty range that follows it

    def z(self, values: Floats) -> Floats:
        return np.clip((values - self.origin) / self.scale, *self.bounds)

    def regressors(self, values: Floats) -> Floats:
        z = self.z(values)
        return np.array([hinge(z) * self.scope for hinge in self.hinges] + [hinge(z) for hinge in self.shrunken]).T

    def levels_differ(self, units: Mask, by: float) -> bool:
        """Whether these units' machines are judged from levels that lie so many standard deviations apart."""
        return bool(units.any() and np.ptp(self.origin[units]) > by * self.scale)

    def limit(self, side: int) -> Floats:
        """For each unit, where harm begins on that side."""
        return self.origin + side * self.safe.get(side, np.inf) * self.scale


@dataclass(frozen=True, eq=False)
class Term:
    """Something that touches the outcome directly, as columns of its model."""

    column: Column
    regressors: Floats  # (units, columns): 0 where harmless and NaN where unknown; the first is the main one
    precision: Floats  # of the coefficients' priors
    curve: Curve | None = None  # of a number
    partner: Column | None = None  # of two numbers that act together

    @cached_property
    def _average(self) -> Floats:
        average: Floats = np.nanmean(self.regressors, axis=0)
        return average

    def centre(self, regressors: Floats) -> Floats:
        return np.nan_to_num(regressors - self._average)

    @cached_property
    def basis(self) -> Floats:
        return self.centre(self.regressors)


Counterfactual = Mapping[Term, Floats]
"""The regressors that terms would have had without a cause."""


@dataclass(frozen=True)
class Timing:
    """Times are in seconds."""

    pattern: Pattern
    onset: Onset | None = None
    ended: float | None = None
    spells: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of_label(cls, own: Floats, clock: Floats) -> "Timing":
        """From its units' times. A lot that came and went has an onset; an operator has none."""
        # It has come or gone only if it was absent for much longer than its usual pauses.
        margin = max(0.05 * np.ptp(clock), 2 * np.diff(np.sort(own)).max(initial=0))
        late, early = own.min() > clock.min() + margin, own.max() < clock.max() - margin
        if not (late or early) or np.count_nonzero((clock >= own.min()) & (clock <= own.max())) > 0.75 * len(clock):
            return cls("chronic")
        return cls("episode" if early else "shift", (own.min(),) * 3, own.max() if early else None)


@dataclass(frozen=True)
class Anomaly:
    """How a signal's own series left its normal behaviour."""

    what: str = "changed"  # such as `rose`, or `stayed off`
    rate: float = 0.0  # how often, per second, normal running shows the like
    witnessed: bool = True  # it was seen to begin, and is more than a new name in a tag of names
    against: str | None = None  # the signal that it disagrees with
    z: float = 0.0  # how far it moved, in standard deviations of normal running
    surprise: Floats = field(default_factory=lambda: np.empty(0))  # the squared innovations at the window's ticks
    is_explained: bool = False  # by its causes' effects as fitted, with no allowance for noisy sensors
    size: float = 0.0  # their weighted mean; 0 for a signal that switches


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That a candidate is a cause. `p_value` allows for the whole search."""

    candidate: Candidate
    p_value: float
    timing: Timing
    path: tuple[str, ...]  # from here to what touches the outcome, or to the last symptom
    twins: tuple[Candidate, ...] = ()  # explain the same about as well
    only_with: Candidate | None = None
    objections: tuple[Objection, ...] = ()  # that tracing has shown

    # Where the outcome can be counted:
    column: Column | None = None
    counterfactual: Counterfactual = field(default_factory=dict)
    doubt: float = 0.0  # the relative error of its loss that comes from not knowing what would have been normal
    exposed: Mask | None = None
    limit: Limit | None = None

    # Where its own series shows it:
    anomaly: Anomaly = Anomaly()
    symptoms: tuple[tuple[str, str], ...] = ()  # each with what it follows, nearest first
    follows: tuple[str, ...] = ()  # what probably accounts for it, the main one first
    alarm: str | None = None  # that it set off

    @property
    def node(self) -> str:
        return self.candidate.node

    @property
    def term(self) -> Term:
        return next(iter(self.counterfactual))

    @property
    def onset(self) -> float:
        return self.timing.onset[0] if self.timing.onset else np.nan

    @property
    def earliest(self) -> float:
        return self.timing.onset[1] if self.timing.onset else -np.inf

    @property
    def latest(self) -> float:
        return self.timing.onset[2] if self.timing.onset else np.inf
