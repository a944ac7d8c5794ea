"""A backdoor set as covariates of the outcome's model."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from rca.effects.outcome import UNSHRUNK, Fitted
from rca.effects.sample import FEWEST_UNITS, Sample
from rca.model.arrays import Floats, Mask
from rca.model.hypothesis import Term
from rca.model.table import Response, UnitTable
from rca.stats.basis import terms
from rca.stats.groups import group_means
from rca.stats.linear import least_squares

_MOST_LEVELS = 60  # of a covariate; one with more is a batch, and the model has those
_SETTLING = 5  # rows
_CURVE = 4  # coefficients


def adjusted(
    model: Fitted, term: Term, table: UnitTable, sample: Sample, adjust: Sequence[str], in_model: Collection[str]
) -> Fitted:
    columns = (sample[name] for name in adjust if name not in in_model)
    blocks = [terms(c.values, bool(c.levels)).clip(-5, 5) for c in columns if len(c.levels) <= _MOST_LEVELS]
    design = np.hstack([*blocks, _as_the_givens_set_it(table, term)])
    model = model.adjusted(UNSHRUNK * (design - design.mean(axis=0)))
    nodes = (table.column(name, step=term.column.step) for name in adjust if name in table.nodes)
    return _apart_where_unknown(model, term, [np.isnan(column.values) for column in nodes])


def misleading_units(table: UnitTable, response: Response, term: Term) -> Iterator[Mask]:
    """Sets of units that can fake an effect, so that it must show without them too."""
    # A unit gets one defect code, so a machine with many cracks shows fewer stains, and its siblings look stained.
    for whole in table.responses:
        if whole.name == response.outcome != response.name and whole.kind == "binary":
            yield (whole.values == 1) & (response.values == 0)
    # A unit that skipped a step seems to have waited all that time. Where most did, that step is on another route.
    if term.column.origin == "wait" and (place := list(table.stays).index(term.column.step or "")):
        skipped = list(table.stays.values())[place - 1].machine < 0
        yield from [skipped] if 0 < skipped[~np.isnan(term.column.values)].mean() < 1 / 2 else []
    # After a change of grade, a signal that the grade sets shows how far the change has got, which the label does not.
    values = table.column(term.column.node, step=term.column.step).values.astype(np.float64)
    is_number = term.column.origin in ("signal", "factor") and not term.column.levels and table.sequence is not None
    for given in table.of_origin("given") if is_number else ():
        changes = np.abs(np.diff(given.values, prepend=given.values[0])) > 0
        grade = np.unique(given.values, return_inverse=True)[1]
        if changes.mean() < 1 / _SETTLING and 2 * np.nanvar(values - group_means(values, grade)) < np.nanvar(values):
            yield np.convolve(changes, np.ones(_SETTLING), "same") > 0


def _as_the_givens_set_it(table: UnitTable, term: Term) -> Floats:
    """The model adds the `given` columns up, but a part's weight is its width times its length. So this is a curve in
    the value that they and their products predict, as a propensity score would be."""
    givens = [column for column in table.of_origin("given") if len(column.levels) <= _MOST_LEVELS]
    pairs = [(a, b) for a, b in combinations(range(len(givens)), 2) if not (givens[a].levels and givens[b].levels)]
    blocks = [terms(column.values.astype(np.float64), bool(column.levels)) for column in givens if pairs]
    values = term.regressors[:, 0] if term.curve is None else term.column.values.astype(np.float64)
    known, width = ~np.isnan(values), sum(blocks[a].shape[1] * blocks[b].shape[1] for a, b in pairs)
    if not 0 < width <= min(known.sum() / FEWEST_UNITS / 2, _MOST_LEVELS):
        return np.empty((len(table), 0))
    products = [blocks[a] * column[:, None] for a, b in pairs for column in blocks[b].T]
    design = np.hstack([np.ones((len(table), 1)), *blocks, *products])
    predicted = np.where(known, design @ least_squares(design[known], values[known]), np.nan)
    return terms(predicted, False, _CURVE).clip(-5, 5)


def _apart_where_unknown(model: Fitted, term: Term, gaps: Sequence[Mask]) -> Fitted:
    """Units that lack a confounder's value stay confounded. Where the effect is plainly larger in them, as that of a
    stand-in is where the cause is measured on a sample only, they get an effect of their own."""
    gaps = [gap for gap in gaps if FEWEST_UNITS <= gap.sum() <= len(gap) - FEWEST_UNITS]
    if not gaps:
        return model
    harm = model.harm(term) / (np.std(model.harm(term)) or 1)
    z = [model.fit.scores((harm * gap)[:, None])[0] for gap in gaps]
    if max(z) < -ndtri(0.025 / len(gaps)):
        return model
    return model.adjusted(UNSHRUNK * (harm * gaps[int(np.argmax(z))])[:, None])
