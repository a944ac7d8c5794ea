"""Designs, and what their results show. Settings are put at random run by run, so a run counts as one observation."""

from collections.abc import Mapping
from itertools import combinations, product

import numpy as np
from scipy.special import chdtrc, ndtri, stdtr, stdtrit

from rca.model.arrays import Floats
from rca.model.errors import ConfigError, DataError
from rca.model.evidence import Trial
from rca.model.result import Interval
from rca.model.trial import Reading, Result, TermEffect

LEVEL = 0.05
MOST_FACTORS, MOST_CURVED = 11, 5
_CENTRES = 6  # their scatter is the error, with five degrees of freedom even where the terms use up the corners
_FEWEST_CORNERS = 8
_FEWEST_FREEDOM = 2


def design(factors: int, is_surface: bool) -> Floats:
    """(runs, factors) in −1, 0 and 1. No main effect is aliased with an interaction of two: resolution IV or better.

    A surface is a face-centred composite, which stays within the ranges.
    """
    import pydoe

    if factors > (most := MOST_CURVED if is_surface else MOST_FACTORS):
        raise ConfigError(f"This design takes at most {most} settings, not {factors}. Name fewer with --vary.")
    corners = pydoe.ff2n(factors) if factors <= 4 else pydoe.fracfact_by_res(factors, 5 if factors == 5 else 4)
    corners = np.tile(corners, (max(_FEWEST_CORNERS // len(corners), 1), 1))
    faces = [np.eye(factors), -np.eye(factors)] if is_surface and factors > 1 else []
    return np.asarray(np.vstack([corners, *faces, np.zeros((_CENTRES, factors))]), float)


def paired(plan: Trial, result: Result, faulty: Floats, safe: Floats, units: Floats) -> Reading:
    """`faulty` and `safe` are each pair's results for one unit, and `units` is (2, pairs).

    Four pairs say little of their own scatter, so the error is the one that the plant's history gives, unless the
    pairs clearly scatter more.
    """
    faulty, safe = harm(result, faulty), harm(result, safe)
    differences, sizes = faulty - safe, (1 / units).sum(axis=0)
    if result.kind == "measure":
        variance = (plan.margin / ndtri(1 - plan.false_pass)) ** 2 * plan.pairs * plan.run_units / 2
    else:
        rate = (faulty @ units[0] + safe @ units[1] + 0.5) / (units.sum() + 1)
        variance = rate * (1 - rate if result.kind == "binary" else 1) * plan.design_effect
    value, freedom = float(np.average(differences, weights=1 / sizes)), np.inf
    squares, notes = float((differences - value) ** 2 @ (1 / sizes)), []
    if chdtrc(len(sizes) - 1, squares / variance) < LEVEL:
        variance, freedom = squares / (len(sizes) - 1), len(sizes) - 1
        notes.append("The pairs differ more than the plant's history suggested, so their own scatter is used.")
    error = float(np.sqrt(variance / (1 / sizes).sum()))
    p_value, margin = float(stdtr(freedom, -value / error)), error * float(stdtrit(freedom, 0.975))
    is_smaller = stdtr(freedom, (value - abs(plan.expected_faulty - plan.expected_safe)) / error) < plan.false_pass
    if p_value < plan.false_pass and is_smaller:
        notes.append("The harm is real, but smaller than the finding said.")
    return Reading(
        verdict="confirmed" if p_value < plan.false_pass else "refuted" if is_smaller else "inconclusive",
        runs=2 * len(sizes),
        harm=Interval(estimate=value, low=value - margin, high=value + margin),
        p_value=p_value,
        notes=tuple(notes),
    )


def harm(result: Result, values: Floats) -> Floats:
    return result.sign * values if result.aim is None else np.abs(values - result.aim)


def factorial(
    coded: Mapping[str, Floats], result: Result, values: Floats, units: Floats, is_surface: bool
) -> tuple[list[TermEffect], dict[str, float]]:
    """Each term's effect, by least squares; and the best coded levels of the settings whose effect is plain."""
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.multitest import multipletests

    names = list(coded)
    squares: list[tuple[str, ...]] = [(name, name) for name in names] if is_surface else [()]
    kept: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    x = np.ones((len(values), 1))
    for term in [*((name,) for name in names), *squares, *combinations(names, 2)]:
        column = _column(term, coded)
        if np.linalg.matrix_rank(wider := np.column_stack([x, column]), tol=1e-6) > x.shape[1]:
            x, kept[term] = wider, []
        elif len(term) == 1:
            raise DataError(
                f"The runs with a result cannot tell {term[0]} from the other settings. Complete the sheet."
            )
        else:
            for other, weight in zip(kept, np.linalg.lstsq(x, column)[0][1:], strict=True):
                kept[other] += [term] * bool(abs(weight) > 0.01)
    if len(values) - x.shape[1] < _FEWEST_FREEDOM:
        raise DataError(
            f"{len(values)} runs with '{result.heading}' leave nothing to judge the noise by. Complete the sheet."
        )
    model = OLS(values, x)
    # A few centre runs may agree by luck, but defects scatter at least as counts do.
    rate = values.mean() * (1 - values.mean() if result.kind == "binary" else 1)
    least = 0 if result.kind == "measure" else rate * np.mean(1 / units)
    if (scale := max(model.fit().scale, least)) <= 1e-20 * np.mean(values**2):
        raise DataError(
            f"'{result.heading}' shows no scatter at all, so nothing can be tested. Measure it more finely."
        )
    fit = model.fit(cov_type="fixed scale", cov_kwds={"scale": scale}, use_t=True)
    p_values = multipletests(fit.pvalues[1:], method="holm")[1]
    effects, clear = [], {}
    for term, value, (low, high), p_value in zip(kept, fit.params[1:], fit.conf_int()[1:], p_values, strict=True):
        is_bend = len(set(term)) < len(term) or not term
        effect = Interval(estimate=value, low=low, high=high) * (1 if is_bend else 2)
        effects.append(
            TermEffect(outcome=result.outcome, settings=term, aliases=tuple(kept[term]), effect=effect, p_value=p_value)
        )
        if p_value < LEVEL:
            clear[term] = value
    if not clear or () in clear or any(kept[term] for term in clear):
        return effects, {}
    active = [name for name in names if any(name in term for term in clear)]
    grid = np.array(list(product(np.linspace(-1, 1, 11 if is_surface else 2), repeat=len(active))))
    at = dict.fromkeys(names, np.zeros(len(grid))) | dict(zip(active, grid.T, strict=True))
    fitted = fit.params[0] + sum(
        value * _column(term, at) for term, value in zip(kept, fit.params[1:], strict=True) if not kept[term]
    )
    return effects, dict(zip(active, grid[np.argmin(harm(result, fitted))].tolist(), strict=True))


def _column(term: tuple[str, ...], coded: Mapping[str, Floats]) -> Floats:
    """The empty term is the curvature, which a two-level design cannot give to any one setting."""
    return np.asarray(np.prod([coded[name] for name in term], 0) if term else np.mean(np.square([*coded.values()]), 0))
