"""Evaluates a formula of the do-calculus: by counting where its variables have levels, else as a linear model."""

import math
from functools import reduce

import numpy as np

from rca.effects.sample import Sample
from rca.effects.support import Estimated
from rca.graph.docalculus import free
from rca.model.answer import Overlap
from rca.model.arrays import Floats
from rca.model.errors import DataError, NotIdentified
from rca.model.estimand import Chance, Estimand, Expression, Product, Ratio, Sum
from rca.stats.basis import standardised
from rca.stats.moments import Moments, from_moments, jackknife

_MOST_CELLS = 20_000


def by_formula(sample: Sample, estimand: Estimand, pair: tuple[float, float] | None) -> Estimated:
    others = sorted(free(estimand.expression, bound_too=True) - {estimand.treatment, estimand.outcome})
    names = [estimand.treatment, *others, estimand.outcome]
    columns = [sample[estimand.treatment], *(sample[name].few_values(8) for name in others)]
    shape = [len(column.levels) for column in columns]
    if pair and 0 < math.prod(shape) <= _MOST_CELLS:
        cells = np.ravel_multi_index([column.values.astype(int) for column in columns], shape)
        return _counted(sample, estimand, names, shape, cells.astype(float), pair)
    if wide := [name for name in names if len(sample[name].levels) > 2]:
        raise DataError(
            f"The effect is identified, as {estimand.formula}. But that cannot be evaluated with both continuous "
            f"variables and a label of many levels ('{wide[0]}'). Turn the numbers into a few classes."
        )
    return _linear(sample, estimand, names, pair)


def table_of(expression: Expression, joint: Floats, names: list[str]) -> Floats:
    """The expression's value for a table of counts with one axis for each name. An empty condition gives 0."""

    def summed(table: Floats, over: frozenset[str]) -> Floats:
        return np.asarray(table.sum(axis=tuple(k for k, name in enumerate(names) if name in over), keepdims=True))

    match expression:
        case Chance(of, given):
            top = summed(joint, frozenset(names) - of - given)
            bottom = summed(top, of)
        case Ratio(above, below):
            top, bottom = table_of(above, joint, names), table_of(below, joint, names)
        case Product(factors):
            return reduce(np.multiply, (table_of(f, joint, names) for f in factors), np.ones([1] * len(names)))
        case Sum(over, term):
            return summed(table_of(term, joint, names), over)
    return np.asarray(top / np.where(bottom > 1e-12, bottom, np.inf))


def _counted(
    sample: Sample, estimand: Estimand, names: list[str], shape: list[int], cells: Floats, pair: tuple[float, float]
) -> Estimated:
    # The mean is linear in the outcome's distribution, so each unit can be split between the outcome's two extremes.
    outcome, pieces = sample[estimand.outcome].values, sample.pieces()
    high = (outcome - outcome.min()) / np.ptp(outcome)
    places, size = pieces * math.prod(shape) + cells.astype(int), (pieces.max() + 1) * math.prod(shape)
    parts = np.stack([np.bincount(places, sample.weights * share, size) for share in (1 - high, high)], axis=-1)

    def effect(joint: Floats) -> list[float]:
        table = table_of(estimand.expression, joint.reshape(*shape, 2), names).reshape(-1, 2)
        arms = np.broadcast_to(table, (shape[0], 2))[[int(pair[0]), int(pair[1])]]
        means = arms[:, 1] / np.maximum(arms.sum(axis=1), 1e-12)
        return [(means[0] - means[1]) * np.ptp(outcome), max(0, 1 - arms.sum(axis=1).min())]

    found, unseen = jackknife(parts.reshape(pieces.max() + 1, -1).astype(float), effect)
    text = f"{unseen.value:.0%} of the formula's weight falls on combinations of values that no unit has."
    if unseen.value > 0.5:
        raise NotIdentified(f"No overlap: {text}")
    return Estimated(found, Overlap(extrapolated=unseen.value, text=text))


def _precision(expression: Expression, covariance: Floats, names: list[str]) -> Floats:
    """The quadratic form of the expression's logarithm, for a Gaussian with this covariance."""

    def inverse(matrix: Floats, nodes: frozenset[str]) -> Floats:
        chosen = np.array([name in nodes for name in names])
        result = np.zeros_like(matrix)
        result[np.ix_(chosen, chosen)] = np.linalg.pinv(matrix[np.ix_(chosen, chosen)], hermitian=True)
        return result

    match expression:
        case Chance(of, given):
            return inverse(covariance, of | given) - inverse(covariance, given)
        case Ratio(top, bottom):
            return _precision(top, covariance, names) - _precision(bottom, covariance, names)
        case Product(factors):
            return sum((_precision(factor, covariance, names) for factor in factors), np.zeros_like(covariance))
        case Sum(over, term):
            form = _precision(term, covariance, names)
            return form - form @ inverse(form, over) @ form


def _linear(sample: Sample, estimand: Estimand, names: list[str], pair: tuple[float, float] | None) -> Estimated:
    data = np.column_stack([standardised(sample[name].values) for name in names])
    if np.linalg.eigvalsh(data.T @ data / len(data))[0] < 1e-9:
        raise NotIdentified(f"No overlap: one of {', '.join(names)} is constant, or fixed by the others.")

    def effect(moments: Moments) -> list[float]:
        form = _precision(estimand.expression, moments.covariance, names)
        return [-form[-1, 0] / form[-1, -1]]

    scale = sample[names[-1]].values.std() / sample[names[0]].values.std() * (pair[0] - pair[1] if pair else 1)
    found = from_moments({"all": data}, sample.weights, sample.pieces(), effect)[0] * float(scale)
    return Estimated(found, notes=("The formula has continuous variables, so every link is taken as a straight line.",))
