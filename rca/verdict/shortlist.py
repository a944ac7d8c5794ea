"""Where a wide table proves no cause, the numbers that go with the outcome, at a stated false-discovery rate."""

from collections.abc import Collection

import numpy as np
from scipy.fft import rfft
from scipy.special import ndtr

from rca.detect.screen import centred
from rca.effects.outcome import scale_of
from rca.model.arrays import Floats
from rca.model.result import Lead, Shortlist
from rca.model.table import Column, Response, UnitTable
from rca.stats.groups import group_means, normal_scores
from rca.stats.mixed import Fit
from rca.stats.threads import mapped

RATE = 0.2  # a look is cheap beside a fix, so one in five may be in vain
WIDE = 50  # numbers. With fewer, the suspects are nearly the same list.


def shortlist(
    table: UnitTable, response: Response, rate: float = RATE, ruled_out: Collection[str] = ()
) -> Shortlist | None:
    """Benjamini and Hochberg's rule, on the search's own score test for a line in each number's ranks. That test
    allows for the `given` columns, batches and drift."""
    columns = [
        c
        for c in map(table.column, sorted(table.nodes.keys() - set(ruled_out)))
        if c.origin != "given" and not c.levels
    ]
    if len(columns) < WIDE:
        return None
    fit = scale_of(table, response).start().fit
    left = np.abs(rfft(fit.residuals[fit.model.weights > 0])) ** 2
    z = np.array(
        mapped(lambda column: _score(fit, left, centred(_ranks(table, column), fit.information)), columns, len(table))
    )
    order = np.argsort(-np.abs(z), kind="stable")
    expected = 2 * ndtr(-np.abs(z[order])) * len(z) / np.arange(1, len(z) + 1)
    q_values = np.minimum.accumulate(expected[::-1])[::-1]
    leads = (
        Lead(**dict(columns[k].candidate()), worse="higher" if z[k] > 0 else "lower", q_value=q_value)
        for k, q_value in zip(order, q_values, strict=True)
        if q_value <= rate
    )
    return Shortlist(rate=rate, searched=len(columns), leads=tuple(leads))


def _score(fit: Fit, spectrum: Floats, regressor: Floats) -> float:
    """The model's drift has one memory, so by itself it lets a smooth sensor pass up to 3.6 times too often. So a
    score's variance is at least what it has over all circular shifts of the sensor against the residuals."""
    tested = regressor[fit.model.weights > 0].astype(np.float32)
    shifted = 2 * spectrum @ np.abs(rfft(tested)) ** 2 / len(tested) ** 2
    return float(fit.scores(regressor[:, None], shifted)[0])


def _ranks(table: UnitTable, column: Column) -> Floats:
    """Within each machine, whose sensor has its own calibration."""
    rows, ranks = np.flatnonzero(~np.isnan(column.values)), np.full(len(table), np.nan)
    values, machine = column.values[rows].astype(float), table.machines_of(column)[0][rows]
    scores = normal_scores(values - group_means(values, machine))
    ranks[rows] = scores - group_means(scores, machine)
    return ranks
