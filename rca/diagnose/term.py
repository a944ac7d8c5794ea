"""Something that touches the outcome directly, as columns of the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rca.diagnose.screen import Lead
from rca.model.arrays import Floats, Mask
from rca.model.result import Candidate, Pattern
from rca.model.table import Column
from rca.stats.mixed import Fit, Model, fit

Onset = tuple[float, float, float]  # the estimate, the earliest and the latest


@dataclass(frozen=True)
class Bend:
    """No harm until `side * z` passes `knot`; then more, until it is `cap` beyond."""

    side: int
    knot: float
    cap: float = np.inf

    def __call__(self, z: Floats) -> Floats:
        return np.asarray(np.clip(self.side * z - self.knot, 0, self.cap))


@dataclass(frozen=True)
class Curve:
    """How harm depends on a number: `bends` within `scope`, and a `cushion` of shrunken ones on all units.

    The cushion takes up what the bends miss, which would otherwise be blamed on a correlated signal.
    """

    origin: Floats  # for each unit, the value at which z is 0
    scale: float
    bounds: tuple[float, float]  # of z, so that a wild reading has no leverage
    scope: Mask
    bends: tuple[Bend, ...]
    cushion: tuple[Bend, ...] = ()
    slack: float = 0.0  # how far past its knot a bend's harm becomes noticeable

    def z(self, values: Floats) -> Floats:
        return np.clip((values - self.origin) / self.scale, *self.bounds)

    def doses(self, values: Floats) -> Floats:
        z = self.z(values)
        return np.array([bend(z) * self.scope for bend in self.bends] + [bend(z) for bend in self.cushion]).T

    def limit(self, side: int) -> Floats:
        """For each unit, where harm begins on that side. Where it begins at once, the usual value."""
        knot = min((max(bend.knot, 0.0) for bend in self.bends if bend.side == side), default=np.inf)
        return self.origin + side * knot * self.scale


@dataclass(frozen=True)
class Timing:
    pattern: Pattern
    onset: Onset | None = None
    ended: float | None = None


@dataclass(frozen=True, eq=False)
class Term:
    lead: Lead
    candidate: Candidate
    raw: Floats  # (units, columns): the doses, 0 where harmless and NaN where unknown; the first is the main one
    precision: Floats
    only_with: Candidate | None = None
    curve: Curve | None = None  # of a number
    timing: Timing = Timing("chronic")  # of a label
    exposed: Mask | None = None  # of a label
    rivals: tuple[Lead, ...] = ()  # explain the same loss about as well

    @property
    def column(self) -> Column:
        return self.lead.probe.track.column

    @cached_property
    def _average(self) -> Floats:
        average: Floats = np.nanmean(self.raw, axis=0)
        return average

    def centre(self, doses: Floats) -> Floats:
        return np.nan_to_num(doses - self._average)

    @cached_property
    def basis(self) -> Floats:
        return self.centre(self.raw)


@dataclass(frozen=True)
class Fitted:
    """A model with the `given` numbers, then the terms."""

    covariates: Floats
    terms: tuple[Term, ...]
    fit: Fit

    @property
    def precision(self) -> Floats:
        return _precision(self.covariates, self.terms)

    def place(self, term: Term) -> slice:
        first = self.covariates.shape[1] + sum(len(t.precision) for t in self.terms[: self.terms.index(term)])
        return slice(first, first + len(term.precision))

    def having(self, terms: Sequence[Term], rescale: bool = True) -> "Fitted":
        return fitted(self.fit.model, self.covariates, terms, self.fit, rescale)

    def without(self, terms: Sequence[Term]) -> "Fitted":
        """Keeps the dispersion, so that the evidence can be compared."""
        return self.having([term for term in self.terms if term not in terms], rescale=False)


def _precision(covariates: Floats, terms: Sequence[Term]) -> Floats:
    return np.concatenate([np.ones(covariates.shape[1]), *(term.precision for term in terms)])


def fitted(model: Model, covariates: Floats, terms: Sequence[Term], start: Fit | None, rescale: bool = True) -> Fitted:
    columns = np.hstack([covariates, *(term.basis for term in terms)])
    return Fitted(covariates, tuple(terms), fit(model, columns, _precision(covariates, terms), start, rescale))
