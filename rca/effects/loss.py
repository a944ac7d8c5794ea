"""The loss that would have been avoided without a cause."""

from dataclasses import replace

import numpy as np

from rca.effects.outcome import Fitted, Scale
from rca.model.arrays import Floats
from rca.model.hypothesis import Counterfactual, Hypothesis
from rca.model.result import Interval
from rca.stats.intervals import Estimate

_KEPT = 0.1  # of an estimate, what is left two errors below it


def expected(model: Fitted, counterfactual: Counterfactual) -> Floats:
    """Each unit's mean outcome under the counterfactual."""
    shifts = (
        (term.centre(regressors) - term.basis) @ model.fit.coefficients[model.place(term)]
        for term, regressors in counterfactual.items()
    )
    return model.fit.model.mean(model.fit.eta + sum(shifts))


def drop(model: Fitted, counterfactual: Counterfactual, counted: Floats) -> float:
    return float(counted @ (model.fit.mean - expected(model, counterfactual)))


def avoidable(model: Fitted, counterfactual: Counterfactual, counted: Floats) -> Estimate:
    """By the g-formula, with the delta method's error."""
    fit, without = model.fit, expected(model, counterfactual)
    columns = fit.terms.copy()
    for term, regressors in counterfactual.items():
        columns[:, model.place(term)] = term.centre(regressors)
    now, then = counted * fit.model.slope(fit.mean), counted * fit.model.slope(without)
    variance = fit.variance((now - then)[:, None], (now @ fit.terms - then @ columns)[:, None])
    # Past a sharp limit the model is certain, but which values these units would have had is not.
    moved = (without != fit.mean) & (counted > 0)
    luck = float(counted**2 @ moved * np.var(without[moved])) if fit.model.family == "binary" and moved.any() else 0.0
    return Estimate.normal(float(counted @ (fit.mean - without)), float(variance[0]) + luck)


def sized(scale: Scale, model: Fitted, root: Hypothesis) -> tuple[Interval, Floats]:
    """The window's avoidable loss, and the harm to each unit on the sizing model's scale."""
    model, counterfactual = scale.sized(model), root.counterfactual
    size, harm = avoidable(model, counterfactual, scale.counted), model.fit.mean - expected(model, counterfactual)
    # What normal would have been changes the size of a loss, and not that there is one.
    room = max((size.value / 2) ** 2 * (1 - _KEPT) ** 2 - size.error**2, 0)
    size = replace(size, unseen=size.unseen + min((root.doubt * size.value) ** 2, room))
    if (loss_at := scale.loss_at) is None:
        return (size * scale.worth).interval(scale.unit != "mean"), harm
    shift = size.interval() * (1 / (size.value or np.inf))
    low, middle, high = (scale.defects - loss_at(harm * share) for share in (shift.low, 1, shift.high))
    ends = [scale.counted @ low, scale.counted @ high]
    # Which units cross a limit is chance too.
    noise = Estimate.normal(float(scale.counted @ middle), float(scale.counted**2 @ middle**2) + np.ptp(ends) ** 2 / 16)
    return noise.interval(scale.is_count) * scale.worth, middle
