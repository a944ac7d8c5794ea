"""What touches the outcome. Adds the strongest candidate and looks again, so that its symptoms fall away."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations

import numpy as np

from rca.detect.background import MOST_MACHINES, Nuisances
from rca.detect.pairs import Pairs
from rca.detect.refine import refine
from rca.detect.screen import Score, exact_scores, ranked, screen, tested
from rca.detect.space import Contrast, HypothesisFamily
from rca.detect.steps import clean_steps
from rca.effects.outcome import Fitted
from rca.model.arrays import Floats
from rca.model.hypothesis import Hypothesis, Term
from rca.model.table import Column, UnitTable
from rca.stats.changes import SIBLING_OFFSET, clear_change
from rca.stats.mixed import Fit, fit

_MOST_TERMS = 12
_MOST_SUSPECTS = 3
_MOST_OVERLAPS = 4
_SUSPECT = np.log(1.5)  # no more as strong as this are expected by chance
_CALIBRATION = SIBLING_OFFSET / 3  # standard deviation of a sensor's offset, in those of its signal
_TWIN_GAP = 3.0  # in log odds


@dataclass(frozen=True)
class Search:
    """`model` has the terms that are within the error budget. Each of `beyond` has one more term than the last."""

    model: Fitted
    beyond: list[Fitted]
    hypotheses: Mapping[Term, Hypothesis]
    contrasts: Mapping[Term, Contrast]  # by which each term entered


def associations(
    table: UnitTable, families: Sequence[HypothesisFamily], pairs: Pairs, start: Fitted, alpha: float, share: float
) -> Search:
    """`share` is this search's part of the run's error budget `alpha`."""
    current, proven, again, level = start, start, dict[Term, Score](), np.log(alpha * share)
    beyond, hypotheses, entered = list[Fitted](), dict[Term, Hypothesis](), dict[Term, Contrast]()
    nuisances = Nuisances(table)
    for _ in range(2 * _MOST_TERMS):
        if len(current.terms) == _MOST_TERMS or len(beyond) == _MOST_SUSPECTS:
            break
        # What was pruned is not tried again, or two stand-ins could take turns for ever.
        tried = set(entered.values())
        scores = [one for one in screen(families, *_with_leeway(table, current)) if one.contrast not in tried]
        if not beyond and not (scores and scores[0].log_p < level):
            fresh = [family for family in families if all(family.column.node != t.column.node for t in current.terms)]
            more = (*_together(current, pairs, fresh), *clean_steps(table, fresh, current.fit))
            scores = ranked([*scores, *(one for one in more if one.contrast not in tried)])
        if not scores or scores[0].log_p > _SUSPECT:
            break
        proofs = sorted((one for one in scores if one.log_p < level), key=partial(_misfit, current))
        best, *_ = scores = _machine_or_its_own(table, [*proofs, *scores[len(proofs) :]])
        suspects = {one.terms[-1] for one in beyond}
        if mended := nuisances.with_calendar(proven, best.contrast):
            entered = {t: one for t, one in entered.items() if t not in suspects}
            proven, current, beyond = mended, mended, []
            continue
        found = refine(table, current, best)
        term, log_p = found.term, best.log_p
        current, entered[term] = current.having([*current.terms, term]), best.contrast
        if log_p < level:
            log_p = max([log_p, *(one.log_p for one in nuisances.beside(current, best.contrast))])
        if log_p < level and beyond:
            # Suspects may be luck. So it must hold without them, or else pay for the search that found them.
            paid = log_p + sum(entered[one.terms[-1]].cost for one in beyond)
            log_p = max(log_p, min(paid, tested(best.contrast, *_with_leeway(table, proven)).log_p))
        twins = tuple(rival.candidate(table) for rival in _rivals(current, found, scores))
        hypotheses[term] = replace(found, p_value=float(np.exp(log_p)), twins=twins)
        if log_p >= level:
            beyond.append(current)
            continue
        if beyond:  # it may have masked them, so they are tried again
            entered = {t: one for t, one in entered.items() if t not in suspects}
            current, beyond = proven.having([*proven.terms, term]), []
        current, again = _pruned(nuisances, current, entered, level)
        proven = current
    for term, one in hypotheses.items():
        p_value = max(one.p_value, float(np.exp(again[term].log_p))) if term in again else one.p_value
        hypotheses[term] = replace(one, p_value=p_value / share)
    return reduce(partial(_reconsidered, table), proven.terms[:-1], Search(proven, beyond, hypotheses, entered))


def _reconsidered(table: UnitTable, search: Search, term: Term) -> Search:
    """What seemed a condition of an early term may have been a second fault, which is now in the model."""
    before, contrast = search.hypotheses[term], search.contrasts[term]
    if before.only_with is None or contrast.condition or term.partner:
        return search
    rest = search.model.without([term])
    if (found := refine(table, rest, Score.of(contrast, np.log(before.p_value + 1e-300)))).only_with:
        return search
    return Search(
        rest.having([*rest.terms, found.term]),
        search.beyond,
        {**search.hypotheses, found.term: replace(found, p_value=before.p_value, twins=before.twins)},
        {**search.contrasts, found.term: contrast},
    )


def _misfit(current: Fitted, score: Score) -> float:
    """Another bend in a known cause's curve was not sought among all candidates, so it pays only for its shape."""
    family = score.contrast.family
    is_known = any(term.curve and term.column is family.column for term in current.terms)
    return score.misfit + is_known * float(np.log(family.weights[score.contrast.scope]))


def _machine_or_its_own(table: UnitTable, scores: list[Score]) -> list[Score]:
    """Where a machine is worse, so is any part of its units, and one of its many numbers and labels may fit a little
    better by luck. Unless that one is clearly better, the machine leads: it is to blame either way.

    A number that changed on that machine is one of few. Where the machine's loss has an onset too, that number
    need only fit better.
    """
    machine = _machine_of(table, scores[0].contrast)
    own = [one for one in scores if machine and _machine_of(table, one.contrast) == machine]
    wholes = [one for one in own if one.contrast.family.column.origin == "machine"]
    if machine is None or not wholes or (whole := wholes[0]).misfit - scores[0].misfit > _TWIN_GAP:
        return scores

    def has_changed(column: Column) -> bool:
        return not column.levels and bool(clear_change(column.values[table.rows_by_machine(column)[machine[1]]]))

    closest = max(wholes, key=lambda one: one.ratio)
    is_dated = closest.contrast.form != "level"
    better = (one for one in own if one.misfit < whole.misfit or (is_dated and one.ratio > closest.ratio))
    best = next((one for one in better if has_changed(one.contrast.family.column)), whole)
    lead = replace(Score.of(best.contrast, min(best.log_p, whole.log_p, scores[0].log_p)), ratio=best.ratio)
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

    Two faults may add their risks where the model multiplies them, or the reverse, and one may hurt some products
    more than others. And each machine's sensor has its own calibration, which moves a curve sideways.
    """
    now = current.fit
    columns = [a * b for a, b in combinations(map(current.harm, current.terms[:_MOST_OVERLAPS]), 2)]
    products = [given for given in table.of_origin("given") if 1 < len(given.levels) <= MOST_MACHINES][:1]
    for term in current.terms:
        for given in products if term.column.levels else ():
            columns += list(current.harm(term) / 2 * (given.codes == np.c_[: len(given.levels)]))
        machine, names = table.machines_of(term.column)
        if term.curve and term.column.origin == "signal" and 1 < len(names) <= MOST_MACHINES:
            shifts = (term.column.values + side * _CALIBRATION * term.curve.scale for side in (1, -1))
            change = np.nan_to_num(np.subtract(*map(term.curve.regressors, shifts))) / 2
            columns += list((change @ now.coefficients[current.place(term)]) * (machine == np.c_[: len(names)]))
    if not columns:
        return now, current.precision
    precision = np.append(current.precision, np.ones(len(columns)))
    return fit(now.model, np.column_stack([now.terms, *columns]), precision, now), precision


def _rivals(joined: Fitted, found: Hypothesis, scores: list[Score]) -> list[Contrast]:
    """Those that explain the same loss about as well. The same candidate under a condition is no rival."""
    close = [
        one
        for one in scores[1:]
        if one.misfit - scores[0].misfit < _TWIN_GAP
        and not ((condition := one.contrast.condition) and condition[0].candidate(code=condition[1]) == found.candidate)
    ]
    left = exact_scores(joined.fit, (one.contrast.regressor() for one in close)) if close else ()
    return [one.contrast for one, z in zip(close, left, strict=True) if z < 0.6 * one.z]


def _pruned(
    nuisances: Nuisances, current: Fitted, entered: Mapping[Term, Contrast], level: float
) -> tuple[Fitted, dict[Term, Score]]:
    """An early term may only have stood in for later ones, as a meter that shows their sum. So each is tested again
    beside them, and leaves the model if it is not even worth a suspicion."""
    again = {}
    for term in current.terms[:-1]:
        # A later curve of the same number only mends this one's shape, and can mimic it.
        later = [t for t in current.terms[current.terms.index(term) :] if t.column is term.column and term.curve]
        rest, contrast = current.without([term, *later]), entered[term]
        beside = nuisances.beside(rest.having([*rest.terms, term]), contrast) if nuisances.drifting else ()
        again[term] = ranked([tested(contrast, *_with_leeway(nuisances.table, rest)), *beside])[-1]
        if again[term].log_p > level + contrast.cost / 2:
            current = current.without([term]) if later[1:] else rest
    return current, again
