"""The loss that a mended cause would have avoided."""

from collections.abc import Mapping

import numpy as np

from rca.diagnose.term import Fitted, Term
from rca.model.arrays import Floats
from rca.model.result import Interval

Mending = Mapping[Term, Floats]
"""The doses that terms would have had."""

_Z = 1.959964


def mended_columns(model: Fitted, mending: Mending) -> Floats:
    columns = model.fit.terms.copy()
    for term, doses in mending.items():
        columns[:, model.place(term)] = term.centre(doses)
    return columns


def mended_mean(model: Fitted, mending: Mending) -> Floats:
    fit = model.fit
    shifts = (
        (term.centre(doses) - term.basis) @ fit.coefficients[model.place(term)] for term, doses in mending.items()
    )
    return fit.model.mean(fit.eta + sum(shifts))


def drop(model: Fitted, mending: Mending, counted: Floats) -> float:
    return float(counted @ (model.fit.mean - mended_mean(model, mending)))


def avoidable(model: Fitted, mending: Mending, counted: Floats, worth: float) -> Interval:
    """With a delta-method interval; for counts on the square-root scale, where their error is nearly symmetric."""
    fit, mended = model.fit, mended_mean(model, mending)
    now, then = counted * fit.model.slope(fit.mean), counted * fit.model.slope(mended)
    by_term = now @ fit.terms - then @ mended_columns(model, mending)
    error = float(np.sqrt(fit.variance((now - then)[:, None], by_term[:, None])[0]))
    estimate = float(counted @ (fit.mean - mended))
    skew = 0 if fit.model.family == "measure" or estimate < _Z * error else (_Z * error) ** 2 / (4 * estimate)
    low, high = estimate - _Z * error + skew, estimate + _Z * error + skew
    return Interval(estimate=worth * estimate, low=worth * low, high=worth * high)
