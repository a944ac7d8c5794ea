"""Adds the strongest lead to the model and looks again, so that its symptoms fall away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from rca.diagnose.scale import Scale
from rca.diagnose.screen import Lead, exact_scores, ranked, screen, tested
from rca.diagnose.sharpen import sharpen
from rca.diagnose.space import Track
from rca.diagnose.term import Fitted, Term
from rca.model.arrays import Floats
from rca.model.table import UnitTable
from rca.stats.mixed import Fit, fit, fit_background

_MOST_TERMS = 12
_MOST_SUSPECTS = 3
_MOST_OVERLAPS = 4
_SUSPECT = np.log(1.5)  # no more leads as strong as this are expected by chance
_TWIN_GAP = 3.0  # in log odds
# No model is exact, and beside a very strong cause its misfit is itself significant. These shares of a term's
# chi-square count as extra variance, for a lead at the same step and at another.
_MISFIT_NEAR, _MISFIT_FAR = 0.002, 0.0004
_SAME_LOSS = 2.5  # z that a twin may keep once the term is in the model


@dataclass(frozen=True)
class Search:
    base: Fitted
    causes: Fitted
    suspects: list[Fitted]  # each has one more term than the last


def search(table: UnitTable, tracks: Sequence[Track], scale: Scale, alpha: float) -> Search:
    covariates = scale.covariates
    current = base = Fitted(covariates, (), fit_background(scale.search, covariates, np.ones(covariates.shape[1])))
    causes, suspects = base, list[Fitted]()
    while len(current.terms) < _MOST_TERMS and len(suspects) < _MOST_SUSPECTS:
        taken = {term.lead.probe for term in current.terms}
        leads = screen(tracks, *_with_overlaps(current))
        leads = ranked([_beside(current, lead) for lead in leads if lead.probe not in taken])
        if not leads or leads[0].log_p > _SUSPECT:
            break
        current = _joined(table, current, leads)
        if leads[0].log_p < np.log(alpha) and not suspects:
            causes = current = _pruned(current, alpha)
        else:
            suspects.append(current)
    return Search(base, causes, suspects)


def _with_overlaps(current: Fitted) -> tuple[Fit, Floats]:
    """Two faults may add their risks where the model multiplies them. Left out, that makes whatever shares units
    with one but not the other look like a third cause."""
    now = current.fit
    harms = [now.terms[:, at] @ now.coefficients[at] for at in map(current.place, current.terms)]
    if len(harms) < 2:
        return now, current.precision
    overlaps = [a * b for a, b in combinations(harms[:_MOST_OVERLAPS], 2)]
    precision = np.append(current.precision, np.ones(len(overlaps)))
    return fit(now.model, np.column_stack([now.terms, *overlaps]), precision, now), precision


def _beside(current: Fitted, lead: Lead) -> Lead:
    step = lead.probe.track.column.step
    misfit = sum(t.lead.z**2 * (_MISFIT_NEAR if t.column.step == step else _MISFIT_FAR) for t in current.terms)
    return replace(lead, z=lead.z / np.sqrt(1 + misfit))


def _joined(table: UnitTable, current: Fitted, leads: list[Lead]) -> Fitted:
    best, term = leads[0], sharpen(table, current, leads[0])
    joined = current.having([*current.terms, term])
    close = [lead for lead in leads[1:] if lead.log_p - best.log_p < _TWIN_GAP]
    if not close:
        return joined
    left = exact_scores(joined.fit, (lead.probe.dose() for lead in close))
    rivals = tuple(lead for lead, z in zip(close, left, strict=True) if z < min(_SAME_LOSS, 0.6 * lead.z))
    return replace(joined, terms=(*current.terms, replace(term, rivals=rivals)))


def _pruned(current: Fitted, alpha: float) -> Fitted:
    """An early term may only have stood in for two later ones, as a machine that shares units with both."""
    for term in current.terms[:-1]:
        if _still_needed(current, term) > np.log(alpha) + term.lead.probe.cost / 2:
            current = current.without([term])
    return current


def _still_needed(current: Fitted, term: Term) -> float:
    rest = current.without([term])
    return tested(term.lead.probe, rest.fit, rest.precision).log_p
