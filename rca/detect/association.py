"""What touches the outcome. Adds the strongest candidate and looks again, so that its symptoms fall away."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import chdtri

from rca.detect.pairs import Pairs
from rca.detect.refine import refine
from rca.detect.robust import robust_z
from rca.detect.screen import Score, centred, exact_scores, ranked, ratio_z, screen, tested, with_regressor
from rca.detect.space import Contrast, HypothesisFamily
from rca.detect.steps import clean_steps
from rca.effects.outcome import Fitted
from rca.model.arrays import Floats, Ints
from rca.model.hypothesis import Hypothesis, Term
from rca.model.table import Column, UnitTable
from rca.stats.changes import SIBLING_OFFSET, clear_change
from rca.stats.mixed import Fit, fit

_MOST_TERMS = 12
_MOST_SUSPECTS = 3
_MOST_OVERLAPS = 4
_SUSPECT = np.log(1.5)  # no more as strong as this are expected by chance
_CALIBRATION = SIBLING_OFFSET / 3  # standard deviation of a sensor's offset, in those of its signal
_MOST_DRIFTS, _SPELLS = 12, 10
_OWN_DRIFT = 2.0  # in log likelihood, as a test at about 2%
_PERIODS, _FEWEST_PERIODS = (86_400, 7 * 86_400), 3
_HARMONICS = 3  # they reach eight-hour shifts, and each day of a week
_RHYTHM = 0.01  # the chance that an outcome with none seems to have one
_TWIN_GAP = 3.0  # in log odds
_SAME_LOSS = 2.5  # z that a twin may keep once the term is in the model


@dataclass(frozen=True)
class Search:
    """`model` has the terms that are within the error budget. Each of `beyond` has one more term than the last."""

    model: Fitted
    beyond: list[Fitted]
    hypotheses: Mapping[Term, Hypothesis]
    scores: Mapping[Term, Score]  # with which each term entered


def associations(
    table: UnitTable, families: Sequence[HypothesisFamily], pairs: Pairs, start: Fitted, alpha: float, share: float
) -> Search:
    """`share` is this search's part of the run's error budget `alpha`."""
    current, proven, again = start, start, dict[Term, Score]()
    beyond, hypotheses, entered = list[Fitted](), dict[Term, Hypothesis](), dict[Term, Score]()
    for _ in range(2 * _MOST_TERMS):
        if len(current.terms) == _MOST_TERMS or len(beyond) == _MOST_SUSPECTS:
            break
        # What was pruned is not tried again, or two stand-ins could take turns for ever.
        tried = {one.contrast for one in entered.values()}
        scores = [one for one in screen(families, *_with_leeway(table, current)) if one.contrast not in tried]
        if not beyond and not (scores and scores[0].log_p < np.log(alpha * share)):
            fresh = [family for family in families if all(family.column.node != t.column.node for t in current.terms)]
            more = (*_together(current, pairs, fresh), *clean_steps(table, fresh, current.fit))
            scores = ranked([*scores, *(one for one in more if one.contrast not in tried)])
        if not scores or scores[0].log_p > _SUSPECT:
            break
        if not beyond and (mended := _with_calendar(table, current, scores[0])):
            proven = current = mended
            continue
        proofs = sorted((one for one in scores if one.log_p < np.log(alpha * share)), key=lambda one: one.misfit)
        scores = _machine_or_its_own(table, [*proofs, *scores[len(proofs) :]])
        found = refine(table, current, scores[0])
        current, entered[found.term] = current.having([*current.terms, found.term]), scores[0]
        twins = tuple(rival.candidate(table) for rival in _rivals(current, found, scores))
        found = _against_own_drift(table, current, found, scores[0]) if found.p_value < alpha * share else found
        hypotheses[found.term] = replace(found, twins=twins)
        if found.p_value < alpha * share and beyond:  # it must not owe that to suspects, which may be luck
            found = _no_surer(found, tested(scores[0].contrast, *_with_leeway(table, proven)))
            hypotheses[found.term] = replace(found, twins=twins)
            if found.p_value < alpha * share:  # it may have masked them, so they are tried again
                entered = {t: one for t, one in entered.items() if t not in current.terms[-1 - len(beyond) : -1]}
                current, beyond = proven.having([*proven.terms, found.term]), []
        if found.p_value < alpha * share:
            current, again = _pruned(table, current, entered, alpha * share)
            proven = current
        else:
            beyond.append(current)
    hypotheses |= {term: _no_surer(hypotheses[term], score) for term, score in again.items()}
    hypotheses = {term: replace(one, p_value=one.p_value / share) for term, one in hypotheses.items()}
    return Search(proven, beyond, hypotheses, entered)


def _no_surer(found: Hypothesis, than: Score) -> Hypothesis:
    return replace(found, p_value=max(found.p_value, float(np.exp(than.log_p))))


def _with_calendar(table: UnitTable, current: Fitted, score: Score) -> Fitted | None:
    """Much follows the hours of the day, or the days of the week. Where the outcome still does beside a number, that
    number only shares its rhythm in part, and the rhythm joins the model."""
    if table.time is None or score.contrast.family.column.levels:
        return None

    def has_rhythm(fit: Fit, waves: Floats) -> bool:
        return bool(np.sum(exact_scores(fit, waves.T) ** 2) > chdtri(2 * _HARMONICS, _RHYTHM))

    regressor = centred(score.contrast.regressor(), current.fit.information)
    for period in (period for period in _PERIODS if np.ptp(table.time) >= _FEWEST_PERIODS * period):
        angles = np.outer(table.time, 2 * np.pi / period * np.arange(1, _HARMONICS + 1))
        waves = np.hstack([np.cos(angles), np.sin(angles)])
        if has_rhythm(current.fit, waves) and has_rhythm(
            with_regressor(current.fit, current.precision, regressor), waves
        ):
            return current.adjusted(waves)
    return None


def _machine_or_its_own(table: UnitTable, scores: list[Score]) -> list[Score]:
    """Where a machine is worse, so is any part of its units, and one of its many numbers and labels may fit a little
    better by luck. Unless that one is clearly better, the machine leads: it is to blame either way.

    A number that changed on that machine is one of few. It need only fit better, and then takes the machine's place.
    """
    machine = _machine_of(table, scores[0].contrast)
    own = [one for one in scores if machine and _machine_of(table, one.contrast) == machine]
    whole = next((one for one in own if one.contrast.family.column.origin == "machine"), None)
    if machine is None or whole is None or whole.misfit - scores[0].misfit > _TWIN_GAP:
        return scores

    def has_changed(column: Column) -> bool:
        return not column.levels and bool(clear_change(column.values[table.rows_by_machine(column)[machine[1]]]))

    is_dated = whole.contrast.form != "level"
    better = (one for one in own if one.misfit < whole.misfit or (is_dated and one.ratio > whole.ratio))
    best = next((one for one in better if has_changed(one.contrast.family.column)), whole)
    lead = replace(Score.of(best.contrast, min(best.log_p, whole.log_p)), ratio=best.ratio)
    return [lead, *(one for one in scores if one is not best)]


def _machine_of(table: UnitTable, contrast: Contrast) -> tuple[str, str] | None:
    """The step and the machine, if the contrast is confined to one."""
    named = [contrast.candidate(table)]
    named += [contrast.condition[0].candidate(code=contrast.condition[1])] if contrast.condition else []
    return next(((c.step, c.machine) for c in named if c.step and c.step == named[0].step and c.machine), None)


def _together(current: Fitted, pairs: Pairs, families: Sequence[HypothesisFamily]) -> list[Score]:
    """Tried once no single candidate is left. Two causes that are known already are no news."""
    allowed = {family.column.node for family in families}
    likeliest = pairs.likeliest(current.fit.residuals, current.fit.information)
    fresh = [f for f in likeliest if f.partner and f.column.node in allowed and f.partner.node in allowed]
    return screen(fresh, current.fit, current.precision)[:1] if fresh else []


def _with_leeway(table: UnitTable, current: Fitted) -> tuple[Fit, Floats]:
    """The model, with what its terms may plausibly have missed. Left out, that makes whatever goes with a term look
    like a further cause.

    Two faults may add their risks where the model multiplies them, or the reverse. And each machine's sensor has its own
    calibration, which moves a curve sideways.
    """
    now = current.fit
    columns = [a * b for a, b in combinations(map(current.harm, current.terms[:_MOST_OVERLAPS]), 2)]
    for term in current.terms:
        machine, names = table.machines_of(term.column)
        if term.curve and term.column.origin == "signal" and 1 < len(names) <= _MOST_DRIFTS:
            shifts = (term.column.values + side * _CALIBRATION * term.curve.scale for side in (1, -1))
            change = np.nan_to_num(np.subtract(*map(term.curve.regressors, shifts))) / 2
            columns += list((change @ now.coefficients[current.place(term)]) * (machine == np.c_[: len(names)]))
    if not columns:
        return now, current.precision
    precision = np.append(current.precision, np.ones(len(columns)))
    return fit(now.model, np.column_stack([now.terms, *columns]), precision, now), precision


def _against_own_drift(table: UnitTable, joined: Fitted, found: Hypothesis, score: Score) -> Hypothesis:
    """Where a step's machines, or the products, still drift apart with the term in the model, it must stand out from
    that too."""
    column = found.term.column
    if (column.levels and column.origin != "machine") or not len(joined.fit.model.background.bin_times):
        return found
    is_tool = column.origin == "tool"
    machine = (column.values > np.nanmean(column.values)).astype(int) if is_tool else table.machines_of(column)[0]
    products = [given.codes.clip(0) for given in table.of_origin("given") if given.levels and not column.levels]
    for codes in (machine, *products[:1]):
        if 0 < codes.max() < _MOST_DRIFTS and _may_drift_apart(joined.fit, codes):
            found = _beside_drifts(table, joined, found, score, codes)
    return found


def _may_drift_apart(current: Fit, codes: Ints) -> bool:
    """A lenient look at the residuals, which saves half of all plants three fits."""
    cells = codes * _SPELLS + np.arange(len(codes)) * _SPELLS // len(codes)
    sums, variances = (np.bincount(cells, values) for values in (current.residuals, current.information))
    return bool(np.sum(sums**2 / (variances + 1e-9)) > max(np.count_nonzero(variances) - _SPELLS, 1))


def _beside_drifts(table: UnitTable, joined: Fitted, found: Hypothesis, score: Score, codes: Ints) -> Hypothesis:
    model = joined.fit.model
    apart = replace(model, background=model.background.by_machine(codes, np.asarray(table.sequence)))
    alike = replace(apart, background=replace(apart.background, own=0))
    own = fit(apart, joined.fit.terms, joined.precision)
    shared = fit(alike, own.terms, joined.precision, own, rescale=False)
    if own.log_marginal_likelihood < shared.log_marginal_likelihood + _OWN_DRIFT:
        return found
    rest = Fitted.of(apart, joined.covariates, joined.terms[:-1], own)
    # The search's coarse shape may leave a misfit that looks like drift. The refined curve pays for its freedom.
    harm = centred(joined.harm(found.term), rest.fit.information)
    refit = with_regressor(rest.fit, rest.precision, harm)
    refined = robust_z(ratio_z(rest.fit, refit), rest.fit, refit, harm) ** 2 - 2 * len(found.term.precision)
    coarse = tested(score.contrast, rest.fit, rest.precision)
    return _no_surer(found, replace(coarse, z=max(coarse.z, np.sqrt(max(refined, 0)))))


def _rivals(joined: Fitted, found: Hypothesis, scores: list[Score]) -> list[Contrast]:
    """Those that explain the same loss about as well. The same candidate under a condition is no rival."""
    close = [
        one
        for one in scores[1:]
        if one.misfit - scores[0].misfit < _TWIN_GAP
        and not ((condition := one.contrast.condition) and condition[0].candidate(code=condition[1]) == found.candidate)
    ]
    left = exact_scores(joined.fit, (one.contrast.regressor() for one in close)) if close else ()
    return [one.contrast for one, z in zip(close, left, strict=True) if z < min(_SAME_LOSS, 0.6 * one.z)]


def _pruned(
    table: UnitTable, current: Fitted, entered: Mapping[Term, Score], alpha: float
) -> tuple[Fitted, dict[Term, Score]]:
    """An early term may only have stood in for later ones, as a meter that shows their sum. So each is tested again
    beside them, and leaves the model if it is not even worth a suspicion."""
    again = {}
    for term in current.terms[:-1]:
        # A later curve of the same number only mends this one's shape, and can mimic it.
        later = [t for t in current.terms[current.terms.index(term) :] if t.column is term.column and term.curve]
        rest, contrast = current.without([term, *later]), entered[term].contrast
        again[term] = tested(contrast, *_with_leeway(table, rest))
        if again[term].log_p > np.log(alpha) + contrast.cost / 2:
            current = current.without([term]) if later[1:] else rest
    return current, again
