"""What the outcome's model omits until a candidate may owe its evidence to it: rhythms, own drifts, clusters."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtri, ndtri

from rca.detect.screen import Score, evidence, exact_scores, tested, with_regressor
from rca.detect.space import Contrast
from rca.effects.outcome import UNSHRUNK, Fitted
from rca.model.arrays import Floats, Ints
from rca.model.hypothesis import Term
from rca.model.table import DAY, UnitTable
from rca.stats.basis import indicators, waves
from rca.stats.groups import group_means
from rca.stats.mixed import PRIOR_VARIANCE, Fit, fit

MOST_MACHINES = 12  # of a step, that get parameters of their own
_SPELLS = 10
_FEWEST_CLUSTERS, _MOST_GROUPINGS, _UNITS_IN_RUN = 4, 2, 8
_PLAIN = 4.0  # times the variance that is assumed of batches which show none
_BETWEEN = 1 / 3  # of a term's variance. With less between the groups, what lies within them shows most of its effect.
_OWN_DRIFT = 2.0  # in log likelihood, as a test at about 2%
# The parts of each period, and how many of them a shift or a break lasts.
_PERIODS = {DAY: (24, (8, 12)), 7 * DAY: (42, (6, 12))}
_FEWEST_PERIODS = 3
_HARMONICS = 3  # they reach eight-hour shifts, and each day of a week
_TIMES_SEEN = 8  # a part that came round less often would take up an eighth of any slow cause, or more
_CHANCE = 0.01  # that a rhythm, or a difference between clusters, is seen where there is none


@dataclass
class Nuisances:
    """What a term's units may share besides it. Where that still shows with the term in the model, the term must stand
    out from it too. `drifting` are those that were seen to, since a later term may take up all that would show it."""

    table: UnitTable
    drifting: set[tuple[str | None, ...]] = field(default_factory=set)
    periods: set[int] = field(default_factory=set)  # that are in the model

    def with_calendar(self, current: Fitted, contrast: Contrast) -> Fitted | None:
        """Much follows the hours of the day, or the days of the week. Where a candidate does, and the outcome still
        does beside it, it only shares the outcome's rhythm in part. Then the rhythm joins the model."""
        if (time := self.table.time) is None:
            return None
        for period, (parts, lengths) in _PERIODS.items():
            if period in self.periods or np.ptp(time) < _FEWEST_PERIODS * period:
                continue
            rhythm, own = waves(time / period, _HARMONICS), contrast.regressor()
            own, by_chance = np.nan_to_num(own - np.nanmean(own)), chdtri(2 * _HARMONICS, _CHANCE)
            if 2 * np.sum((own @ rhythm) ** 2) <= by_chance * (own @ own):
                continue
            if np.sum(exact_scores(current.fit, rhythm.T) ** 2) < by_chance:
                continue
            # Shifts and weekends begin at once, which no few waves follow.
            slot = (time * parts // period).astype(int)
            spans = [1.0 * ((slot - first) % parts < length) for length in lengths for first in range(parts)]
            beside = with_regressor(current.fit, current.precision, own)
            if np.abs(exact_scores(beside, [*rhythm.T, *spans])).max() > -ndtri(_CHANCE / len(spans)):
                self.periods.add(period)
                is_known = len(np.unique(slot)) >= _TIMES_SEEN * len(np.unique(slot % parts))
                return current.adjusted(UNSHRUNK * (indicators(slot % parts) if is_known else rhythm))
        return None

    def beside(self, joined: Fitted, contrast: Contrast) -> Iterator[Score]:
        """The evidence for the last term, beside each."""
        term = joined.terms[-1]
        for own in (*self._drifts(joined), *self._clusters(joined)):
            rest = own.having(own.terms[:-1])
            # The coarse shape may leave a misfit that looks like a nuisance. The refined curve pays for its freedom.
            refined = evidence(rest.fit, rest.precision, joined.harm(term))[0] ** 2 - 2 * len(term.precision)
            coarse = tested(contrast, rest.fit, rest.precision)
            yield replace(coarse, z=max(coarse.z, np.sqrt(max(refined, 0))))

    def _drifts(self, joined: Fitted) -> Iterator[Fitted]:
        """Of each of a step's machines, or of each product."""
        table, column, model = self.table, joined.terms[-1].column, joined.fit.model
        products = [given for given in table.of_origin("given") if given.levels and not column.levels]
        groups: list[tuple[Ints, tuple[str | None, ...]]] = [(g.codes.clip(0), g.levels) for g in products[:1]]
        if column.origin == "tool":
            groups.append(((column.values > np.nanmean(column.values)).astype(int), (column.node,)))
        elif column.origin == "machine" or not column.levels:
            # Steps that share their machines share the drift. Others may only number them alike.
            machine, names = table.machines_of(column)
            groups.append((machine, names if names[0] in table.nodes else (column.step, *names)))
        spell = np.arange(len(table)) * _SPELLS // len(table)
        for codes, names in groups if len(model.background.bin_times) else ():
            is_known = names in self.drifting
            # A lenient look at the residuals may save two fits.
            may_drift = is_known or _differ(joined.fit, codes * _SPELLS + spell, _SPELLS, 0.5)
            if 0 < codes.max() < MOST_MACHINES and may_drift:
                apart = replace(model, background=model.background.by_machine(codes, np.asarray(table.made)))
                own = fit(apart, joined.fit.terms, joined.precision)
                if is_known or own.log_marginal_likelihood > _if_shared(own, joined.precision) + _OWN_DRIFT:
                    self.drifting.add(names)
                    yield replace(joined, fit=own)

    def _clusters(self, joined: Fitted) -> Iterator[Fitted]:
        """A supplier is seen only through its lots, an operator or a setting in so many runs, and a sensor's offset on
        so many machines. Where those differ anyway, they are the trials, and not the units."""
        term, model = joined.terms[-1], joined.fit.model
        harm, named = joined.harm(term), Counter(one.column.node for one in joined.terms)

        def among(codes: Ints, node: str | None = None) -> Fitted:
            # With the worst of them set aside, the rest would seem more alike than they are.
            terms = [one for one in joined.terms if one.column.node != node or named[node] == 1]
            return Fitted.of(replace(model, background=model.background.in_batches(codes)), joined.covariates, terms)

        labels = [
            column
            for column in map(self.table.column, sorted(self.table.nodes.keys() - {term.column.node}))
            if column.origin != "given"
            and _FEWEST_CLUSTERS <= len(column.levels) <= len(harm) / 2
            and (named[column.node] > 1 or _differ(joined.fit, column.codes + 1, 2, _CHANCE))
        ]
        shares = [np.var(group_means(harm, label.codes + 1)) / (np.var(harm) or 1) for label in labels]
        closest = (labels[k] for k in np.argsort(shares)[-_MOST_GROUPINGS:] if shares[k] > _BETWEEN)
        yield from (among(label.codes, label.node) for label in closest)
        # Batches and drift have taken up what would show in the residuals that runs differ.
        runs = map(among, _runs(self.table, term))
        yield from (one for one in runs if sum(one.fit.variances) > _PLAIN * PRIOR_VARIANCE[model.family])


def _if_shared(own: Fit, precision: Floats) -> float:
    alike = replace(own.model, background=replace(own.model.background, own=0))
    return fit(alike, own.terms, precision, own, rescale=False).log_marginal_likelihood


def _runs(table: UnitTable, term: Term) -> list[Ints]:
    """A code for each run of one value, on the whole line or else on each machine, if the harmful one came back."""
    column, run = term.column, np.zeros(len(table), int)
    may_run = column.origin != "machine" and table.sequence is not None
    by_machine = list(table.rows_by_machine(column).values()) if may_run else []
    for series in ([np.sort(np.concatenate(by_machine))], by_machine) if by_machine else ():
        run[:] = 0
        for rows in series:
            run[rows] = run.max() + np.cumsum(np.diff(column.values[rows], prepend=np.nan) != 0)
        if run.max() < sum(map(len, series)) / _UNITS_IN_RUN:
            sizes = np.bincount(run[term.regressors[:, 0] > np.nanmin(term.regressors[:, 0])])
            return [run] if sizes.sum() ** 2 > 1.5 * len(series) * (sizes @ sizes) else []
    return []


def _differ(current: Fit, codes: Ints, fitted: int, chance: float) -> bool:
    """Whether the groups' residuals vary more than they would with that chance, after so many parameters."""
    sums, variances = (np.bincount(codes, values) for values in (current.residuals, current.information))
    return bool(np.sum(sums**2 / (variances + 1e-9)) > chdtri(max(np.count_nonzero(variances) - fitted, 1), chance))
