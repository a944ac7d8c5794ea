"""What changed: the varying signals that left their normal behaviour."""

from dataclasses import replace

import numpy as np

from rca.model.arrays import Floats
from rca.model.hypothesis import Anomaly, Hypothesis, Timing
from rca.model.panel import Panel
from rca.model.result import Candidate
from rca.stats.surprise import LEAD_IN, ARModel, excursion, only_drifts, surprise

BRIEF = 32  # ticks; a shorter window holds too few stretches to compare
_STIRRED = 0.2  # p-value; too weak to report, yet enough to have pushed a sharper sensor


def change(panel: Panel, signal: Candidate, values: Floats, alpha: float, tests: int) -> Hypothesis | None:
    """The departure of one series, if it stirred at all. The p-value allows for `tests` such series."""
    normal = panel.normal_for(values)
    found = surprise(values, normal, panel.stretch, alpha / tests)
    if np.count_nonzero(~normal) < BRIEF:
        both = (one for one in (excursion(values, normal), found) if one)
        found = min(both, key=lambda one: one.p_value, default=None)
        tests *= 2
    if found is None or found.p_value >= _STIRRED or only_drifts(values, normal):
        return None
    start, earliest, latest = (float(panel.time[tick]) for tick in (found.start, found.earliest, found.latest))
    ended = None if found.end is None else float(panel.time[found.end]) + panel.period
    during = slice(found.start, None if found.end is None else found.end + 1)
    z = (values[during] - np.nanmean(values[normal])) / (np.nanstd(values[normal]) or np.nanstd(values) or 1.0)
    innovations = ARModel.of(values, normal, panel.stretch).innovations(values, normal)
    what = "rose" if np.nanmean(z) > 0 else "fell"
    if found.kind == "spread":
        is_wider = np.nanmean(innovations[during] ** 2) > 1
        what = "became unsteady" if is_wider else "became unusually steady"
    anomaly = Anomaly(
        what,
        rate=1 / max(panel.watched, panel.period),
        witnessed=bool(panel.stretch[max(found.start - LEAD_IN, 0)] == panel.stretch[found.start]),
        z=float(np.sqrt(np.nanmean(z**2))),
        surprise=np.nan_to_num(innovations[~panel.normal]) ** 2,
    )
    timing = Timing("episode" if ended else found.kind, (start, earliest, latest + panel.period), ended)
    return Hypothesis(signal, min(found.p_value * tests, 1.0), timing, (signal.node,), anomaly=anomaly)


def outcome_change(panel: Panel, name: str, alpha: float) -> Hypothesis | None:
    """An outcome's own departure, from reading to reading."""
    read = ~np.isnan(panel.outcomes[name])
    sparse = replace(panel, time=panel.time[read], stretch=panel.stretch[read] * (read.mean() > 0.5))
    return change(sparse, Candidate(step=None, factor=name), panel.outcomes[name][read], alpha, 1)
