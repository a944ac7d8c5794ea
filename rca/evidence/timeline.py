"""The signals behind an order of events, on one time axis."""

from collections.abc import Sequence

import numpy as np

from rca.model.evidence import Lane
from rca.model.panel import Panel
from rca.model.result import Happening
from rca.model.series import Readings

MOST_LANES = 10
MOST_POINTS = 300
_PRIORITY = ("cause", "outcome", "symptom", "suspect")


def timeline(panel: Panel, sequence: Sequence[Happening]) -> tuple[Lane, ...]:
    """Causes and alarms have room first, then the earliest symptoms, then suspects."""
    shown = sorted(sequence, key=lambda happening: _PRIORITY.index(happening.role))[:MOST_LANES]
    if not (onsets := [happening.onset.timestamp() for happening in shown if happening.onset]):
        return ()
    span = max(max(onsets) - min(onsets), panel.window / 8, 20 * panel.period)
    began = float(panel.recordings[:, 0].max(where=panel.recordings[:, 0] <= min(onsets), initial=0))
    first, last = max(min(onsets) - span, began), min(max(onsets) + 2 * span, panel.recordings[-1, 1])
    logs = panel.states | {node: log for alarms in panel.alarms.values() for node, log in alarms.items()}
    return tuple(
        _steps(node, logs[node], first, last) if node in logs else _curve(node, panel, first, last, min(onsets))
        for node in (happening.node for happening in sequence if happening in shown)
        if node in logs or node in panel.rows or node in panel.outcomes
    )


def _steps(node: str, log: Readings, first: float, last: float) -> Lane:
    rows = np.flatnonzero((np.append(log.time[1:], np.inf) > first) & (log.time < last) & ~np.isnan(log.value))
    rows = rows[-MOST_POINTS:]
    states, height = np.unique(log.value[rows], return_inverse=True)
    edges = np.append(np.maximum(log.time[rows], first), last)
    names = tuple((log.levels or ("off", "on"))[int(state)].removeprefix("at ") for state in states)
    return Lane(node=node, x=np.repeat(edges, 2)[1:-1].tolist(), value=tuple(np.repeat(height, 2)), states=names)


def _curve(node: str, panel: Panel, first: float, last: float, onset: float) -> Lane:
    values = panel.outcomes[node] if node in panel.outcomes else panel.values[panel.rows[node]]
    known = ~np.isnan(values)
    ticks = np.flatnonzero(known & (panel.time >= first) & (panel.time <= last))
    ticks = ticks[:: len(ticks) // MOST_POINTS + 1]
    before = values[known & (panel.time < onset)]
    normal = np.quantile(before, [0.01, 0.99]).tolist() if len(before) else None
    return Lane(node=node, x=panel.time[ticks].tolist(), value=values[ticks].tolist(), normal=normal)
