"""Finds control loops that the config does not declare."""

from collections.abc import Iterable

import numpy as np

from rca.model.arrays import Floats, Mask
from rca.model.panel import Panel
from rca.model.result import Edge
from rca.stats.linear import least_squares
from rca.stats.surprise import LEAST_NORMAL, earlier

_LAGS = 3
_LEFT = 0.1  # of the output's moves that its measurement leaves unexplained, at most
_INTEGRAL = 0.02  # of the gain for each tick, at least


def controllers(panel: Panel, ticks: Mask, linked: Iterable[frozenset[str]]) -> list[Edge]:
    """Both edges of each loop. A controller is a formula: its output's moves follow from the measurement almost
    exactly, and go on for as long as the measurement is off. A mere copy of a signal does not integrate."""
    found = []
    for pair in sorted(map(sorted, linked)):
        series = [panel.values[panel.rows[node]].astype(np.float64) for node in pair]
        fits = [_as_controller(panel, ticks, *series[::way]) for way in (1, -1)]
        for way, (left, integral), (other, _) in zip((1, -1), fits, fits[::-1], strict=True):
            if left < min(_LEFT, other / 2) and integral > _INTEGRAL:
                measurement, output = pair[::way]
                found.append(Edge(cause=measurement, effect=output, method="controller", strength=1 - left))
                found.append(Edge(cause=output, effect=measurement, method="feedback"))
    return found


def _as_controller(panel: Panel, ticks: Mask, measurement: Floats, output: Floats) -> tuple[float, float]:
    """The share of the output's moves left unexplained, and the lasting response against the largest single one."""
    moves = output - earlier(output, 1, panel.stretch)
    rows = np.array([moves, *(earlier(measurement, lag, panel.stretch) for lag in range(_LAGS + 1))])
    rows = rows[:, ticks & ~np.isnan(rows).any(axis=0)]
    if rows.shape[1] < LEAST_NORMAL:
        return 1.0, 0.0
    rows -= rows.mean(axis=1, keepdims=True)
    weights = least_squares(rows[1:].T, rows[0])
    left = np.var(rows[0] - weights @ rows[1:]) / (np.var(rows[0]) or np.nan)
    return float(left), float(abs(weights.sum()) / (np.abs(weights).max() or np.inf))
