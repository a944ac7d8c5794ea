"""What the outcome's model omits until a candidate may owe its evidence to it: rhythms, and machines' own drift."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtri

from rca.detect.screen import Score, evidence, exact_scores, tested, with_regressor
from rca.detect.space import Contrast
from rca.effects.outcome import Fitted
from rca.model.arrays import Floats, Ints
from rca.model.table import Column, UnitTable
from rca.stats.basis import indicators
from rca.stats.mixed import Fit, fit

MOST_MACHINES = 12  # of a step, that get parameters of their own
_SPELLS = 10
_OWN_DRIFT = 2.0  # in log likelihood, as a test at about 2%
_PERIODS, _FEWEST_PERIODS = {86_400: 24, 7 * 86_400: 42}, 3  # with the parts that each may be cut into
_HARMONICS = 3  # they reach eight-hour shifts, and each day of a week
_TIMES_SEEN = 8  # a part that came round less often would take up an eighth of any slow cause, or more
_RHYTHM = 0.01  # the chance that an outcome with none seems to have one


def with_calendar(table: UnitTable, current: Fitted, contrast: Contrast) -> Fitted | None:
    """Much follows the hours of the day, or the days of the week. Where the outcome still does beside a number, that
    number only shares its rhythm in part, and the rhythm joins the model."""
    if table.time is None or contrast.family.column.levels:
        return None

    def has_rhythm(model: Fit, waves: Floats) -> bool:
        return bool(np.sum(exact_scores(model, waves.T) ** 2) > chdtri(2 * _HARMONICS, _RHYTHM))

    for period in (period for period in _PERIODS if np.ptp(table.time) >= _FEWEST_PERIODS * period):
        angles = np.outer(table.time, 2 * np.pi / period * np.arange(1, _HARMONICS + 1))
        waves = np.hstack([np.cos(angles), np.sin(angles)])
        if has_rhythm(current.fit, waves) and has_rhythm(
            with_regressor(current.fit, current.precision, contrast.regressor()), waves
        ):
            # Shifts and weekends begin at once, which no few waves follow.
            parts = (table.time % period * _PERIODS[period] // period).astype(int)
            times = len(np.unique(table.time * _PERIODS[period] // period)) / len(set(parts))
            return current.adjusted(indicators(parts) if times >= _TIMES_SEEN else waves)
    return None


@dataclass
class OwnDrifts:
    """Where a step's machines, or the products, still drift apart with a term in the model, it must stand out from that
    too. `known` are those that were seen to, since a later term may take up all that would show it."""

    table: UnitTable
    known: set[tuple[str | None, ...]] = field(default_factory=set)

    def beside(self, joined: Fitted, contrast: Contrast) -> Iterator[Score]:
        """The evidence for the last term, beside each such drift."""
        term, model = joined.terms[-1], joined.fit.model
        for codes, names in self._groups(term.column) if len(model.background.bin_times) else ():
            if not 0 < codes.max() < MOST_MACHINES or not (names in self.known or _may_drift(joined.fit, codes)):
                continue
            apart = replace(model, background=model.background.by_machine(codes, np.asarray(self.table.sequence)))
            own = fit(apart, joined.fit.terms, joined.precision)
            if names not in self.known:
                alike = replace(apart, background=replace(apart.background, own=0))
                shared = fit(alike, own.terms, joined.precision, own, rescale=False)
                if own.log_marginal_likelihood < shared.log_marginal_likelihood + _OWN_DRIFT:
                    continue
            self.known.add(names)
            rest = Fitted.of(apart, joined.covariates, joined.terms[:-1], own)
            # The coarse shape may leave a misfit that looks like drift. The refined curve pays for its freedom.
            refined = evidence(rest.fit, rest.precision, joined.harm(term))[0] ** 2 - 2 * len(term.precision)
            coarse = tested(contrast, rest.fit, rest.precision)
            yield replace(coarse, z=max(coarse.z, np.sqrt(max(refined, 0))))

    def _groups(self, column: Column) -> Iterator[tuple[Ints, tuple[str | None, ...]]]:
        if column.origin == "tool":
            yield (column.values > np.nanmean(column.values)).astype(int), (column.node,)
        elif column.origin == "machine" or not column.levels:
            yield self.table.machines_of(column)
        products = [given for given in self.table.of_origin("given") if given.levels and not column.levels]
        yield from ((given.codes.clip(0), given.levels) for given in products[:1])


def _may_drift(current: Fit, codes: Ints) -> bool:
    """A lenient look at the residuals, which may save two fits."""
    cells = codes * _SPELLS + np.arange(len(codes)) * _SPELLS // len(codes)
    sums, variances = (np.bincount(cells, values) for values in (current.residuals, current.information))
    return bool(np.sum(sums**2 / (variances + 1e-9)) > max(np.count_nonzero(variances) - _SPELLS, 1))
